use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{Usage, usage::Gauge};
use crate::ReadError;

/// The upper bounds of the buckets that durations are counted in. One more takes the rest.
pub const DURATION_BOUNDS: [Duration; 14] = [
    Duration::from_micros(250),
    Duration::from_micros(500),
    Duration::from_millis(1),
    Duration::from_micros(2500),
    Duration::from_millis(5),
    Duration::from_millis(10),
    Duration::from_millis(25),
    Duration::from_millis(100),
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_millis(2500),
    Duration::from_secs(10),
    Duration::from_secs(60),
    Duration::from_secs(300),
];

const BUCKETS: usize = DURATION_BOUNDS.len() + 1;

/// Why a query failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Source,
    Script,
    Unavailable,
    Rejected,
    Deadline,
    Memory,
    Spill,
    Concurrency,
    MaxRecords,
}

/// What a view or a source has done since the gateway started.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub requests: u64,
    /// Those that a live view's copy has answered.
    pub live_requests: u64,
    pub records_read: u64,
    pub records_returned: u64,
    pub full_scans: u64,
    /// For each of [`Cause::ALL`].
    pub errors: [u64; Cause::ALL.len()],
    /// How many requests fell into each of the buckets of [`DURATION_BOUNDS`].
    pub durations: [u64; BUCKETS],
    pub total_duration: Duration,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub requests: Counter,
    pub live_requests: Counter,
    pub records_read: Counter,
    pub records_returned: Counter,
    pub full_scans: Counter,
    errors: [Counter; Cause::ALL.len()],
    durations: [Counter; BUCKETS],
    microseconds: Counter,
    gauge: Mutex<Gauge>,
    missing_indexes: Mutex<BTreeMap<String, u64>>,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Cause {
    pub const ALL: [Self; 9] = [
        Self::Source,
        Self::Script,
        Self::Unavailable,
        Self::Rejected,
        Self::Deadline,
        Self::Memory,
        Self::Spill,
        Self::Concurrency,
        Self::MaxRecords,
    ];

    /// There is none where the client's own time ran out, which is its way to cancel.
    pub(crate) fn of(failure: &ReadError) -> Option<Self> {
        Some(match failure {
            ReadError::Deadline => return None,
            ReadError::Source(_) | ReadError::Remote(_) => Self::Source,
            ReadError::View { .. } => Self::Script,
            ReadError::Unavailable { .. } => Self::Unavailable,
            ReadError::Rejected(_) => Self::Rejected,
            ReadError::TimedOut { .. } => Self::Deadline,
            ReadError::Memory { .. } | ReadError::OverBudget { .. } => Self::Memory,
            ReadError::Spill(_) => Self::Spill,
            ReadError::Busy { .. } => Self::Concurrency,
            ReadError::TooManyRecords { .. } => Self::MaxRecords,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Script => "script",
            Self::Unavailable => "unavailable",
            Self::Rejected => "rejected",
            Self::Deadline => "deadline",
            Self::Memory => "memory",
            Self::Spill => "spill",
            Self::Concurrency => "concurrency",
            Self::MaxRecords => "max_records",
        }
    }
}

impl Counters {
    pub fn note_duration(&self, duration: Duration) {
        self.durations[DURATION_BOUNDS.partition_point(|bound| *bound < duration)].add(1);
        self.microseconds.add(duration.as_micros().try_into().unwrap_or(u64::MAX));
    }

    pub fn note_failure(&self, failure: &ReadError) {
        Cause::of(failure).inspect(|&cause| self.errors[cause as usize].add(1));
    }

    pub fn note_missing_index(&self, creation: String) {
        /// Clients choose the attributes that they filter by.
        const MAX_INDEXES: usize = 16;
        let mut missing = crate::lock(&self.missing_indexes);
        if missing.len() < MAX_INDEXES || missing.contains_key(&creation) {
            *missing.entry(creation).or_default() += 1;
        }
    }

    pub fn usage(&self) -> Usage {
        let usage = crate::lock(&self.gauge).read(self.totals(), Instant::now());
        Usage { missing_indexes: crate::lock(&self.missing_indexes).clone(), ..usage }
    }

    pub fn totals(&self) -> Totals {
        Totals {
            requests: self.requests.get(),
            live_requests: self.live_requests.get(),
            records_read: self.records_read.get(),
            records_returned: self.records_returned.get(),
            full_scans: self.full_scans.get(),
            errors: self.errors.each_ref().map(Counter::get),
            durations: self.durations.each_ref().map(Counter::get),
            total_duration: Duration::from_micros(self.microseconds.get()),
        }
    }
}

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
