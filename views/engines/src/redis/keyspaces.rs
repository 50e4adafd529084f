//! Guesses how a server's keys are laid out, from the first few of each database.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use notaql_model::location::Keyspace;
use notaql_source::SourceFault;

use super::{deployment::Deployment, node, scan::Scan, session::Session};

const PAGES: usize = 5;
const PREFIXES: usize = 50;
const DATABASES: usize = 16;

/// For each database that has keys: their starts up to the first `:`, and then all of it.
pub(super) async fn guess(deployment: &Arc<Deployment>) -> Result<Vec<Keyspace>, SourceFault> {
    let mut found = Vec::new();
    for database in databases(deployment).await? {
        let mut session = Session::shared(deployment.clone(), database);
        let (mut scan, mut keys) = (Scan::new(&[], None), Vec::new());
        for _ in 0..PAGES {
            keys.extend(scan.next_keys(&mut session).await?.unwrap_or_default());
        }
        let prefixes = BTreeSet::from_iter(keys.iter().filter_map(prefix));
        let prefixes =
            prefixes.into_iter().take(PREFIXES).chain(keys.first().map(|_| Bytes::new()));
        found.extend(prefixes.map(|prefix| Keyspace { database, prefix, ..Keyspace::default() }));
    }
    Ok(found)
}

/// A script cannot spell one that is not UTF-8.
fn prefix(key: &Bytes) -> Option<Bytes> {
    Some(key.slice(..=memchr::memchr(b':', key)?)).filter(|it| str::from_utf8(it).is_ok())
}

/// Database 0, and those that `INFO` names if the login may ask for that.
async fn databases(deployment: &Arc<Deployment>) -> Result<BTreeSet<u32>, SourceFault> {
    let mut session = Session::shared(deployment.clone(), 0);
    let reply = session.reply(&Bytes::new(), node::command("INFO", "keyspace")).await?;
    let info: String = node::parse(reply).unwrap_or_default();
    let number = |line: &str| line.strip_prefix("db")?.split_once(':')?.0.parse().ok();
    Ok(info.lines().filter_map(number).take(DATABASES).chain([0]).collect())
}
