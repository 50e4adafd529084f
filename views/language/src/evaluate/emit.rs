//! Steps 1 to 3 of evaluation: from an input record to keys and cells.

use notaql_model::{Name, Object, Partial, Value};

use super::{
    expression::Scope,
    group::whole_key,
    outcome::{Outcome, Place},
};
use crate::{Fault, Mapping, Rule, Segment, Transformation, fault::MAX_FAN_OUT};

/// What one input record adds to one output record.
#[derive(Clone, Debug)]
pub struct Emission {
    /// The key or, with no key mapping, the attributes that form the group. Without either, the
    /// emission is a record of its own.
    pub key: Option<Value>,
    pub(super) cells: Vec<Cell>,
}

#[derive(Clone, Debug)]
pub(super) struct Cell {
    pub mapping: usize,
    /// The whole target, if a part of it is computed.
    pub computed_target: Vec<Name>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Value(Option<Value>),
    /// The values for each of the mapping's folds.
    Folds(Vec<Vec<Value>>),
    /// What a source has worked out for each of them.
    Partials(Vec<Partial>),
}

impl Emission {
    /// The key or, with no key mapping, the named values: as the group's record will hold them.
    pub fn group_attributes(&self, transformation: &Transformation) -> Object {
        if let Some(attribute) = self.key.as_ref().and_then(|key| transformation.key_attribute(key))
        {
            return attribute;
        }
        let attribute = |cell: &Cell| match (
            &transformation.mappings[cell.mapping].target[..],
            &cell.content,
        ) {
            ([Segment::Named(name)], Content::Value(Some(value))) => {
                Some((name.clone(), value.clone()))
            }
            _ => None,
        };
        Object::from_distinct(self.cells.iter().filter_map(attribute).collect())
    }

    /// For one that a group will hold. Aggregates [detach](Value::detached) what they keep.
    pub fn detach(&mut self) {
        let values = self.cells.iter_mut().filter_map(|cell| match &mut cell.content {
            Content::Value(value) => value.as_mut(),
            _ => None,
        });
        values.chain(&mut self.key).for_each(|value| *value = value.detached());
    }

    /// Roughly the memory that it keeps alive, for budgets.
    pub fn footprint(&self) -> usize {
        let cell = |cell: &Cell| {
            let values = match &cell.content {
                Content::Value(value) => value.iter().map(Value::footprint).sum(),
                Content::Folds(folds) => {
                    size_of_val(&folds[..])
                        + folds.iter().flatten().map(Value::footprint).sum::<usize>()
                }
                Content::Partials(_) => 0,
            };
            size_of::<Cell>() + size_of_val(&cell.computed_target[..]) + values
        };
        size_of::<Self>() + self.cells.iter().map(cell).sum::<usize>()
    }

    /// Makes this stand for many records. `partials` has one for each fold of each mapping, in order.
    pub fn summarize(&mut self, transformation: &Transformation, partials: &[Partial]) {
        let folds = |mapping: &Mapping| match &mapping.rule {
            Rule::Aggregated { folds, .. } => folds.len(),
            _ => 0,
        };
        for cell in &mut self.cells {
            if let Content::Folds(own) = &cell.content {
                let earlier = transformation.mappings.iter().take(cell.mapping).map(folds).sum();
                cell.content = Content::Partials(
                    partials.iter().skip(earlier).take(own.len()).cloned().collect(),
                );
            }
        }
    }
}

/// A record in the making, in a transformation with no key.
#[derive(Clone, Default)]
struct Branch {
    cells: Vec<Cell>,
    places: Vec<Place>,
}

impl Transformation {
    pub fn emit(&self, record: &Value) -> Result<Vec<Emission>, Fault> {
        let mut scope = Scope::new(record);
        if let Some(filter) = &self.in_filter
            && !scope.evaluate(filter)?.holds()
        {
            return Ok(Vec::new());
        }
        let Some(key) = &self.key else {
            return self.fan_out(&mut scope);
        };
        let mut emissions = Vec::new();
        let mut cell_count = 0;
        for (key, places) in scope.evaluate(&key.value)?.flattened() {
            let key = key.and_then(|key| self.written_key(key));
            if key.is_some() {
                let cells = scope.at(&places, |scope| self.cells(scope, |_| true))?;
                cell_count += cells.len();
                within_limit(cell_count)?;
                emissions.push(Emission { key, cells });
            }
        }
        Ok(emissions)
    }

