//! Writing documents, each only if it is as it was read.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use bytes::Bytes;
use notaql_model::{Key, Kind, Name, Object, Value, bson, location::Namespace, object};
use notaql_source::{Fetch, Held, Outcome, SourceError, Swap, Target};

use super::{ID, command, cursor::Cursor, facts, server::Server};

/// Of a command's operations, with room for the rest of it.
const MAX_BYTES: usize = 16 << 20;
const DUPLICATE_KEY: i64 = 11000;
/// An update's reply counts matches without naming them, but it does name errors. So an update whose
/// document has changed fails, with this in its message.
const CHANGED: &str = "notaql:changed:";

pub(super) struct Documents {
    pub server: Arc<Server>,
    pub namespace: Namespace,
}

/// The name of a command, and that of its list of operations.
type Command = (&'static str, &'static str);

const INSERT: Command = ("insert", "documents");
const UPDATE: Command = ("update", "updates");
const DELETE: Command = ("delete", "deletes");

impl Documents {
    /// Sends the operations, each with its place in `outcomes`. Gives how many matched a document.
    async fn send(
        &self,
        (name, list): Command,
        operations: &[(usize, Object)],
        outcomes: &mut [Outcome],
    ) -> Result<usize, SourceError> {
        let (mut parts, mut room) = (Vec::<Vec<(usize, Value)>>::new(), 0);
        for (place, operation) in operations {
            match size_of(operation) {
                Err(cause) => outcomes[*place] = Outcome::Rejected(cause),
                Ok(size) => {
                    if size > room {
                        parts.push(Vec::new());
                        room = MAX_BYTES;
                    }
                    room -= size;
                    parts
                        .last_mut()
                        .into_iter()
                        .for_each(|part| part.push((*place, operation.clone().into())));
                }
            }
        }
        let mut matched = 0;
        for part in parts {
            let (places, operations): (Vec<_>, Vec<_>) = part.into_iter().unzip();
            let Namespace { db, collection } = &self.namespace;
            let command =
                object! { name => collection.as_str(), list => operations, "ordered" => false };
            let reply = self.server.write(db, command).await?;
            let errors = reply.get("writeErrors").and_then(Value::as_array).unwrap_or_default();
            for error in errors.iter().filter_map(Value::as_object) {
                let index = error.get("index").and_then(Value::as_i64).unwrap_or(0);
                if let Some(&place) = places.get(index as usize) {
                    outcomes[place] = failure(error, name);
                }
            }
            matched += reply.get("n").and_then(Value::as_i64).unwrap_or(0) as usize;
        }
        Ok(matched)
    }
}

#[async_trait]
impl Target for Documents {
    fn key(&self) -> Vec<Name> {
        vec![ID.into()]
    }

    async fn establish(&self, _: &BTreeSet<Name>) -> Result<bool, SourceError> {
        let Namespace { db, collection } = &self.namespace;
        // Another writer may come first, and a login may be allowed to create only by inserting.
        Ok(facts::kind(&self.server, &self.namespace).await?.is_none()
            && self.server.write(db, object! { "create" => collection.as_str() }).await.is_ok())
    }

