//! Steps 4 and 5 of evaluation: from the emissions with one key to a record.

use bytes::Bytes;
use indexmap::IndexMap;
use notaql_model::{
    CellTypes, Location, Name, Object, Path, Value, hbase,
    location::Keyspace,
    redis::{self, Stored},
};

use super::{
    draft::{Draft, measure},
    edit::Notes,
    emit::{Content, Emission},
    expression::Scope,
    member::Member,
    outcome::Outcome,
};
use crate::{Fault, Fold, Mapping, Output, Rule, Segment, Transformation, functions::Accumulator};

/// The cells of one output record, as far as they are known.
#[derive(Clone, Debug)]
pub struct Group {
    pub(super) key: Option<Value>,
    /// By mapping.
    pub(super) cells: Vec<Cells>,
}

#[derive(Clone, Debug)]
pub(super) enum Cells {
    Named(Option<CellState>),
    Computed(Box<IndexMap<Vec<Name>, Option<CellState>>>),
}

#[derive(Clone, Debug)]
pub(super) enum CellState {
    Value(Value),
    /// Different values came. It is an error only once the record is finished.
    Collision,
    Folding(Vec<Accumulator>),
}

impl Group {
    /// An empty group for this emission's key.
    pub fn new(transformation: &Transformation, emission: &Emission) -> Self {
        Self::for_key(transformation, emission.key.clone())
    }

    /// Roughly the memory of an empty group.
    pub fn footprint(transformation: &Transformation) -> usize {
        size_of::<Self>() + transformation.mappings.len() * size_of::<Cells>()
    }

    /// The record of an emission that no other shares a key with.
    pub fn of_one(
        transformation: &Transformation,
        emission: Emission,
    ) -> Result<Option<Object>, Fault> {
        let mut group = Self::new(transformation, &emission);
        group.add(transformation, emission)?;
        group.finish(transformation)
    }

    /// Gives roughly the bytes that the group grew by.
    pub fn add(
        &mut self,
        transformation: &Transformation,
        emission: Emission,
    ) -> Result<usize, Fault> {
        let mut growth = 0;
        for cell in emission.cells {
            let state = self.cells[cell.mapping].at(cell.computed_target);
            match (cell.content, &transformation.mappings[cell.mapping].rule) {
                (Content::Value(Some(value)), _) => growth += write(state, value),
                (Content::Folds(arguments), Rule::Aggregated { folds, .. }) => {
                    for (accumulator, values) in
                        folding(state, folds, &mut growth)?.iter_mut().zip(arguments)
                    {
                        for value in values {
                            growth += accumulator.update(value)?;
                        }
                    }
                }
                (Content::Partials(partials), Rule::Aggregated { folds, .. }) => {
                    for (accumulator, partial) in
                        folding(state, folds, &mut growth)?.iter_mut().zip(partials)
                    {
                        growth += accumulator.merge(partial)?;
                    }
                }
                _ => {}
            }
        }
        Ok(growth)
    }

    /// As [`Group::add`] with the member's emission.
    pub fn add_member(
        &mut self,
        transformation: &Transformation,
        Member { mut scope, .. }: Member<'_>,
    ) -> Result<usize, Fault> {
        let mut growth = 0;
        for (mapping, cells) in transformation.mappings.iter().zip(&mut self.cells) {
            let Cells::Named(state) = cells else { continue };
            match &mapping.rule {
                Rule::Value(value) => {
                    let value = scope.evaluate(value)?.into_value();
                    let value = value.map(|it| if state.is_none() { it.detached() } else { it });
                    growth += value.map_or(0, |value| write(state, value));
                }
                Rule::Aggregated { folds, .. } => {
                    for (accumulator, fold) in
                        folding(state, folds, &mut growth)?.iter_mut().zip(folds)
                    {
                        match scope.evaluate(&fold.argument)? {
                            Outcome::One(Some(value)) => growth += accumulator.update(value)?,
                            other => {
                                for value in other.into_values() {
                                    growth += accumulator.update(value)?;
                                }
                            }
                        }
                    }
                }
                Rule::Drop => {}
            }
        }
        Ok(growth)
    }

