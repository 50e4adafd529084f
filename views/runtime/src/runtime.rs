use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::{
    Views,
    catalog::Report,
    live::Upkeep,
    statistics::{Ledger, Statistics},
};

/// What the listeners share.
#[derive(Default)]
pub struct Runtime {
    views: ArcSwap<Views>,
    reports: ArcSwap<Vec<Report>>,
    ledger: Ledger,
    upkeep: Upkeep,
}

impl Runtime {
    /// The views in service now. A request takes one snapshot, so no reload changes it halfway.
    pub fn views(&self) -> Arc<Views> {
        self.views.load_full()
    }

    /// What the gateway last made of each file of the catalog, sorted by name. It asks no source.
    pub fn reports(&self) -> Arc<Vec<Report>> {
        self.reports.load_full()
    }

    pub fn statistics(&self) -> Statistics {
        self.ledger.statistics()
    }

    /// Logs each query that is worked on for at least this long.
    pub fn log_slow_queries(&self, milliseconds: u64) {
        self.ledger.log_slow_queries(milliseconds);
    }

    pub(crate) fn publish(&self, views: Arc<Views>, reports: Vec<Report>) {
        self.ledger.observe(&views);
        self.upkeep.follow(&views);
        self.views.store(views);
        self.reports.store(reports.into());
    }
}
