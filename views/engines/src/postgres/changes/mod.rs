//! A table's changes, by logical replication. The slot is temporary unless there is a bookmark, so
//! the server drops it with the connection, whatever becomes of this process.

mod decoded;
mod replication;
mod survey;
mod transactions;

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::FutureExt;
use notaql_model::Projection;
use notaql_source::{Bookmark, Feed, Following, Opened, Request, SourceError, SourceFault, Update};
use tokio::time::timeout;
use tokio_postgres::types::Type;

pub(super) use self::survey::survey;
use self::{
    decoded::Line,
    replication::{Replication, Sent},
    transactions::{Row, Transaction},
};
use super::{
    catalog::Stamp,
    column::Column,
    host::{Connection, fault},
    recordset::Recordset,
    select,
    server::Server,
    table::PostgresTable,
    url::Target,
};

/// The end of the log, what the slot holds of it, and a digest of all that changes rows unlogged.
/// An `xmin` also tells of an `ALTER` that has been undone since. Users' types start at 16384.
const PROBE: &str = "
    SELECT (pg_current_wal_flush_lsn() - '0/0')::int8,
        (SELECT (pg_current_wal_lsn() - restart_lsn)::int8 FROM pg_replication_slots WHERE slot_name = $2),
        (SELECT encode(sha256(convert_to(concat($3::text, relfilenode, ' ', xmin,
            ARRAY(SELECT xmin::text FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 ORDER BY attnum),
            ARRAY(SELECT enumlabel FROM pg_enum
                WHERE EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND atttypid >= 16384)
                ORDER BY oid)), 'UTF8')), 'hex')
         FROM pg_class WHERE oid = $1)";

const REACHES: &str = "
    SELECT FROM pg_replication_slots
    WHERE slot_name = $1 AND wal_status <> 'lost' AND confirmed_flush_lsn - '0/0' <= $2";
const DROP: &str =
    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";

const WAIT: Duration = Duration::from_millis(100);
const BETWEEN_PROBES: Duration = Duration::from_millis(25);
const BATCH_ROWS: usize = 2000;
/// A transaction is held until its commit. Past this size, reading the table again is the better way.
const MAX_TRANSACTION_BYTES: usize = 32 << 20;
const MAX_MARKS: usize = 1000;

pub(super) async fn drop_slot(server: &Arc<Server>, slot: &str) -> Result<(), SourceError> {
    let dropped = server.ask(|session| async move {
        session.client.query_typed(DROP, &[(&slot, Type::TEXT)]).await
    });
    dropped.await.map(drop)
}

pub(super) async fn follow(table: Recordset, how: Following) -> Result<Opened, SourceError> {
    let (server, relation) = (table.server.clone(), table.relation.clone());
    let host = server.ask(|session| async move { Ok(session.host.clone()) }).await?;
    let key = table.key_names();
    let projection = how.projection.clone() + Projection::Only(key.iter().cloned().collect());
    let open = async {
        let ((session, _), stream) =
            futures::try_join!(host.connect(Target::Any), Replication::connect(&host))?;
        let temporary = || format!("notaql_live_{:016x}", RandomState::new().hash_one(()));
        let mut slot = Slot {
            name: how.bookmark.as_ref().map_or_else(temporary, |bookmark| bookmark.name.clone()),
            columns: select::columns(&relation, &projection),
            bookmark: how.bookmark,
            table,
            session,
            stream,
            identity: None,
            reached: 0,
            is_streaming: false,
            transaction: Transaction::default(),
            marks: VecDeque::new(),
            probed: Instant::now(),
        };
        slot.identity = slot.probe().await?.2;
        let snapshot = slot.resume_or_create(how.position.as_deref()).await?;
        Ok((slot, snapshot))
    };
    let (slot, snapshot) = server.watched(&host, open).await?;
    let mut start = None;
    if let Some(snapshot) = snapshot {
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT '{snapshot}'"
        );
        let all = PostgresTable { server: server.clone(), relation }
            .records(&Request { projection, ..Request::default() });
        start = Some(all.run_after(&begin, &server).await?);
    }
    Ok(Opened { key, start, feed: Box::new(slot) })
}

struct Slot {
    name: String,
    bookmark: Option<Bookmark>,
    table: Recordset,
    columns: Vec<Column>,
    /// To the same host as `stream`.
    session: Connection,
    stream: Replication,
    /// See [`PROBE`].
    identity: Option<String>,
    /// Every transaction that ends before this has been given.
    reached: u64,
    is_streaming: bool,
    transaction: Transaction,
    /// The end of the log at each probe that the stream has yet to catch up with.
    marks: VecDeque<(Instant, u64)>,
    probed: Instant,
}

impl Slot {
    /// A position is a place in the log, and the table's identity.
    fn place_of(&self, position: &str) -> Option<u64> {
        let (place, identity) = position.split_once(' ')?;
        place.parse().ok().filter(|_| Some(identity) == self.identity.as_deref())
    }

