//! A collection's change stream. It needs no pre-images: whoever follows it holds the old documents.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use bson::{RawBson, Timestamp};
use futures::TryStreamExt;
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use notaql_model::{Object, Path, Projection, Value, object};
use notaql_source::{
    Capture, Change, Feed, Following, Opened, Request, SourceError, SourceFault, Survey, Update,
};

use super::{
    ID, Nature,
    collection::Collection,
    command::{self, BATCH_SIZE},
    cursor::documents,
    server::{Server, fault},
};

/// How long the server holds a request for news.
const WAIT: Duration = Duration::from_millis(100);
/// The most requests whose time is kept while the stream is behind.
const MAX_MARKS: usize = 1000;

pub(super) async fn survey(collection: &Collection) -> Result<Survey, SourceError> {
    let Collection { server, namespace, nature, .. } = collection;
    let hello = server.tell("admin", &object! { "hello" => 1 }).await?;
    let remedy = if hello.get("setName").is_none() && hello.get("msg").is_none() {
        Some(
            "a standalone MongoDB has no change streams; start it with --replSet, even if alone"
                .into(),
        )
    } else if *nature != Nature::Keyed {
        Some(format!("{namespace} is absent, a view, a time series, or not sharded by `_id`"))
    } else {
        None
    };
    let wanted = object! { "latencyStats" => Object::new(), "count" => Object::new() };
    let ask = command::aggregate(&namespace.collection, [object! { "$collStats" => wanted }]);
    // It takes a privilege of its own. Each shard gives a document.
    let statistics = server.all(&namespace.db, ask).await.unwrap_or_default();
    let total = |path: &str| {
        let number = |it: &Object| Path::dotted(path).follow(&it.clone().into())?.as_i64();
        statistics.iter().filter_map(number).map(i64::unsigned_abs).reduce(u64::saturating_add)
    };
    let capture = if remedy.is_none() { Capture::ChangeStream } else { Capture::Snapshots };
    Ok(Survey {
        capture,
        remedy,
        records: total("count"),
        writes: total("latencyStats.writes.ops"),
    })
}

pub(super) async fn follow(collection: &Collection, how: Following) -> Result<Opened, SourceError> {
    let Collection { server, namespace, nature, .. } = collection;
    let opened = |start, feed| Opened { key: vec![ID.into()], start, feed: Box::new(feed) };
    let now = server.tell("admin", &object! { "hello" => 1 }).await?;
    let now = now.get("operationTime").and_then(timestamp);
    let now =
        now.ok_or_else(|| SourceFault::Refused("it keeps no oplog".into()).of(&server.name))?;
    let identity = identity(collection).await?;
    // A server that has been set up or restored since would resume, with no word of what it lacks.
    let token = how.position.as_deref().and_then(|position| position.strip_prefix(&identity));
    // A stream starts just after the time at which it is opened.
    let next = Timestamp { increment: now.increment.saturating_add(1), ..now };
    if let Some(token) = token.filter(|token| time_of(token).is_some_and(|time| time <= next)) {
        let from = object! { "resumeAfter" => object! { "_data" => token } };
        match Stream::open(collection, from, identity.clone()).await {
            // The oplog has moved on.
            Err(SourceError { fault: SourceFault::Refused(_), .. }) => {}
            resumed => return Ok(opened(None, resumed?)),
        }
    }
    let value = |time| Value::Other(RawBson::Timestamp(time).into());
    let stream =
        Stream::open(collection, object! { "startAtOperationTime" => value(next) }, identity)
            .await?;
    let request = Request {
        projection: how.projection + Projection::attribute(ID),
        is_read_whole: true,
        ..Request::default()
    };
    let mut find = command::find(&namespace.collection, *nature, &request);
    // It has all that the stream will not bring, and nothing that an election could undo in silence.
    find.insert("readConcern", object! { "level" => "majority", "afterClusterTime" => value(now) });
    Ok(opened(Some(server.batches(&namespace.db, find)), stream))
}

