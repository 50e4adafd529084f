//! NotaQL: syntax, diagnostics, and the reference interpreter that defines every answer.
//!
//! Text becomes a syntax tree (`syntax`), then a [`Script`] in which every name is resolved
//! (`analysis`). `evaluate` gives a script its meaning record by record, and [`interpret`] runs that
//! over whole data sets.

mod analysis;
mod diagnostic;
mod evaluate;
pub mod expr;
mod fault;
mod functions;
#[doc(hidden)]
pub mod fuzzing;
mod interpreter;
mod sampling;
mod script;
mod syntax;
mod weights;

pub use diagnostic::{Diagnostic, Diagnostics, Span};
pub use evaluate::{Direct, Edit, Emission, Group, Mapped, Member, Tally};
pub use fault::Fault;
pub use functions::{Aggregate, AggregateFunction, Function, Functions, ScalarFunction, deadline};
pub use interpreter::{interpret, reread_served};
pub use notaql_model::closest;
pub use sampling::{Basis, Sampling};
pub use script::{
    Endpoint, Families, Fold, Input, Join, JoinKind, KeyMapping, Mapping, Output, Repeat, Rule,
    Script, Segment, Transformation,
};
pub use syntax::{redirect, spelling};

/// The longest script that is accepted.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// How deep expressions, engine calls and chains of transformations may nest.
pub const MAX_NESTING: usize = 100;

/// How many reads of stores one output may add up to, counting a shared step once for each use.
pub const MAX_READS: usize = 256;
