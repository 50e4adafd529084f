//! Operators over streams of records, for the executor and for the protocols' own stages.

pub(crate) mod aside;
mod read_ahead;
mod sort;
mod sorted_runs;
mod spool;
mod tasks;

use futures::{StreamExt, TryStreamExt, future::ready, stream, stream::BoxStream};
use notaql_model::{Object, Query};

pub(crate) use read_ahead::read_ahead;
pub use sort::sort;
pub use spool::Spool;
pub use tasks::{spawned, with_deadline};

use crate::{Call, ReadError};

/// Records in batches. An error ends the stream; dropping the stream cancels the read.
pub type Records = BoxStream<'static, Result<Vec<Object>, ReadError>>;

/// The size of the batches that operators make.
pub const BATCH: usize = 1024;

pub fn batches<I>(records: I) -> Records
where
    I: IntoIterator<Item = Result<Object, ReadError>, IntoIter: Send + 'static>,
{
    let mut records = records.into_iter();
    let next_batch = move || {
        let batch: Result<Vec<_>, _> = records.by_ref().take(BATCH).collect();
        Some(batch).filter(|batch| !batch.as_ref().is_ok_and(Vec::is_empty))
    };
    stream::iter(std::iter::from_fn(next_batch)).boxed()
}

/// The records of a stream that is not ready until `work` is done.
pub fn deferred(
    work: impl Future<Output = Result<Records, ReadError>> + Send + 'static,
) -> Records {
    stream::once(work).try_flatten().boxed()
}

/// Starts a stream, and gives it back whole once its first batch has come.
pub(crate) async fn peeked(mut records: Records) -> Result<Records, ReadError> {
    Ok(match records.try_next().await? {
        Some(first) => stream::iter([Ok(first)]).chain(records).boxed(),
        None => stream::empty().boxed(),
    })
}

pub fn filter_map(
    records: Records,
    mut change: impl FnMut(Object) -> Result<Option<Object>, ReadError> + Send + 'static,
) -> Records {
    let changed = records.map(move |batch| {
        batch?
            .into_iter()
            .filter_map(|record| change(record).transpose())
            .collect::<Result<Vec<_>, _>>()
    });
    changed.try_filter(|batch| ready(!batch.is_empty())).boxed()
}

/// Lets go of its input as soon as the limit is reached.
pub fn window(records: Records, skip: u64, limit: Option<u64>) -> Records {
    if skip == 0 && limit.is_none() {
        return records;
    }
    let clamp = |count: u64| usize::try_from(count).unwrap_or(usize::MAX);
    let start = (Some(records), clamp(skip), limit.map_or(usize::MAX, clamp));
    stream::try_unfold(start, async |(records, mut skip, wanted)| {
        let Some(mut records) = records.filter(|_| wanted > 0) else { return Ok(None) };
        while let Some(mut batch) = records.try_next().await? {
            skip -= batch.drain(..skip.min(batch.len())).len();
            batch.truncate(wanted);
            if !batch.is_empty() {
                let wanted = wanted - batch.len();
                return Ok(Some((batch, ((wanted > 0).then_some(records), skip, wanted))));
            }
        }
        Ok(None)
    })
    .boxed()
}

/// Applies a query to all of a view's records.
pub fn answer(records: Records, query: Query, call: &Call) -> Records {
    let Query { filter, residual, sort: keys, skip, limit, .. } = query;
    let matching = filter_map(records, move |record| {
        let matches = filter.matches(&record.clone().into())
            && residual.as_ref().map_or(Ok(true), |residual| residual.matches(&record))?;
        Ok(matches.then_some(record))
    });
    window(sort(matching, keys, limit.map(|limit| limit.saturating_add(skip)), call), skip, limit)
}

/// Ends the stream at its first error or at the deadline, and takes it aside if it is long.
pub fn guarded(records: Records, call: Call) -> Records {
    stream::try_unfold((aside::if_long(records), call), async |(mut records, call)| {
        Ok(call.in_time(records.try_next()).await?.map(|batch| (batch, (records, call))))
    })
    .fuse()
    .boxed()
}

pub async fn count(records: Records) -> Result<u64, ReadError> {
    records.try_fold(0, async |count, batch| Ok(count + batch.len() as u64)).await
}
