//! What a command is given.

use std::sync::Arc;

use bytes::Bytes;
use notaql_model::redis::{Entry, Stored};

use super::arguments::Words;
use crate::{
    error::Error,
    resp::{Protocol, integer_argument},
};

#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub command: &'static str,
    /// One for each key. The methods below read the first.
    pub entries: &'a [Option<Arc<Entry>>],
    /// The words after the keys.
    pub arguments: &'a [Bytes],
    pub protocol: Protocol,
}

/// A missing key reads as an empty collection of any type.
macro_rules! collection {
    ($name:ident, $variant:ident, $element:ty) => {
        pub fn $name(self) -> Result<&'a [$element], Error> {
            match self.value() {
                None => Ok(&[]),
                Some(Stored::$variant(elements)) => Ok(elements),
                Some(_) => Err(Error::WrongType),
            }
        }
    };
}

impl<'a> Operands<'a> {
    collection!(hash, Hash, (Bytes, Bytes));
    collection!(list, List, Bytes);
    collection!(set, Set, Bytes);
    collection!(sorted_set, SortedSet, (Bytes, f64));

    pub fn string(self) -> Result<Option<&'a Bytes>, Error> {
        match self.value() {
            None => Ok(None),
            Some(Stored::String(text)) => Ok(Some(text)),
            Some(_) => Err(Error::WrongType),
        }
    }

    pub fn entry(self) -> Option<&'a Entry> {
        self.entries.first()?.as_deref()
    }

    pub fn value(self) -> Option<&'a Stored> {
        self.entry().map(|entry| &entry.value)
    }

    /// The operands of each key on its own.
    pub fn keys(self) -> impl Iterator<Item = Self> {
        self.entries.chunks(1).map(move |entries| Self { entries, ..self })
    }

    pub fn argument(self, position: usize) -> Result<&'a Bytes, Error> {
        self.arguments.get(position).ok_or(Error::Syntax)
    }

    pub fn integer(self, position: usize) -> Result<i64, Error> {
        integer_argument(self.argument(position)?)
    }

    pub fn words_from(self, position: usize) -> Words<'a> {
        Words(self.arguments.get(position..).unwrap_or_default())
    }
}
