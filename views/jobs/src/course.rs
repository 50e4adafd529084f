//! One run of a tracked step: it takes the inputs' changes, logs them, and writes their effects.

use std::{
    collections::BTreeMap,
    sync::{Arc, PoisonError},
    time::{Duration, Instant},
};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use notaql_model::{Object, StoreKind, Value};
use notaql_runtime::{
    ReadError,
    live::{Delta, News, Tracker, Tracking},
    operators,
};
use notaql_source::{Bookmark, Capture, SourceError, SourceFault};
use tokio::time::{sleep, timeout, timeout_at};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Activity, JobError, Run, Step, Written,
    journal::TRACKED,
    pending::{Pending, Turnover},
    task::{Action, Batcher, Task},
    tracked::{Event, Tracked},
    writer::{LANES, Writer},
};

/// How often an idle input's position is stored, and a rejected record is tried again.
const NOW_AND_THEN: Duration = Duration::from_secs(10);
const AFTER_A_FAULT: Duration = Duration::from_secs(1);
/// Time for a feed to tell its source which log it can let go of.
const TO_CONFIRM: Duration = Duration::from_millis(400);

pub(crate) struct Course<'a> {
    run: &'a Run,
    writer: Arc<Writer>,
    tracker: Tracker,
    tracked: Tracked,
    pending: Pending,
    /// Of each input: the latest, and whether it has been logged.
    positions: BTreeMap<usize, (Option<String>, bool)>,
    bookmarks: BTreeMap<usize, Bookmark>,
    /// It has caught up, and goes on until it is stopped.
    is_following: bool,
    last_chores: Instant,
    last_note: Option<String>,
    written: Written,
}

impl<'a> Course<'a> {
    pub async fn open(
        step: &Step,
        run: &'a Run,
        tracking: &Tracking,
        keeps_logs: bool,
    ) -> Result<Self, JobError> {
        let mut tracker = Tracker::new(&step.relation, tracking).await?;
        let writer = step.establish(step.writer(run.is_dry).await?).await?;
        let (mut pending, mut positions, mut was_writing) =
            (Pending::default(), BTreeMap::new(), false);
        let signature = xxh3_64(step.relation.texts().join("\0").as_bytes());
        let (tracked, is_outdated) = Tracked::open(run.page.file(TRACKED), signature, |event| {
            was_writing = matches!(event, Event::Writing);
            match event {
                Event::Changes { input, entries, position } => {
                    pending.fold(&writer, tracker.restore(input, &entries)?);
                    positions.insert(input, (position, true));
                }
                Event::Written { except } => pending.keep_only(&except),
                Event::Writing => {}
            }
            Ok(())
        })?;
        if is_outdated {
            run.observer.note(
                "a view that it reads has changed, so all records are compared, \
                 and none that are left over are removed",
            );
        }
        pending.refused.clear();
        let mut bookmarks = BTreeMap::new();
        for (input, (store, _)) in tracker.sources().into_iter().enumerate() {
            let position = positions.get(&input).and_then(|(position, _)| position.clone());
            if keeps_logs && store.kind() == StoreKind::Postgres {
                let name = run.page.bookmark(input, store.name())?;
                bookmarks
                    .insert(input, Bookmark { name, saved: Arc::new(position.clone().into()) });
            }
            tracker.resume(input, position, bookmarks.get(&input).cloned());
        }
        let (last_chores, last_note, written) = (Instant::now(), None, Written::default());
        let mut course = Self {
            run,
            writer,
            tracker,
            tracked,
            pending,
            positions,
            bookmarks,
            is_following: false,
            last_chores,
            last_note,
            written,
        };
        if was_writing {
            course.flush().await?;
        }
        Ok(course)
    }

