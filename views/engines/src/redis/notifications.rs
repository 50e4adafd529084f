//! Keyspace notifications. They name keys, which are then read. Redis sends none for `FLUSHDB` and
//! keeps none for a lost connection, so they only bring changes sooner than snapshots do.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt};
use notaql_model::{Filter, Path, Projection, Test, Value, redis::KEY};
use notaql_source::{
    Capture, Change, Feed, Following, Opened, Request, SourceError, SourceFault, Survey, Table,
    Update,
};
use redis::{InfoDict, Msg, aio::PubSubStream};
use tokio::time::timeout;

use super::{
    Keys,
    deployment::Layout,
    node::{Channel, command, parse},
    scan::pattern,
};

const SETTING: &str = "notify-keyspace-events";
const WAIT: Duration = Duration::from_millis(100);
const MAX_KEYS: usize = 10_000;

/// Where a message has its key.
#[derive(Clone, Copy, PartialEq)]
enum Channels {
    /// In the channel's name, so the server can pick by prefix.
    Keyspace,
    Keyevent,
}

/// Nothing if no message is sent. A server that hides its settings may well send them.
async fn channels(server: &mut Channel) -> Result<Option<Channels>, SourceFault> {
    let settings =
        parse::<HashMap<String, String>>(server.reply(command("CONFIG", ("GET", SETTING))).await?);
    let Some(flags) = settings.ok().and_then(|mut it| it.remove(SETTING)) else {
        return Ok(Some(Channels::Keyspace));
    };
    let kinds = [('K', Channels::Keyspace), ('E', Channels::Keyevent)];
    let kind = kinds.into_iter().find(|(flag, _)| flags.contains(*flag));
    Ok(kind.map(|(_, kind)| kind).filter(|_| flags.contains(['A', 'g', '$', 'h', 'l', 's', 'z'])))
}

pub(super) async fn survey(keys: &Keys) -> Result<Survey, SourceFault> {
    let Layout::One(address, role) = keys.deployment.layout().await? else {
        return Ok(Survey::default());
    };
    let mut server = Channel::shared(keys.deployment.node(&address, role), keys.keyspace.database);
    let is_on = channels(&mut server).await?.is_some();
    let persistence = parse::<InfoDict>(server.reply(command("INFO", "persistence")).await?);
    Ok(Survey {
        capture: if is_on { Capture::KeyspaceNotifications } else { Capture::Snapshots },
        remedy: (!is_on)
            .then(|| format!("Redis sends no keyspace notifications; set `{SETTING}` to `KA`")),
        // Both are of more than the prefix, which is all that Redis counts.
        records: parse(server.reply(redis::cmd("DBSIZE")).await?).ok(),
        writes: persistence.ok().and_then(|it| it.get("rdb_changes_since_last_save")),
    })
}

pub(super) async fn follow(keys: Keys, how: Following) -> Result<Opened, SourceFault> {
    let Layout::One(address, role) = keys.deployment.layout().await? else {
        return Err(SourceFault::Refused("a cluster's notifications are not followed".into()));
    };
    let (node, database) = (keys.deployment.node(&address, role), keys.keyspace.database);
    let channels = channels(&mut Channel::shared(node.clone(), database)).await?;
    let channels = channels.unwrap_or(Channels::Keyspace);
    let wanted = match channels {
        Channels::Keyspace => {
            [format!("__keyspace@{database}__:").as_bytes(), &keys.keyspace.prefix].concat()
        }
        Channels::Keyevent => format!("__keyevent@{database}__:").into_bytes(),
    };
    let messages = node.subscribe(&pattern(&wanted)).await?.into_on_message();
    let all = Request { projection: how.projection.clone(), ..Request::default() };
    let start = Some(keys.read(all).await.map_err(|error| error.fault)?);
    let feed = Notifications { keys, channels, messages, projection: how.projection };
    Ok(Opened { key: vec![KEY.into()], start, feed: Box::new(feed) })
}

struct Notifications {
    keys: Keys,
    channels: Channels,
    messages: PubSubStream,
    projection: Projection,
}

impl Notifications {
    /// Without the prefix.
    fn key_of(&self, message: &Msg) -> Option<Bytes> {
        let channel: Vec<u8> = message.get_channel().ok()?;
        let key = match self.channels {
            Channels::Keyspace => channel.splitn(2, |byte| *byte == b':').nth(1)?,
            Channels::Keyevent => message.get_payload_bytes(),
        };
        key.strip_prefix(&self.keys.keyspace.prefix[..]).map(Bytes::copy_from_slice)
    }
}

#[async_trait]
impl Feed for Notifications {
    async fn next(&mut self) -> Result<Option<Update>, SourceError> {
        let (mut touched, mut next) =
            (BTreeSet::new(), timeout(WAIT, self.messages.next()).await.ok());
        while let Some(message) = next {
            let Some(message) = message else { return Ok(None) };
            touched.extend(self.key_of(&message));
            next =
                (touched.len() < MAX_KEYS).then(|| self.messages.next().now_or_never()).flatten();
        }
        if touched.is_empty() {
            return Ok(Some(Update::default()));
        }
        let filter =
            Filter::strict(Path::attribute(KEY), Test::Text(touched.iter().cloned().collect()));
        let request = Request { filter, projection: self.projection.clone(), ..Request::default() };
        let records = self.keys.read(request).await?.try_concat().await?;
        for key in records.iter().filter_map(|record| record.get(KEY)?.text()) {
            touched.remove(&key);
        }
        let gone = touched.into_iter().map(Value::string_or_binary).map(Change::Delete);
        Ok(Some(Update {
            changes: records.into_iter().map(Change::Put).chain(gone).collect(),
            ..Update::default()
        }))
    }
}
