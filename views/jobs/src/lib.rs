//! Runs a script into stores.
//!
//! A [`Step`] pairs one result of a script with its target. [`Step::merge`] runs it once and
//! [`Step::track`] keeps it current. Both turn records into tasks for the one `writer`, and note in
//! a [`Journal`] what a later run must know.

mod batches;
mod course;
mod decision;
mod error;
mod fingerprint;
mod frames;
pub mod history;
mod journal;
mod merge;
mod pending;
mod plan;
pub mod spark;
mod step;
mod task;
mod tracked;
mod tracking;
mod writer;

pub use error::JobError;
use fingerprint::fingerprint;
pub use journal::{Journal, Kept, Page, Saved};
pub use step::{Activity, Observer, Run, Step, reach};
pub use tracking::Until;
pub use writer::{Counts, Rejection, Sample, Written, has_moved};
