use std::{ops::RangeInclusive, time::Duration};

use serde::{Deserialize, Serialize};

use crate::guard::{DEFAULT_DEADLINE_MS, DEFAULT_MEMORY_MIB};

/// What one query of a view may take. Where 0 is allowed, it lifts the limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// The time that the gateway works on it. A cursor's idle time does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mib: Option<u64>,
    /// How many queries are worked on at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<u64>,
    /// How many records it may take from the sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_records: Option<u64>,
}

impl Limits {
    pub const DEADLINE_MS: RangeInclusive<u64> = 0..=86_400_000;
    pub const MEMORY_MIB: RangeInclusive<u64> = 1..=1 << 20;
    pub const CONCURRENCY: RangeInclusive<u64> = 0..=1_000_000;
    pub const MAX_RECORDS: RangeInclusive<u64> = 0..=1_000_000_000_000;

    pub(crate) fn check(self) -> Result<(), String> {
        let keys = [
            ("deadline_ms", self.deadline_ms, Self::DEADLINE_MS),
            ("memory_mib", self.memory_mib, Self::MEMORY_MIB),
            ("concurrency", self.concurrency, Self::CONCURRENCY),
            ("max_records", self.max_records, Self::MAX_RECORDS),
        ];
        keys.into_iter().try_for_each(|(key, value, allowed)| match value {
            Some(value) if !allowed.contains(&value) => {
                Err(format!("`{key}` must be from {} to {}", allowed.start(), allowed.end()))
            }
            _ => Ok(()),
        })
    }

    /// Nothing if there is no limit.
    pub fn deadline(self) -> Option<Duration> {
        Some(self.deadline_ms.unwrap_or(DEFAULT_DEADLINE_MS))
            .filter(|&ms| ms > 0)
            .map(Duration::from_millis)
    }

    /// In bytes.
    pub fn memory(self) -> usize {
        (self.memory_mib.unwrap_or(DEFAULT_MEMORY_MIB) << 20) as usize
    }

    /// Takes from `defaults` whatever is not set here.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            deadline_ms: self.deadline_ms.or(defaults.deadline_ms),
            memory_mib: self.memory_mib.or(defaults.memory_mib),
            concurrency: self.concurrency.or(defaults.concurrency),
            max_records: self.max_records.or(defaults.max_records),
        }
    }
}
