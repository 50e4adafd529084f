//! Reads all of a pass, and stores it as batches of tasks. Only then is anything written, so a pass
//! never reads its own writes, and a script that fails leaves its target alone.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use futures::{StreamExt, TryStreamExt};
use notaql_model::{Name, Object, Path, Projection, Query, SortKey, StoreKind, Value, object};
use notaql_runtime::{ReadError, Records, operators};
use notaql_source::Fetch;

use crate::{
    Activity, JobError, Run, Step, fingerprint,
    frames::{Frames, number, packed, unpacked},
    task::{Action, Batcher, Task},
    writer::Writer,
};

/// How a step's records become tasks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Manner {
    Merge,
    /// Into MongoDB with no key: each gets a new `_id`.
    Insert,
    /// In place, record by record.
    Migrate,
    /// In place, from several records: a target's record must still be as it was before the pass.
    Guarded,
}

impl Step {
    pub(crate) fn manner(&self, key: &[Name]) -> Manner {
        if self.store.kind() == StoreKind::MongoDb && self.relation.transformation().key.is_none() {
            Manner::Insert
        } else if self.migrated_input(key).is_some() {
            Manner::Migrate
        } else if self.is_in_place() {
            Manner::Guarded
        } else {
            Manner::Merge
        }
    }

    /// Asks for what a plan needs of the step's records.
    pub(crate) fn query(&self, key: &[Name]) -> Query {
        let mapped = self.relation.transformation().key.iter().map(|key| key.name.clone());
        let keys_alone = Projection::Only(key.iter().cloned().chain(mapped).collect());
        let projection =
            if self.manner(key) == Manner::Migrate { keys_alone } else { Projection::All };
        Query { projection, ..Query::default() }
    }

    /// Gives the numbers of batches and of tasks. `records` must not have begun to read.
    pub(crate) async fn plan(
        &self,
        writer: &Arc<Writer>,
        records: Records,
        run: &Run,
        pass: u64,
    ) -> Result<(u64, u64), JobError> {
        let (observer, mut read) = (run.observer.clone(), 0);
        let records = records.inspect_ok(move |batch| {
            read += batch.len() as u64;
            observer.progress(Activity::Reading { pass, records: read });
        });
        let manner = self.manner(&writer.key);
        let mut records = match manner {
            Manner::Merge | Manner::Insert => records.boxed(),
            // A scan can meet a record twice if someone moves it.
            Manner::Migrate => by_key(entries(records.boxed(), writer.clone()), run),
            Manner::Guarded => {
                let before = self.fingerprints(writer.clone()).await?;
                by_key(before.chain(entries(records.boxed(), writer.clone())).boxed(), run)
            }
        };
        let (mut plan, mut batcher) = (Frames::create(&run.page.file("plan"))?, Batcher::default());
        let (mut batches, mut tasks) = (0, 0);
        let mut store = |batch: Vec<Task>| {
            (batches, tasks) = (batches + 1, tasks + batch.len() as u64);
            plan.push(&object! { "tasks" => batch.iter().map(Task::to_value).collect::<Value>() })
        };
        let mut maker = Maker { writer, manner, ids: ObjectIds::new(), previous: None };
        while let Some(batch) = records.try_next().await? {
            batcher
                .extend(batch.into_iter().filter_map(|record| maker.task(record)))
                .into_iter()
                .try_for_each(&mut store)?;
        }
        batcher.rest().map(store).transpose()?;
        // A merge is planned anew after a crash.
        if manner != Manner::Merge {
            plan.sync()?;
        }
        Ok((batches, tasks))
    }

    /// An entry for each record that the step could overwrite.
    async fn fingerprints(&self, writer: Arc<Writer>) -> Result<Records, JobError> {
        let keys = self.held_keys(&writer.key, None).await?;
        let prints = keys.and_then(move |batch| {
            let writer = writer.clone();
            async move {
                let keys =
                    Vec::from_iter(batch.iter().filter_map(|record| record.key(&writer.key)));
                let held = writer.target.fetch(&keys).await?;
                let print = |(key, held): (Value, Fetch)| {
                    Some(entry(
                        key,
                        "print",
                        fingerprint(&held.ok()??.record.into()).cast_signed().into(),
                    ))
                };
                Ok(keys.into_iter().zip(held).filter_map(print).collect())
            }
        });
        Ok(prints.err_into::<ReadError>().boxed())
    }
}

/// The key is in an object, as an array would sort by one of its elements.
fn entry(key: Value, name: &str, value: Value) -> Object {
    object! { "key" => object! { "is" => key }, name => value }
}

fn entries(records: Records, writer: Arc<Writer>) -> Records {
    operators::filter_map(records, move |record| {
        Ok(Some(entry(writer.key_of(&record).unwrap_or(Value::Null), "record", packed(&record))))
    })
}

/// The sort is stable, so a key's fingerprint stays before its record.
fn by_key(entries: Records, run: &Run) -> Records {
    operators::sort(entries, vec![SortKey::new(Path::attribute("key"), false)], None, &run.call())
}

struct Maker<'a> {
    writer: &'a Writer,
    manner: Manner,
    ids: ObjectIds,
    /// The last of the sorted entries.
    previous: Option<Object>,
}

impl Maker<'_> {
    fn task(&mut self, record: Object) -> Option<Task> {
        let merge = |record| Action::Merge { old: None, new: Some(record) };
        match self.manner {
            Manner::Merge => Some(self.writer.task(record, merge)),
            Manner::Insert => {
                let entries = [("_id".into(), self.ids.next())]
                    .into_iter()
                    .chain(record.entries().iter().cloned());
                Some(self.writer.task(Object::from_distinct(entries.collect()), merge))
            }
            Manner::Migrate | Manner::Guarded => {
                let is_same_key = |it: &Object| {
                    it.get("key").zip(record.get("key")).is_some_and(|(a, b)| a.equals(b))
                };
                let previous = self.previous.replace(record.clone()).filter(is_same_key);
                let record = unpacked(record.get("record")?)?;
                if self.manner == Manner::Migrate {
                    return previous
                        .is_none()
                        .then(|| self.writer.task(record, |_| Action::Migrate));
                }
                let expected = previous.and_then(|it| number(&it, "print"));
                Some(self.writer.task(record, |record| Action::Guarded { record, expected }))
            }
        }
    }
}

/// The seconds since 1970, and then a count from a random start.
struct ObjectIds(u128);

impl ObjectIds {
    fn new() -> Self {
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Self(u128::from(seconds) << 64 | u128::from(fastrand::u64(..) >> 1))
    }

    fn next(&mut self) -> Value {
        self.0 += 1;
        let [_, _, _, _, id @ ..] = self.0.to_be_bytes();
        Value::ObjectId(id)
    }
}
