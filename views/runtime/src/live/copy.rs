//! The records of a live view.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use foldhash::fast::RandomState;
use notaql_model::{
    Condition, Filter, Name, Object, Ordered, Query, Rules, Test, Value,
    redis::{Entry, RedisType, VALUE},
};

use super::{Delta, Id};

/// Roughly what a record takes in the copy's tables.
const RECORD_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Copy {
    /// The name of the key, if the view has one.
    key: Option<Name>,
    /// The keys are strings, or binary where they are not UTF-8.
    has_text_keys: bool,
    records: BTreeMap<Id, Object>,
    by_key: HashMap<Ordered, Arc<Keyed>, RandomState>,
    /// MongoDB's rules find such a key by its elements, which the index cannot.
    array_keys: usize,
}

pub(crate) struct Keyed {
    record: Object,
    /// Made by the first Redis read, so that the next need not sort a large set again.
    entry: OnceLock<Option<Arc<Entry>>>,
}

impl Keyed {
    /// The first call may take long, so it is not for under the copy's lock.
    pub fn entry(&self, view_type: Option<RedisType>) -> Option<Arc<Entry>> {
        self.entry.get_or_init(|| Entry::served(&self.record, view_type).map(Arc::new)).clone()
    }

    /// Roughly what a record takes in the copy. A string's entry shares its bytes.
    pub fn footprint(record: &Object, is_for_redis: bool) -> usize {
        let is_collection = |value: &&Value| matches!(value, Value::Array(_) | Value::Object(_));
        let collection = || record.get(VALUE).filter(is_collection).map_or(0, Value::footprint);
        let entry = if is_for_redis { size_of::<Entry>() + collection() } else { 0 };
        RECORD_BYTES + record.footprint() + entry
    }
}

impl Copy {
    pub fn new(key: Option<Name>, has_text_keys: bool) -> Self {
        Self { key, has_text_keys, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn key_of<'a>(&self, record: &'a Object) -> Option<&'a Value> {
        record.get(self.key.as_ref()?)
    }

    pub fn apply(&mut self, deltas: &[Delta]) {
        let is_array = |key: &Value| usize::from(key.as_array().is_some());
        for Delta { id, old, .. } in deltas {
            self.records.remove(id);
            if let Some(key) = old.as_ref().and_then(|old| self.key_of(old)) {
                self.array_keys -= is_array(key);
                self.by_key.remove(&Ordered(key.clone()));
            }
        }
        for (id, new) in deltas.iter().filter_map(|delta| Some((&delta.id, delta.new.as_ref()?))) {
            self.records.insert(id.clone(), new.clone());
            if let Some(key) = self.key_of(new) {
                self.array_keys += is_array(key);
                let keyed = Keyed { record: new.clone(), entry: OnceLock::new() };
                self.by_key.insert(Ordered(key.clone()), keyed.into());
            }
        }
    }

    pub fn with_text_key(&self, key: &Bytes) -> Option<Arc<Keyed>> {
        self.get(Value::string_or_binary(key.clone())).cloned()
    }

    fn get(&self, key: Value) -> Option<&Arc<Keyed>> {
        self.by_key.get(&Ordered(key))
    }

    /// At least the records that the query asks for, and whether they are just its answer.
    pub fn candidates(&self, query: &Query) -> (Vec<Object>, bool) {
        let is_plain = query.residual.is_none() && query.sort.is_empty();
        let clamp = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
        let (skip, limit) = (clamp(query.skip), query.limit.map_or(usize::MAX, clamp));
        let conjuncts = query.filter.conjuncts();
        match conjuncts.iter().find_map(|conjunct| self.look_up(conjunct)) {
            Some(found) if is_plain && conjuncts.len() == 1 => {
                (found.into_iter().skip(skip).take(limit).collect(), true)
            }
            Some(found) => (found, false),
            None if is_plain && conjuncts.is_empty() => {
                (self.records.values().skip(skip).take(limit).cloned().collect(), true)
            }
            None => (self.records.values().cloned().collect(), false),
        }
    }

    /// Just the records that pass, if the filter lists keys.
    fn look_up(&self, filter: &Filter) -> Option<Vec<Object>> {
        let Filter::Is(Condition { path, rules, test }) = filter else { return None };
        self.key.as_ref().filter(|key| path.is(key) && self.array_keys == 0)?;
        let find = |key: Value| Some(self.get(key)?.record.clone());
        let is_plain = |value: &Value| {
            !value.is_null() && (*rules == Rules::MongoDb || value.as_object().is_none())
        };
        match test {
            Test::In(values) if values.iter().all(is_plain) => {
                Some(values.iter().cloned().filter_map(find).collect())
            }
            Test::Text(texts) if self.has_text_keys => {
                Some(texts.iter().cloned().map(Value::string_or_binary).filter_map(find).collect())
            }
            _ => None,
        }
    }
}