    /// Ends once the target has every change from before now. Gives how long the writing took.
    pub async fn catch_up(&mut self) -> Result<Duration, JobError> {
        let goal = Instant::now();
        loop {
            let news = self.run.stop.run_until_cancelled(self.tracker.next()).await;
            let (news, began) = (news.ok_or(JobError::Interrupted)??, Instant::now());
            if self.advance(news, Some(goal)).await? {
                return Ok(began.elapsed());
            }
        }
    }

    /// Goes on until it is stopped.
    pub async fn follow(&mut self) -> Result<(), JobError> {
        self.is_following = true;
        loop {
            let records = self.written.counts.records;
            self.run.observer.progress(Activity::Following { records });
            match self.run.stop.run_until_cancelled(self.tracker.next()).await {
                Some(news) => self.advance(news?, None).await?,
                None => return Ok(()),
            };
        }
    }

    /// Brings the changes up to `end`, and leaves alone what others write from now on.
    pub async fn give_way_until(&mut self, end: Instant) -> Result<(), JobError> {
        Arc::make_mut(&mut self.writer).gives_way = true;
        while Instant::now() < end
            && let Ok(news) = timeout_at(end.into(), self.tracker.next()).await
        {
            self.advance(news?, None).await?;
        }
        self.catch_up().await.map(drop)
    }

    /// Whether the target has refused no record.
    pub fn is_whole(&self) -> bool {
        self.pending.refused.is_empty()
    }

    /// Writes if it can, and the inputs have got as far as `goal`. Says whether it did.
    async fn advance(
        &mut self,
        news: Option<(News, Vec<Delta>)>,
        goal: Option<Instant>,
    ) -> Result<bool, JobError> {
        news.map(|(news, deltas)| self.take(news, deltas)).transpose()?;
        let is_caught_up = self.tracker.as_of().is_some_and(|as_of| Some(as_of) >= goal);
        match self.obstacle(is_caught_up) {
            Some(obstacle) => self.ride_out(obstacle).map(|()| false),
            None if is_caught_up => {
                self.flush().await?;
                self.last_note = None;
                Ok(true)
            }
            None => Ok(false),
        }
    }

    fn take(
        &mut self,
        News { input, entries, position, .. }: News,
        deltas: Vec<Delta>,
    ) -> Result<(), JobError> {
        self.tracker
            .room()
            .check(deltas.iter().flat_map(|it| &it.new).map(Object::footprint).sum())?;
        self.pending.fold(&self.writer, deltas);
        if !entries.is_empty() {
            self.tracked.changes(input, &entries, position.as_deref())?;
        }
        if !entries.is_empty()
            || self.positions.get(&input).is_none_or(|(known, _)| *known != position)
        {
            self.positions.insert(input, (position, !entries.is_empty()));
        }
        Ok(())
    }

    /// Why nothing can be written now. A script may fail on inputs that have not all caught up.
    fn obstacle(&self, is_caught_up: bool) -> Option<JobError> {
        let fault = self.tracker.fault().filter(|_| is_caught_up);
        let repeats = (is_caught_up && self.pending.extras > 0).then(|| {
            JobError::Unsupported(
                "several records have one primary key; map `OUT._id` to group them by it".into(),
            )
        });
        self.tracker.trouble().or(fault).cloned().map(JobError::Read).or(repeats)
    }

