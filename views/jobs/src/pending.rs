//! The script's records that a tracked target does not reflect yet.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use notaql_model::{Object, Ordered, Value};
use notaql_runtime::live::Delta;

use crate::writer::Writer;

#[derive(Default)]
pub struct Pending {
    pub records: IndexMap<Ordered, Turnover>,
    /// The keys among them that the target has refused as they are.
    pub refused: HashSet<Ordered>,
    /// Without a key mapping: how many records have each of the table's keys, and how many are extra.
    owners: HashMap<Ordered, u32>,
    pub extras: u64,
}

/// What has happened under one key since it was last written.
#[derive(Default)]
pub struct Turnover {
    /// What was written, if it has left.
    pub old: Option<Object>,
    /// There is more than one only while records repeat a key.
    pub arrived: Vec<Object>,
}

impl Turnover {
    /// `owners` had the key, the one that leaves included.
    fn leave(&mut self, record: Object, owners: usize) {
        match self.arrived.iter().position(|it| it.is_identical(&record)) {
            Some(place) => drop(self.arrived.remove(place)),
            None if owners > self.arrived.len() => drop(self.old.get_or_insert(record)),
            None => drop(self.arrived.pop()),
        }
    }
}

impl Pending {
    pub fn fold(&mut self, writer: &Writer, deltas: Vec<Delta>) {
        // A record without a key goes by all of itself, to be rejected.
        let key_of = |record: &Object| {
            Ordered(writer.key_of(record).unwrap_or_else(|| record.clone().into()))
        };
        let counts_owners = writer.relation.transformation().key.is_none();
        let (olds, news): (Vec<_>, Vec<_>) =
            deltas.into_iter().map(|delta| (delta.old, delta.new)).unzip();
        let sides = olds
            .into_iter()
            .flatten()
            .map(|it| (it, false))
            .chain(news.into_iter().flatten().map(|it| (it, true)));
        for (record, is_new) in sides {
            let key = key_of(&record);
            self.refused.remove(&key);
            let before = if counts_owners { self.owners.remove(&key).unwrap_or(0) } else { 1 };
            if counts_owners {
                let after = if is_new { before + 1 } else { before.saturating_sub(1) };
                self.extras = self.extras + u64::from(after.saturating_sub(1))
                    - u64::from(before.saturating_sub(1));
                self.owners.extend((after > 0).then(|| (key.clone(), after)));
            }
            let turnover = self.records.entry(key).or_default();
            if is_new {
                turnover.arrived.push(record)
            } else {
                turnover.leave(record, before as usize)
            }
        }
    }

    pub fn keep_only(&mut self, keys: &[Value]) {
        self.refused = keys.iter().cloned().map(Ordered).collect();
        self.records.retain(|key, _| self.refused.contains(key));
    }
}
