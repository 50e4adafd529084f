use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{Holders, Limits, Meter, ReadError, Reading};

/// The limits that one read runs under.
#[derive(Clone, Debug)]
pub struct Call {
    pub deadline: Option<Instant>,
    /// How long the client lets a view work on the read, its cursor's idle time aside.
    pub allowance: Option<Duration>,
    /// The bytes that its sorts, groups and joins may hold in memory together.
    pub memory: usize,
    pub holders: Holders,
    /// Set by [`crate::Analysis::of`].
    pub meter: Option<Arc<Meter>>,
    /// Whether errors may quote the views beneath the one that is read.
    pub is_of_admin: bool,
    /// Set by the view that is read.
    pub reading: Option<Arc<Reading>>,
}

impl Default for Call {
    fn default() -> Self {
        let (memory, holders) = (Limits::default().memory(), Holders::default());
        Self {
            deadline: None,
            allowance: None,
            memory,
            holders,
            meter: None,
            is_of_admin: false,
            reading: None,
        }
    }
}

impl Call {
    /// For someone who may read every view.
    pub fn of_admin() -> Self {
        Self { is_of_admin: true, ..Self::default() }
    }

    /// Fails `work` once the deadline passes.
    pub(crate) async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<T, ReadError> {
        match self.deadline {
            None => work.await,
            Some(deadline) if deadline <= Instant::now() => Err(ReadError::Deadline),
            Some(deadline) => {
                tokio::time::timeout_at(deadline, work).await.unwrap_or(Err(ReadError::Deadline))
            }
        }
    }
}
