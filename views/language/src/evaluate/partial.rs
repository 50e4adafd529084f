//! A group that is part of the way through its records, as a value that can go to another process.

use notaql_model::{Name, Value};

use super::{
    Group,
    group::{CellState, Cells, folding, write},
};
use crate::{Fault, Rule, Transformation};

const VALUE: i32 = 0;
const COLLISION: i32 = 1;
const FOLDING: i32 = 2;
/// A computed name with no value still holds a place, or is dropped.
const EMPTY: i32 = 3;

impl Group {
    /// A group with no records yet, for an emission's key.
    pub fn for_key(transformation: &Transformation, key: Option<Value>) -> Self {
        let cells = |is_computed| match is_computed {
            true => Cells::Computed(Box::default()),
            false => Cells::Named(None),
        };
        Self {
            key: key.filter(|_| transformation.key.is_some()),
            cells: transformation.mappings.iter().map(|it| cells(it.is_computed())).collect(),
        }
    }

    /// Each cell is `[mapping, computed target, kind, content]`.
    pub fn into_partial(self) -> Value {
        let mut all = Vec::new();
        for (mapping, cells) in (0..).zip(self.cells) {
            let states = match cells {
                Cells::Named(state) => vec![(Vec::new(), state)],
                Cells::Computed(states) => states.into_iter().collect(),
            };
            for (target, state) in states {
                let (kind, content) = match state {
                    Some(CellState::Value(value)) => (VALUE, value),
                    Some(CellState::Collision) => (COLLISION, Value::Null),
                    Some(CellState::Folding(folds)) => {
                        (FOLDING, folds.into_iter().map(|fold| fold.into_partial()).collect())
                    }
                    None => (EMPTY, Value::Null),
                };
                let target = target.iter().map(|name| Value::from(name.as_str())).collect();
                all.push(vec![Value::Int32(mapping), target, kind.into(), content].into());
            }
        }
        all.into()
    }

    /// Takes in a partial whose records came after this group's.
    pub fn merge_partial(
        &mut self,
        transformation: &Transformation,
        partial: &Value,
    ) -> Result<(), Fault> {
        for cell in partial.as_array().ok_or(Fault::Partial)? {
            let Some([Value::Int32(mapping), Value::Array(target), Value::Int32(kind), content]) =
                cell.as_array()
            else {
                return Err(Fault::Partial);
            };
            let mapping = usize::try_from(*mapping).map_err(|_| Fault::Partial)?;
            let target = target.iter().filter_map(Value::as_str).map(Name::new).collect();
            let state = self.cells.get_mut(mapping).ok_or(Fault::Partial)?.at(target);
            match (*kind, &transformation.mappings[mapping].rule, content) {
                (VALUE, _, value) => drop(write(state, value.clone())),
                (COLLISION, ..) => *state = Some(CellState::Collision),
                (FOLDING, Rule::Aggregated { folds, .. }, Value::Array(partials)) => {
                    for (fold, partial) in
                        folding(state, folds, &mut 0)?.iter_mut().zip(&**partials)
                    {
                        fold.merge_partial(partial)?;
                    }
                }
                (EMPTY, ..) => {}
                _ => return Err(Fault::Partial),
            }
        }
        Ok(())
    }
}
