//! Counts what each view and each source does. The counts go by name, so they outlive a view's
//! definition.

mod counters;
mod usage;

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use notaql_model::Name;

pub(crate) use self::counters::Counters;
pub use self::{
    counters::{Cause, DURATION_BOUNDS, Totals},
    usage::Usage,
};
use crate::{ReadError, Views};

/// The views and sources that have been read, by name.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub views: BTreeMap<Name, Totals>,
    pub sources: BTreeMap<Name, Totals>,
}

pub(crate) struct Ledger {
    views: Accounts,
    sources: Accounts,
    slow_ms: Arc<AtomicU64>,
}

#[derive(Default)]
struct Accounts(Mutex<BTreeMap<Name, Account>>);

/// Its counters are made when it is first used.
#[derive(Clone, Default)]
struct Account(Arc<OnceLock<Box<Counters>>>);

/// A view's way to the ledger, which takes no lock.
pub(crate) struct Observer {
    view: Account,
    sources: Vec<(Name, Account)>,
    slow_ms: Arc<AtomicU64>,
}

impl Default for Ledger {
    fn default() -> Self {
        let (views, sources) = Default::default();
        Self { views, sources, slow_ms: AtomicU64::new(u64::MAX).into() }
    }
}

impl Ledger {
    /// Observes these views, and forgets all others.
    pub fn observe(&self, views: &Views) {
        self.views.lock().retain(|name, _| views.named(name).is_some());
        for view in views.all() {
            view.guard().observer.get_or_init(|| Observer {
                view: self.views.of(view.name()),
                sources: (view.relation().stores().into_keys())
                    .map(|name| (name.clone(), self.sources.of(&name)))
                    .collect(),
                slow_ms: self.slow_ms.clone(),
            });
        }
    }

    pub fn log_slow_queries(&self, milliseconds: u64) {
        self.slow_ms.store(milliseconds, Relaxed);
    }

    pub fn statistics(&self) -> Statistics {
        Statistics { views: self.views.totals(), sources: self.sources.totals() }
    }
}

impl Accounts {
    fn of(&self, name: &Name) -> Account {
        self.lock().entry(name.clone()).or_default().clone()
    }

    fn totals(&self) -> BTreeMap<Name, Totals> {
        let totals = |(name, it): (&Name, &Account)| Some((name.clone(), it.0.get()?.totals()));
        self.lock().iter().filter_map(totals).collect()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Name, Account>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Account {
    fn counters(&self) -> &Counters {
        self.0.get_or_init(Box::default)
    }
}

impl Observer {
    pub fn view(&self) -> &Counters {
        self.view.counters()
    }

    /// Nothing if the view has never been read.
    pub fn usage(&self) -> Option<Usage> {
        self.view.0.get().map(|counters| counters.usage())
    }

    pub fn source(&self, name: &Name) -> Option<&Counters> {
        self.sources.iter().find(|(own, _)| own == name).map(|(_, account)| account.counters())
    }

    /// The view's counters, and those of its sources.
    pub fn all(&self) -> impl Iterator<Item = &Counters> {
        self.sources.iter().map(|(_, account)| account.counters()).chain([self.view()])
    }

    pub fn note_failure(&self, failure: &ReadError) {
        self.view().note_failure(failure);
        if let ReadError::Source(error) = failure {
            self.source(&error.name).inspect(|counters| counters.note_failure(failure));
        }
    }

    pub fn is_slow(&self, duration: Duration) -> bool {
        duration.as_millis() >= self.slow_ms.load(Relaxed).into()
    }
}
