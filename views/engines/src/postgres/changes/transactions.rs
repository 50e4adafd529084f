//! Turns the rows of committed transactions into changes of records.

use std::{collections::HashMap, time::Duration};

use notaql_model::Object;
use notaql_source::{Change, SourceFault};
use serde_json::Value as Json;
use tokio::time::sleep;
use tokio_postgres::types::Type;

use super::{
    Slot,
    decoded::{Datum, Tuple},
};
use crate::postgres::{
    column::Column,
    decode,
    host::fault,
    recordset::{PLACE, entry, place, query},
};

const RUNNING: &str = "SELECT FROM pg_stat_activity WHERE backend_xid::text = ANY($1)";

#[derive(Default)]
pub struct Transaction {
    pub id: String,
    pub rows: Vec<Row>,
    pub bytes: usize,
}

pub enum Row {
    Written(Tuple),
    Removed(Tuple),
}

impl Slot {
    /// The server reads the texts back, so that a value is just what a query would give.
    pub(super) async fn changes(
        &self,
        transactions: Vec<Transaction>,
    ) -> Result<Vec<Change>, SourceFault> {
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