    /// A follower outlasts outages and faulty data, and says each once.
    fn ride_out(&mut self, error: JobError) -> Result<(), JobError> {
        if !self.is_following {
            return Err(error);
        }
        let note = format!("the target falls behind for now: {error}");
        if self.last_note.as_ref() != Some(&note) {
            self.run.observer.note(self.last_note.insert(note));
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), JobError> {
        if self.last_chores.elapsed() > NOW_AND_THEN {
            self.last_chores = Instant::now();
            self.pending.refused.clear();
            self.store_positions()?;
        }
        if self.pending.records.len() == self.pending.refused.len() {
            return Ok(());
        }
        self.tracked.writing()?;
        // No later change may be logged before these are written.
        let refused = loop {
            match self.write().await {
                Err(
                    error @ JobError::Read(ReadError::Source(SourceError {
                        fault: SourceFault::Unreachable(_),
                        ..
                    })),
                ) => {
                    self.ride_out(error)?;
                    self.run.unless_stopped(sleep(AFTER_A_FAULT).map(Ok)).await?;
                }
                refused => break refused?,
            }
        };
        self.pending.keep_only(&refused);
        self.tracked.written(refused)
    }

    /// Gives the keys that the target refuses.
    async fn write(&mut self) -> Result<Vec<Value>, JobError> {
        let Pending { records, refused, .. } = &self.pending;
        let task = |(_, Turnover { old, arrived }): (_, &Turnover)| {
            let action = Action::Merge { old: old.clone(), new: arrived.last().cloned() };
            Some(self.writer.task(arrived.last().or(old.as_ref())?.clone(), |_| action))
        };
        // Removals go first: a new record may take over what a unique index holds of an old one.
        let stages = [true, false].map(|removes| {
            let due = records.iter().filter(|(key, turnover)| {
                turnover.arrived.is_empty() == removes && !refused.contains(key)
            });
            let mut batcher = Batcher::default();
            let mut batches: Vec<Vec<Task>> = batcher.extend(due.filter_map(task));
            batches.extend(batcher.rest());
            batches
        });
        let (of, mut done) = (records.len() as u64, 0);
        let mut refused = Vec::from_iter(refused.iter().map(|key| key.0.clone()));
        let write = |tasks| {
            let writer = self.writer.clone();
            operators::spawned(async move { writer.write(tasks, &|_| Ok(())).await })
        };
        let stages = stages.map(|it| stream::iter(it).map(write).buffer_unordered(LANES));
        let mut outcomes = stream::iter(stages).flatten();
        while let Some(more) = outcomes.try_next().await? {
            self.run.report(&more);
            refused.extend(more.rejections.iter().map(|(key, _)| key.clone()));
            done += more.counts.records;
            self.run.observer.progress(Activity::Writing { pass: 1, records: done, of });
            self.written.add(more);
            if self.run.stop.is_cancelled() && !self.is_following {
                return Err(JobError::Interrupted);
            }
        }
        Ok(refused)
    }

    /// Lets the sources know, too.
    fn store_positions(&mut self) -> Result<(), JobError> {
        for (input, (position, is_logged)) in &mut self.positions {
            if !std::mem::replace(is_logged, true) {
                self.tracked.changes(*input, &[], position.as_deref())?;
            }
        }
        self.tracked.sync()?;
        for (input, bookmark) in &self.bookmarks {
            let position = self.positions.get(input).and_then(|(position, _)| position.clone());
            *bookmark.saved.lock().unwrap_or_else(PoisonError::into_inner) = position;
        }
        Ok(())
    }

    pub async fn close(mut self) -> Result<Written, JobError> {
        self.store_positions()?;
        let inputs = self.tracker.inputs();
        let mut slots = Vec::from_iter(
            self.bookmarks.iter().map(|(input, bookmark)| (&inputs[*input], bookmark)),
        );
        slots.retain(|(input, _)| input.capture == Capture::LogicalReplication);
        for (input, Bookmark { name, .. }) in &slots {
            let source = &input.source;
            self.run.observer.note(&format!(
                "source `{source}` keeps its log for the next run, in the slot {name}; \
                 `notaql runs --forget` lets it go"
            ));
        }
        for input in &inputs {
            input.remedy.iter().for_each(|remedy| {
                self.run
                    .observer
                    .note(&format!("{} is followed by {}: {remedy}", input.location, input.capture))
            });
        }
        if !slots.is_empty() {
            // What comes now is past the stored positions, and so comes again.
            timeout(TO_CONFIRM, async { while self.tracker.next().await.is_ok() {} }).await.ok();
        }
        // A record that has been accepted since is no failure of the run.
        self.written.counts.rejected = self.pending.refused.len() as u64;
        Ok(self.written)
    }
}
