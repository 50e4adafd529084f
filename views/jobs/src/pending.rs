//! The script's records that a tracked target does not reflect yet.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use notaql_model::{Object, Ordered, Value};
use notaql_runtime::live::Delta;

use crate::writer::Writer;

#[derive(Default)]
pub struct Pending {
    /// For each key, what was last written and what is to be.
    pub records: IndexMap<Ordered, (Option<Object>, Option<Object>)>,
    /// The keys among them that the target has refused as they are.
    pub refused: HashSet<Ordered>,
    /// Without a key mapping: how many records have each of the table's keys, and how many are extra.
    owners: HashMap<Ordered, u32>,
    pub extras: u64,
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
            if counts_owners {
                let before = self.owners.remove(&key).unwrap_or(0);
                let after = if is_new { before + 1 } else { before.saturating_sub(1) };
                self.extras = self.extras + u64::from(after.saturating_sub(1))
                    - u64::from(before.saturating_sub(1));
                self.owners.extend((after > 0).then(|| (key.clone(), after)));
            }
            let (_, new) = self
                .records
                .entry(key)
                .or_insert_with(|| ((!is_new).then(|| record.clone()), None));
            *new = is_new.then_some(record);
        }
    }

    pub fn keep_only(&mut self, keys: &[Value]) {
        self.refused = keys.iter().cloned().map(Ordered).collect();
        self.records.retain(|key, _| self.refused.contains(key));
    }
}
