//! `SCAN`, with each key once.

use std::{collections::HashSet, fmt};

use bytes::Bytes;
use notaql_connection::Address;
use notaql_model::redis::RedisType;
use notaql_source::SourceFault;

use super::{cluster::Share, node::parse, page::type_name, quoted, session::Session};

/// How many keys the server looks at for one reply.
const COUNT: usize = 1000;

pub(super) struct Scan {
    pattern: Vec<u8>,
    only: Option<RedisType>,
    /// The servers that are left, the current one last. Nothing before the scan starts.
    parts: Option<Vec<(Address, Option<Share>)>>,
    cursor: u64,
    /// `SCAN` repeats keys when the server's table shrinks.
    seen: HashSet<Bytes>,
}

impl Scan {
    pub fn new(prefix: &[u8], only: Option<RedisType>) -> Self {
        let pattern = pattern(prefix);
        Self { pattern, only, parts: None, cursor: 0, seen: HashSet::new() }
    }

    /// The next keys, which may be none, or nothing at the end.
    pub async fn next_keys(
        &mut self,
        session: &mut Session,
    ) -> Result<Option<Vec<Bytes>>, SourceFault> {
        let parts = match &mut self.parts {
            Some(parts) => parts,
            None => self.parts.insert(session.parts().await?),
        };
        let Some((server, share)) = parts.last() else { return Ok(None) };
        let mut command = redis::cmd("SCAN");
        command.arg(self.cursor).arg("MATCH").arg(&self.pattern).arg("COUNT").arg(COUNT);
        command.arg(self.only.map(|only| ("TYPE", type_name(only))));
        let commands = [command].into_iter().chain(share.iter().flat_map(|_| Share::checks()));
        let commands = commands.collect();
        let mut replies = session.send_to(server, commands).await?.into_iter();
        let mut reply = || replies.next().unwrap_or_default();
        let (next, mut keys): (u64, Vec<Vec<u8>>) = parse(reply())?;
        if let Some(share) = share {
            share.confirm(server, [reply(), reply()])?;
            // The keys of a slot that came later belong to the scan of the node that it left.
            keys.retain(|key| share.has(key));
        }
        let keys = keys.into_iter().map(Bytes::from);
        let keys = keys.filter(|key| self.seen.insert(key.clone())).collect();
        self.cursor = next;
        if next == 0 {
            parts.pop();
            self.seen.clear();
        }
        Ok(Some(keys))
    }
}

/// Matches what starts with `prefix`.
pub(super) fn pattern(prefix: &[u8]) -> Vec<u8> {
    let mut pattern = Vec::new();
    for &byte in prefix {
        if br"*?[]\".contains(&byte) {
            pattern.push(b'\\');
        }
        pattern.push(byte);
    }
    pattern.push(b'*');
    pattern
}

impl fmt::Display for Scan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SCAN 0 MATCH {} COUNT {COUNT}", quoted(&self.pattern))?;
        self.only.map_or(Ok(()), |only| write!(formatter, " TYPE {}", type_name(only)))
    }
}
