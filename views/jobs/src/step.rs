//! One result of a script, and where it goes.

use std::{collections::BTreeSet, sync::Arc};

use futures::TryStreamExt;
use notaql_language::{Input, Transformation};
use notaql_model::{Claim, Filter, Location, Name, Path, Projection, Test, redis};
use notaql_planner::keeps_key;
use notaql_runtime::{Call, Relation};
use notaql_source::{Batches, Request, SourceError, SourceFault, Store};
use tokio_util::sync::CancellationToken;

use crate::{JobError, Page, Rejection, Written, writer::Writer};

pub struct Step {
    pub(crate) relation: Arc<Relation>,
    pub(crate) store: Arc<dyn Store>,
    pub(crate) location: Location,
    /// Of its inputs with its target.
    pub(crate) overlap: Overlap,
    /// Those that other steps write in its HBase table.
    other_families: BTreeSet<Name>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Overlap {
    None,
    /// The names are the same, and a server does not say who it is.
    Possible,
    Certain,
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
    pub async fn new(
        relation: &Relation,
        store: Arc<dyn Store>,
        location: Location,
    ) -> Result<Self, JobError> {
        let (relation, other_families) = (relation.giving_edits().into(), BTreeSet::new());
        let mut step = Self { relation, store, location, overlap: Overlap::None, other_families };
        for (store, input) in step.relation.store_inputs() {
            step.overlap = step.overlap.max(step.overlap_with(&store, &input).await?);
        }
        Ok(step)
    }

    /// If it creates its table, it does so with these too.
    pub fn with_families(self, other_families: BTreeSet<Name>) -> Self {
        Self { other_families, ..self }
    }

    /// Whether it can change these records, by whatever name they go.
    pub(crate) async fn overlap_with(
        &self,
        store: &Arc<dyn Store>,
        location: &Location,
    ) -> Result<Overlap, SourceError> {
        if store.kind() != self.store.kind() {
            return Ok(Overlap::None);
        }
        let (written, read) =
            (self.store.underlying(&self.reach()).await?, store.underlying(location).await?);
        let overlaps = read.iter().any(|read| written.iter().any(|it| it.overlaps(read)));
        if !overlaps || Arc::ptr_eq(store, &self.store) {
            return Ok(if overlaps { Overlap::Certain } else { Overlap::None });
        }
        Ok(match store.identity().await?.zip(self.store.identity().await?) {
            Some((other, own)) if other == own => Overlap::Certain,
            Some(_) => Overlap::None,
            None => Overlap::Possible,
        })
    }

    /// Its records are edits.
    pub fn relation(&self) -> &Relation {
        &self.relation
    }

    pub(crate) fn reach(&self) -> Location {
        reach(self.relation.transformation(), &self.location)
    }

    /// Whether it may read what it writes.
    pub fn is_in_place(&self) -> bool {
        self.overlap != Overlap::None
    }

    /// The keys of the records that it could overwrite.
    pub(crate) async fn held_keys(
        &self,
        key: &[Name],
        limit: Option<u64>,
    ) -> Result<Batches, SourceError> {
        let projection = Projection::Only(key.iter().cloned().collect());
        let mut request = Request { projection, limit, ..Request::default() };
        let mut location = self.location.clone();
        if let (Location::Redis(keyspace), Location::Redis(reach)) = (&mut location, self.reach()) {
            keyspace.value_type = None;
            let start = reach.prefix.slice(keyspace.prefix.len()..);
            request.filter = Filter::strict(Path::attribute(redis::KEY), Test::TextPrefix(start));
        }
        self.store.open(&location).await?.read(request).await
    }

    pub async fn has_empty_target(&self) -> Result<bool, JobError> {
        let first = async { self.held_keys(&[], Some(1)).await?.try_concat().await };
        match first.await {
            Err(SourceError { fault: SourceFault::NotFound(_), .. }) => Ok(true),
            first => Ok(first?.is_empty()),
        }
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
        (is_same && self.overlap == Overlap::Certain && keeps_key(transformation, key))
            .then_some(input)
    }

    /// It leaves an absent target absent.
    pub(crate) async fn writer(&self, is_dry: bool) -> Result<Writer, JobError> {
        let target = self.store.target(&self.location).await?;
        let key = target.key();
        let as_input = match self.migrated_input(&key).filter(|input| **input != self.location) {
            Some(input) => Some(self.store.target(input).await?),
            None => None,
        };
        Ok(Writer {
            target,
            key,
            relation: self.relation.clone(),
            as_input,
            is_new: false,
            is_dry,
            gives_way: false,
        })
    }

    /// Creates the target if it is absent.
    pub(crate) async fn establish(&self, writer: Writer) -> Result<Arc<Writer>, JobError> {
        if writer.is_dry {
            return Ok(writer.into());
        }
        let families = &self.relation.families().await? | &self.other_families;
        let is_new = writer.target.establish(&families).await?;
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
