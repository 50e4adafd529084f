//! Runs a step by what has changed: since the last such run, and for as long as is asked.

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
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Activity, JobError, Run, Step, Written,
    journal::TRACKED,
    pending::Pending,
    plan::Manner,
    task::{Action, Batcher, Task},
    tracked::{Event, Tracked},
    writer::{LANES, Writer},
};

/// How often an idle input's position is stored, and a rejected record is tried again.
const NOW_AND_THEN: Duration = Duration::from_secs(10);
const AFTER_A_FAULT: Duration = Duration::from_secs(1);
/// Time for a feed to tell its source which log it can let go of.
const TO_CONFIRM: Duration = Duration::from_millis(400);
/// Writes that take less than this leave little to catch up with.
const SHORT: Duration = Duration::from_millis(100);
const MAX_ROUNDS: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// The target has every change from before the start.
    CaughtUp,
    /// It also has those that were made while it was written, as far as they can be overtaken.
    Level,
    Stopped,
}

impl Step {
    /// Fails unless the step can be tracked.
    pub async fn check_tracking(&self) -> Result<(), JobError> {
        let key = self.writer(true).await?.key;
        let why = match self.manner(&key) {
            Manner::Migrate | Manner::Guarded => "it is in place, and would follow its own writes",
            Manner::Insert => "its records have no key; map `OUT._id`",
            Manner::Merge if key.is_empty() => "it has no primary key",
            Manner::Merge => return Ok(()),
        };
        Err(JobError::Unsupported(format!("{} cannot be kept current: {why}", self.location)))
    }

    /// With `keeps_logs`, the sources keep their logs until the next run.
    pub async fn track(
        &self,
        run: &Run,
        tracking: &Tracking,
        until: Until,
        keeps_logs: bool,
    ) -> Result<Written, JobError> {
        self.check_tracking().await?;
        let mut course = Course::open(self, run, tracking, keeps_logs).await?;
        let (mut goal, mut rounds) = (Instant::now(), 0);
        while let Some(news) = run.stop.run_until_cancelled(course.tracker.next()).await {
            news?.map(|(news, deltas)| course.take(news, deltas)).transpose()?;
            let is_caught_up = course.tracker.as_of().is_some_and(|as_of| as_of >= goal);
            let began = Instant::now();
            match course.obstacle(is_caught_up) {
                Some(obstacle) => course.ride_out(obstacle)?,
                None if is_caught_up => {
                    course.flush().await?;
                    if until == Until::Stopped {
                        (course.is_following, course.last_note) = (true, None);
                        run.observer.progress(Activity::Following {
                            records: course.written.counts.records,
                        });
                    } else if until == Until::Level
                        && began.elapsed() > SHORT
                        && rounds < MAX_ROUNDS
                    {
                        (goal, rounds) = (Instant::now(), rounds + 1);
                    } else {
                        return course.close().await;
                    }
                }
                None => {}
            }
        }
        if course.is_following { course.close().await } else { Err(JobError::Interrupted) }
    }
}

/// One run of a tracked step.
struct Course<'a> {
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
    async fn open(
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
                // A target that had to be created again has lost all that was written.
                Event::Written { except } if !writer.is_new => pending.keep_only(&except),
                _ => {}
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
        let task = |(_, (old, new)): (_, &(Option<Object>, Option<Object>))| {
            let action = Action::Merge { old: old.clone(), new: new.clone() };
            Some(self.writer.task(new.clone().or(old.clone())?, |_| action))
        };
        let mut batcher = Batcher::default();
        let mut batches: Vec<Vec<Task>> = batcher
            .extend(records.iter().filter(|(key, _)| !refused.contains(key)).filter_map(task));
        batches.extend(batcher.rest());
        let (of, mut done) = (records.len() as u64, 0);
        let mut refused = Vec::from_iter(refused.iter().map(|key| key.0.clone()));
        let write = |tasks| {
            let writer = self.writer.clone();
            operators::spawned(async move { writer.write(tasks, &|_| Ok(())).await })
        };
        let mut outcomes = stream::iter(batches).map(write).buffer_unordered(LANES);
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

    async fn close(mut self) -> Result<Written, JobError> {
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
