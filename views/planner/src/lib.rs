//! Rewrites a view and a query into a [`Plan`]. It does no I/O.
//!
//! One law holds for every rule: the plan gives what the reference interpreter gives over all the
//! data, with the query then applied. `rules` has one module for each kind of step, and `invert`
//! turns a condition on an expression's result into one on what the expression reads.

mod bounds;
mod contradiction;
mod demand;
mod explain;
mod invert;
mod node;
mod plan;
mod prepared;
mod rules;
mod shapes;
mod stand_ins;

pub use explain::Step;
pub use node::{Cap, JoinNode, Node, Origin, Reread, Source, TransformNode};
pub use plan::{
    Assumption, Candidates, Choice, Grouping, JoinKeys, JoinPlan, Lookup, Plan, Read, Sample,
    Transform,
};
pub use prepared::Prepared;
pub use rules::{countable, plan};
pub use shapes::keeps_key;
