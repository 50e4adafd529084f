//! Cuts a stream of records into replies.

use std::{collections::VecDeque, time::Duration};

use futures::{FutureExt, StreamExt, stream::Fuse};
use notaql_model::{Object, Rejection};
use notaql_runtime::{Call, ReadError, Records};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Batch, Watch};
use crate::{link::Link, physical::Errands, reply::read_failure};

/// After this many records, the thread's other clients have a turn.
const RECORDS_A_TURN: u64 = 500;

/// What is left of a `maxTimeMS`. As in MongoDB, the time between requests does not count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance(pub Option<Duration>);

impl Allowance {
    /// For a read that ends within this request, so that its sources can be given the deadline.
    pub fn call(self) -> Call {
        Call { deadline: self.0.map(|left| Instant::now() + left), ..Call::default() }
    }

    pub async fn spend<T>(
        &mut self,
        work: impl Future<Output = Result<T, ReadError>>,
    ) -> Result<T, Rejection> {
        let Some(left) = self.0 else {
            return work.await.map_err(read_failure);
        };
        let start = Instant::now();
        let outcome = timeout(left, work).await;
        // Work that never waits outruns the timer.
        let still_left = left.checked_sub(start.elapsed());
        self.0 = Some(still_left.unwrap_or_default());
        outcome
            .ok()
            .filter(|_| still_left.is_some())
            .unwrap_or(Err(ReadError::Deadline))
            .map_err(read_failure)
    }
}

pub struct Cursor {
    allowance: Allowance,
    records: Fuse<Records>,
    errands: Errands,
    /// What has been encoded for the next `getMore`.
    ahead: Option<Batch>,
    waiting: VecDeque<Object>,
    /// A failure that was seen while looking ahead, and belongs behind those records.
    failure: Option<Rejection>,
}

/// A cursor between two requests. Dropping it ends its read.
pub enum Idle {
    Resting(Box<Cursor>),
    ReadingAhead(AbortOnDropHandle<Cursor>),
    Watching(Box<Watch>),
}

impl Cursor {
    pub fn new(records: Records, allowance: Allowance, errands: Errands) -> Self {
        let (records, waiting) = (records.fuse(), VecDeque::new());
        Self { allowance, records, errands, ahead: None, waiting, failure: None }
    }

    /// Up to `size` documents and 16 MiB. After a failure the cursor is of no more use.
    pub async fn first_batch(
        &mut self,
        size: u64,
        link: Option<&mut Link<'_>>,
    ) -> Result<Batch, Rejection> {
        let mut batch = Batch::first();
        self.fill(&mut batch, size, link).await?;
        Ok(batch)
    }

    /// The same, for a `getMore`.
    pub async fn next_batch(
        &mut self,
        size: u64,
        link: Option<&mut Link<'_>>,
    ) -> Result<Batch, Rejection> {
        let mut batch = self.ahead.take().unwrap_or_else(|| Batch::next(0));
        self.ahead = batch.split_off(size);
        self.fill(&mut batch, size, link).await?;
        Ok(batch)
    }

    async fn fill(
        &mut self,
        batch: &mut Batch,
        size: u64,
        mut link: Option<&mut Link<'_>>,
    ) -> Result<(), Rejection> {
        let mut turn_ends = batch.count() + RECORDS_A_TURN;
        while batch.count() < size {
            if let Some(failure) = self.failure.take() {
                return Err(failure);
            }
            match self.waiting.front() {
                Some(record) if batch.add(record)? => drop(self.waiting.pop_front()),
                Some(_) => break,
                None => {
                    if batch.count() >= turn_ends {
                        turn_ends = batch.count() + RECORDS_A_TURN;
                        tokio::task::yield_now().await;
                    }
                    let (next, link) = (self.records.next(), link.as_deref_mut());
                    let next = next.map(Option::transpose);
                    match self.errands.attend(link, &mut self.allowance, next).await? {
                        Some(records) => self.waiting = records.into(),
                        None => break,
                    }
                }
            }
        }
        Ok(())
    }

    /// Whether the end is known without waiting. That saves the client an empty `getMore`.
    pub fn is_exhausted(&mut self) -> bool {
        if self.ahead.is_none() && self.waiting.is_empty() && self.failure.is_none() {
            // A batch begun now would wait for its errands, and use up its deadline, while idle.
            if !self.errands.is_unused() {
                return self.records.is_done();
            }
            match self.records.next().now_or_never() {
                Some(None) => return true,
                Some(Some(Ok(records))) => self.waiting = records.into(),
                Some(Some(Err(failure))) => self.failure = Some(read_failure(failure)),
                None => {}
            }
        }
        false
    }