    /// An output that holds only bytes groups by the key's text.
    pub(super) fn written_key(&self, key: Value) -> Option<Value> {
        match key {
            Value::String(_) => Some(key),
            _ if self.writes_bytes() => key.text().map(Value::string_or_binary),
            _ => Some(key),
        }
    }

    /// An emission's key, as the record will hold it. There is none without a key mapping.
    pub fn key_attribute(&self, key: &Value) -> Option<Object> {
        let name = self.key.as_ref()?.name.clone();
        let served = match self.redis_output() {
            Some(keyspace) => Value::string_or_binary(whole_key(keyspace, key)),
            None => key.clone(),
        };
        Some(Object::from_distinct(vec![(name, served)]))
    }

    /// The cells of the chosen mappings. A value's list stays within its cell.
    fn cells(&self, scope: &mut Scope<'_>, chosen: fn(&Rule) -> bool) -> Result<Vec<Cell>, Fault> {
        let mut cells = Vec::with_capacity(self.mappings.len());
        for (index, mapping) in self.mappings.iter().enumerate().filter(|(_, m)| chosen(&m.rule)) {
            self.for_each_target(mapping, scope, &mut |scope, computed_target| {
                let content = match &mapping.rule {
                    Rule::Value(value) => Content::Value(scope.evaluate(value)?.into_value()),
                    Rule::Aggregated { folds, .. } => {
                        let values = folds.iter().map(|fold| scope.evaluate(&fold.argument));
                        let values = values.map(|outcome| outcome.map(Outcome::into_values));
                        Content::Folds(values.collect::<Result<_, _>>()?)
                    }
                    Rule::Drop => Content::Value(None),
                };
                cells.push(Cell { mapping: index, computed_target, content });
                within_limit(cells.len())
            })?;
        }
        Ok(cells)
    }

    /// With no key, each element of a value's list starts a record of its own.
    fn fan_out(&self, scope: &mut Scope<'_>) -> Result<Vec<Emission>, Fault> {
        let mut branches =
            vec![Branch { cells: Vec::with_capacity(self.mappings.len()), places: Vec::new() }];
        for (index, mapping) in self.mappings.iter().enumerate() {
            let Rule::Value(value) = &mapping.rule else { continue };
            let (mut forks, mut cell_count) = (Vec::new(), 0);
            for branch in branches {
                let places = branch.places.clone();
                let mut grown = vec![branch];
                scope.at(&places, |scope| {
                    self.for_each_target(mapping, scope, &mut |scope, computed_target| {
                        let cell =
                            Cell { mapping: index, computed_target, content: Content::Value(None) };
                        fork(&mut grown, &cell, scope.evaluate(value)?)
                    })
                })?;
                cell_count += grown.iter().map(|branch| branch.cells.len()).sum::<usize>();
                within_limit(cell_count)?;
                forks.append(&mut grown);
            }
            branches = forks;
        }
        let is_grouped = self.has_aggregates();
        let emission = |Branch { mut cells, places }| {
            let key = is_grouped.then(|| self.group_of(&cells));
            let others = |rule: &Rule| !matches!(rule, Rule::Value(_));
            if self.mappings.iter().any(|mapping| others(&mapping.rule)) {
                cells.extend(scope.at(&places, |scope| self.cells(scope, others))?);
            }
            Ok(Emission { key, cells })
        };
        branches.into_iter().map(emission).collect()
    }

