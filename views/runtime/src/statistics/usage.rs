//! How a view has been read lately.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::Totals;

/// A read counts for a third as much after this long.
const MEMORY: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Since the gateway started.
    pub reads: u64,
    pub reads_per_second: f64,
    /// Of a read that was answered virtually, if there has been one.
    pub ms_per_read: Option<f64>,
    pub records_per_read: Option<f64>,
    /// The command that would create each, and how many requests have scanned for want of it.
    pub missing_indexes: BTreeMap<String, u64>,
}

impl Usage {
    /// What it would be after this long without a read.
    pub fn aged(self, age: Duration) -> Self {
        Self { reads_per_second: self.reads_per_second * weight(age), ..self }
    }
}

fn weight(age: Duration) -> f64 {
    (-age.div_duration_f64(MEMORY)).exp()
}

/// Sums in which the past fades.
#[derive(Default)]
pub(super) struct Gauge {
    last: Option<(Instant, Totals)>,
    seconds: f64,
    reads: f64,
    /// Of the reads that were answered virtually: their number, milliseconds and source records.
    costs: [f64; 3],
}

impl Gauge {
    pub fn read(&mut self, totals: Totals, now: Instant) -> Usage {
        let first = || (now.checked_sub(Duration::from_secs(1)).unwrap_or(now), Totals::default());
        let (then, before) = self.last.take().unwrap_or_else(first);
        let (kept, reads) = (weight(now - then), (totals.requests - before.requests) as f64);
        self.seconds = self.seconds * kept + (now - then).as_secs_f64();
        self.reads = self.reads * kept + reads;
        // The cost of the virtual way must outlast the time in which a copy answers.
        if totals.live_requests == before.live_requests
            && totals.total_duration > before.total_duration
        {
            let finished = |totals: &Totals| totals.durations.iter().sum::<u64>();
            let news = [
                (finished(&totals) - finished(&before)) as f64,
                (totals.total_duration - before.total_duration).as_secs_f64() * 1000.0,
                (totals.records_read - before.records_read) as f64,
            ];
            self.costs.iter_mut().zip(news).for_each(|(sum, new)| *sum = *sum * kept + new);
        }
        let [count, ms, records] = self.costs;
        let usage = Usage {
            reads: totals.requests,
            reads_per_second: self.reads / self.seconds.max(1.0),
            ms_per_read: (count > 0.0).then(|| ms / count),
            records_per_read: (count > 0.0).then(|| records / count),
            missing_indexes: BTreeMap::new(),
        };
        self.last = Some((now, totals));
        usage
    }
}
