//! The two ends of a shuffle. What passes is `{hash, rank, key, group}`: a partial group, with the
//! rank of the records that it was folded from.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, future::ready, stream};
use indexmap::IndexMap;
use notaql_language::{Fault, Group};
use notaql_model::{Key, Object, Path, SortKey, Value, object};
use notaql_planner::TransformNode;
use notaql_runtime::{Call, ReadError, Records, operators};

use crate::frames::number;

fn failed(node: &TransformNode, fault: Fault) -> ReadError {
    ReadError::View { view: node.view.clone(), fault: fault.into() }
}

/// Folds records into partial groups, and lets go of them whenever they fill the memory.
pub(super) struct Folder {
    pub node: Arc<TransformNode>,
    pub memory: usize,
    pub rank: i64,
    pub groups: IndexMap<Key, Group>,
    pub bytes: usize,
}

impl Folder {
    pub fn fold(&mut self, records: Vec<Object>) -> Result<Vec<Object>, ReadError> {
        let (node, transformation) = (&*self.node, &*self.node.transformation);
        for record in records {
            for mut emission in
                transformation.emit(&record.into()).map_err(|it| failed(node, it))?
            {
                emission.detach();
                let key = Key(emission.key.clone().unwrap_or(Value::Null));
                let group = self.groups.entry(key).or_insert_with_key(|key| {
                    self.bytes += Group::footprint(transformation) + 2 * key.0.footprint();
                    Group::new(transformation, &emission)
                });
                self.bytes += group.add(transformation, emission).map_err(|it| failed(node, it))?;
            }
        }
        Ok(if self.bytes > self.memory / 4 { self.drain() } else { Vec::new() })
    }

    pub fn drain(&mut self) -> Vec<Object> {
        (self.rank, self.bytes) = (self.rank + 1, 0);
        let partial = |(key, group): (Key, Group)| {
            // Every worker is the same program, so this hasher gives the same everywhere.
            let mut hasher = DefaultHasher::new();
            key.hash(&mut hasher);
            object! {
                "hash" => hasher.finish().cast_signed(),
                "rank" => self.rank,
                "key" => key.0,
                "group" => group.into_partial(),
            }
        };
        self.groups.drain(..).map(partial).collect()
    }
}

pub(super) fn partition_of(partial: &Object, partitions: usize) -> usize {
    (number(partial, "hash").unwrap_or(0) % partitions.max(1) as u64) as usize
}

/// The records of the groups whose partials these are, in any order.
pub(super) fn merged(node: Arc<TransformNode>, partials: Records, call: &Call) -> Records {
    let keys = ["hash", "rank"].map(|name| SortKey::new(Path::attribute(name), false));
    let sorted = operators::sort(partials, keys.into(), None, call);
    let mut merger = Merger { node, hash: None, groups: IndexMap::new() };
    let until_end = sorted.map_ok(Some).chain(stream::once(ready(Ok(None))));
    until_end
        .map(move |batch| merger.take(batch?).map_err(|fault| failed(&merger.node, fault)))
        .boxed()
}

struct Merger {
    node: Arc<TransformNode>,
    /// The latest, and the groups whose keys have it.
    hash: Option<u64>,
    groups: IndexMap<Key, Group>,
}

impl Merger {
    /// No batch is the end.
    fn take(&mut self, batch: Option<Vec<Object>>) -> Result<Vec<Object>, Fault> {
        let (transformation, mut records) = (&*self.node.transformation, Vec::new());
        let end = batch.is_none().then_some(None);
        for partial in batch.into_iter().flatten().map(Some).chain(end) {
            let hash = partial.as_ref().and_then(|partial| number(partial, "hash"));
            if std::mem::replace(&mut self.hash, hash) != hash {
                for (_, group) in self.groups.drain(..) {
                    records.extend(group.finish(transformation)?);
                }
            }
            if let Some(partial) = partial {
                let (key, cells) =
                    partial.get("key").zip(partial.get("group")).ok_or(Fault::Partial)?;
                let new = || Group::for_key(transformation, Some(key.clone()));
                self.groups
                    .entry(Key(key.clone()))
                    .or_insert_with(new)
                    .merge_partial(transformation, cells)?;
            }
        }
        Ok(records)
    }
}
