//! `notaql explain`.

use std::ffi::OsStr;

use notaql_model::{
    Claim, Filter, Name, Path, Query, Rejection, Rules, Test, Value,
    hbase::{RowQuery, Rows},
    json::{self, JsonError},
    redis::KEY,
};
use notaql_mongodb_query::Matcher;
use notaql_runtime::{Analysis, Call, Explanation, ReadError, View, operators};
use tokio::runtime::Handle;

use crate::{
    cli::Explain,
    config::Config,
    error::Error,
    manage::notes,
    output::{complain, print, print_json},
};

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    /// The view's problem.
    #[error("{0}")]
    NotServed(String),
    #[error("view `{view}` does not claim the key `{key}`; it serves {claim}")]
    Unclaimed { view: Name, key: String, claim: Claim },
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
    #[error(transparent)]
    Read(#[from] ReadError),
}

pub fn explain(config: &Config, arguments: &Explain, tokio: &Handle) -> Result<(), Error> {
    config.expect_many_reads();
    let mut catalog = config.catalog(tokio);
    let (report, views) = (catalog.show(&arguments.name)?, catalog.views()?);
    let Some(view) = views.named(&report.name) else {
        return Err(ExplainError::NotServed(report.problem.unwrap_or_default()).into());
    };
    notes(&report).for_each(|note| complain(&note));
    if !report.mode.is_virtual() {
        complain("note: this is how the view is answered while it has no fresh copy");
    }
    let explanation = tokio.block_on(explanation(view, arguments))?;
    if arguments.format.json { print_json(&explanation) } else { print(&explanation.to_string()) }
}

async fn explanation(view: &View, arguments: &Explain) -> Result<Explanation, ExplainError> {
    let matcher = arguments.filter.as_deref().map(matcher).transpose()?;
    let mut query = Matcher::lower(matcher.into_iter().collect());
    if let Some(key) = &arguments.key {
        query.filter = Filter::all([has_key(view, key)?, query.filter]);
    }
    let call = Call::default();
    let mut explanation = view.relation().explain(&query, &call).await?;
    if arguments.analyze {
        explanation.analysis = Some(Analysis::of(&call, |call| run(view, query, call)).await?);
    }
    Ok(explanation)
}

async fn run(view: &View, query: Query, call: Call) -> Result<u64, ReadError> {
    operators::count(view.read(query, &call).await?).await
}

fn matcher(filter: &str) -> Result<Matcher, ExplainError> {
    let filter = json::parse(filter.as_bytes()).map_err(ExplainError::FilterNotJson)?;
    Ok(Matcher::parse(filter.as_object().ok_or(ExplainError::FilterNotObject)?)?)
}

/// The condition that the view's own listener makes of a lookup.
fn has_key(view: &View, key: &OsStr) -> Result<Filter, ExplainError> {
    let bytes = key.as_encoded_bytes();
    match view.claim() {
        Claim::Redis { keys, .. } if keys.covers(bytes) => {
            let texts = [bytes.to_vec().into()].into_iter().collect();
            Ok(Filter::strict(Path::attribute(KEY), Test::Text(texts)))
        }
        claim @ Claim::Redis { .. } => Err(ExplainError::Unclaimed {
            view: view.name().clone(),
            key: key.display().to_string(),
            claim: claim.clone(),
        }),
        Claim::HBase(_) => {
            let rows = Rows::Keys(vec![bytes.to_vec().into()]);
            Ok(Query::from(RowQuery { rows, ..RowQuery::default() }).filter)
        }
        Claim::MongoDb(_) => {
            let text = key.to_str().ok_or(ExplainError::KeyNotText)?;
            let id = json::parse(bytes).unwrap_or_else(|_| Value::from(text));
            Ok(Filter::condition(Path::attribute("_id"), Rules::MongoDb, Test::equals(id)))
        }
    }
}
