//! Merging a record into a target: what it maps overwrites, what it drops goes, and the rest stays.

use indexmap::IndexMap;
use notaql_model::{Name, Object, Path, Value, redis};

use crate::{Mapping, Rule, Transformation};

/// The alias that holds a record's [`Notes`]. As an alias, no script or output sees it.
const NOTES: &str = "$notes";

/// One record of a transformation that [gives edits](Transformation::gives_edits).
#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub record: Object,
    notes: Notes,
}

/// What a record does not show of how it was put together.
#[derive(Clone, Debug, Default)]
pub(super) struct Notes {
    /// Objects whose parts were mapped one by one, so that the target's other parts stay.
    opened: Vec<Path>,
    dropped: Vec<Path>,
    /// Of a row: each goes from whichever family has it, as does a family of that name.
    dropped_columns: Vec<Path>,
    /// Missing values inside a copied object, which leave the target's.
    spared: Vec<Path>,
}

impl Notes {
    pub fn of(
        transformation: &Transformation,
        computed: &IndexMap<Vec<Name>, Value>,
        computed_drops: &[Vec<Name>],
        named: &[(&Mapping, Option<Value>)],
    ) -> Self {
        let mut notes = Self::default();
        let is_copied =
            |path: &[Name]| (1..=path.len()).any(|end| computed.contains_key(&path[..end]));
        let (mut written, mut dropped) = (Vec::new(), computed_drops.to_vec());
        for (mapping, value) in named {
            let Path(target) = mapping.named_target().unwrap_or_default();
            match value {
                Some(_) => written.push(target),
                None if matches!(mapping.rule, Rule::Drop) => dropped.push(target),
                None if is_copied(&target) => notes.spared.push(Path(target)),
                None => {}
            }
        }
        let is_row = transformation.hbase_output().is_some();
        for target in computed.keys().chain(&written) {
            // A family is no value, so it is never replaced whole.
            for end in 1..target.len().max(if is_row { 2 } else { 0 }) {
                let parent = &target[..end];
                let is_open = is_row && end == 1 || !is_copied(parent);
                if is_open && !notes.is_opened(parent) {
                    notes.opened.push(Path(parent.into()));
                }
            }
        }
        // A Redis value that is no hash is copied as if it were a field named `_v`.
        if transformation.redis_output().is_some() && computed.contains_key(&whole_value().0) {
            notes.opened.clear();
        }
        let dropped = dropped.into_iter().map(Path);
        (notes.dropped_columns, notes.dropped) = dropped.partition(|it| is_row && it.0.len() == 1);
        notes
    }

    fn is_opened(&self, path: &[Name]) -> bool {
        self.opened.iter().any(|opened| opened.0 == path)
    }

    pub fn attached(record: Object, notes: Self) -> Object {
        let lists = [notes.opened, notes.dropped, notes.dropped_columns, notes.spared];
        if lists.iter().all(Vec::is_empty) {
            return record;
        }
        let names = |path: Path| path.0.iter().map(|name| Value::from(name.as_str())).collect();
        let lists = lists.into_iter().map(|paths| paths.into_iter().map(names).collect());
        Object::with_aliases(record.entries().into(), vec![(NOTES.into(), lists.collect())])
    }
}

fn whole_value() -> Path {
    Path(vec![redis::VALUE.into(); 2])
}

impl Edit {
    /// `is_for_redis` says whether the record is `{_k, _v}`.
    pub fn of(mut record: Object, is_for_redis: bool) -> Self {
        let elements = |value: &Value| value.as_array().unwrap_or_default().to_vec();
        let path = |names: &Value| {
            Path(elements(names).iter().filter_map(Value::as_str).map(Name::new).collect())
        };
        let lists = record.aliases().first().map(|(_, lists)| elements(lists)).unwrap_or_default();
        let mut lists = lists.iter().map(|paths| elements(paths).iter().map(path).collect());
        let mut list = || lists.next().unwrap_or_default();
        let notes =
            Notes { opened: list(), dropped: list(), dropped_columns: list(), spared: list() };
        if !record.aliases().is_empty() {
            record = Object::from_distinct(record.entries().into());
        }
        if is_for_redis
            && let Some([(name, whole)]) =
                record.get(redis::VALUE).and_then(Value::as_object).map(Object::entries)
            && name == redis::VALUE
        {
            record.insert(redis::VALUE, whole.clone());
        }
        Self { record, notes }
    }

    /// Whether it sets fields one by one in a Redis value that has none, which would then be lost.
    pub fn displaces_value(&self, held: &Object) -> bool {
        self.notes.is_opened(&[redis::VALUE.into()])
            && held.get(redis::VALUE).is_some_and(|value| value.as_object().is_none())
    }

    /// What `held` becomes.
    pub fn apply(&self, held: &Object) -> Object {
        let mut merged = held.clone();
        for path in &self.notes.dropped {
            remove(&mut merged, &path.0);
        }
        for column in &self.notes.dropped_columns {
            for (family, _) in held.iter() {
                remove(&mut merged, &Path::attribute(family.clone()).join(&column.0).0);
            }
            remove(&mut merged, &column.0);
        }
        self.merge(&mut merged, &self.record, &mut Vec::new());
        for path in &self.notes.spared {
            if let Some(value) = path.follow(&held.clone().into())
                && let Some((name, parents)) = path.0.split_last()
                && let Some(parent) = object_at(&mut merged, parents)
            {
                parent.insert(name.clone(), value.clone());
            }
        }
        merged
    }

    fn merge(&self, target: &mut Object, parts: &Object, path: &mut Vec<Name>) {
        for (name, value) in parts.iter() {
            path.push(name.clone());
            match (value, target.get_mut(name)) {
                (Value::Object(parts), Some(Value::Object(held))) if self.notes.is_opened(path) => {
                    self.merge(held, parts, path);
                }
                _ => target.insert(name.clone(), value.clone()),
            }
            path.pop();
        }
    }

    /// Takes from `held` what this edit wrote and a `later` one does not, and what that leaves empty.
    pub fn retract(&self, held: &mut Object, later: Option<&Self>) {
        self.retract_parts(held, &self.record, later.map(|edit| &edit.record), &mut Vec::new());
    }

    fn retract_parts(
        &self,
        held: &mut Object,
        parts: &Object,
        later: Option<&Object>,
        path: &mut Vec<Name>,
    ) {
        for (name, value) in parts.iter() {
            path.push(name.clone());
            let later = later.and_then(|later| later.get(name));
            let is_spent = match (value, held.get_mut(name)) {
                (Value::Object(parts), Some(Value::Object(inner)))
                    if self.notes.is_opened(path) =>
                {
                    self.retract_parts(inner, parts, later.and_then(Value::as_object), path);
                    inner.is_empty()
                }
                _ => true,
            };
            if is_spent && later.is_none() {
                held.remove(name);
            }
            path.pop();
        }
    }
}

fn object_at<'a>(record: &'a mut Object, path: &[Name]) -> Option<&'a mut Object> {
    path.iter().try_fold(record, |object, name| match object.get_mut(name)? {
        Value::Object(inner) => Some(inner),
        _ => None,
    })
}

fn remove(record: &mut Object, path: &[Name]) {
    if let Some((name, parents)) = path.split_last()
        && let Some(parent) = object_at(record, parents)
    {
        parent.remove(name);
    }
}