    pub fn rest(self) -> Idle {
        Idle::Resting(self.into())
    }

    /// Makes one more batch like the `last`, while the client is busy with that.
    pub fn read_ahead(mut self, last: &Batch, size: u64) -> Idle {
        let is_at_hand = self.ahead.is_some() || self.waiting.len() as u64 >= size;
        // The upstream's collections are read on a client's connection, so only within a request.
        if is_at_hand || !self.errands.is_unused() {
            return self.rest();
        }
        let mut batch = Batch::next(last.capacity_of_next());
        Idle::ReadingAhead(AbortOnDropHandle::new(tokio::spawn(async move {
            self.failure = self.fill(&mut batch, size, None).await.err();
            Self { ahead: Some(batch), ..self }
        })))
    }

    /// Unlike dropping it, this also kills the upstream's cursors that feed it.
    pub async fn close(self, link: Option<&mut Link<'_>>) {
        drop(self.records);
        self.errands.finish(link).await;
    }
}

impl Idle {
    pub async fn close(self, link: Option<&mut Link<'_>>) {
        if let Self::Resting(cursor) = self {
            cursor.close(link).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use notaql_model::{Value, object};

    use notaql_mongodb_query::code;

    use super::*;

    impl Idle {
        async fn resume(self) -> Option<Cursor> {
            match self {
                Self::Resting(cursor) => Some(*cursor),
                Self::ReadingAhead(task) => task.await.ok(),
                Self::Watching(_) => None,
            }
        }
    }
    use crate::wire::MAX_DOCUMENT_BYTES;

    fn cursor(records: Records, allowance: Option<Duration>) -> Cursor {
        Cursor::new(records, Allowance(allowance), Errands::default())
    }

    #[tokio::test]
    async fn a_failure_just_behind_a_full_batch_reaches_the_next_one() {
        let records = stream::iter([Ok(vec![object! {}]), Err(ReadError::Deadline)]);
        let mut cursor = cursor(records.boxed(), None);
        assert_eq!(cursor.next_batch(1, None).await.unwrap().count(), 1);
        assert!(!cursor.is_exhausted());
        assert_eq!(cursor.next_batch(1, None).await.err().unwrap().code, code::MAX_TIME_EXPIRED);
    }

    #[tokio::test]
    async fn reading_ahead_keeps_each_record_and_a_failure_in_place_whatever_is_asked_next() {
        let record = |number: i32| object! { "n" => number };
        let records = (0..12).map(move |number| Ok(vec![record(number)]));
        let mut cursor =
            cursor(stream::iter(records.chain([Err(ReadError::Deadline)])).boxed(), None);
        let mut expected = (0..).map(record).map(Value::from);
        for size in [3, 1, 1, 5, 1, 1] {
            let batch = cursor.next_batch(size, None).await.unwrap();
            assert!(!cursor.is_exhausted());
            cursor = cursor.read_ahead(&batch, size).resume().await.unwrap();
            let expected: Value = expected.by_ref().take(size as usize).collect();
            assert_eq!(batch.into_array().unwrap(), expected);
        }
        assert_eq!(cursor.next_batch(1, None).await.err().unwrap().code, code::MAX_TIME_EXPIRED);
    }

    #[tokio::test]
    async fn reading_ahead_stops_after_one_batch() {
        let endless = stream::repeat(Ok(vec![object! { "a" => "x".repeat(1_000_000) }]));
        let idle = cursor(endless.boxed(), None).read_ahead(&Batch::first(), u64::MAX);
        assert_eq!(idle.resume().await.unwrap().ahead.unwrap().count(), 4);
    }

    #[tokio::test]
    async fn the_allowance_ends_a_read_that_waits_and_one_that_never_does() {
        for records in [stream::pending().boxed(), stream::repeat(Ok(Vec::new())).boxed()] {
            let batch = cursor(records, Some(Duration::from_millis(1))).next_batch(1, None).await;
            assert_eq!(batch.err().unwrap().code, code::MAX_TIME_EXPIRED);
        }
    }

    #[tokio::test]
    async fn a_document_past_16_mib_is_an_error() {
        let of_size = |size| object! { "a" => "x".repeat(size - 13) };
        let records = vec![of_size(MAX_DOCUMENT_BYTES), of_size(MAX_DOCUMENT_BYTES + 1)];
        let mut cursor = cursor(stream::iter([Ok(records)]).boxed(), None);
        assert_eq!(cursor.next_batch(2, None).await.unwrap().count(), 1);
        assert_eq!(cursor.next_batch(2, None).await.err().unwrap().code, code::OBJECT_TOO_LARGE);
    }
}
