//! Writing rows: by primary key, each only if it is as it was read, or else by adding them.

use std::collections::BTreeMap;

use async_trait::async_trait;
use notaql_model::{Name, Object, Value, closest};
use notaql_source::{Fetch, Held, Outcome, Sink, SourceError, SourceFault, Swap, Target};
use serde_json::Value as Json;
use tokio_postgres::{Error, Row};

use super::{
    column::Column,
    decode,
    defaults::Defaults,
    host::fault,
    recordset::{PLACE, Recordset, VERSION, entry, input, place, query},
    server::{Lease, Session},
};

/// A deferred constraint would fail the commit, which tells nothing about the row.
const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SET CONSTRAINTS ALL IMMEDIATE";
/// The classes of errors that one row can cause: its data, constraints, triggers and limits.
const OF_A_ROW: [&str; 6] = ["22", "23", "27", "44", "54", "P0"];
const DEADLOCK: &str = "40P01";

pub(super) struct Rows(pub Recordset, pub Defaults);

/// The entries of each statement's parameter.
type Statements = BTreeMap<String, Vec<Json>>;

impl Recordset {
    fn cells<'a>(
        &self,
        values: impl IntoIterator<Item = (&'a Name, &'a Value)>,
        old: Option<&Held>,
    ) -> Result<Vec<(&Column, Json)>, String> {
        let cell = |(name, value): (&Name, &Value)| {
            let column = self.relation.column(name).ok_or_else(|| {
                let near = closest(name, self.relation.columns.iter().map(|it| it.name.as_str()));
                let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
                format!("the table has no column `{name}`{hint}")
            })?;
            Ok((column, input(column, value, old.and_then(|old| old.json.get(name)))?))
        };
        values.into_iter().map(cell).collect()
    }

    fn key_cells(&self, key: &Value) -> Result<Vec<(&Column, Json)>, String> {
        let parts =
            key.as_array().filter(|_| self.key.len() > 1).unwrap_or(std::slice::from_ref(key));
        self.cells(self.key.iter().map(|column| &column.name).zip(parts), None)
    }

    /// Reads `k`.
    fn insertion(&self, columns: &[&Column]) -> String {
        let list = |item: &dyn Fn(&Column) -> String| {
            Vec::from_iter(columns.iter().map(|it| item(it))).join(", ")
        };
        let (table, values) = (&self.relation.stamp.name, list(&|it| self.value(it)));
        let names = if columns.is_empty() {
            String::new()
        } else {
            format!("({})", list(&|it| it.reference("")))
        };
        format!("INSERT INTO {table} {names} OVERRIDING SYSTEM VALUE SELECT {values} FROM k")
    }

    /// The statement that does a swap and gives its place if it did, and the swap's entry.
    fn statement(
        &self,
        at: usize,
        Swap { key, old, new }: &Swap,
    ) -> Result<(String, Json), String> {
        let is_key = |name: &Name| self.key.iter().any(|column| column.name == *name);
        let changes = new.iter().flat_map(|new| changes(old.as_ref(), new));
        let changes = self.cells(changes.filter(|(name, _)| !is_key(name)), old.as_ref())?;
        let cells = [self.key_cells(key)?, changes.clone()].concat();
        let columns = Vec::from_iter(cells.iter().map(|(column, _)| *column));
        let (source, table) = (self.source(columns.iter().copied()), self.relation.source());
        let is_unchanged =
            format!("{} AND t.xmin::text = k.{VERSION} RETURNING k.{PLACE}", self.same_key());
        let statement = match (old, new) {
            (None, _) => {
                let key = |table| {
                    Vec::from_iter(self.key.iter().map(|it| it.reference(table))).join(", ")
                };
                // Two keys can be one to the table, as `7` and `'7'` are.
                format!(
                    "WITH k AS (SELECT * FROM {source}), t AS ({} ON CONFLICT ({1}) DO NOTHING RETURNING {1}) \
                     SELECT min(k.{PLACE}) FROM k JOIN t ON {2} GROUP BY {3}",
                    self.insertion(&columns),
                    key(""),
                    self.same_key(),
                    key("k.")
                )
            }
            (_, Some(_)) => {
                let set = |(column, _): &(&Column, _)| {
                    format!("{} = {}", column.reference(""), self.value(column))
                };
                let sets = Vec::from_iter(changes.iter().map(set)).join(", ");
                format!("UPDATE {table} t SET {sets} FROM {source} WHERE {is_unchanged}")
            }
            (_, None) => format!("DELETE FROM {table} t USING {source} WHERE {is_unchanged}"),
        };
        let version =
            old.as_ref().map(|old| (VERSION, String::from_utf8_lossy(&old.version).into()));
        Ok((statement, entry(at, named(cells).chain(version))))
    }

    /// Runs a statement in a transaction of its own. If an entry makes it fail, the halves are tried,
    /// until the faulty ones stand alone. Gives the rows, and those entries' places and errors.
    async fn sift(
        &self,
        statement: &str,
        entries: &[Json],
    ) -> Result<(Vec<Row>, Vec<(usize, Error)>), SourceError> {
        let entries = Vec::from_iter(entries);
        let (mut rows, mut faulty, mut ahead) = (Vec::new(), Vec::new(), vec![&entries[..]]);
        while let Some(part) = ahead.pop() {
            match (self.attempt(statement, part).await?, part) {
                (Ok(more), _) => rows.extend(more),
                (Err(error), [only]) => {
                    faulty.extend(only[PLACE].as_u64().map(|at| (at as usize, error)))
                }
                (Err(_), _) => ahead.extend(part.rchunks(part.len().div_ceil(2))),
            }
        }
        Ok((rows, faulty))
    }

    /// The pool sends a request again after a lost connection, so the commit is not part of it.
    async fn attempt(
        &self,
        statement: &str,
        entries: &[&Json],
    ) -> Result<Result<Vec<Row>, Error>, SourceError> {
        let request = |session: Session| async move {
            let (begun, rows) = futures::join!(
                session.client.batch_execute(BEGIN),
                query(&session.client, statement, entries)
            );
            match begun.and(rows) {
                Err(error)
                    if !code(&error)
                        .is_some_and(|it| it == DEADLOCK || OF_A_ROW.contains(&&it[..2])) =>
                {
                    Err(error)
                }
                rows => Ok(rows),
            }
        };
        let (lease, rows) = self.server.start(request).await?;
        // After an error it rolls back.
        self.commit(lease).await.map(|()| rows)
    }

    async fn commit(&self, lease: Lease) -> Result<(), SourceError> {
        let commit = async { lease.session.client.batch_execute("COMMIT").await.map_err(fault) };
        self.server.watched(&lease.session.host, commit).await?;
        lease.release();
        Ok(())
    }
}

