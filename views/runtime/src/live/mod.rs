//! Views that the gateway holds, and keeps current from their sources' changes.
//!
//! A [`follower`] for each input turns a log or snapshots into deltas against its [`mirror`]. The
//! [`dataflow`] turns those into deltas of the output, and a [`Tracker`] ties the two together.
//! The [`upkeep`] of a view applies them to its [`copy`], which answers while it is fresh enough.

mod copy;
mod dataflow;
mod follower;
mod history;
mod mirror;
mod mode;
mod room;
mod tracker;
mod upkeep;

use std::{
    sync::{
        Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use notaql_model::{Object, Query};
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time::timeout};

pub(crate) use self::upkeep::Upkeep;
use self::{
    copy::{Copy, Keyed},
    history::History,
};
pub use self::{
    dataflow::{Delta, Id},
    follower::{InputStatus, News},
    history::{Event, Mark},
    mirror::Entry,
    mode::{MaxLag, MaxLagError, Mode},
    room::Room,
    tracker::{Tracker, Tracking},
};

/// How long a new watcher waits for the view to load.
const WATCH_PATIENCE: Duration = Duration::from_secs(30);

/// The part of a view whose mode is not `virtual`. It holds nothing unless a gateway serves the view.
pub struct Live {
    mode: Mode,
    tracking: Tracking,
    held: RwLock<Held>,
    changes: AtomicU64,
    news: Notify,
}

#[derive(Default)]
struct Held {
    state: State,
    problem: Option<String>,
    as_of: Option<Instant>,
    copy: Copy,
    /// From the end of a load, for as long as the copy is whole.
    history: Option<History>,
    bytes: usize,
    inputs: Vec<InputStatus>,
    /// The view has been dropped or replaced.
    is_retired: bool,
}

/// In every state but `Live`, the view is answered virtually.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// As the advisor has chosen.
    #[default]
    Virtual,
    Loading,
    Live,
    Lagging,
    /// The script fails on some record.
    Failing,
    TooLarge,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    /// Every change that is older than this is in the copy.
    pub lag_ms: Option<u64>,
    pub records: u64,
    pub bytes: u64,
    /// How many changes of its inputs it has applied.
    pub changes: u64,
    pub problem: Option<String>,
    pub inputs: Vec<InputStatus>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum WatchError {
    #[error("the changes from there on are no longer known")]
    HistoryLost,
    #[error("the view has been dropped or replaced")]
    Retired,
    #[error("the view is not live now: {0}")]
    NotLive(String),
}

impl Live {
    pub(crate) fn new(mode: Mode, tracking: Tracking) -> Self {
        let state = if mode == Mode::Live { State::Loading } else { State::Virtual };
        let held = RwLock::new(Held { state, ..Held::default() });
        Self { mode, tracking, held, changes: AtomicU64::new(0), news: Notify::new() }
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn tracking(&self) -> &Tracking {
        &self.tracking
    }

    fn held(&self) -> RwLockReadGuard<'_, Held> {
        self.held.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn held_mut(&self) -> RwLockWriteGuard<'_, Held> {
        self.held.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_of(&self, held: &Held) -> State {
        match held.state {
            State::Live if held.as_of.is_none_or(|it| it.elapsed() > self.tracking.max_lag.0) => {
                State::Lagging
            }
            state => state,
        }
    }

    fn if_fresh<T>(&self, read: impl FnOnce(&Copy) -> T) -> Option<T> {
        let held = self.held();
        (self.state_of(&held) == State::Live).then(|| read(&held.copy))
    }

    /// As [`Copy::candidates`], if the copy may answer.
    pub(crate) fn candidates(&self, query: &Query) -> Option<(Vec<Object>, bool)> {
        self.if_fresh(|copy| copy.candidates(query))
    }

    /// A Redis view's record, if the copy may answer.
    pub(crate) fn get(&self, key: &Bytes) -> Option<Option<Arc<Keyed>>> {
        self.if_fresh(|copy| copy.with_text_key(key))
    }

    /// Those of them that exist, all as of one moment.
    pub(crate) fn get_all(&self, keys: &[Bytes]) -> Option<Vec<Arc<Keyed>>> {
        self.if_fresh(|copy| keys.iter().filter_map(|key| copy.with_text_key(key)).collect())
    }

    /// Of all records, if the copy may answer.
    pub(crate) fn count(&self) -> Option<u64> {
        self.if_fresh(|copy| copy.len() as u64)
    }

    pub fn status(&self) -> Status {
        let held = self.held();
        Status {
            state: self.state_of(&held),
            lag_ms: held.as_of.map(|as_of| as_of.elapsed().as_millis() as u64),
            records: held.copy.len() as u64,
            bytes: held.bytes as u64,
            changes: self.changes.load(Relaxed),
            problem: held.problem.clone(),
            inputs: held.inputs.clone(),
        }
    }

    /// Where the history ends now. It waits for a load to end.
    pub async fn mark(&self) -> Result<Mark, WatchError> {
        let loaded = self.wait_for(WATCH_PATIENCE, |held| match &held.history {
            None if held.state == State::Loading && !held.is_retired => None,
            history => Some(history.as_ref().map(|it| it.end).ok_or_else(|| held.why_not_live())),
        });
        loaded.await.unwrap_or_else(|| Err(self.held().why_not_live()))
    }

    /// Up to `limit` events after `mark`. It waits this long for the first.
    pub async fn events(
        &self,
        mark: Mark,
        limit: usize,
        wait: Duration,
    ) -> Result<Vec<Event>, WatchError> {
        let events = self.wait_for(wait, |held| {
            match held.history.as_ref().map(|it| it.after(mark, limit)) {
                Some(Some(events)) if events.is_empty() => {
                    held.is_retired.then_some(Err(WatchError::Retired))
                }
                Some(events) => Some(events.ok_or(WatchError::HistoryLost)),
                None => Some(Err(held.why_not_live())),
            }
        });
        events.await.unwrap_or(Ok(Vec::new()))
    }

    async fn wait_for<T>(
        &self,
        patience: Duration,
        look: impl Fn(&Held) -> Option<T>,
    ) -> Option<T> {
        let wait = async {
            loop {
                let news = self.news.notified();
                if let Some(found) = look(&self.held()) {
                    return found;
                }
                news.await;
            }
        };
        timeout(patience, wait).await.ok()
    }
}

impl Held {
    fn why_not_live(&self) -> WatchError {
        match self.is_retired {
            true => WatchError::Retired,
            false => WatchError::NotLive(
                self.problem.clone().unwrap_or_else(|| "it is still loading".into()),
            ),
        }
    }
}