/// The collection's UUID, unless the login may not list that.
async fn identity(
    Collection { server, namespace, .. }: &Collection,
) -> Result<String, SourceError> {
    let listed = match server.all(&namespace.db, command::list_options(&namespace.collection)).await
    {
        Err(SourceError { fault: SourceFault::Refused(_), .. }) => Vec::new(),
        listed => listed?,
    };
    let uuid = listed
        .into_iter()
        .find_map(|entry| Path::dotted("info.uuid").follow(&entry.into())?.text());
    Ok(format!("{}/", String::from_utf8_lossy(&uuid.unwrap_or_default())))
}

struct Stream {
    /// A position is this and a resume token.
    identity: String,
    server: Arc<Server>,
    cursor: RawBatchCursor,
    /// When it was opened, until the batch that came with that has been taken.
    opened: Option<Instant>,
    /// The server's time at each request that the stream has yet to catch up with.
    marks: VecDeque<(Instant, Timestamp)>,
}

impl Stream {
    async fn open(
        collection: &Collection,
        mut options: Object,
        identity: String,
    ) -> Result<Self, SourceError> {
        let Collection { server, namespace, .. } = collection;
        options.insert("fullDocument", "updateLookup");
        // Without the description of an update, an event stays within the size of a document.
        let wanted = object! { "operationType" => 1, "documentKey" => 1, "fullDocument" => 1 };
        let stages = [object! { "$changeStream" => options }, object! { "$project" => wanted }];
        let mut command = command::aggregate(&namespace.collection, stages);
        command.insert("readConcern", object! { "level" => "majority" });
        let opened = Some(Instant::now());
        let cursor =
            server.watched(server.primary_cursor(&namespace.db, &command, Some(WAIT))).await?;
        Ok(Self { identity, server: server.clone(), cursor, opened, marks: VecDeque::new() })
    }

    fn update(&mut self, batch: &RawBatch, asked: Instant) -> Result<Option<Update>, SourceFault> {
        let events = documents(batch.doc_slices().map_err(fault)?)?;
        let Some(changes) = events.iter().map(change).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let reply = batch.as_raw_document();
        let cursor = reply.get_document("cursor").ok();
        let token = cursor
            .and_then(|it| it.get_document("postBatchResumeToken").ok()?.get_str("_data").ok());
        if let Ok(time) = reply.get_timestamp("operationTime")
            && self.marks.len() < MAX_MARKS
        {
            self.marks.push_back((asked, time));
        }
        // A full batch may end within a transaction, whose events all have one time.
        let is_cut = changes.len() >= BATCH_SIZE as usize || reply.as_bytes().len() > 1 << 20;
        let reached = token.and_then(time_of);
        let is_passed = |(_, time): &mut (_, Timestamp)| {
            reached.is_some_and(|it| it > *time || it == *time && !is_cut)
        };
        let as_of = std::iter::from_fn(|| self.marks.pop_front_if(is_passed))
            .last()
            .map(|(asked, _)| asked);
        Ok(Some(Update {
            changes,
            as_of,
            position: token.map(|token| self.identity.clone() + token),
            held_back: None,
        }))
    }
}

#[async_trait]
impl Feed for Stream {
    async fn next(&mut self) -> Result<Option<Update>, SourceError> {
        let (server, asked) =
            (self.server.clone(), self.opened.take().unwrap_or_else(Instant::now));
        let next = async {
            match self.cursor.try_next().await.map_err(fault)? {
                Some(batch) => self.update(&batch, asked),
                None => Ok(None),
            }
        };
        server.watched(next).await
    }
}

/// There is none for a drop or a rename.
fn change(event: &Object) -> Option<Change> {
    let key = event.get("documentKey")?.as_object()?.get(ID)?;
    // An update's document is looked up later, when it may be gone.
    Some(match event.get("fullDocument").and_then(Value::as_object) {
        Some(document) => Change::Put(document.clone()),
        None => Change::Delete(key.detached()),
    })
}

fn timestamp(value: &Value) -> Option<Timestamp> {
    if let Value::Other(other) = value { other.as_timestamp() } else { None }
}

/// A token is in hex, and starts with a type byte and the time of the last entry that was looked at.
fn time_of(token: &str) -> Option<Timestamp> {
    let digits = token.strip_prefix("82")?;
    let number = |start: usize| u32::from_str_radix(digits.get(start..start + 8)?, 16).ok();
    Some(Timestamp { time: number(0)?, increment: number(8)? })
}