    async fn fetch(&self, keys: &[Value]) -> Result<Vec<Fetch>, SourceError> {
        let wanted: Value = keys.iter().filter(|key| check_id(key).is_ok()).cloned().collect();
        let find = object! {
            "find" => self.namespace.collection.as_str(),
            "filter" => object! { ID => object! { "$in" => wanted } },
            "batchSize" => keys.len() as i64 + 1,
            "collation" => command::simple_collation(),
            "readConcern" => object! { "level" => "local" },
        };
        let found = self.server.watched(async {
            let cursor = self.server.primary_cursor(&self.namespace.db, &find, None).await?;
            let (mut cursor, mut found) = (Cursor::new(cursor), HashMap::new());
            while let Some(batch) = cursor.next().await? {
                found.extend(
                    batch.into_iter().filter_map(|it| Some((Key(it.get(ID)?.clone()), it))),
                );
            }
            Ok(found)
        });
        let found = found.await?;
        let held = |record: &Object| Held::new(record.clone(), Bytes::new());
        let fetch = |key| check_id(key).map(|()| found.get(&Key(key.clone())).map(held));
        Ok(keys.iter().map(fetch).collect())
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<Vec<Outcome>, SourceError> {
        let mut outcomes = vec![Outcome::Done; swaps.len()];
        let (mut inserts, mut updates, mut deletes) = (Vec::new(), Vec::new(), Vec::new());
        for (place, Swap { key, old, new }) in swaps.iter().enumerate() {
            match (check_id(key), old, new) {
                (Err(cause), ..) => outcomes[place] = Outcome::Rejected(cause),
                (_, None, new) => inserts.extend(new.clone().map(|new| (place, new))),
                (_, Some(old), Some(new)) => updates.push((place, update(&old.record, new))),
                (_, Some(old), None) => deletes.push((place, delete(&old.record))),
            }
        }
        self.send(INSERT, &inserts, &mut outcomes).await?;
        // One that finds no document is as if it had come just before the deletion.
        self.send(UPDATE, &updates, &mut outcomes).await?;
        if self.send(DELETE, &deletes, &mut outcomes).await? < deletes.len() {
            let keys = Vec::from_iter(deletes.iter().map(|(place, _)| swaps[*place].key.clone()));
            for ((place, _), left) in deletes.iter().zip(self.fetch(&keys).await?) {
                if outcomes[*place] == Outcome::Done && matches!(left, Ok(Some(_))) {
                    outcomes[*place] = Outcome::Conflict;
                }
            }
        }
        Ok(outcomes)
    }
}

/// Among others, these would be taken for patterns or operators.
fn check_id(id: &Value) -> Result<(), String> {
    let has_operator =
        id.as_object().is_some_and(|id| id.iter().any(|(name, _)| name.starts_with('$')));
    if has_operator || matches!(id.kind(), Kind::Array | Kind::Regex | Kind::Undefined) {
        return Err(
            "an `_id` cannot be an array or a regular expression, or hold a name with `$`".into()
        );
    }
    Ok(())
}

/// The room that an operation takes in a list.
fn size_of(operation: &Object) -> Result<usize, String> {
    const PLACE_BYTES: usize = 8;
    let encoded = bson::to_raw(operation).map_err(|error| error.to_string())?;
    match encoded.as_bytes().len() + PLACE_BYTES {
        size if size <= MAX_BYTES => Ok(size),
        _ => Err("it has more than 16 MiB, together with any document that it replaces".into()),
    }
}

fn is_unchanged(old: &Object) -> Object {
    object! { "$eq" => vec!["$$ROOT".into(), literal(old.clone().into())] }
}

pub(super) fn literal(value: Value) -> Value {
    object! { "$literal" => value }.into()
}

fn by_id(old: &Object) -> Object {
    object! { ID => old.get(ID).cloned().unwrap_or(Value::Null) }
}

fn update(old: &Object, new: &Object) -> Object {
    // It depends on the document, or the server would raise it while it plans.
    let text = object! { "$concat" => vec![CHANGED.into(), object! { "$type" => "$_id" }.into()] };
    let branches = vec![
        is_unchanged(old).into(),
        literal(new.clone().into()),
        object! { "$toInt" => text }.into(),
    ];
    let stage = object! { "$replaceWith" => object! { "$cond" => branches } };
    object! { "q" => by_id(old), "u" => vec![stage.into()], "collation" => command::simple_collation() }
}

fn delete(old: &Object) -> Object {
    let mut filter = by_id(old);
    filter.insert("$expr", is_unchanged(old));
    object! { "q" => filter, "limit" => 1, "collation" => command::simple_collation() }
}

fn failure(error: &Object, command: &str) -> Outcome {
    const CONVERSION_FAILURE: i64 = 241;
    let message = error.get("errmsg").and_then(Value::as_str).unwrap_or_default();
    let index = error.get("keyPattern").and_then(Value::as_object).map(Object::entries);
    let is_on_id =
        matches!(index, Some([(name, _)]) if name == ID) || message.contains(" index: _id_ ");
    match error.get("code").and_then(Value::as_i64) {
        Some(DUPLICATE_KEY) if command == INSERT.0 && is_on_id => Outcome::Conflict,
        // Past a megabyte of messages, the server leaves the others out.
        Some(CONVERSION_FAILURE) if message.is_empty() || message.contains(CHANGED) => {
            Outcome::Conflict
        }
        _ => Outcome::Rejected(message.into()),
    }
}
