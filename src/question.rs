//! A key and a filter, as `query`, `explain` and the API take them.

use std::ffi::OsStr;

use notaql_model::{
    Claim, Filter, Path, Query, Rejection, Rules, Test, Value,
    hbase::{RowQuery, Rows},
    json::{self, JsonError},
    redis::KEY,
};
use notaql_mongodb_query::Matcher;

use crate::cli::Question;

#[derive(Debug, thiserror::Error)]
pub enum QuestionError {
    #[error("view `{view}` does not claim the key `{key}`; it serves {claim}")]
    Unclaimed { view: String, key: String, claim: Claim },
    #[error("--key is not UTF-8; give a binary _id in Extended JSON")]
    KeyNotText,
    #[error(
        "--filter, at byte {}: {}; write Extended JSON, with every name in double quotes",
        .0.offset, .0.fault
    )]
    FilterNotJson(JsonError),
    #[error(r#"--filter must be a JSON object, such as {{"age": {{"$gt": 30}}}}"#)]
    FilterNotObject,
    #[error("--filter: {0}")]
    Filter(#[from] Rejection),
}

impl Question {
    pub fn query(&self, view: &str, claim: &Claim) -> Result<Query, QuestionError> {
        let matcher = self.filter.as_deref().map(matcher).transpose()?;
        let mut query = Matcher::lower(matcher.into_iter().collect());
        if let Some(key) = &self.key {
            query.filter = Filter::all([has_key(view, claim, key)?, query.filter]);
        }
        Ok(query)
    }
}

fn matcher(filter: &str) -> Result<Matcher, QuestionError> {
    let filter = json::parse(filter.as_bytes()).map_err(QuestionError::FilterNotJson)?;
    Ok(Matcher::parse(filter.as_object().ok_or(QuestionError::FilterNotObject)?)?)
}

/// The condition that the view's own listener makes of a lookup.
fn has_key(view: &str, claim: &Claim, key: &OsStr) -> Result<Filter, QuestionError> {
    let bytes = key.as_encoded_bytes();
    match claim {
        Claim::Redis { keys, .. } if keys.covers(bytes) => {
            let texts = [bytes.to_vec().into()].into_iter().collect();
            Ok(Filter::strict(Path::attribute(KEY), Test::Text(texts)))
        }
        claim @ Claim::Redis { .. } => Err(QuestionError::Unclaimed {
            view: view.into(),
            key: key.display().to_string(),
            claim: claim.clone(),
        }),
        Claim::HBase(_) => {
            let rows = Rows::Keys(vec![bytes.to_vec().into()]);
            Ok(Query::from(RowQuery { rows, ..RowQuery::default() }).filter)
        }
        Claim::MongoDb(_) => {
            let text = key.to_str().ok_or(QuestionError::KeyNotText)?;
            let id = json::parse(bytes).unwrap_or_else(|_| Value::from(text));
            // 24 hex digits may parse as a number too, but as none that is exact.
            let test = match hex::decode(text).ok().and_then(|bytes| bytes.try_into().ok()) {
                Some(oid) => Test::In([Value::ObjectId(oid), text.into()].into_iter().collect()),
                None => Test::equals(id),
            };
            Ok(Filter::condition(Path::attribute("_id"), Rules::MongoDb, test))
        }
    }
}
