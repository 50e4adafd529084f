//! Turns changes of a view's inputs into changes of its output, in time that does not grow with
//! the data. It does no I/O.

mod groups;
mod join;

use std::{collections::BTreeMap, sync::Arc};

use notaql_language::{Fault, Group, reread_served};
use notaql_model::{Name, Object};
use notaql_planner::{Node, Reread, TransformNode};
use smallvec::{SmallVec, smallvec};

use self::{groups::Groups, join::Joiner};
use super::Room;
use crate::ReadError;

/// Tells a record from the others of its step, and puts them in the order that the reference
/// interpreter would. A record's id starts with that of the record which it was made from.
pub type Id = SmallVec<[u64; 3]>;

/// The first number of an id has its maker in the high bits, so the branches of a union differ.
pub(super) fn first_id(maker: usize, serial: u64) -> Id {
    smallvec![(maker as u64 + 1) << 48 | serial]
}

/// A record that has come, changed or gone. A batch has at most one for each id.
#[derive(Clone, Debug)]
pub struct Delta {
    pub id: Id,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Delta {
    /// There is none if nothing has changed.
    pub(super) fn between(id: Id, old: Option<Object>, new: Option<Object>) -> Option<Self> {
        let is_same = match (&old, &new) {
            (Some(old), Some(new)) => old.is_identical(new),
            (old, new) => old.is_none() && new.is_none(),
        };
        (!is_same).then_some(Self { id, old, new })
    }
}

pub(super) struct Dataflow {
    root: Step,
    context: Context,
}

struct Context {
    room: Room,
    /// Of the records and groups that cannot be evaluated now, by step and id. They give nothing.
    faults: BTreeMap<(usize, Id), ReadError>,
}

struct Step {
    number: usize,
    /// One past the number of its last input.
    end: usize,
    inputs: Vec<Step>,
    work: Work,
}

enum Work {
    /// An input, or a union.
    Pass,
    Map(Arc<TransformNode>),
    Reread(Arc<Reread>),
    Groups(Groups),
    Join(Box<Joiner>),
}

impl Dataflow {
    /// The inputs are numbered from left to right, and are fewer than `first_step`.
    pub fn new(tree: &Node, first_step: usize, room: Room) -> Self {
        Self {
            root: Step::new(tree, &mut 0, &mut { first_step }),
            context: Context { room, faults: BTreeMap::new() },
        }
    }

    /// After an error, which is always about memory, it is of no more use.
    pub fn apply(&mut self, input: usize, deltas: Vec<Delta>) -> Result<Vec<Delta>, ReadError> {
        self.root.apply(input, deltas, &mut self.context)
    }

    /// While there is one, the output is incomplete.
    pub fn fault(&self) -> Option<&ReadError> {
        self.context.faults.values().next()
    }
}

impl Step {
    fn new(node: &Node, inputs_so_far: &mut usize, steps_so_far: &mut usize) -> Self {
        let (work, inputs) = match node {
            Node::Source(_) => {
                *inputs_so_far += 1;
                (Work::Pass, Vec::new())
            }
            Node::Union(branches) => (Work::Pass, branches.iter().collect()),
            Node::Transform(node) if node.groups() => {
                (Work::Groups(Groups::new(node.clone())), vec![&node.input])
            }
            Node::Transform(node) => (Work::Map(node.clone()), vec![&node.input]),
            Node::Reread(node) => (Work::Reread(node.clone()), vec![&node.input]),
            Node::Join(node) => {
                (Work::Join(Joiner::new(node.clone()).into()), vec![&node.left, &node.right])
            }
        };
        let inputs =
            inputs.into_iter().map(|it| Self::new(it, inputs_so_far, steps_so_far)).collect();
        *steps_so_far += 1;
        Self { number: *steps_so_far, end: *inputs_so_far, inputs, work }
    }

    fn apply(
        &mut self,
        input: usize,
        mut deltas: Vec<Delta>,
        context: &mut Context,
    ) -> Result<Vec<Delta>, ReadError> {
        let side = self.inputs.partition_point(|step| step.end <= input);
        if let Some(step) = self.inputs.get_mut(side) {
            deltas = step.apply(input, deltas, context)?;
        }
        let mut site = Site { step: self.number, context };
        match &mut self.work {
            Work::Pass => Ok(deltas),
            Work::Map(node) => site.map(deltas, &node.view, |record| {
                let emissions = node.transformation.emit(&record.into())?.into_iter();
                emissions.map(|emission| Group::of_one(&node.transformation, emission)).collect()
            }),
            Work::Reread(node) => site.map(deltas, &node.view, |record| {
                Ok(vec![reread_served(record, &node.served_at, &node.location)?])
            }),
            Work::Groups(groups) => groups.apply(deltas, &mut site),
            Work::Join(joiner) => joiner.apply(side, deltas, &mut site),
        }
    }
}

/// What one step has of the [`Context`].
struct Site<'a> {
    step: usize,
    context: &'a mut Context,
}

impl Site<'_> {
    fn room(&self) -> &Room {
        &self.context.room
    }

    /// Keeps a fault under `id`, until that is cleared.
    fn noting<T: Default>(&mut self, id: &Id, view: &Name, outcome: Result<T, Fault>) -> T {
        outcome.unwrap_or_else(|fault| {
            self.context.faults.insert((self.step, id.clone()), ReadError::in_view(view)(fault));
            T::default()
        })
    }

    fn clear(&mut self, id: &Id) {
        if !self.context.faults.is_empty() {
            self.context.faults.remove(&(self.step, id.clone()));
        }
    }

    /// Holds nothing: functions have no side effects, so the old record gives what it gave before.
    fn map(
        &mut self,
        deltas: Vec<Delta>,
        view: &Name,
        outputs: impl Fn(Object) -> Result<Vec<Option<Object>>, Fault>,
    ) -> Result<Vec<Delta>, ReadError> {
        let mut mapped = Vec::with_capacity(deltas.len());
        for Delta { id, old, new } in deltas {
            self.clear(&id);
            let mut old = old.and_then(|old| outputs(old).ok()).unwrap_or_default().into_iter();
            let mut new = self.noting(&id, view, new.map_or(Ok(Vec::new()), &outputs)).into_iter();
            for index in 0..old.len().max(new.len()) {
                let id = id.iter().copied().chain([index as u64]).collect();
                mapped.extend(Delta::between(id, old.next().flatten(), new.next().flatten()));
            }
            self.room().check(size_of_val(&mapped[..]))?;
        }
        Ok(mapped)
    }
}
