//! A query is worked on in turns: one to start it, and one for each batch. Only a turn takes time
//! from its deadline and a seat at its views' gates, so an idle cursor takes neither.

use std::{
    pin::pin,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, TryStreamExt, poll, stream};
use notaql_language::Fault;
use notaql_model::Object;

use super::{Reading, slow_log};
use crate::{
    Call, ReadError, Records,
    guard::{Bound, Gates, Guard},
    operators::{spawned, with_deadline},
};

/// How long a query that has given nothing yet waits for a seat. It rides out a burst of lookups.
const PATIENCE: Duration = Duration::from_millis(250);

/// Dropping it ends the query.
pub(crate) struct Progress {
    pub(super) reading: Arc<Reading>,
    gates: Gates,
    /// The client's own limits.
    deadline: Option<Instant>,
    allowance: Option<Duration>,
    has_own_budget: bool,
    is_of_admin: bool,
    /// Other views are parts of the query, so a failure may be theirs.
    has_others: bool,
    pub(super) worked: Duration,
    /// When the turn began, if one is under way.
    pub(super) turn: Option<Instant>,
    pub(super) returned: u64,
    pub(super) failure: Option<ReadError>,
}

impl Progress {
    /// `others` are the views that the query will read as parts of it.
    pub fn begin<'a>(
        guard: &Arc<Guard>,
        others: impl IntoIterator<Item = &'a Guard>,
        call: &Call,
    ) -> (Self, Call) {
        let mut others = others.into_iter().peekable();
        let has_others = others.peek().is_some();
        // A part sits on the seats of the whole, as it could otherwise wait for those.
        let gates =
            if call.reading.is_some() { Gates::default() } else { guard.gates.clone().and(others) };
        let (reading, call) = Reading::begin(guard, call);
        reading.counters().inspect(|counters| counters.requests.add(1));
        let progress = Self {
            reading,
            gates,
            deadline: call.deadline.map(Into::into),
            allowance: call.allowance,
            has_own_budget: call.memory == guard.memory(),
            is_of_admin: call.is_of_admin,
            has_others,
            worked: Duration::ZERO,
            turn: None,
            returned: 0,
            failure: None,
        };
        (progress, call)
    }

    /// `work` is made here, so that this future holds it only once.
    pub async fn take_turn<T, F: Future<Output = Result<T, ReadError>>>(
        &mut self,
        work: impl FnOnce() -> F,
    ) -> Result<T, ReadError> {
        let start = *self.turn.insert(Instant::now());
        let end_of = |time: Duration| start.checked_add(time.saturating_sub(self.worked));
        let own_due = self.reading.guard.deadline().and_then(end_of);
        let ends = [own_due, self.deadline, self.allowance.and_then(end_of)];
        let due = ends.into_iter().flatten().min();
        let outcome = {
            let seated = pin!(async {
                let _seats = self.gates.pass((self.returned == 0).then_some(PATIENCE)).await?;
                work().await
            });
            let seated = with_deadline(due, seated);
            match due {
                Some(due) => tokio::time::timeout_at(due.into(), seated).await.ok(),
                None => Some(seated.await),
            }
        };
        let end = Instant::now();
        (self.turn, self.worked) = (None, self.worked + (end - start));
        // Work that never waits outruns the timer.
        let failure = match outcome.filter(|_| due.is_none_or(|due| end < due)) {
            Some(Ok(done)) => return Ok(done),
            Some(Err(ReadError::Memory { .. })) if self.has_own_budget => {
                let Bound { view, limit } = self.reading.guard.memory_mib.clone();
                ReadError::OverBudget { view, limit }
            }
            Some(Err(failure)) => failure,
            None => match self.reading.guard.deadline_ms.clone().filter(|_| due == own_due) {
                Some(Bound { view, limit }) => ReadError::TimedOut { view, limit },
                None => ReadError::Deadline,
            },
        };
        self.failure = Some(failure.clone());
        let guard = &self.reading.guard;
        Err(match failure {
            ReadError::View { view, .. }
                if !self.is_of_admin && view != guard.view && guard.beneath.contains(&view) =>
            {
                ReadError::in_view(&guard.view)(Fault::Withheld)
            }
            failure => failure,
        })
    }

    /// A query that was given up, or was itself at fault, says nothing of the view.
    fn note_outcome(&self) {
        let guard = &self.reading.guard;
        match &self.failure {
            Some(ReadError::Rejected(_) | ReadError::Deadline) => {}
            Some(_) if self.has_others => {}
            Some(failure) => guard.last_failure.store(Some(failure.clone().into())),
            None if self.turn.is_none() => guard.note_success(),
            None => {}
        }
    }

    pub fn note_returned(&mut self, records: usize) {
        self.returned += records as u64;
        if let Some(observer) = self.reading.guard.observer.get() {
            observer.all().for_each(|counters| counters.records_returned.add(records as u64));
        }
    }

    /// The rest of the query: a turn for each batch.
    pub fn follow(self, records: Records) -> Records {
        let batches = stream::try_unfold(Box::new((self, records)), async |rest| {
            let mut turn = next_batch(rest).boxed();
            match poll!(&mut turn) {
                Poll::Ready(outcome) => outcome,
                // The caller may stop waiting and keep the cursor. The turn must end all the same.
                Poll::Pending => spawned(turn).await,
            }
        });
        batches.fuse().boxed()
    }
}

type Rest = Box<(Progress, Records)>;

async fn next_batch(mut rest: Rest) -> Result<Option<(Vec<Object>, Rest)>, ReadError> {
    let (progress, records) = &mut *rest;
    let Some(batch) = progress.take_turn(|| records.try_next()).await? else { return Ok(None) };
    progress.note_returned(batch.len());
    Ok(Some((batch, rest)))
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.worked += self.turn.map(|start| start.elapsed()).unwrap_or_default();
        self.note_outcome();
        let Some(observer) = self.reading.guard.observer.get() else { return };
        observer.view().note_duration(self.worked);
        self.failure.iter().for_each(|failure| observer.note_failure(failure));
        if observer.is_slow(self.worked) {
            slow_log::write(self);
        }
    }
}