fn code(error: &Error) -> Option<&str> {
    error.code().map(|state| state.code())
}

fn cause(error: Error) -> String {
    error.as_db_error().map_or_else(|| error.to_string(), |refusal| refusal.message().into())
}

fn named(cells: Vec<(&Column, Json)>) -> impl Iterator<Item = (&str, Json)> {
    cells.into_iter().map(|(column, value)| (column.name.as_str(), value))
}

/// Only these are written, as reading a column can round it. In a new row, what is absent takes its default.
fn changes<'a>(
    old: Option<&'a Held>,
    new: &'a Object,
) -> impl Iterator<Item = (&'a Name, &'a Value)> {
    let is_new = move |(name, value): &(&Name, &Value)| {
        old.is_none_or(|old| !old.record.get(name).unwrap_or(&Value::Null).equals(value))
    };
    let gone = old
        .into_iter()
        .flat_map(|old| old.record.iter())
        .filter(|(name, _)| new.get(name).is_none());
    new.iter().filter(is_new).chain(gone.map(|(name, _)| (name, &Value::Null)))
}

#[async_trait]
impl Target for Rows {
    fn key(&self) -> Vec<Name> {
        self.0.key_names()
    }

    fn differs(&self, old: Option<&Held>, new: &Object) -> Result<bool, String> {
        let key = self.key();
        let changes =
            self.0.cells(changes(old, new).filter(|(name, _)| !key.contains(name)), None)?;
        // What was read as `7` is written from `'7'` just the same.
        let is_news = |(column, cell): &(&Column, Json)| {
            let before = old.and_then(|old| old.record.get(&column.name));
            before.is_none_or(|before| input(column, before, None).as_ref() != Ok(cell))
        };
        Ok(old.is_none() || changes.iter().any(is_news))
    }

