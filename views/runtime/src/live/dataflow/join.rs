//! Keeps a join current. It holds both sides by their keys, so a change meets only its partners.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use foldhash::fast::RandomState;
use notaql_language::{Fault, Join, JoinKind};
use notaql_model::{Key, Object, Value, object};
use notaql_planner::{JoinKeys, JoinNode};

use super::{Delta, Id, Site};
use crate::ReadError;

const LEFT: usize = 0;
const NAMES: [&str; 2] = [Join::LEFT, Join::RIGHT];
/// Roughly what a record takes in the tables, and a pair in the steps that follow.
const ROW_BYTES: usize = 256;

pub(super) struct Joiner {
    node: Arc<JoinNode>,
    keys: Option<JoinKeys>,
    sides: [Side; 2],
    /// For a left join: how many partners each left record has, if any.
    partners: HashMap<Id, u64, RandomState>,
}

#[derive(Default)]
struct Side {
    records: HashMap<Id, Object, RandomState>,
    by_key: HashMap<Key, BTreeSet<Id>, RandomState>,
}

/// Pairs by the id of the other side's record.
type Pairs = BTreeMap<Id, Object>;

impl Joiner {
    pub fn new(node: Arc<JoinNode>) -> Self {
        Self { keys: node.keys(), node, sides: Default::default(), partners: HashMap::default() }
    }

    pub fn apply(
        &mut self,
        side: usize,
        deltas: Vec<Delta>,
        site: &mut Site<'_>,
    ) -> Result<Vec<Delta>, ReadError> {
        let mut changes = Vec::new();
        // What each left record that is touched gave while it had no partner.
        let mut alone_before = BTreeMap::new();
        let is_outer = self.node.kind == JoinKind::Left;
        for Delta { id, old, new } in deltas {
            if is_outer && side == LEFT {
                alone_before.insert(id.clone(), self.alone(&id));
            }
            let mut old = old.map(|old| self.remove(side, &id, &old, site)).unwrap_or_default();
            let mut new =
                new.map(|new| self.insert(side, &id, new, site)).transpose()?.unwrap_or_default();
            for other in BTreeSet::from_iter(old.keys().chain(new.keys()).cloned()) {
                let (old, new) = (old.remove(&other), new.remove(&other));
                if is_outer && old.is_some() != new.is_some() {
                    let left = if side == LEFT { &id } else { &other };
                    alone_before.entry(left.clone()).or_insert_with(|| self.alone(left));
                    self.count_partner(left, new.is_some());
                }
                changes.extend(Delta::between(pair_id(side, &id, &other), old, new));
            }
            site.room().check(changes.len() * ROW_BYTES)?;
        }
        for (left, old) in alone_before {
            // No id starts with 0.
            changes.extend(Delta::between(pair_id(LEFT, &left, &[0]), old, self.alone(&left)));
        }
        Ok(changes)
    }

    fn alone(&self, left: &Id) -> Option<Object> {
        let record =
            self.sides[LEFT].records.get(left).filter(|_| !self.partners.contains_key(left))?;
        Some(object! { Join::LEFT => record.clone() })
    }

    fn count_partner(&mut self, left: &Id, has_come: bool) {
        let partners = self.partners.entry(left.clone()).or_default();
        *partners = if has_come { *partners + 1 } else { partners.saturating_sub(1) };
        if *partners == 0 {
            self.partners.remove(left);
        }
    }

    /// Gives the pairs that it was in.
    fn remove(&mut self, side: usize, id: &Id, record: &Object, site: &mut Site<'_>) -> Pairs {
        let keys = self.keys_of(side, record).unwrap_or_default();
        let Side { records, by_key } = &mut self.sides[side];
        records.remove(id);
        for key in &keys {
            if by_key.get_mut(key).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
                by_key.remove(key);
            }
        }
        site.room().give_back(ROW_BYTES * keys.len().max(1));
        site.clear(id);
        let pairs = self.pairs(side, record, &keys).filter_map(|(other, pair)| {
            site.clear(&pair_id(side, id, &other));
            Some((other, pair.ok()??))
        });
        pairs.collect()
    }

    fn insert(
        &mut self,
        side: usize,
        id: &Id,
        record: Object,
        site: &mut Site<'_>,
    ) -> Result<Pairs, ReadError> {
        let keys = site.noting(id, &self.node.view, self.keys_of(side, &record));
        site.room().take(ROW_BYTES * keys.len().max(1))?;
        let pairs = self.pairs(side, &record, &keys).filter_map(|(other, pair)| {
            let pair = site.noting(&pair_id(side, id, &other), &self.node.view, pair)?;
            Some((other, pair))
        });
        let (pairs, Side { records, by_key }) = (pairs.collect(), &mut self.sides[side]);
        for key in keys {
            by_key.entry(key).or_default().insert(id.clone());
        }
        records.insert(id.clone(), record);
        Ok(pairs)
    }

    /// Without an equality, all records have the same.
    fn keys_of(&self, side: usize, record: &Object) -> Result<Vec<Key>, Fault> {
        let Some(keys) = &self.keys else { return Ok(vec![Key(Value::Null)]) };
        let key = if side == LEFT { &keys.driver } else { &keys.other };
        let values = key.values(&object! { NAMES[side] => record.clone() }.into())?;
        Ok(values.into_iter().filter(|key| keys.is_whole(key)).map(Key).collect())
    }

    /// Each record of the other side that has one of the keys, and the pair if they are one.
    fn pairs(
        &self,
        side: usize,
        record: &Object,
        keys: &[Key],
    ) -> impl Iterator<Item = (Id, Result<Option<Object>, Fault>)> {
        let others = &self.sides[1 - side];
        let ids =
            BTreeSet::from_iter(keys.iter().filter_map(|key| others.by_key.get(key)).flatten());
        ids.into_iter().filter_map(move |id| {
            let other = others.records.get(id)?;
            let (left, right) = if side == LEFT { (record, other) } else { (other, record) };
            let pair = object! { Join::LEFT => left.clone(), Join::RIGHT => right.clone() };
            let holds = self.node.predicate.holds(&pair.clone().into());
            Some((id.clone(), holds.map(|holds| holds.then_some(pair))))
        })
    }
}

fn pair_id(side: usize, own: &[u64], other: &[u64]) -> Id {
    let (left, right) = if side == LEFT { (own, other) } else { (other, own) };
    left.iter().chain(right).copied().collect()
}
