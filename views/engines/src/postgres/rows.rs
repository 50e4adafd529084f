//! Runs a statement and streams its rows.

use std::{pin::Pin, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use notaql_model::{Object, Value, object};
use notaql_source::{Batches, SourceError, SourceFault};
use tokio::{sync::OwnedSemaphorePermit, time::sleep};
use tokio_postgres::{Row, RowStream, types::Type};

use super::{
    catalog::{Relation, Stamp},
    host::{Host, fault},
    server::{Lease, Server, Session},
    sql::{Sql, Statement},
};

const BATCH_ROWS: usize = 1000;
pub(super) const BATCH_BYTES: usize = 1 << 20;

/// Each statement must see the catalog as it is once the locks are held.
pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";

/// How long a batch waits for more rows. The end of a short answer nearly always arrives by then,
/// which frees its connection even if nobody reads on.
const BATCH_WAIT: Duration = Duration::from_millis(50);

pub(super) type Decode = Box<dyn Fn(&Row) -> Result<Object, SourceFault> + Send + Sync>;

/// A statement, the relations that it was written for, and how to read its rows.
pub(super) struct Query {
    pub statement: Statement,
    pub relations: Vec<Arc<Relation>>,
    pub decode: Decode,
}

struct Reading {
    server: Arc<Server>,
    host: Arc<Host>,
    decode: Decode,
    rows: Pin<Box<RowStream>>,
    /// Gone once the rows have ended.
    lease: Option<(Lease, Option<OwnedSemaphorePermit>)>,
}

impl Query {
    /// Locks the relations, checks that they are as they were planned for, and reads, all in one
    /// round trip.
    pub async fn run(self, server: &Arc<Server>) -> Result<Batches, SourceError> {
        self.run_after(BEGIN, server).await
    }

    /// The same, in the transaction that `begin` starts.
    pub async fn run_after(
        self,
        begin: &str,
        server: &Arc<Server>,
    ) -> Result<Batches, SourceError> {
        self.start(begin, server, Some(server.stream_permit().await?)).await
    }

    /// Only rows that are read to their end at once need no `permit`.
    async fn start(
        self,
        begin: &str,
        server: &Arc<Server>,
        permit: Option<OwnedSemaphorePermit>,
    ) -> Result<Batches, SourceError> {
        let Self { statement, relations, decode } = self;
        let locks: Vec<_> = relations.iter().map(|relation| relation.lock()).collect();
        let begin = format!("{begin}; {}", locks.join("; "));
        let (begin, statement, planned) = (&begin, &statement, &relations);
        let start = |session: Session| async move {
            let mut stamps = Vec::new();
            for relation in planned {
                stamps.push(Stamp::of(&session, [&relation.stamp.name; 2].map(String::as_str)));
            }
            let parameters: Vec<_> =
                statement.parameters.iter().zip(std::iter::repeat(Type::UNKNOWN)).collect();
            let rows = session.client.query_typed_raw(&statement.text, parameters);
            // The driver sends each request when it is first polled, and this polls them in order.
            let (begun, stamps, rows) =
                futures::join!(session.client.batch_execute(begin), try_join_all(stamps), rows);
            begun?;
            for (relation, stamp) in planned.iter().zip(stamps?) {
                if stamp.as_ref() != Some(&relation.stamp) {
                    return Ok(Err(relation.stamp.name.clone()));
                }
            }
            rows.map(Ok)
        };
        let (lease, rows) = server.start(start).await?;
        let rows = rows.map_err(|name| {
            let cause = format!("{name} was altered while the query ran; try again");
            SourceFault::Refused(cause).of(&server.name)
        })?;
        let (server, host) = (server.clone(), lease.session.host.clone());
        let reading =
            Reading { server, host, decode, rows: Box::pin(rows), lease: Some((lease, permit)) };
        let next = async |mut reading: Reading| {
            let (server, host) = (reading.server.clone(), reading.host.clone());
            let batch = server.watched(&host, reading.batch()).await?;
            Ok((!batch.is_empty()).then_some((batch, reading)))
        };
        Ok(stream::try_unfold(reading, next).boxed())
    }
}

/// Runs what [`Sql::counted`] gave.
pub(super) async fn count(
    sql: Sql,
    relations: Vec<Arc<Relation>>,
    server: &Arc<Server>,
) -> Result<u64, SourceError> {
    let decode: Decode =
        Box::new(|row| Ok(object! { "n" => row.try_get::<_, i64>(0).map_err(fault)? }));
    let query = Query { statement: sql.into_statement(), relations, decode };
    let totals: Vec<Object> = query.start(BEGIN, server, None).await?.try_concat().await?;
    let total = totals.first().and_then(|total| total.get("n")).and_then(Value::as_i64);
    Ok(total.map_or(0, i64::unsigned_abs))
}

impl Reading {
    /// Empty only at the end.
    async fn batch(&mut self) -> Result<Vec<Object>, SourceFault> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut waited = std::pin::pin!(sleep(BATCH_WAIT));
        while self.lease.is_some() && batch.len() < BATCH_ROWS && bytes < BATCH_BYTES {
            let row = tokio::select! {
                biased;
                row = self.rows.try_next() => row.map_err(fault)?,
                () = &mut waited, if !batch.is_empty() => break,
            };
            match row {
                Some(row) => {
                    bytes += row.raw_size_bytes();
                    batch.push((self.decode)(&row)?);
                }
                None => self.lease.take().into_iter().for_each(|(lease, _permit)| lease.commit()),
            }
        }
        Ok(batch)
    }
}
