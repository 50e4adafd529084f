//! A group that records can also leave.

use std::collections::HashMap;

use notaql_model::{Name, Object, Value};

use super::{
    Emission, Group,
    emit::{Cell, Content},
    group::CellState,
};
use crate::{Fault, Transformation};

pub struct Tally {
    group: Group,
    /// How many emissions have written each cell, by mapping and computed target.
    writers: HashMap<(usize, Vec<Name>), u64>,
    /// Equal values differ in type, as `1` and `1.0` do, so it matters which came first.
    is_mixed: bool,
}

impl Tally {
    /// An empty one for this emission's key.
    pub fn new(transformation: &Transformation, emission: &Emission) -> Self {
        Self {
            group: Group::new(transformation, emission),
            writers: HashMap::new(),
            is_mixed: false,
        }
    }

    /// Gives roughly the bytes that it grew by.
    pub fn add(
        &mut self,
        transformation: &Transformation,
        emission: Emission,
    ) -> Result<usize, Fault> {
        let keys = self.group.key.as_ref().zip(emission.key.as_ref());
        self.is_mixed |= keys.is_some_and(|(held, key)| !held.is_identical(key));
        for cell in emission.cells.iter().filter(|cell| is_written(cell)) {
            *self.writers.entry((cell.mapping, cell.computed_target.clone())).or_default() += 1;
            let state = self.group.cells[cell.mapping].at(cell.computed_target.clone());
            if let (Some(CellState::Value(held)), Content::Value(Some(value))) =
                (state, &cell.content)
            {
                self.is_mixed |= !held.is_identical(value);
            }
        }
        self.group.add(transformation, emission)
    }

    /// Takes back an emission that was added. Says no if only the other emissions can tell what is
    /// left, as when a maximum goes. The tally is then of no more use.
    pub fn retract(&mut self, emission: Emission) -> bool {
        !self.is_mixed && emission.cells.into_iter().all(|cell| self.retract_cell(cell))
    }

    fn retract_cell(&mut self, cell: Cell) -> bool {
        if !is_written(&cell) {
            // A computed `DROP()` counts by being there.
            return cell.computed_target.is_empty();
        }
        match self.writers.get_mut(&(cell.mapping, cell.computed_target.clone())) {
            Some(writers @ 2..) => *writers -= 1,
            _ => return false,
        }
        match (self.group.cells[cell.mapping].at(cell.computed_target), cell.content) {
            (Some(CellState::Value(_)), _) => true,
            (Some(CellState::Folding(accumulators)), Content::Folds(arguments)) => {
                let mut folds = accumulators.iter_mut().zip(arguments);
                folds.all(|(fold, values)| values.iter().all(|value: &Value| fold.retract(value)))
            }
            _ => false,
        }
    }

    /// As [`Group::finish`].
    pub fn record(&self, transformation: &Transformation) -> Result<Option<Object>, Fault> {
        self.group.clone().finish(transformation)
    }
}

fn is_written(cell: &Cell) -> bool {
    !matches!(cell.content, Content::Value(None))
}
