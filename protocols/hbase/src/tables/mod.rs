//! Views and the upstream's tables behind one door, for the Thrift and REST listeners.

mod admin;
mod namespaces;
pub mod requests;
mod scanners;
mod service;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use notaql_hbase_client::Client;
use notaql_hbase_wire::{
    Cell, Condition, Get, META_TABLE, MutateResponse, Mutation, NameBytesPair, RowResult, Scan,
    TableName,
};
use notaql_model::hbase;
use notaql_runtime::{Call, Runtime, View};

pub use self::{
    scanners::{Lease, Scanners},
    service::{Conversation, Service, serve},
};
use crate::{
    error::Error,
    identity::Identity,
    view::{self, Rows},
};

/// How many gets or mutations travel together.
const BATCH: usize = 500;
const FIRST_UPSTREAM_BATCH: usize = 16;
/// What the rows of one batch of gets should come to.
const BATCH_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub struct Tables {
    pub runtime: Arc<Runtime>,
    pub upstream: Option<Client>,
    /// Every region is said to lie at the RPC listener.
    pub identity: Arc<Identity>,
}

#[derive(Clone)]
pub struct Table {
    pub name: TableName,
    home: Home,
}

#[derive(Clone)]
enum Home {
    View(Arc<View>),
    /// It is yet to say whether it has the table.
    Upstream(Client),
}

impl Tables {
    pub fn open(&self, name: &[u8]) -> Result<Table, Error> {
        let name = hbase::TableName::parse(&String::from_utf8_lossy(name))
            .map_err(|error| Error::Invalid(error.to_string()))?;
        let text = name.to_string();
        // The upstream's would lack the views, and lead around the gateway.
        if text == META_TABLE {
            return Err(Error::Unsupported(format!("{META_TABLE} over Thrift or REST")));
        }
        let home = match (self.runtime.views().hbase_table(&name), &self.upstream) {
            (Some(view), _) => Home::View(view.clone()),
            (None, Some(upstream)) => Home::Upstream(upstream.clone()),
            (None, None) => return Err(Error::TableNotFound(text)),
        };
        Ok(Table { name: TableName::parse(text), home })
    }
}

impl Table {
    /// The rows that exist, in the order of the gets.
    pub fn get_all(self, gets: impl Iterator<Item = Get> + Send + 'static) -> Rows {
        // A view's batch has a memory budget, and may cost a read of its whole source.
        let size = if matches!(self.home, Home::View(_)) { BATCH } else { FIRST_UPSTREAM_BATCH };
        let batches =
            stream::try_unfold((self, gets, size), |(table, mut gets, size)| async move {
                let batch: Vec<_> = gets.by_ref().take(size).collect();
                if batch.is_empty() {
                    return Ok::<_, Error>(None);
                }
                let rows = table.get_batch(batch).await?;
                let size = next_batch_size(size, &rows);
                Ok(Some((stream::iter(rows).map(Ok), (table, gets, size))))
            });
        batches.try_flatten().boxed()
    }

    async fn get_batch(&self, gets: Vec<Get>) -> Result<Vec<RowResult>, Error> {
        gets.iter().try_for_each(|get| requests::check_row(&get.row))?;
        let mut rows = match &self.home {
            Home::View(view) => {
                let rows = view::get_all(view, &gets, &Call::default()).await?;
                rows.into_iter().collect::<Result<_, _>>()?
            }
            Home::Upstream(upstream) => upstream.get_all(&self.name, gets).await?,
        };
        rows.retain(|row: &RowResult| !row.cell.is_empty());
        Ok(rows)
    }

    pub fn scan(&self, mut scan: Scan, limit: Option<u64>) -> Result<Rows, Error> {
        let is_one_row = !scan.start_row.is_empty() && scan.start_row == scan.stop_row;
        scan.include_stop_row.get_or_insert(is_one_row);
        Ok(match &self.home {
            Home::View(view) => view::scan(view.clone(), &scan, limit, Call::default())?,
            Home::Upstream(upstream) => upstream
                .scan(self.name.clone(), scan, limit)
                .map_ok(|rows| stream::iter(rows).map(Ok))
                .try_flatten()
                .boxed(),
        })
    }

    pub async fn mutate(
        &self,
        mutation: Mutation,
        condition: Option<Condition>,
    ) -> Result<MutateResponse, Error> {
        let upstream = self.writable()?;
        requests::check_row(&mutation.row)?;
        Ok(upstream.mutate(&self.name, mutation, condition).await?)
    }

    /// As in HBase, those before a failure stay done.
    pub async fn mutate_all(
        &self,
        mutations: Vec<Mutation>,
        attributes: &[NameBytesPair],
    ) -> Result<(), Error> {
        let upstream = self.writable()?;
        mutations.iter().try_for_each(|mutation| requests::check_row(&mutation.row))?;
        let mut batches = stream::iter(mutations).chunks(BATCH);
        while let Some(mut batch) = batches.next().await {
            // Copies for all batches at once could be far larger than the request.
            batch.iter_mut().for_each(|mutation| mutation.attribute = attributes.into());
            upstream.mutate_all(&self.name, batch).await?;
        }
        Ok(())
    }

    /// Every change goes through here.
    fn writable(&self) -> Result<&Client, Error> {
        match &self.home {
            Home::View(_) => Err(Error::ReadOnly(self.name.to_string())),
            Home::Upstream(upstream) => Ok(upstream),
        }
    }
}

/// Large rows are asked for a few at a time.
fn next_batch_size(size: usize, rows: &[RowResult]) -> usize {
    let bytes: usize = rows.iter().flat_map(|row| &row.cell).map(Cell::block_len).sum();
    let fitting = (rows.len() * BATCH_BYTES).checked_div(bytes).unwrap_or(BATCH);
    fitting.clamp(1, BATCH.min(size * 4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_follows_the_size_of_its_rows() {
        let rows = |bytes| {
            let cell = vec![Cell { value: vec![0; bytes].into(), ..Cell::default() }];
            vec![RowResult { cell, ..RowResult::default() }; 8]
        };
        assert_eq!(next_batch_size(16, &[]), 64);
        assert_eq!(next_batch_size(256, &rows(10)), BATCH);
        assert_eq!(next_batch_size(256, &rows(5 << 20)), 3);
        assert_eq!(next_batch_size(256, &rows(BATCH_BYTES)), 1);
    }
}
