//! Writing records by key, each only if it is still as it was read.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;
use notaql_model::{Filter, Name, Object, Value};

use crate::SourceError;

/// A record as a target holds it.
#[derive(Clone, Debug)]
pub struct Held {
    pub record: Object,
    /// What else the target needs to tell that it has not changed.
    pub version: Bytes,
    /// The text of each attribute that is stored as JSON, to [rewrite](notaql_model::json::rewrite).
    pub json: Object,
}

impl Held {
    pub fn new(record: Object, version: Bytes) -> Self {
        Self { record, version, json: Object::new() }
    }
}

/// An error says why a key, or what is stored under it, is of no use.
pub type Fetch = Result<Option<Held>, String>;

/// `None` is no record. At most one side is `None`.
#[derive(Clone, Debug)]
pub struct Swap {
    pub key: Value,
    pub old: Option<Held>,
    pub new: Option<Object>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The record is no longer `old`, so nothing was written.
    Conflict,
    /// The store's reason.
    Rejected(String),
}

#[async_trait]
pub trait Target: Send + Sync {
    /// The attributes of a record's [key](Object::key). There are none if it can only be
    /// [added to](crate::Store::create).
    fn key(&self) -> Vec<Name>;

    /// Whether writing `new` would change what is stored. An error says why it cannot be written.
    fn differs(&self, old: Option<&Held>, new: &Object) -> Result<bool, String> {
        Ok(!old.is_some_and(|old| old.record.is_identical(new)))
    }

    /// Whether the record holds nothing that a writer has put there, its key aside.
    fn is_vacant(&self, record: &Object) -> bool {
        record.len() <= self.key().len()
    }

    /// Creates the collection or table if it is absent and can be. Says whether it did.
    async fn establish(&self, _families: &BTreeSet<Name>) -> Result<bool, SourceError> {
        Ok(false)
    }

    /// One for each key, as the server that takes the writes has it.
    async fn fetch(&self, keys: &[Value]) -> Result<Vec<Fetch>, SourceError>;

    /// One for each swap, whose keys differ. None is sent twice. After an error, any may be done.
    async fn swap(&self, swaps: &[Swap]) -> Result<Vec<Outcome>, SourceError>;
}

/// A merge from one table into another of the same store, under the same keys.
#[derive(Clone, Debug, Default)]
pub struct Transfer {
    /// Graded as exact.
    pub filter: Filter,
    /// The attributes that are written. Nothing stands for a copy of all.
    pub attributes: Option<Vec<(Name, Operand)>>,
    pub dropped: Vec<Name>,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Attribute(Name),
    Constant(Value),
}