    /// The record as its output holds it, unless `OUT-FILTER` or the output leaves it out.
    pub fn finish(self, transformation: &Transformation) -> Result<Option<Object>, Fault> {
        if let Some(table) = transformation.plain_hbase_output() {
            return self.into_row(transformation, table);
        }
        transformation.filtered_and_served(self.assemble(transformation)?)
    }

    /// Where each mapping writes a column of its own, there is no record to put together first.
    fn into_row(
        self,
        transformation: &Transformation,
        table: &hbase::Table,
    ) -> Result<Option<Object>, Fault> {
        let (mut columns, mut size) = (Vec::with_capacity(self.cells.len()), 0);
        for (mapping, cells) in transformation.mappings.iter().zip(self.cells) {
            let (Some((family, qualifier)), Cells::Named(state)) = (mapping.column(), cells) else {
                continue;
            };
            let collided = || Fault::Collision {
                key: self.key.clone(),
                attribute: Path(vec![family.clone(), qualifier.clone()]),
            };
            if let Some(value) = finish_cell(state, &mapping.rule, collided)? {
                measure(&value, 2, &mut size)?;
                columns.push((family, qualifier, value));
            }
        }
        table.serve_columns(self.key.as_ref(), columns).map_err(Fault::in_row(self.key.as_ref()))
    }

    /// Writes computed cells first, then named ones, which edit inside them.
    fn assemble(self, transformation: &Transformation) -> Result<Object, Fault> {
        let key = self.key;
        let collision = |target: &[Name]| {
            let hash_level =
                usize::from(transformation.redis_output().is_some() && target.len() > 1);
            Fault::Collision { key: key.clone(), attribute: Path(target[hash_level..].into()) }
        };
        let mut draft = Draft::with_capacity(self.cells.len() + 1);
        if let (Some(mapping), Some(key)) = (&transformation.key, &key) {
            draft.set([&mapping.name], key.clone());
        }
        let mut computed = IndexMap::<Vec<Name>, Value>::new();
        let mut dropped = Vec::new();
        let mut named = Vec::with_capacity(self.cells.len());
        for (mapping, cells) in transformation.mappings.iter().zip(self.cells) {
            let states = match cells {
                Cells::Named(_) if mapping.target.is_empty() => continue,
                Cells::Named(state) => {
                    let names = || mapping.target.iter().filter_map(Segment::name);
                    let collided = || collision(&names().cloned().collect::<Vec<_>>());
                    let value = finish_cell(state, &mapping.rule, collided)?;
                    // Attributes stand in the script's order, whichever is written first.
                    if value.is_some() {
                        draft.reserve(names());
                    }
                    named.push((mapping, value));
                    continue;
                }
                Cells::Computed(states) => states,
            };
            for (mut target, state) in *states {
                let place = |target: &mut Vec<Name>, holds_object| {
                    let family = transformation.implied_family(mapping, target, holds_object);
                    family.inspect(|family| target.insert(0, (*family).clone()));
                };
                if matches!(mapping.rule, Rule::Drop) {
                    if target.len() > 1 {
                        place(&mut target, true);
                    }
                    dropped.push(target);
                } else if let Some(value) =
                    finish_cell(state, &mapping.rule, || collision(&target))?
                {
                    place(&mut target, value.as_object().is_some());
                    if computed.get(&target).is_some_and(|earlier| !earlier.equals(&value)) {
                        return Err(collision(&target));
                    }
                    draft.reserve(&target);
                    computed.entry(target).or_insert(value);
                }
            }
        }
        let notes = (transformation.gives_edits)
            .then(|| Notes::of(transformation, &computed, &dropped, &named));
        // A longer path edits inside a shorter one, as a named mapping does.
        computed.sort_by_cached_key(|target, _| target.len());
        computed.into_iter().for_each(|(target, value)| draft.set(&target, value));
        let is_row = transformation.hbase_output().is_some();
        if is_row && transformation.mappings.iter().any(Mapping::is_computed) {
            let names = transformation.mappings.iter().filter_map(Mapping::dropped_name);
            names.for_each(|name| draft.remove_from_row(name));
        }
        for target in &dropped {
            match &target[..] {
                [name] if is_row => draft.remove_from_row(name),
                _ => draft.remove(target),
            }
        }
        // Such a name may also be that of the family which another mapping's column is in.
        named.retain(|(mapping, _)| !is_row || mapping.dropped_name().is_none());
        named.sort_by_key(|(mapping, _)| matches!(mapping.rule, Rule::Drop));
        for (mapping, value) in named {
            let target = mapping.target.iter().filter_map(Segment::name);
            match value {
                Some(value) => draft.set(target, value),
                None => draft.remove(target),
            }
        }
        let record = draft.into_record()?;
        Ok(notes.into_iter().fold(record, Notes::attached))
    }
}

