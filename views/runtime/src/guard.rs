//! A view's limits as they apply: the tightest of its own and those of the views that it reads.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::Duration,
};

use arc_swap::ArcSwapOption;
use notaql_model::Name;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Binding, Limits, ReadError, statistics::Observer};

pub(crate) const DEFAULT_DEADLINE_MS: u64 = 600_000;
pub(crate) const DEFAULT_MEMORY_MIB: u64 = 128;

pub(crate) struct Guard {
    pub view: Name,
    /// The views that it reads, itself or through others.
    pub beneath: BTreeSet<Name>,
    pub deadline_ms: Option<Bound>,
    pub memory_mib: Bound,
    pub gates: Gates,
    /// Set once the view is in service.
    pub observer: OnceLock<Observer>,
    pub last_failure: ArcSwapOption<ReadError>,
}

/// A limit, and whose it is.
#[derive(Clone)]
pub(crate) struct Bound {
    pub view: Name,
    pub limit: u64,
}

/// One for each view with a `concurrency`. They are passed in the order of their names, so no two
/// queries wait for each other.
#[derive(Clone, Default)]
pub(crate) struct Gates(Vec<Gate>);

#[derive(Clone)]
struct Gate {
    bound: Bound,
    seats: Arc<Semaphore>,
}

impl Guard {
    pub fn new(view: &Name, limits: Limits, bindings: &[Binding]) -> Self {
        let own = |limit| Bound { view: view.clone(), limit };
        let inner = || bindings.iter().filter_map(Binding::view).map(|view| view.guard());
        let deadline_ms = Some(limits.deadline_ms.unwrap_or(DEFAULT_DEADLINE_MS));
        let deadlines = (deadline_ms.filter(|&limit| limit > 0).map(own).into_iter())
            .chain(inner().filter_map(|guard| guard.deadline_ms.clone()));
        let memory_mib = own(limits.memory_mib.unwrap_or(DEFAULT_MEMORY_MIB));
        let gate = limits.concurrency.filter(|&limit| limit > 0).map(own).map(Gate::new);
        Self {
            view: view.clone(),
            beneath: inner().flat_map(|it| it.beneath.iter().chain([&it.view])).cloned().collect(),
            deadline_ms: deadlines.reduce(Bound::tighter),
            memory_mib: inner().map(|it| it.memory_mib.clone()).fold(memory_mib, Bound::tighter),
            gates: Gates(Vec::from_iter(gate)).and(inner()),
            observer: OnceLock::new(),
            last_failure: ArcSwapOption::empty(),
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.deadline_ms.as_ref().map(|bound| Duration::from_millis(bound.limit))
    }

    pub fn note_success(&self) {
        if self.last_failure.load().is_some() {
            self.last_failure.store(None);
        }
    }

    /// In bytes.
    pub fn memory(&self) -> usize {
        self.memory_mib.limit.saturating_mul(1 << 20).try_into().unwrap_or(usize::MAX)
    }
}

impl Bound {
    fn tighter(self, other: Self) -> Self {
        if other.limit < self.limit { other } else { self }
    }
}

impl Gate {
    fn new(bound: Bound) -> Self {
        let seats = bound.limit.min(*Limits::CONCURRENCY.end()) as usize;
        Self { bound, seats: Semaphore::new(seats).into() }
    }
}

impl Gates {
    pub fn and<'a>(mut self, others: impl IntoIterator<Item = &'a Guard>) -> Self {
        self.0.extend(others.into_iter().flat_map(|guard| guard.gates.0.iter().cloned()));
        self.0.sort_by(|a, b| a.bound.view.cmp(&b.bound.view));
        self.0.dedup_by(|a, b| a.bound.view == b.bound.view);
        self
    }

    /// A seat at each. Without `patience`, it waits for as long as that takes.
    pub async fn pass(
        &self,
        patience: Option<Duration>,
    ) -> Result<Vec<OwnedSemaphorePermit>, ReadError> {
        let mut taken = Vec::new();
        for Gate { bound: Bound { view, limit }, seats } in &self.0 {
            let seat = seats.clone().acquire_owned();
            let seat = match patience {
                Some(patience) => tokio::time::timeout(patience, seat).await.ok(),
                None => Some(seat.await),
            };
            let busy = || ReadError::Busy { view: view.clone(), limit: *limit };
            taken.push(seat.and_then(Result::ok).ok_or_else(busy)?);
        }
        Ok(taken)
    }
}
