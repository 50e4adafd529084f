use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::ReadError;

/// The memory that the parts of one tracked result share.
#[derive(Clone)]
pub struct Room {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Room {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default() }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Fails unless there is room for this much more.
    pub fn check(&self, bytes: usize) -> Result<(), ReadError> {
        let fits = self.used().saturating_add(bytes) <= self.limit;
        if fits { Ok(()) } else { Err(ReadError::Memory { limit: self.limit }) }
    }

    pub fn take(&self, bytes: usize) -> Result<(), ReadError> {
        self.used.fetch_add(bytes, Relaxed);
        self.check(0)
    }

    pub fn give_back(&self, bytes: usize) {
        self.used.fetch_update(Relaxed, Relaxed, |used| Some(used.saturating_sub(bytes))).ok();
    }
}
