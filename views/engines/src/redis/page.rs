//! A value of any type, read a page at a time so that a huge one does not block the server.

use std::collections::HashSet;

use bytes::Bytes;
use notaql_model::redis::{RedisType, Stored};
use notaql_source::SourceFault;
use redis::{Cmd, Value as Reply};

use super::{
    cluster::Redirect,
    node::{command, parse},
    session::Session,
};

/// The elements in a page.
const PAGE_SIZE: u64 = 1000;

/// No collection has more elements than this.
const WHOLE: u64 = 1 << 32;

/// How often a huge value is read in pages before it is read in one piece.
const PAGED_ATTEMPTS: usize = 2;

/// The name that `TYPE` gives.
pub(super) fn type_name(value_type: RedisType) -> &'static str {
    match value_type {
        RedisType::String | RedisType::Json => "string",
        RedisType::Hash => "hash",
        RedisType::List => "list",
        RedisType::Set => "set",
        RedisType::SortedSet => "zset",
    }
}

pub(super) fn named_type(name: &str) -> Option<RedisType> {
    use RedisType::{Hash, List, Set, SortedSet, String};
    [String, Hash, List, Set, SortedSet].into_iter().find(|known| type_name(*known) == name)
}

pub(super) fn command_name(value_type: RedisType) -> &'static str {
    match value_type {
        RedisType::String | RedisType::Json => "GET",
        RedisType::Hash => "HSCAN",
        RedisType::List => "LRANGE",
        RedisType::Set => "SSCAN",
        RedisType::SortedSet => "ZRANGE",
    }
}

/// What reading a key as one type has come to.
pub(super) enum Outcome {
    Whole(Stored),
    Absent,
    OtherType,
    /// There are more pages.
    Unfinished,
}

/// The pages of one value so far.
pub(super) struct Pages {
    value_type: RedisType,
    size: u64,
    /// A cursor, or the position of the next element.
    next: u64,
    cells: Vec<Bytes>,
}

impl Pages {
    pub fn new(value_type: RedisType) -> Self {
        Self { value_type, size: PAGE_SIZE, next: 0, cells: Vec::new() }
    }

    pub fn command(&self, key: &[u8]) -> Cmd {
        let mut command = redis::cmd(command_name(self.value_type));
        command.arg(key);
        let range = (self.next, self.next + self.size - 1);
        match self.value_type {
            RedisType::String | RedisType::Json => &mut command,
            RedisType::Hash | RedisType::Set => command.arg(self.next).arg("COUNT").arg(self.size),
            RedisType::List => command.arg(range),
            RedisType::SortedSet => command.arg(range).arg("WITHSCORES"),
        };
        command
    }

    /// Takes the reply to [`Pages::command`].
    pub fn take(&mut self, reply: Reply) -> Result<Outcome, SourceFault> {
        if matches!(&reply, Reply::ServerError(error) if error.code() == "WRONGTYPE") {
            return Ok(Outcome::OtherType);
        }
        let after_full_page = |cells: Vec<Vec<u8>>, cells_each| {
            let is_full = cells.len() as u64 == self.size * cells_each;
            (if is_full { self.next + self.size } else { 0 }, cells)
        };
        let (next, cells) = match self.value_type {
            RedisType::String | RedisType::Json => {
                (0, parse::<Option<Vec<u8>>>(reply)?.into_iter().collect())
            }
            RedisType::Hash | RedisType::Set => parse(reply)?,
            RedisType::List => after_full_page(parse(reply)?, 1),
            RedisType::SortedSet => after_full_page(parse(reply)?, 2),
        };
        let is_paged = std::mem::replace(&mut self.next, next) != 0;
        self.cells.extend(cells.into_iter().map(Bytes::from));
        Ok(match next {
            0 if self.cells.is_empty() => Outcome::Absent,
            0 => {
                Outcome::Whole(stored(self.value_type, std::mem::take(&mut self.cells), is_paged)?)
            }
            _ => Outcome::Unfinished,
        })
    }
}

/// Reads a value of many pages as it was at one moment. Pages from before and after a write could
/// skip or repeat elements, so the key is watched, which takes a session of its own.
pub(super) async fn read_huge(
    session: &mut Session,
    key: &Bytes,
    value_type: RedisType,
) -> Result<Outcome, SourceFault> {
    for _ in 0..PAGED_ATTEMPTS {
        if let Some(outcome) = read_watched(session, key, value_type).await? {
            return Ok(outcome);
        }
    }
    let mut whole = Pages { size: WHOLE, ..Pages::new(value_type) };
    whole.take(session.reply(key, whole.command(key)).await?)
}

/// Gives nothing if the value changed or moved, or cannot be watched.
async fn read_watched(
    session: &mut Session,
    key: &[u8],
    value_type: RedisType,
) -> Result<Option<Outcome>, SourceFault> {
    let server = session.owner(key).await?;
    let mut last_reply = async |commands| {
        Ok::<_, SourceFault>(session.send_to(&server, commands).await?.pop().unwrap_or_default())
    };
    // A login may be allowed to read and nothing else.
    if last_reply(vec![command("WATCH", key)]).await? != Reply::Okay {
        return Ok(None);
    }
    let mut pages = Pages::new(value_type);
    let outcome = loop {
        let reply = last_reply(vec![pages.command(key)]).await?;
        if Redirect::of(&reply, &server).is_some() {
            break None;
        }
        match pages.take(reply)? {
            Outcome::Unfinished => {}
            outcome => break Some(outcome),
        }
    };
    let executed = last_reply(vec![redis::cmd("MULTI"), redis::cmd("EXEC")]).await?;
    Ok(outcome.filter(|_| matches!(executed, Reply::Array(_))))
}

/// Redis's order is kept, since a small hash's is the one it was written in.
/// A later page of a scan may repeat an element.
pub(super) fn stored(
    value_type: RedisType,
    mut cells: Vec<Bytes>,
    is_paged: bool,
) -> Result<Stored, SourceFault> {
    let pairs = |cells: Vec<Bytes>| {
        let mut cells = cells.into_iter();
        std::iter::from_fn(move || cells.next().zip(cells.next()))
    };
    let mut seen = HashSet::new();
    let mut is_new = |cell: &Bytes| !is_paged || seen.insert(cell.clone());
    Ok(match value_type {
        RedisType::String | RedisType::Json => Stored::String(cells.pop().unwrap_or_default()),
        RedisType::List => Stored::List(cells),
        RedisType::Set => Stored::Set(cells.into_iter().filter(is_new).collect()),
        RedisType::Hash => Stored::Hash(pairs(cells).filter(|(field, _)| is_new(field)).collect()),
        RedisType::SortedSet => {
            let scored = |(member, score): (Bytes, Bytes)| {
                Ok((member, parse(Reply::BulkString(score.into()))?))
            };
            Stored::SortedSet(pairs(cells).map(scored).collect::<Result<_, SourceFault>>()?)
        }
    })
}