    fn is_vacant(&self, record: &Object) -> bool {
        let key = self.key();
        record.iter().all(|(name, value)| key.contains(name) || self.1.explain(name, value))
    }

    async fn fetch(&self, keys: &[Value]) -> Result<Vec<Fetch>, SourceError> {
        let Self(table, _) = self;
        let (mut fetches, mut entries) = (vec![Ok(None); keys.len()], Vec::new());
        for (at, key) in keys.iter().enumerate() {
            match table.key_cells(key) {
                Ok(cells) => entries.push(entry(at, named(cells))),
                Err(cause) => fetches[at] = Err(cause),
            }
        }
        let columns = &table.relation.columns;
        let (rows, faulty) = table.sift(&table.select_by_key(columns), &entries).await?;
        let found = rows.iter().map(|row| {
            let version = row.try_get::<_, String>(1).unwrap_or_default().into();
            let record =
                decode::record(row, 2, columns).map_err(|fault| format!("the table {fault}"));
            let json = decode::json_texts(row, 2, columns);
            (place(row), record.map(|record| Some(Held { record, version, json })))
        });
        for (at, fetch) in
            found.chain(faulty.into_iter().map(|(at, error)| (at, Err(cause(error)))))
        {
            fetches.get_mut(at).into_iter().for_each(|slot| *slot = fetch.clone());
        }
        Ok(fetches)
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<Vec<Outcome>, SourceError> {
        let (mut outcomes, mut statements) =
            (vec![Outcome::Conflict; swaps.len()], Statements::new());
        for (at, swap) in swaps.iter().enumerate() {
            match self.0.statement(at, swap) {
                Ok((statement, entry)) => statements.entry(statement).or_default().push(entry),
                Err(cause) => outcomes[at] = Outcome::Rejected(cause),
            }
        }
        for (statement, entries) in statements {
            let (rows, faulty) = self.0.sift(&statement, &entries).await?;
            let rejected = faulty.into_iter().filter(|(_, error)| code(error) != Some(DEADLOCK));
            let rejected = rejected.map(|(at, error)| (at, Outcome::Rejected(cause(error))));
            for (at, outcome) in rows.iter().map(|row| (place(row), Outcome::Done)).chain(rejected)
            {
                outcomes.get_mut(at).into_iter().for_each(|slot| *slot = outcome.clone());
            }
        }
        Ok(outcomes)
    }
}

/// Adds all rows in one transaction, since nothing would tell a later run which of them are there.
pub(super) struct Appender {
    table: Recordset,
    lease: Lease,
}

impl Appender {
    pub async fn begin(table: Recordset) -> Result<Self, SourceError> {
        let begin = |session: Session| async move { session.client.batch_execute(BEGIN).await };
        let (lease, ()) = table.server.start(begin).await?;
        Ok(Self { table, lease })
    }
}

#[async_trait]
impl Sink for Appender {
    async fn write(&mut self, records: Vec<Object>) -> Result<(), SourceError> {
        let (table, session) = (&self.table, &self.lease.session);
        let mut statements = Statements::new();
        for (at, record) in records.iter().enumerate() {
            let cells = table
                .cells(record.iter(), None)
                .map_err(|it| SourceFault::Refused(it).of(&table.server.name))?;
            let columns = Vec::from_iter(cells.iter().map(|(column, _)| *column));
            let source = table.source(columns.iter().copied());
            let statement =
                format!("WITH k AS (SELECT * FROM {source}) {}", table.insertion(&columns));
            statements.entry(statement).or_default().push(entry(at, named(cells)));
        }
        for (statement, entries) in statements {
            let entries = Vec::from_iter(&entries);
            let insert =
                async { query(&session.client, &statement, &entries).await.map_err(fault) };
            table.server.watched(&session.host, insert).await?;
        }
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<(), SourceError> {
        self.table.commit(self.lease).await
    }
}
