//! The commands that this engine sends.

use notaql_model::{
    Filter, Name, Object, Path, Projection, SortKey, Value, location::Namespace, object,
};
use notaql_source::{Request, Summarize};

use super::{ID, Nature, filter, key, summary};

/// The gateway may need only the first few documents, under a limit that it cannot send down.
const FIRST_BATCH_SIZE: i32 = 100;

/// Of every later batch. The driver takes one size for all of a cursor's `getMore`s.
pub(super) const BATCH_SIZE: i32 = 1000;

/// MongoDB answers from an index alone when that holds every projected attribute, and then gives
/// null for a missing one. Asking for an attribute that no index holds prevents it.
pub(super) const IN_NO_INDEX: &str = "_notaql_fetch";

pub(super) fn find(collection: &str, nature: Nature, request: &Request) -> Object {
    let mut command = object! { "find" => collection, "filter" => query(&request.filter, nature) };
    if let Some(projection) = projection(&request.projection) {
        command.insert("projection", projection);
    }
    if !request.sort.is_empty() {
        let direction = |key: &SortKey| Value::Int32(if key.descending { -1 } else { 1 });
        let keys = request.sort.iter().map(|key| (key.path.0.join("."), direction(key)));
        command.insert("sort", keys.collect::<Object>());
        command.insert("allowDiskUse", true);
    }
    if let Some(limit) = limit(request) {
        command.insert("limit", limit);
    }
    let needs_all = request.limit.is_some() || request.is_read_whole;
    // With one, MongoDB 8 leaves its quickest path for a lookup.
    if key::only_id(&request.filter, nature).is_none() {
        command.insert("batchSize", if needs_all { BATCH_SIZE } else { FIRST_BATCH_SIZE });
    }
    with_simple_collation(command, nature)
}

/// Yields `{n}`, or nothing for 0. The `count` command is an estimate when it has no filter.
pub(super) fn count(collection: &str, nature: Nature, request: &Request) -> Object {
    let stages = [
        Some(object! { "$match" => query(&request.filter, nature) }),
        limit(request).map(|limit| object! { "$limit" => limit }),
        Some(object! { "$count" => "n" }),
    ];
    with_simple_collation(aggregate(collection, stages.into_iter().flatten()), nature)
}

pub(super) fn aggregate(collection: &str, stages: impl IntoIterator<Item = Object>) -> Object {
    let pipeline: Value = stages.into_iter().map(Value::from).collect();
    object! { "aggregate" => collection, "pipeline" => pipeline, "cursor" => Object::new() }
}

pub(super) fn simple_collation() -> Object {
    object! { "locale" => "simple" }
}

pub(super) fn group(
    collection: &str,
    nature: Nature,
    request: &Request,
    summarize: &Summarize,
) -> Object {
    let stages = [
        Some(object! { "$match" => query(&request.filter, nature) }),
        limit(request).map(|limit| object! { "$limit" => limit }),
        Some(object! { "$group" => summary::group(summarize, nature) }),
    ];
    let command = object! {
        "aggregate" => collection,
        "pipeline" => stages.into_iter().flatten().map(Value::from).collect::<Value>(),
        "allowDiskUse" => true,
        "cursor" => object! { "batchSize" => BATCH_SIZE },
    };
    with_simple_collation(command, nature)
}

/// Yields `{name, type}`, and takes no privilege beyond reading the collections.
pub(super) fn list_names(only: Option<&str>) -> Object {
    let filter = only.map(|name| object! { "name" => name }).unwrap_or_default();
    object! {
        "listCollections" => 1, "filter" => filter, "nameOnly" => true, "authorizedCollections" => true
    }
}

pub(super) fn list_options(collection: &str) -> Object {
    object! { "listCollections" => 1, "filter" => object! { "name" => collection } }
}

pub(super) fn list_indexes(collection: &str) -> Object {
    object! { "listIndexes" => collection }
}

/// In the database `config`. Yields `{key}`, or nothing for a collection that is not sharded.
pub(super) fn find_shard_key(namespace: &Namespace) -> Object {
    let Namespace { db, collection } = namespace;
    object! { "find" => "collections", "filter" => object! { ID => format!("{db}.{collection}") } }
}

pub(super) fn query(filter: &Filter, nature: Nature) -> Object {
    if let Some(id) = key::only_id(filter, nature) {
        return object! { ID => id.clone() };
    }
    let simpler = key::by_texts_alone(filter, nature);
    let filter = simpler.as_ref().unwrap_or(filter);
    filter::render(filter::spread(filter::translate(filter, nature).clause))
}

pub(super) fn can_sort(keys: &[SortKey], nature: Nature) -> bool {
    // A numeric name inside an array can be ambiguous, which fails the sort.
    let is_plain = |path: &Path| {
        filter::is_addressable(path) && !path.0.iter().skip(1).any(|name| filter::is_numeric(name))
    };
    // So do two keys that are both arrays, and `_id` alone is known not to be one.
    let ids = keys.iter().filter(|key| nature == Nature::Keyed && key.path.is(ID)).count();
    nature != Nature::Collated
        && keys.iter().all(|key| is_plain(&key.path))
        && ids <= 1
        && keys.len() - ids <= 1
}

fn projection(projection: &Projection) -> Option<Object> {
    let Projection::Only(names) = projection else { return None };
    if !names.iter().all(|name| filter::is_addressable_name(name)) {
        return None;
    }
    let others = names.iter().filter(|name| *name != ID);
    let wanted = others.map(|name: &Name| (name.clone(), Value::Int32(1)));
    let mut wanted = Object::from_distinct(wanted.collect());
    if wanted.is_empty() {
        return Some(object! { ID => 1 });
    }
    wanted.insert(ID, i32::from(names.contains(ID)));
    wanted.insert(IN_NO_INDEX, 1);
    Some(wanted)
}

fn limit(request: &Request) -> Option<Value> {
    request.limit.and_then(|limit| i64::try_from(limit).ok()).map(Value::integer)
}

fn with_simple_collation(mut command: Object, nature: Nature) -> Object {
    if nature != Nature::Collated {
        command.insert("collation", simple_collation());
    }
    command
}
