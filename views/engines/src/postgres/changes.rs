//! A table's changes, by logical replication. The slot is temporary unless there is a bookmark, so
//! the server drops it with the connection, whatever becomes of this process.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::FutureExt;
use notaql_model::{Object, Projection};
use notaql_source::{
    Bookmark, Capture, Change, Feed, Following, Opened, Request, SourceError, SourceFault, Survey,
    Update,
};
use serde_json::Value as Json;
use tokio::time::{sleep, timeout};
use tokio_postgres::types::Type;

use super::{
    catalog::Stamp,
    column::Column,
    decode,
    decoded::{Datum, Line, Tuple},
    host::{Connection, fault},
    recordset::{PLACE, Recordset, entry, place, query},
    replication::{Replication, Sent},
    select,
    server::Server,
    table::PostgresTable,
    url::Target,
};

/// The first reason why the log would not do, and the table's statistics.
const SURVEY: &str = "
    SELECT CASE
        WHEN current_setting('wal_level') <> 'logical' THEN 'set `wal_level = logical` and restart PostgreSQL'
        WHEN pg_is_in_recovery() THEN 'the source is a standby; name the primary'
        WHEN NOT $2 THEN 'only an ordinary table with a primary key has its changes followed'
        WHEN relpersistence <> 'p' THEN 'the table is unlogged'
        WHEN relrowsecurity THEN 'the log would pass by the row security of the table'
        WHEN relreplident NOT IN ('d', 'f') THEN 'set the REPLICA IDENTITY of the table to DEFAULT'
        WHEN getdatabaseencoding() <> 'UTF8' THEN 'the log is followed only in a UTF8 database'
        WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1 AND attgenerated = 'v')
            THEN 'the log lacks the virtual columns of the table' END,
        greatest(reltuples::int8, pg_stat_get_live_tuples($1)),
        pg_stat_get_tuples_inserted($1) + pg_stat_get_tuples_updated($1) + pg_stat_get_tuples_deleted($1)
    FROM pg_class WHERE oid = $1";

/// The end of the log, what the slot holds of it, and a digest of all that changes rows unlogged.
const PROBE: &str = "
    SELECT (pg_current_wal_flush_lsn() - '0/0')::int8,
        (SELECT (pg_current_wal_lsn() - restart_lsn)::int8 FROM pg_replication_slots WHERE slot_name = $2),
        (SELECT encode(sha256(convert_to(concat($3::text, relfilenode, relreplident, relrowsecurity), 'UTF8')), 'hex')
         FROM pg_class WHERE oid = $1)";

const REACHES: &str = "
    SELECT FROM pg_replication_slots
    WHERE slot_name = $1 AND wal_status <> 'lost' AND confirmed_flush_lsn - '0/0' <= $2";
const DROP: &str =
    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";
const RUNNING: &str = "SELECT FROM pg_stat_activity WHERE backend_xid::text = ANY($1)";

const WAIT: Duration = Duration::from_millis(100);
const BETWEEN_PROBES: Duration = Duration::from_millis(25);
const BATCH_ROWS: usize = 2000;
/// A transaction is held until its commit. Past this size, reading the table again is the better way.
const MAX_TRANSACTION_BYTES: usize = 32 << 20;
const MAX_MARKS: usize = 1000;

pub(super) async fn survey(
    PostgresTable { server, relation }: &PostgresTable,
) -> Result<Survey, SourceError> {
    let (oid, is_plain) =
        (relation.stamp.oid, relation.stamp.stands_alone() && relation.unique_key().is_some());
    let survey = server.ask(|session| async move {
        let rows = session
            .client
            .query_typed(SURVEY, &[(&oid, Type::OID), (&is_plain, Type::BOOL)])
            .await?;
        let Some(row) = rows.first() else { return Ok(Survey::default()) };
        let remedy: Option<String> = row.try_get(0)?;
        let count = |at| row.try_get::<_, i64>(at).ok().and_then(|it| it.try_into().ok());
        let capture =
            if remedy.is_none() { Capture::LogicalReplication } else { Capture::Snapshots };
        Ok(Survey {
            capture,
            remedy,
            records: count(1).filter(|_| is_plain),
            writes: count(2).filter(|_| is_plain),
        })
    });
    survey.await
}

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

#[derive(Default)]
struct Transaction {
    id: String,
    rows: Vec<Row>,
    bytes: usize,
}

