//! A live view's latest changes, for those who watch it.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    time::SystemTime,
};

use notaql_model::{Object, Ordered, Value};

use super::{Delta, copy::Copy};

const MAX_EVENTS: usize = 100_000;
const MAX_BYTES: usize = 16 << 20;

/// A place in the history: after this many events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// Tells the histories of a view apart. Each load of its own starts one.
    pub epoch: u64,
    pub events: u64,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// Just after it.
    pub mark: Mark,
    pub key: Value,
    pub is_new: bool,
    /// Absent if it is gone.
    pub record: Option<Object>,
    pub time: SystemTime,
}

pub(super) struct History {
    pub end: Mark,
    events: VecDeque<Event>,
    bytes: usize,
}

impl Default for History {
    fn default() -> Self {
        Self {
            end: Mark { epoch: RandomState::new().hash_one(()), events: 0 },
            events: VecDeque::new(),
            bytes: 0,
        }
    }
}

impl History {
    pub fn record(&mut self, copy: &Copy, deltas: &[Delta]) {
        let key_of = |record: &Object| copy.key_of(record).cloned().map(Ordered);
        // One record may go and another come under the same key.
        let olds = deltas.iter().filter_map(|it| it.old.as_ref());
        let mut olds: HashMap<_, _> = olds.filter_map(|old| Some((key_of(old)?, old))).collect();
        for (key, new) in
            deltas.iter().filter_map(|it| Some((key_of(it.new.as_ref()?)?, it.new.as_ref()?)))
        {
            match olds.remove(&key) {
                Some(old) if old.is_identical(new) => {}
                old => self.push(key.0, old.is_none(), Some(new.clone())),
            }
        }
        for key in deltas
            .iter()
            .filter_map(|it| key_of(it.old.as_ref()?))
            .filter(|key| olds.contains_key(key))
        {
            self.push(key.0, false, None);
        }
    }

    fn push(&mut self, key: Value, is_new: bool, record: Option<Object>) {
        let footprint = |event: &Event| event.record.as_ref().map_or(0, Object::footprint);
        self.end.events += 1;
        let event = Event { mark: self.end, key, is_new, record, time: SystemTime::now() };
        self.bytes += footprint(&event);
        self.events.push_back(event);
        while self.events.len() > MAX_EVENTS || self.bytes > MAX_BYTES && self.events.len() > 1 {
            self.bytes -= self.events.pop_front().as_ref().map_or(0, footprint);
        }
    }

    /// Gives nothing if some of those after `mark` are no longer here.
    pub fn after(&self, mark: Mark, limit: usize) -> Option<Vec<Event>> {
        let newer = usize::try_from(self.end.events.checked_sub(mark.events)?).ok()?;
        let start =
            self.events.len().checked_sub(newer).filter(|_| mark.epoch == self.end.epoch)?;
        Some(self.events.range(start..).take(limit).cloned().collect())
    }
}