    /// Gives the name of a snapshot from just before a new slot's first change.
    async fn resume_or_create(
        &mut self,
        position: Option<&str>,
    ) -> Result<Option<String>, SourceFault> {
        let (client, name) = (&self.session.client, &self.name);
        if self.bookmark.is_some() {
            if let Some(place) = position.and_then(|position| self.place_of(position)) {
                let found = client
                    .query_typed(REACHES, &[(name, Type::TEXT), (&place.cast_signed(), Type::INT8)])
                    .await;
                if !found.map_err(fault)?.is_empty() {
                    self.reached = place;
                    return Ok(None);
                }
            }
            client.query_typed(DROP, &[(name, Type::TEXT)]).await.map_err(fault)?;
        }
        let kind = if self.bookmark.is_some() { "" } else { "TEMPORARY" };
        let create =
            format!("CREATE_REPLICATION_SLOT {name} {kind} LOGICAL test_decoding EXPORT_SNAPSHOT");
        let created = self.stream.query(&create).await?;
        let place = |text: &String| {
            let (high, low) = text.split_once('/')?;
            Some(u64::from_str_radix(high, 16).ok()? << 32 | u64::from_str_radix(low, 16).ok()?)
        };
        let is_name = |text: &&String| text.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
        let facts = created.get(1).and_then(place).zip(created.get(2).filter(is_name));
        let (place, snapshot) =
            facts.ok_or_else(|| SourceFault::BadData("a new slot has no snapshot".into()))?;
        self.reached = place;
        Ok(Some(snapshot.clone()))
    }

    /// See [`PROBE`]. There is no identity if the table is no longer the one that was opened.
    async fn probe(&self) -> Result<(u64, Option<u64>, Option<String>), SourceFault> {
        let (session, stamp) = (&self.session, &self.table.relation.stamp);
        let statement = session.prepared(PROBE).await.map_err(fault)?;
        let row = session
            .client
            .query_one(&statement, &[&stamp.oid, &self.name, &format!("{stamp:?}")])
            .await;
        let (row, now) =
            (row.map_err(fault)?, Stamp::of(session, [&stamp.name; 2].map(String::as_str)).await);
        let number = |at| {
            row.try_get::<_, Option<i64>>(at).map(|it| it.map(i64::unsigned_abs)).map_err(fault)
        };
        let identity = row.try_get::<_, Option<String>>(2).map_err(fault)?;
        let is_same = now.map_err(fault)?.as_ref() == Some(stamp);
        Ok((number(0)?.unwrap_or(u64::MAX), number(1)?, identity.filter(|_| is_same)))
    }

    async fn advance(&mut self) -> Result<Option<Update>, SourceFault> {
        if !std::mem::replace(&mut self.is_streaming, true) {
            let (name, high, low) = (&self.name, self.reached >> 32, self.reached as u32);
            let options = "(\"include-xids\" '1', \"skip-empty-xacts\" '1')";
            self.stream
                .query(&format!("START_REPLICATION SLOT {name} LOGICAL {high:X}/{low:X} {options}"))
                .await?;
        }
        let mut update = Update::default();
        if self.probed.elapsed() >= BETWEEN_PROBES {
            self.probed = Instant::now();
            let (end, held_back, identity) = self.probe().await?;
            if identity.is_none() || identity != self.identity {
                return Ok(None);
            }
            self.marks.extend((self.marks.len() < MAX_MARKS).then_some((self.probed, end)));
            update.held_back = held_back;
            let saved =
                |it: &Bookmark| crate::lock(&it.saved).as_deref().and_then(|it| self.place_of(it));
            // 0 confirms nothing.
            let confirmed =
                self.bookmark.as_ref().map_or(self.reached, |it| saved(it).unwrap_or(0));
            self.stream.confirm(confirmed).await?;
        }
        let Some(committed) = self.receive().await? else { return Ok(None) };
        update.changes = self.changes(committed).await?;
        let passed =
            std::iter::from_fn(|| self.marks.pop_front_if(|(_, end)| *end <= self.reached));
        update.as_of = passed.last().map(|(probed, _)| probed);
        update.position =
            self.identity.as_ref().map(|identity| format!("{} {identity}", self.reached));
        Ok(Some(update))
    }

    /// The transactions that have come, once there is anything to tell.
    async fn receive(&mut self) -> Result<Option<Vec<Transaction>>, SourceFault> {
        let (mut committed, mut rows, started) = (Vec::new(), 0, Instant::now());
        while rows < BATCH_ROWS && started.elapsed() < WAIT {
            let has_news =
                rows > 0 || self.marks.front().is_some_and(|(_, end)| *end <= self.reached);
            let sent = match has_news {
                true => self.stream.receive().now_or_never(),
                false => timeout(WAIT.saturating_sub(started.elapsed()), self.stream.receive())
                    .await
                    .ok(),
            };
            let (place, text) = match sent.transpose()? {
                None => break,
                Some(Sent::Keepalive(place)) => {
                    self.reached = self.reached.max(place);
                    continue;
                }
                Some(Sent::Line(place, text)) => (place, text),
            };
            match Line::parse(&String::from_utf8_lossy(&text), &self.table.relation.stamp.name) {
                Line::Begin(id) => self.transaction.id = id,
                Line::Commit => {
                    self.reached = self.reached.max(place);
                    rows += committed.push_mut(std::mem::take(&mut self.transaction)).rows.len();
                }
                Line::Change { old, new } if self.transaction.bytes < MAX_TRANSACTION_BYTES => {
                    self.transaction.bytes += text.len();
                    self.transaction
                        .rows
                        .extend(old.map(Row::Removed).into_iter().chain(new.map(Row::Written)));
                }
                Line::Change { .. } | Line::Opaque => return Ok(None),
                Line::Unrelated => {}
            }
        }
        Ok(Some(committed))
    }
}

#[async_trait]
impl Feed for Slot {
    async fn next(&mut self) -> Result<Option<Update>, SourceError> {
        let (server, host) = (self.table.server.clone(), self.session.host.clone());
        server.watched(&host, self.advance()).await
    }
}