impl Cells {
    pub(super) fn at(&mut self, computed_target: Vec<Name>) -> &mut Option<CellState> {
        match self {
            Self::Named(state) => state,
            Self::Computed(states) => states.entry(computed_target).or_default(),
        }
    }
}

/// Gives roughly the bytes that the cell grew by.
pub(super) fn write(state: &mut Option<CellState>, value: Value) -> usize {
    match state {
        None => {
            let growth = size_of::<CellState>() + value.footprint();
            *state = Some(CellState::Value(value));
            return growth;
        }
        Some(CellState::Value(first)) if first.equals(&value) => {}
        Some(_) => *state = Some(CellState::Collision),
    }
    0
}

/// A cell's accumulators, started if this is its first record.
pub(super) fn folding<'a>(
    state: &'a mut Option<CellState>,
    folds: &[Fold],
    growth: &mut usize,
) -> Result<&'a mut [Accumulator], Fault> {
    if state.is_none() {
        *growth += size_of::<CellState>() + folds.len() * Accumulator::FOOTPRINT;
        let fresh = folds.iter().map(|fold| fold.aggregate.start());
        *state = Some(CellState::Folding(fresh.collect::<Result<_, _>>()?));
    }
    Ok(if let Some(CellState::Folding(accumulators)) = state { accumulators } else { &mut [] })
}

pub(super) fn whole_key(keyspace: &Keyspace, key: &Value) -> Bytes {
    let text = key.text().unwrap_or_default();
    if keyspace.prefix.is_empty() { text } else { [&keyspace.prefix[..], &text].concat().into() }
}

fn finish_cell(
    state: Option<CellState>,
    rule: &Rule,
    collision: impl FnOnce() -> Fault,
) -> Result<Option<Value>, Fault> {
    match (state, rule) {
        (Some(CellState::Value(value)), _) => Ok(Some(value)),
        (Some(CellState::Collision), _) => Err(collision()),
        (Some(CellState::Folding(accumulators)), Rule::Aggregated { result, .. }) => {
            let folded = accumulators.into_iter().map(Accumulator::finish);
            let folded: Vec<_> = folded.collect::<Result<_, _>>()?;
            Ok(Scope::after_folding(&folded).evaluate(result)?.into_value())
        }
        _ => Ok(None),
    }
}

impl Transformation {
    pub(super) fn filtered_and_served(&self, record: Object) -> Result<Option<Object>, Fault> {
        if let Some(filter) = &self.out_filter
            && !filter.holds(&record.clone().into())?
        {
            return Ok(None);
        }
        self.as_served(record)
    }

    fn as_served(&self, mut record: Object) -> Result<Option<Object>, Fault> {
        let Output::Store(endpoint) = &self.output else { return Ok(Some(record)) };
        match &endpoint.location {
            Location::MongoDb(_) if self.key.is_none() => {
                record.remove("_id");
                Ok(Some(record))
            }
            _ if self.gives_edits => Ok(Some(record)),
            Location::Redis(keyspace) => {
                let (Some(key), Some(value)) = (record.get(redis::KEY), record.get(redis::VALUE))
                else {
                    return Ok(None);
                };
                // A copy of a record that is no hash has written its `_v` like a field.
                let value = match value.as_object().map(Object::entries) {
                    Some([(name, whole)]) if name == redis::VALUE => whole,
                    _ => value,
                };
                let whole_key = whole_key(keyspace, key);
                let read_back =
                    |stored: Stored| stored.into_record(whole_key, &CellTypes::default());
                Stored::from_value(value, keyspace.value_type)
                    .and_then(|stored| stored.map(read_back).transpose())
                    .map_err(|cause| Fault::Redis { key: key.clone(), cause })
            }
            Location::HBase(table) => {
                table.serve(&record).map_err(Fault::in_row(record.get(hbase::KEY)))
            }
            _ => Ok(Some(record)),
        }
    }
}
