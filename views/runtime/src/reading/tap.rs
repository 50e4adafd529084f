//! Every request to a source passes here, to be counted and held to its views' `max_records`.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use futures::{Stream, StreamExt, TryStreamExt, stream};
use notaql_model::{Object, Projection};
use notaql_planner::{Read, Source};
use notaql_source::{Grade, Request, SourceError};

use super::{Planned, Reading};
use crate::{Call, ReadError, Records, statistics::Counters};

pub(crate) struct Tap {
    reading: Arc<Reading>,
    source: Arc<Source>,
    /// When the request was sent, until its first answer has come.
    sent: Option<Instant>,
}

impl Tap {
    pub async fn read(
        Read { source, mut request }: Read,
        call: &Call,
    ) -> Result<Records, ReadError> {
        let Some(reading) = &call.reading else {
            return Ok(source.table.read(request).await?.err_into().boxed());
        };
        if !source.origin.caps.is_empty() {
            Box::pin(Self::restrain(reading, &source, &mut request)).await?;
        }
        let mut tap = Self::open(reading, &source, &request);
        match source.table.read(request).await {
            Ok(batches) => Ok(tap.watch(batches)),
            Err(error) => tap.answered(Err(error)),
        }
    }

    /// The planner leaves no count to a source that has a cap.
    pub async fn count(Read { source, request }: &Read, call: &Call) -> Result<u64, ReadError> {
        let tap = call.reading.as_ref().map(|reading| Self::open(reading, source, request));
        let count = source.table.count(request.clone()).await;
        match tap {
            Some(mut tap) => tap.answered(count),
            None => Ok(count?),
        }
    }

    /// Keeps the source from going through more records than it takes to show that a cap is passed.
    async fn restrain(
        reading: &Arc<Reading>,
        source: &Arc<Source>,
        request: &mut Request,
    ) -> Result<(), ReadError> {
        let Source { table, origin, .. } = &**source;
        let Some(cap) = origin.caps.iter().min_by_key(|cap| cap.records) else { return Ok(()) };
        let too_many = cap.records.saturating_add(1);
        // With no index it would go through all of them, however few it then sent.
        if table.missing_index(request).is_some() {
            let probe = Request {
                projection: Projection::NOTHING,
                limit: Some(too_many),
                ..Request::default()
            };
            let mut tap = Self::open(reading, source, &probe);
            if tap.answered(table.count(probe).await)? > cap.records {
                return Err(ReadError::past(cap));
            }
        }
        if request.filter.conjuncts().iter().all(|conjunct| table.grade(conjunct) == Grade::Exact) {
            request.limit = Some(request.limit.map_or(too_many, |limit| limit.min(too_many)));
        }
        Ok(())
    }

    fn open(reading: &Arc<Reading>, source: &Arc<Source>, request: &Request) -> Self {
        let tap =
            Self { reading: reading.clone(), source: source.clone(), sent: Some(Instant::now()) };
        let Some(counters) = tap.counters() else { return tap };
        counters.requests.add(1);
        if !matches!(reading.planned.get(), Some(Planned::Lookup(_)))
            && (request.limit.is_none() || !request.filter.is_true())
            && source.scans(request)
        {
            counters.full_scans.add(1);
            if let Some((view, index)) = reading.counters().zip(source.table.missing_index(request))
            {
                view.note_missing_index(index);
            }
            if !reading.has_scanned.swap(true, Relaxed) {
                reading.counters().inspect(|counters| counters.full_scans.add(1));
            }
        }
        tap
    }

    fn watch(
        mut self,
        mut batches: impl Stream<Item = Result<Vec<Object>, SourceError>> + Send + Unpin + 'static,
    ) -> Records {
        let watched = stream::poll_fn(move |context| {
            batches.poll_next_unpin(context).map(|next| self.pass(next.transpose()).transpose())
        });
        watched.boxed()
    }

    fn pass(
        &mut self,
        next: Result<Option<Vec<Object>>, SourceError>,
    ) -> Result<Option<Vec<Object>>, ReadError> {
        let Some(batch) = self.answered(next)? else { return Ok(None) };
        let records = batch.len() as u64;
        self.reading.records_read.fetch_add(records, Relaxed);
        for counters in self.counters().into_iter().chain(self.reading.counters()) {
            counters.records_read.add(records);
        }
        self.reading.take(records, &self.source.origin.caps)?;
        Ok(Some(batch))
    }

    fn answered<T>(&mut self, answer: Result<T, SourceError>) -> Result<T, ReadError> {
        self.stop_clock();
        Ok(answer?)
    }

    fn stop_clock(&mut self) {
        if let Some(sent) = self.sent.take() {
            self.counters().inspect(|counters| counters.note_duration(sent.elapsed()));
        }
    }

    /// The source's.
    fn counters(&self) -> Option<&Counters> {
        self.reading.guard.observer.get()?.source(&self.source.origin.name)
    }
}

/// A request that is cancelled took at least this long.
impl Drop for Tap {
    fn drop(&mut self) {
        self.stop_clock();
    }
}
