//! Following the changes of a table.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Instant,
};

use async_trait::async_trait;
use notaql_model::{Name, Object, Projection, Value};
use serde::{Deserialize, Serialize};

use crate::{Batches, SourceError};

/// How changes become known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Capture {
    ChangeStream,
    LogicalReplication,
    KeyspaceNotifications,
    Timestamp,
    #[default]
    Snapshots,
}

impl Capture {
    /// Whether it tells of every change, so that no snapshot is needed after the first.
    pub fn is_complete(self) -> bool {
        matches!(self, Self::ChangeStream | Self::LogicalReplication)
    }
}

impl fmt::Display for Capture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::ChangeStream => "a change stream",
            Self::LogicalReplication => "logical replication",
            Self::KeyspaceNotifications => "keyspace notifications",
            Self::Timestamp => "a timestamp",
            Self::Snapshots => "snapshots",
        })
    }
}

/// What a store can tell of a table without reading it.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The best that it offers now.
    pub capture: Capture,
    /// What its owner could turn on for a better one.
    pub remedy: Option<String>,
    /// An estimate.
    pub records: Option<u64>,
    /// A counter that grows with each write.
    pub writes: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Following {
    /// The records hold at least this, and their key.
    pub projection: Projection,
    /// From an earlier [`Update`]. If the log no longer reaches there, the feed starts anew.
    pub position: Option<String>,
    pub bookmark: Option<Bookmark>,
}

/// Asks a store to keep its log between runs, where it would not by itself.
#[derive(Clone)]
pub struct Bookmark {
    /// Of lower-case letters, digits and `_`.
    pub name: String,
    /// The last position that is safely stored. The log before it may go.
    pub saved: Arc<Mutex<Option<String>>>,
}

pub enum Change {
    Put(Object),
    /// With the record's [key](Object::key).
    Delete(Value),
}

/// Whole transactions, where the store has them.
#[derive(Default)]
pub struct Update {
    pub changes: Vec<Change>,
    /// Every change that was committed before this has now been given.
    pub as_of: Option<Instant>,
    pub position: Option<String>,
    /// The bytes of log that the store keeps for this feed's sake.
    pub held_back: Option<u64>,
}

pub struct Opened {
    /// The attributes that tell the records apart.
    pub key: Vec<Name>,
    /// The records that the changes apply to, unless the feed has resumed.
    pub start: Option<Batches>,
    pub feed: Box<dyn Feed>,
}

#[async_trait]
pub trait Feed: Send {
    /// Waits for changes for a fraction of a second. Gives nothing if some are lost, as after a
    /// `TRUNCATE`: the table must then be followed anew.
    async fn next(&mut self) -> Result<Option<Update>, SourceError>;
}
