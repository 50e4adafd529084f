//! The commands that name their keys, and how one is split between views and the upstream.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use notaql_model::redis::Stored;
use notaql_runtime::View;

use super::{Kind, Read};
use crate::{
    commands::Command,
    error::Error,
    line::Commands,
    resp::{Protocol, Reply, Request, frame},
    route::Keyspace,
    values::{self, Entry, Operands, Reader},
};

pub struct Lookup {
    pub keys: Vec<Key>,
    command: &'static str,
    reader: Reader,
    /// The words after the keys.
    arguments: Vec<Bytes>,
}

pub enum Key {
    Claimed(Arc<View>, Bytes),
    Physical,
    /// Unclaimed, where there is no upstream.
    Missing,
}

/// How the upstream's share of an answer is fetched and joined.
enum Split {
    /// The same command on all keys has the physical ones' elements in their places.
    Elements,
    /// The same command on the physical keys counts them.
    Count,
    /// One set, made of all the physical ones at one moment, stands for them.
    Set,
    SortedSets,
    Strings,
}

impl Split {
    fn of(command: &str) -> Self {
        match command {
            "mget" | "json.mget" => Self::Elements,
            "exists" | "touch" => Self::Count,
            "sinter" | "sintercard" | "sunion" | "sdiff" => Self::Set,
            "zinter" | "zintercard" | "zunion" | "zdiff" => Self::SortedSets,
            _ => Self::Strings,
        }
    }
}

impl Lookup {
    pub fn plan(
        command: &'static Command,
        request: Request<'_>,
        keyspace: Keyspace<'_>,
    ) -> Result<Option<Read>, Error> {
        let words: Vec<_> = request.words_from(0).collect();
        let Some(reader) = values::reader(command.name, &words) else { return Ok(None) };
        let Range { start, end } = values::key_positions(command.name, &words)?;
        let names = words.get(start..end).unwrap_or_default();
        let locate = |name: &&[u8]| match keyspace.view_of(name) {
            Some(view) => Key::Claimed(view.clone(), Bytes::copy_from_slice(name)),
            None if keyspace.has_upstream => Key::Physical,
            None => Key::Missing,
        };
        let lookup = Self {
            keys: names.iter().map(locate).collect(),
            command: command.name,
            reader,
            arguments: request.words_from(end).map(Bytes::copy_from_slice).collect(),
        };
        let (mut commands, mut shares) = (Commands::default(), 0);
        if keyspace.has_upstream {
            commands.push(&lookup.judged(&words, names));
            shares = lookup.add_shares(&words, names, &mut commands);
        }
        Ok(Some(Read { kind: Kind::Lookup(lookup), commands, shares }))
    }

    /// The command itself, or one that needs the same rights.
    fn judged<'a>(&self, words: &[&'a [u8]], names: &[&'a [u8]]) -> Vec<&'a [u8]> {
        let (name, rest): (_, &[&[u8]]) = match self.command {
            // The upstream may lack the module, and a view's JSON is a string that these read too.
            "json.get" | "json.type" => ("GET", &[]),
            "json.mget" => ("MGET", &[]),
            // The upstream, which lacks the key, would find a faulty argument before a wrong type.
            "httl" | "hpttl" | "hexpiretime" | "hpexpiretime" => {
                (self.command, &[b"FIELDS", b"1", b""])
            }
            "lcs" => (self.command, &[b"LEN"]),
            "zinter" | "zintercard" | "zunion" | "zdiff" => {
                return words.iter().take(2 + names.len()).copied().collect();
            }
            _ => return words.to_vec(),
        };
        [&[name.as_bytes()], names, rest].concat()
    }

    /// Tells how many of the last commands give physical data.
    fn add_shares(&self, words: &[&[u8]], names: &[&[u8]], commands: &mut Commands) -> usize {
        let physical = names.iter().zip(&self.keys).filter(|(_, key)| key.is_physical());
        let physical: Vec<_> = physical.map(|(name, _)| *name).collect();
        if physical.is_empty() {
            return 0;
        }
        let name = match self.command {
            "sdiff" if !self.keys.first().is_some_and(Key::is_physical) => "sunion",
            name => name.trim_end_matches("card"),
        };
        let name = name.as_bytes();
        match Split::of(self.command) {
            Split::Elements if self.command == "mget" => {}
            Split::Elements => commands.push(words),
            Split::Count | Split::Set => commands.push(&[&[name], &*physical].concat()),
            Split::SortedSets => {
                physical.iter().for_each(|key| commands.push(&[name, b"1", key, b"WITHSCORES"]));
                return physical.len();
            }
            Split::Strings => commands.push(&[&[&b"GET"[..]], &*physical].concat()),
        }
        1
    }

    /// `entries` has one for each key. Gives nothing if the upstream's `shares` do not fit.
    pub fn reply(
        self,
        mut entries: Vec<Option<Arc<Entry>>>,
        shares: &[Bytes],
        protocol: Protocol,
    ) -> Option<Reply> {
        let split = Split::of(self.command);
        let mut values = shares.iter().map(|frame| split.value(frame));
        let mut previous = None;
        for (entry, _) in entries.iter_mut().zip(&self.keys).filter(|(_, key)| key.is_physical()) {
            *entry = match values.next() {
                Some(value) => value?.map(Entry::physical).map(Arc::new),
                // To intersect with the set once more changes nothing, as with the others to skip it.
                None => previous.filter(|_| self.command.starts_with("sinter")),
            };
            previous = entry.clone();
        }
        let Self { keys, command, reader, arguments } = self;
        let operands = Operands { command, entries: &entries, arguments: &arguments, protocol };
        Some(match (reader(&operands).unwrap_or_else(Reply::from), split, shares) {
            (Reply::Integer(count), Split::Count, [share]) => {
                Reply::Integer(count.saturating_add(frame::as_integer(share)?))
            }
            (Reply::Array(ours), Split::Elements, [share]) => {
                let theirs = frame::elements(share).filter(|theirs| theirs.len() == ours.len())?;
                let pick = |(key, (ours, theirs)): (&Key, _)| match key {
                    Key::Physical => Reply::Raw(theirs),
                    _ => ours,
                };
                keys.iter().zip(ours.into_iter().zip(theirs)).map(pick).collect()
            }
            (reply, ..) => reply,
        })
    }
}

impl Split {
    /// The value in a share, where the command's reader needs one.
    fn value(&self, share: &Bytes) -> Option<Option<Stored>> {
        let text = |frame: &Bytes| frame::as_string(frame).map(|text| frame.slice_ref(text));
        Some(match self {
            Self::Elements | Self::Count => None,
            Self::Strings => text(share).map(Stored::String),
            Self::Set => {
                Some(Stored::Set(frame::elements(share)?.iter().map(text).collect::<Option<_>>()?))
            }
            Self::SortedSets => {
                // RESP3 has an array for each pair.
                let flatten = |frame| frame::elements(&frame).unwrap_or_else(|| vec![frame]);
                let frames: Vec<_> =
                    frame::elements(share)?.into_iter().flat_map(flatten).collect();
                let scored =
                    |pair: &[Bytes]| Some((text(pair.first()?)?, frame::as_double(pair.get(1)?)?));
                Some(Stored::SortedSet(frames.chunks(2).map(scored).collect::<Option<_>>()?))
            }
        })
    }
}

impl Key {
    pub fn claimed(&self) -> Option<(&Arc<View>, &Bytes)> {
        if let Self::Claimed(view, key) = self { Some((view, key)) } else { None }
    }

    fn is_physical(&self) -> bool {
        matches!(self, Self::Physical)
    }
}
