//! What an input's records were last known to be. It supplies the old side of each change, so a
//! source need not, and it tells a snapshot from the one before.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use futures::TryStreamExt;
use indexmap::IndexMap;
use notaql_language::expr::Expr;
use notaql_model::{Name, Object, Ordered, Projection, Value};
use notaql_source::{Batches, Change};

use super::{Delta, Id, Room, dataflow::first_id};
use crate::ReadError;

const ROW_BYTES: usize = 128;
/// Set in the serial number of a record that goes by its place.
const BY_PLACE: u64 = 1 << 47;

/// A record by its key, or `None` if it is gone. A table without keys has `[place]` for one.
pub type Entry = (Value, Option<Object>);

pub(super) struct Mirror {
    input: usize,
    pub projection: Projection,
    /// A record that fails it has no effect, and is not held.
    filter: Option<Expr>,
    rows: HashMap<Ordered, Row, RandomState>,
    serials: u64,
    snapshots: u64,
    room: Room,
}

struct Row {
    id: Id,
    record: Object,
    /// The last snapshot that had it.
    seen: u64,
}

impl Mirror {
    pub fn new(input: usize, projection: Projection, filter: Option<Expr>, room: Room) -> Self {
        Self { input, projection, filter, rows: HashMap::default(), serials: 0, snapshots: 0, room }
    }

    /// What of a record is held, if that is news.
    fn entry(&mut self, key: Value, record: Option<Object>) -> Option<Entry> {
        let passes = |record: &Object| {
            self.filter.as_ref().is_none_or(|it| it.holds(&record.clone().into()) != Ok(false))
        };
        let mut record = record.filter(passes);
        if let (Some(record), Projection::Only(names)) = (&mut record, &self.projection) {
            record.retain(|name, _| names.contains(name));
        }
        let key = Ordered(key);
        let is_known = match (self.rows.get_mut(&key), &record) {
            (Some(row), _) => {
                row.seen = self.snapshots;
                record.as_ref().is_some_and(|record| record.is_identical(&row.record))
            }
            (None, record) => record.is_none(),
        };
        (!is_known).then(|| (key.0.detached(), record.as_ref().map(Object::detached)))
    }

    /// What the changes come to, all in all.
    pub fn net(&mut self, key: &[Name], changes: Vec<Change>) -> Vec<Entry> {
        let keyed = changes.into_iter().filter_map(|change| match change {
            Change::Put(record) => Some((Ordered(record.key(key)?), Some(record))),
            Change::Delete(key) => Some((Ordered(key), None)),
        });
        let last = IndexMap::<_, _, RandomState>::from_iter(keyed);
        last.into_iter().filter_map(|(Ordered(key), record)| self.entry(key, record)).collect()
    }

    /// How all the records of the input differ from those that are held.
    pub async fn compare(
        &mut self,
        key: &[Name],
        mut all: Batches,
    ) -> Result<Vec<Entry>, ReadError> {
        self.snapshots += 1;
        let (mut entries, mut place, mut growth) = (IndexMap::<_, _, RandomState>::default(), 0, 0);
        while let Some(batch) = all.try_next().await? {
            for record in batch {
                place += 1;
                let key = record.key(key).unwrap_or_else(|| vec![Value::Int64(place)].into());
                if let Some((key, record)) = self.entry(key, Some(record)) {
                    let key = Ordered(key);
                    growth += record
                        .as_ref()
                        .filter(|_| !self.rows.contains_key(&key))
                        .map_or(0, footprint);
                    entries.insert(key, record);
                }
            }
            self.room.check(growth)?;
        }
        let gone = self.rows.iter().filter(|(_, row)| row.seen != self.snapshots);
        let gone = gone.map(|(key, _)| (key.clone(), None));
        Ok(gone.chain(entries).map(|(Ordered(key), record)| (key, record)).collect())
    }

    /// The entries' keys differ.
    pub fn apply(&mut self, entries: &[Entry]) -> Result<Vec<Delta>, ReadError> {
        let mut deltas = Vec::with_capacity(entries.len());
        for (key, new) in entries {
            let (id, old) =
                self.rows.remove(&Ordered(key.clone())).map(|row| (row.id, row.record)).unzip();
            let id = id.unwrap_or_else(|| self.new_id(key));
            self.room.give_back(old.as_ref().map_or(0, footprint));
            if let Some(record) = new.clone() {
                self.room.take(footprint(&record))?;
                self.rows.insert(
                    Ordered(key.clone()),
                    Row { id: id.clone(), record, seen: self.snapshots },
                );
            }
            deltas.extend(Delta::between(id, old, new.clone()));
        }
        Ok(deltas)
    }

    fn new_id(&mut self, key: &Value) -> Id {
        self.serials += 1;
        match key.as_array() {
            Some([Value::Int64(place)]) => first_id(self.input, BY_PLACE | place.unsigned_abs()),
            _ => first_id(self.input, self.serials),
        }
    }
}

fn footprint(record: &Object) -> usize {
    ROW_BYTES + record.footprint()
}
