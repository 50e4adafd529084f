//! Merges one collection into another inside the server, with `$merge`.

use futures::TryStreamExt;
use notaql_model::{Name, Object, Value, location::Namespace, object};
use notaql_source::{Operand, SourceError, SourceFault, Transfer};

use super::{
    ID, collection::Collection, command, filter::is_addressable_name, split, target::literal,
};

pub(super) async fn run(
    from: &Collection,
    how: &Transfer,
    into: &Namespace,
) -> Result<bool, SourceError> {
    let Collection { server, namespace, .. } = from;
    let first = object! { "find" => into.collection.as_str(), "limit" => 1, "projection" => object! { ID => 1 } };
    let is_empty = server.batches(&into.db, first).try_concat().await?.is_empty();
    let Some(command) = merging(from, how, into, is_empty).filter(split::fits) else {
        return Ok(false);
    };
    match server.write(&namespace.db, command).await {
        Err(SourceError { fault: SourceFault::Refused(_), .. }) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

fn merging(from: &Collection, how: &Transfer, into: &Namespace, is_empty: bool) -> Option<Object> {
    let plain = |name: &Name| is_addressable_name(name).then(|| name.to_string());
    let dropped =
        how.dropped.iter().map(|name| plain(name).map(Value::from)).collect::<Option<Value>>()?;
    let unset = (!how.dropped.is_empty()).then(|| object! { "$unset" => dropped });
    let shaped = match &how.attributes {
        None => unset.clone(),
        Some(attributes) => {
            let mut document = object! { ID => "$_id" };
            for (name, operand) in attributes {
                let value = match operand {
                    Operand::Attribute(name) => format!("${}", plain(name)?).into(),
                    Operand::Constant(value) => literal(value.clone()),
                };
                document.insert(plain(name)?, value);
            }
            Some(object! { "$replaceWith" => document })
        }
    };
    let merged = object! { "$replaceWith" => object! { "$mergeObjects" => vec!["$$ROOT".into(), "$$new".into()] } };
    // Only if no document can match does the server insert in batches, which is several times faster.
    let when_matched: Value = match is_empty {
        true => "fail".into(),
        false => [merged].into_iter().chain(unset).map(Value::from).collect(),
    };
    let into = object! { "db" => into.db.as_str(), "coll" => into.collection.as_str() };
    let stages = [
        Some(object! { "$match" => command::query(&how.filter, from.nature) }),
        shaped,
        Some(object! { "$merge" => object! { "into" => into, "whenMatched" => when_matched } }),
    ];
    let mut command = command::aggregate(&from.namespace.collection, stages.into_iter().flatten());
    command.insert("collation", command::simple_collation());
    command.insert("readConcern", object! { "level" => "local" });
    Some(command)
}
