use notaql_language::Fault;
use notaql_model::{Name, Rejection};
use notaql_planner::Cap;
use notaql_source::SourceError;

/// Why a read gave no answer, or stopped part of the way. Its text is fit for clients.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error("view `{view}`: {fault}")]
    View { view: Name, fault: Box<Fault> },
    #[error("view `{view}` {state}")]
    Unavailable { view: Name, state: String },
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// The client's own.
    #[error("the read ran past its deadline")]
    Deadline,
    #[error("the read needs more than its memory budget of {limit} bytes")]
    Memory { limit: usize },
    #[error("view `{view}` ran past its deadline of {limit} ms, which is its `deadline_ms`")]
    TimedOut { view: Name, limit: u64 },
    #[error(
        "view `{view}` needs more than its memory budget of {limit} MiB, which is its `memory_mib`"
    )]
    OverBudget { view: Name, limit: u64 },
    #[error("view `{view}` is busy, as its `concurrency` is {limit}; try again")]
    Busy { view: Name, limit: u64 },
    #[error(
        "view `{view}` would read more than {limit} records, which is its `max_records`; \
         ask for keys, or for a narrow range of an index"
    )]
    TooManyRecords { view: Name, limit: u64 },
    #[error("the read outgrew its memory, and cannot go on on disk: {0}")]
    Spill(String),
    /// Of a read that another system has run.
    #[error("{0}")]
    Remote(String),
}

impl ReadError {
    pub(crate) fn past(cap: &Cap) -> Self {
        Self::TooManyRecords { view: cap.view.clone(), limit: cap.records }
    }

    pub(crate) fn in_view(view: &Name) -> impl Fn(Fault) -> Self + use<> {
        let view = view.clone();
        move |fault| Self::View { view: view.clone(), fault: fault.into() }
    }
}
