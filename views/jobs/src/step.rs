//! One result of a script, and where it goes.

use std::sync::Arc;

use notaql_language::{Input, Transformation};
use notaql_model::{Claim, Location, Name};
use notaql_planner::keeps_key;
use notaql_runtime::{Call, Relation};
use notaql_source::Store;
use tokio_util::sync::CancellationToken;

use crate::{JobError, Page, Rejection, Written, writer::Writer};

pub struct Step {
    pub(crate) relation: Arc<Relation>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) location: Location,
}

/// What a step runs under.
#[derive(Clone)]
pub struct Run {
    pub page: Page,
    pub observer: Arc<dyn Observer>,
    /// Asks it to end as soon as no write is in doubt.
    pub stop: CancellationToken,
    /// The budget of its reads, or of the inputs that it holds. In bytes.
    pub memory: usize,
    pub is_dry: bool,
}

pub trait Observer: Send + Sync {
    fn progress(&self, activity: Activity);

    fn rejected(&self, rejection: &Rejection);

    fn note(&self, text: &str);
}

pub enum Activity {
    Reading {
        pass: u64,
        records: u64,
    },
    Writing {
        pass: u64,
        records: u64,
        of: u64,
    },
    InServer,
    /// Waiting for changes, with this many records dealt with so far.
    Following {
        records: u64,
    },
}

impl Run {
    pub(crate) fn call(&self) -> Call {
        Call { memory: self.memory, ..Call::default() }
    }

    /// For work that writes nothing.
    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, JobError>>,
    ) -> Result<T, JobError> {
        self.stop.run_until_cancelled(work).await.unwrap_or(Err(JobError::Interrupted))
    }

    pub(crate) fn report(&self, written: &Written) {
        written.rejections.iter().for_each(|(_, rejection)| self.observer.rejected(rejection));
    }
}

impl Step {
    pub fn new(relation: &Relation, store: Arc<dyn Store>, location: Location) -> Self {
        Self { relation: relation.giving_edits().into(), store, location }
    }

    /// Its records are edits.
    pub fn relation(&self) -> &Relation {
        &self.relation
    }

    pub(crate) fn reach(&self) -> Location {
        reach(self.relation.transformation(), &self.location)
    }

    /// Whether it reads what it writes.
    pub fn is_in_place(&self) -> bool {
        let (inputs, reach) = (self.relation.store_inputs(), self.reach());
        inputs
            .iter()
            .any(|(store, input)| Arc::ptr_eq(store, &self.store) && input.overlaps(&reach))
    }

    /// Its input, if that is the target, and each record is made from its own former self alone.
    pub(crate) fn migrated_input(&self, key: &[Name]) -> Option<&Location> {
        let transformation = self.relation.transformation();
        let Input::Store(index) = transformation.input else { return None };
        let input = &self.relation.script().inputs()[index].location;
        let is_same = match (input, &self.location) {
            (Location::Redis(input), Location::Redis(output)) => {
                (input.database, &input.prefix) == (output.database, &output.prefix)
            }
            (Location::HBase(_), _) => input.overlaps(&self.location),
            _ => *input == self.location,
        };
        (is_same && self.is_in_place() && keeps_key(transformation, key)).then_some(input)
    }

    /// It leaves an absent target absent.
    pub(crate) async fn writer(&self, is_dry: bool) -> Result<Writer, JobError> {
        let target = self.store.target(&self.location).await?;
        let key = target.key();
        let as_input = match self.migrated_input(&key).filter(|input| **input != self.location) {
            Some(input) => Some(self.store.target(input).await?),
            None => None,
        };
        Ok(Writer { target, key, relation: self.relation.clone(), as_input, is_new: false, is_dry })
    }

    /// Creates the target if it is absent.
    pub(crate) async fn establish(&self, writer: Writer) -> Result<Arc<Writer>, JobError> {
        let is_new =
            !writer.is_dry && writer.target.establish(&self.relation.families().await?).await?;
        Ok(Writer { is_new, ..writer }.into())
    }
}

/// The part of its output that a transformation can write.
pub fn reach(transformation: &Transformation, output: &Location) -> Location {
    match (output.clone(), transformation.claim()) {
        (Location::Redis(mut keyspace), Some(Claim::Redis { keys, .. })) => {
            keyspace.prefix = keys.start().clone();
            Location::Redis(keyspace)
        }
        (location, _) => location,
    }
}
