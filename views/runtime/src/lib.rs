//! The catalog and the executor: the one door that protocols use.

pub mod advisor;
mod call;
pub mod catalog;
mod error;
mod execute;
mod explanation;
#[doc(hidden)]
pub mod fuzzing;
mod guard;
mod limits;
pub mod live;
mod memory;
mod merge;
pub mod operators;
mod reading;
mod reference;
mod relation;
mod runtime;
pub mod statistics;
mod tree;
mod view;
mod views;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use call::Call;
pub use error::ReadError;
pub use execute::{Meter, SourceReads, read_tree};
pub use explanation::{Analysis, Explanation};
pub use limits::Limits;
pub use memory::{Budget, Holders, Share};
pub use notaql_planner::Step;
pub use operators::Records;
pub use reading::{LOGGED_VALUES, Reading};
pub use relation::{Binding, Relation};
pub use runtime::Runtime;
pub use view::View;
pub use views::Views;

/// What these locks guard is whole after every statement.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