enum Row {
    Written(Tuple),
    Removed(Tuple),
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

    /// The server reads the texts back, so that a value is just what a query would give.
    async fn changes(&self, transactions: Vec<Transaction>) -> Result<Vec<Change>, SourceFault> {
        let (mut written, mut removed, mut incomplete) = (Vec::new(), Vec::new(), Vec::new());
        let rows = Vec::from_iter(transactions.iter().flat_map(|it| &it.rows));
        for (at, row) in rows.iter().enumerate() {
            match row {
                Row::Removed(old) => removed.push(entry_of(at, old, &self.table.key)),
                Row::Written(new) => {
                    written.push(entry_of(at, new, &self.columns));
                    let is_lacking =
                        self.columns.iter().any(|it| datum(new, it) == Some(&Datum::Unchanged));
                    incomplete.extend(is_lacking.then(|| entry_of(at, new, &self.table.key)));
                }
            }
        }
        let typed = |columns: &[Column]| {
            let items =
                String::from_iter(columns.iter().map(|it| format!(", {}", it.selected("k."))));
            format!("SELECT k.{PLACE}, NULL{items} FROM {}", self.table.source(columns))
        };
        let mut records = self.records(&typed(&self.columns), &written, &self.columns).await?;
        records.extend(self.records(&typed(&self.table.key), &removed, &self.table.key).await?);
        if !incomplete.is_empty() {
            self.wait_until_visible(&transactions).await?;
        }
        let present = self
            .records(&self.table.select_by_key(&self.columns), &incomplete, &self.columns)
            .await?;
        let key = self.table.key_names();
        let change = |(at, row): (usize, &&Row)| {
            let logged = records.remove(&at)?;
            let Row::Written(new) = row else { return logged.key(&key).map(Change::Delete) };
            let value = |column: &Column| match datum(new, column) {
                // If the row has gone since, the log is about to say so.
                Some(Datum::Unchanged) => present.get(&at).map(|row| row.get(&column.name)),
                _ => Some(logged.get(&column.name)),
            };
            let cell =
                |column: &Column| Some(value(column)?.map(|it| (column.name.clone(), it.clone())));
            match self.columns.iter().map(cell).collect::<Option<Vec<_>>>() {
                Some(cells) => {
                    Some(Change::Put(Object::from_distinct(cells.into_iter().flatten().collect())))
                }
                None => logged.key(&key).map(Change::Delete),
            }
        };
        let changes = rows.iter().enumerate().map(change).collect::<Option<_>>();
        changes.ok_or_else(|| {
            SourceFault::Refused("its log has a change without a primary key".into())
        })
    }

    /// By their entries' places. The columns start at each row's third item.
    async fn records(
        &self,
        statement: &str,
        entries: &[Json],
        columns: &[Column],
    ) -> Result<HashMap<usize, Object>, SourceFault> {
        if entries.is_empty() {
            return Ok(HashMap::new());
        }
        let rows = query(&self.session.client, statement, &Vec::from_iter(entries))
            .await
            .map_err(fault)?;
        rows.iter().map(|row| Ok((place(row), decode::record(row, 2, columns)?))).collect()
    }

    /// A commit is in the log a moment before queries see it.
    async fn wait_until_visible(&self, transactions: &[Transaction]) -> Result<(), SourceFault> {
        let ids = Vec::from_iter(transactions.iter().map(|it| it.id.as_str()));
        let running =
            async || self.session.client.query_typed(RUNNING, &[(&ids, Type::TEXT_ARRAY)]).await;
        while !running().await.map_err(fault)?.is_empty() {
            sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }
}

fn datum<'a>(tuple: &'a Tuple, column: &Column) -> Option<&'a Datum> {
    tuple.iter().find(|(name, _)| *name == column.name).map(|(_, datum)| datum)
}

fn entry_of(at: usize, tuple: &Tuple, columns: &[Column]) -> Json {
    let cells = columns.iter().filter_map(|column| match datum(tuple, column)? {
        Datum::Text(text) => Some((column.name.as_str(), text.as_str().into())),
        _ => None,
    });
    entry(at, cells)
}

#[async_trait]
impl Feed for Slot {
    async fn next(&mut self) -> Result<Option<Update>, SourceError> {
        let (server, host) = (self.table.server.clone(), self.session.host.clone());
        server.watched(&host, self.advance()).await
    }
}
