//! Keeps groups current: by deltas where the aggregates allow it, and else from the group's members.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use notaql_language::{Emission, Fault, Group, Tally, Transformation};
use notaql_model::{Key, Object, Value};
use notaql_planner::TransformNode;

use super::{Delta, Id, Site, first_id};
use crate::ReadError;

/// A group with fewer members is computed anew, which saves the memory of its tally.
const TALLIED: u64 = 8;
/// Roughly what an entry takes in a table, beside its content.
const ENTRY_BYTES: usize = 96;

pub(super) struct Groups {
    node: Arc<TransformNode>,
    minds_order: bool,
    groups: HashMap<Key, Held, RandomState>,
    /// By the group's serial number, the input record, and the place among that record's emissions.
    members: BTreeMap<(u64, Id, usize), Emission>,
    serials: u64,
}

#[derive(Default)]
struct Held {
    serial: u64,
    size: u64,
    /// Absent if the members must be gone through.
    tally: Option<Box<Tally>>,
    record: Option<Object>,
}

impl Groups {
    pub fn new(node: Arc<TransformNode>) -> Self {
        let minds_order = node.transformation.folds().any(|fold| fold.aggregate.minds_order());
        Self { node, minds_order, groups: HashMap::default(), members: BTreeMap::new(), serials: 0 }
    }

    pub fn apply(
        &mut self,
        deltas: Vec<Delta>,
        site: &mut Site<'_>,
    ) -> Result<Vec<Delta>, ReadError> {
        let (node, mut touched) = (self.node.clone(), IndexSet::<Key, RandomState>::default());
        let emit = |record: Option<Object>| {
            record.map_or(Ok(Vec::new()), |it| node.transformation.emit(&it.into()))
        };
        for Delta { id, old, new } in deltas {
            site.clear(&id);
            for (index, emission) in emit(old).unwrap_or_default().into_iter().enumerate() {
                touched.insert(key_of(&emission));
                site.room().give_back(ENTRY_BYTES + emission.footprint());
                self.leave((id.clone(), index), emission);
            }
            for (index, emission) in site.noting(&id, &node.view, emit(new)).into_iter().enumerate()
            {
                let is_new_group = !self.groups.contains_key(&key_of(&emission));
                site.room()
                    .take(ENTRY_BYTES * (1 + usize::from(is_new_group)) + emission.footprint())?;
                touched.insert(key_of(&emission));
                self.join((id.clone(), index), emission);
            }
        }
        touched.into_iter().filter_map(|key| self.finish(&key, site).transpose()).collect()
    }

    fn leave(&mut self, (id, index): (Id, usize), emission: Emission) {
        let Some(held) = self.groups.get_mut(&key_of(&emission)) else { return };
        held.size -= u64::from(self.members.remove(&(held.serial, id, index)).is_some());
        held.tally.take_if(|tally| !tally.retract(emission));
    }

    fn join(&mut self, (id, index): (Id, usize), emission: Emission) {
        let held = self.groups.entry(key_of(&emission)).or_insert_with(|| {
            self.serials += 1;
            Held { serial: self.serials, ..Held::default() }
        });
        let place = (held.serial, id, index);
        let is_last =
            || self.members.range(&place..).next().is_none_or(|(next, _)| next.0 != held.serial);
        if held.tally.is_some() && self.minds_order && !is_last() {
            held.tally = None;
        }
        held.tally.take_if(|tally| tally.add(&self.node.transformation, emission.clone()).is_err());
        held.size += 1;
        self.members.insert(place, emission);
    }

    fn finish(&mut self, key: &Key, site: &mut Site<'_>) -> Result<Option<Delta>, ReadError> {
        let Some(held) = self.groups.get_mut(key) else { return Ok(None) };
        let (id, transformation) = (first_id(site.step, held.serial), &*self.node.transformation);
        let members =
            self.members.range((held.serial, Id::new(), 0)..(held.serial + 1, Id::new(), 0));
        let record = held.record_of(transformation, members.map(|(_, emission)| emission));
        site.clear(&id);
        let new = site.noting(&id, &self.node.view, record);
        let old = std::mem::replace(&mut held.record, new.clone());
        site.room().give_back(old.as_ref().map_or(0, Object::footprint));
        site.room().take(new.as_ref().map_or(0, Object::footprint))?;
        if held.size == 0 {
            self.groups.remove(key);
            site.room().give_back(ENTRY_BYTES);
        }
        Ok(Delta::between(id, old, new))
    }
}

impl Held {
    fn record_of<'a>(
        &mut self,
        transformation: &Transformation,
        members: impl Iterator<Item = &'a Emission>,
    ) -> Result<Option<Object>, Fault> {
        let mut members = members.peekable();
        let Some(first) = members.peek() else { return Ok(None) };
        if self.size < TALLIED {
            self.tally = None;
            let mut group = Group::new(transformation, first);
            members
                .try_for_each(|emission| group.add(transformation, emission.clone()).map(drop))?;
            return group.finish(transformation);
        }
        let tally = match self.tally.take() {
            Some(tally) => tally,
            None => {
                let mut tally = Box::new(Tally::new(transformation, first));
                members.try_for_each(|emission| {
                    tally.add(transformation, emission.clone()).map(drop)
                })?;
                tally
            }
        };
        self.tally.insert(tally).record(transformation)
    }
}

fn key_of(emission: &Emission) -> Key {
    Key(emission.key.clone().unwrap_or(Value::Null))
}