    /// An object that is equal for two records exactly if all these cells are.
    fn group_of(&self, cells: &[Cell]) -> Value {
        let attribute = |cell: &Cell| match &cell.content {
            Content::Value(Some(value)) if cell.computed_target.is_empty() => {
                Some((Name::new(itoa::Buffer::new().format(cell.mapping)), value.clone()))
            }
            Content::Value(Some(value)) => {
                Some((format!("{:?}", cell.computed_target).into(), value.clone()))
            }
            _ => None,
        };
        cells.iter().filter_map(attribute).collect::<Object>().into()
    }

    /// Calls `visit` for each cell that a mapping names, with the name's iterations open.
    fn for_each_target(
        &self,
        mapping: &Mapping,
        scope: &mut Scope<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<(), Fault> {
        if !mapping.is_computed() {
            return visit(scope, Vec::new());
        }
        expand(&mapping.target, Vec::new(), scope, &mut |scope, target| {
            if self.is_overridden(&target) || self.is_overridden_column(mapping, &target) {
                Ok(())
            } else {
                visit(scope, target)
            }
        })
    }

    /// Whether the key or a named mapping replaces this cell, which then cannot collide either.
    fn is_overridden(&self, target: &[Name]) -> bool {
        let starts_target = |named: &Mapping| {
            (1..=target.len()).contains(&named.target.len())
                && named
                    .target
                    .iter()
                    .zip(target)
                    .all(|(segment, name)| segment.name() == Some(name))
        };
        let key = self.key.as_ref().map(|key| &key.name);
        target.first() == key || self.mappings.iter().any(starts_target)
    }

    /// The same, once an HBase output has put the cell in its family.
    fn is_overridden_column(&self, mapping: &Mapping, target: &[Name]) -> bool {
        if self.hbase_output().is_none() {
            return false;
        }
        match self.implied_family(mapping, target, true) {
            Some(family) => self.is_overridden(&[std::slice::from_ref(family), target].concat()),
            None => {
                let mut dropped = self.mappings.iter().filter_map(Mapping::dropped_name);
                dropped.any(|name| Some(name) == target.get(1))
            }
        }
    }
}

type Visit<'a> = dyn FnMut(&mut Scope<'_>, Vec<Name>) -> Result<(), Fault> + 'a;

fn expand(
    segments: &[Segment],
    names: Vec<Name>,
    scope: &mut Scope<'_>,
    visit: &mut Visit<'_>,
) -> Result<(), Fault> {
    let Some((segment, rest)) = segments.split_first() else {
        return visit(scope, names);
    };
    let with = |name: Name| names.iter().cloned().chain([name]).collect();
    match segment {
        Segment::Named(name) => expand(rest, with(name.clone()), scope, visit),
        Segment::Computed(name) => {
            for (name, places) in scope.evaluate(name)?.flattened() {
                let Some(text) = name.and_then(|name| name.text()) else { continue };
                let name = str::from_utf8(&text).map_err(|_| Fault::BinaryName)?;
                scope.at(&places, |scope| expand(rest, with(name.into()), scope, visit))?;
            }
            Ok(())
        }
    }
}

/// Adds a cell to every branch: once for a value, and in a copy of the branch for each element of a list.
fn fork(branches: &mut Vec<Branch>, cell: &Cell, outcome: Outcome) -> Result<(), Fault> {
    let filled = |value| Cell { content: Content::Value(value), ..cell.clone() };
    let width = branches.first().map_or(0, |branch| branch.cells.len()) + 1;
    if let Outcome::One(value) = outcome {
        branches.iter_mut().for_each(|branch| branch.cells.push(filled(value.clone())));
        return within_limit(branches.len().saturating_mul(width));
    }
    let elements = outcome.flattened();
    within_limit(branches.len().saturating_mul(elements.len()).saturating_mul(width))?;
    for branch in std::mem::take(branches) {
        branches.extend(elements.iter().map(|(value, places)| {
            let mut copy = branch.clone();
            copy.cells.push(filled(value.clone()));
            copy.places.extend_from_slice(places);
            copy
        }));
    }
    Ok(())
}

fn within_limit(count: usize) -> Result<(), Fault> {
    if count > MAX_FAN_OUT { Err(Fault::FanOut) } else { Ok(()) }
}
