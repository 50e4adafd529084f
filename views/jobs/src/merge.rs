//! Runs a step once: pass by pass, each planned and then written, from wherever it was cut off.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError},
};

use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use notaql_language::Repeat;
use notaql_model::{Key, Object, Query, Value, object};
use notaql_runtime::{Records, operators};
use notaql_source::Request;

use crate::{
    Activity, Counts, JobError, Run, Sample, Step, Written,
    frames::{Frames, list, number},
    journal::{Phase, State},
    plan::Manner,
    task::Task,
    writer::{LANES, Writer},
};

impl Step {
    pub async fn merge(&self, run: &Run) -> Result<Written, JobError> {
        if let Some(written) = run.unless_stopped(self.in_server(run)).await? {
            return Ok(written);
        }
        let (relation, call) = (&self.relation, &run.call());
        self.merge_from(run, |query| {
            let (relation, call) = (relation.clone(), call.clone());
            operators::deferred(async move { relation.read(query, &call).await })
        })
        .await
    }

    /// `read` answers a query on the step's records, when it is polled.
    pub async fn merge_from(
        &self,
        run: &Run,
        read: impl Fn(Query) -> Records,
    ) -> Result<Written, JobError> {
        let writer = self.writer(run.is_dry).await?;
        let (mut state, manner) = (run.page.state()?, self.manner(&writer.key));
        if manner == Manner::Insert && self.is_in_place() {
            let cause = "without a key, each document would be added beside the old one; map `OUT._id <- IN._id`";
            return Err(JobError::Unsupported(format!(
                "{} is written in place: {cause}",
                self.location
            )));
        }
        if state.phase == Phase::Committing {
            return Err(JobError::InDoubt(self.location.to_string()));
        }
        let (mut writer, mut all) = (Arc::new(writer), Written::of(state.counts));
        loop {
            let is_resumed = state.phase != Phase::Reading;
            if !is_resumed {
                if run.unless_stopped(self.lacks_keys(&writer, &read)).await? {
                    return self.append(read(Query::default()), run).await;
                }
                let records = read(self.query(&writer.key));
                let (batches, tasks) =
                    run.unless_stopped(self.plan(&writer, records, run, state.passes + 1)).await?;
                Frames::create(&run.page.file("log"))?.sync()?;
                state.phase = Phase::Writing(batches, tasks);
                // Yesterday's plan of a merge would write yesterday's data, and a new one does no harm.
                if manner != Manner::Merge {
                    run.page.set_state(&state)?;
                }
            }
            writer = self.establish(Arc::unwrap_or_clone(writer)).await?;
            let pass = carry_out(&writer, &state, run).await?;
            // What moved before the cut is not known.
            let goes_on =
                (pass.has_moved || is_resumed) && pass.counts.rejected == 0 && !run.is_dry;
            all.add(pass);
            state = State { phase: Phase::Reading, passes: state.passes + 1, counts: all.counts };
            match self.relation.transformation().repeat.as_ref().filter(|_| goes_on) {
                Some((Repeat::AtMost(passes), _)) if state.passes >= *passes => break,
                Some(_) => run.page.set_state(&state)?,
                None => break,
            }
        }
        // A merge that has rejections is worth another try.
        if manner != Manner::Merge || all.counts.rejected == 0 {
            run.page.finish(all.counts)?;
        }
        Ok(Written { passes: state.passes, ..all })
    }

    /// A table may have no primary key, or one that it fills in itself. The first record tells.
    async fn lacks_keys(
        &self,
        writer: &Writer,
        read: &impl Fn(Query) -> Records,
    ) -> Result<bool, JobError> {
        if writer.key.is_empty()
            || self.relation.transformation().key.is_some()
            || self.manner(&writer.key) == Manner::Insert
        {
            return Ok(writer.key.is_empty());
        }
        let first = read(Query { limit: Some(1), ..Query::default() }).try_concat().await?;
        Ok(first.first().is_some_and(|first| writer.key_of(first).is_none()))
    }

    /// Gives nothing if the records must come here.
    async fn in_server(&self, run: &Run) -> Result<Option<Written>, JobError> {
        let plan = self.relation.plan(&Query::default(), &run.call()).await?;
        let transfer = plan.as_ref().and_then(|plan| plan.as_transfer());
        let Some((read, how)) =
            transfer.filter(|(read, _)| read.source.origin.name == self.store.name())
        else {
            return Ok(None);
        };
        run.observer.progress(Activity::InServer);
        let table = &read.source.table;
        if run.is_dry || self.is_in_place() || !table.transfer(&how, &self.location).await? {
            return Ok(None);
        }
        self.establish(self.writer(false).await?).await?;
        let records = table.count(Request { filter: how.filter, ..Request::default() }).await?;
        let counts = Counts { records, ..Counts::default() };
        run.page.finish(counts)?;
        Ok(Some(Written { is_in_server: true, passes: 1, ..Written::of(counts) }))
    }

    /// Adds all the records or none, to a table that they have no key of.
    async fn append(&self, mut records: Records, run: &Run) -> Result<Written, JobError> {
        let transformation = self.relation.transformation();
        if transformation.key.is_some() || transformation.repeat.is_some() {
            return Err(JobError::Unsupported(format!(
                "{} has no primary key to merge by",
                self.location
            )));
        }
        let mut written = Written { passes: 1, ..Written::default() };
        let sink = run.unless_stopped(async {
            let mut sink =
                if run.is_dry { None } else { Some(self.store.create(&self.location).await?) };
            while let Some(batch) = records.try_next().await? {
                written.counts.records += batch.len() as u64;
                run.observer
                    .progress(Activity::Reading { pass: 1, records: written.counts.records });
                match &mut sink {
                    Some(sink) => sink.write(batch).await?,
                    None => batch
                        .into_iter()
                        .for_each(|it| written.sample(Sample { before: None, after: Some(it) })),
                }
            }
            Ok(sink)
        });
        if let Some(sink) = sink.await? {
            run.page.set_state(&State { phase: Phase::Committing, ..State::default() })?;
            sink.finish().await?;
        }
        written.counts.created = written.counts.records;
        run.page.finish(written.counts).map(|()| written)
    }
}

/// What an earlier run has noted of the plan's batches.
#[derive(Default)]
struct Progress {
    done: HashSet<u64>,
    /// Of the unfinished batches: the last migration of each key that may have been written.
    intents: HashMap<u64, HashMap<Key, Task>>,
    counts: Counts,
}

impl Progress {
    fn read(run: &Run) -> Result<(Self, Frames), JobError> {
        let (mut log, mut progress) = (Frames::open(&run.page.file("log"))?, Self::default());
        while let Some(frame) = log.next()? {
            let batch = number(&frame, "batch").unwrap_or_default();
            if let Some(counts) = frame.get("counts").and_then(Value::as_str) {
                progress.counts += serde_json::from_str(counts).unwrap_or_default();
                progress.done.insert(batch);
                progress.intents.remove(&batch);
            } else {
                let intents = list(&frame, "intents").iter().filter_map(Task::from_value);
                progress
                    .intents
                    .entry(batch)
                    .or_default()
                    .extend(intents.map(|it| (Key(it.key.clone()), it)));
            }
        }
        Ok((progress, log.append()?))
    }

    fn tasks(&mut self, batch: u64, frame: &Object) -> Vec<Task> {
        let mut intents = self.intents.remove(&batch).unwrap_or_default();
        let tasks = list(frame, "tasks").iter().filter_map(Task::from_value);
        tasks.map(|task| intents.remove(&Key(task.key.clone())).unwrap_or(task)).collect()
    }
}

/// After a failure or a stop, the batches under way are still seen to their end.
async fn carry_out(writer: &Arc<Writer>, state: &State, run: &Run) -> Result<Written, JobError> {
    let Phase::Writing(batches, of) = state.phase else { return Ok(Written::default()) };
    let (path, (mut progress, log)) = (run.page.file("plan"), Progress::read(run)?);
    let (mut plan, log) = (Frames::open(&path)?, Arc::new(Mutex::new(log)));
    let (mut written, mut failure, mut under_way) =
        (Written::of(progress.counts), None, FuturesUnordered::new());
    let mut numbers = 0..batches;
    loop {
        while under_way.len() < LANES
            && failure.is_none()
            && let Some(batch) = numbers.next()
        {
            let frame = plan.next().and_then(|it| {
                it.ok_or_else(|| JobError::io(&path)(std::io::ErrorKind::UnexpectedEof.into()))
            });
            match frame {
                _ if run.stop.is_cancelled() => failure = Some(JobError::Interrupted),
                Err(error) => failure = Some(error),
                Ok(_) if progress.done.contains(&batch) => {}
                Ok(frame) => under_way.push(operators::spawned(write_batch(
                    writer.clone(),
                    batch,
                    progress.tasks(batch, &frame),
                    log.clone(),
                ))),
            }
        }
        match under_way.next().await {
            None => return failure.map_or(Ok(written), Err),
            Some(Err(error)) => failure = failure.or(Some(error)),
            Some(Ok(more)) => {
                run.report(&more);
                written.add(more);
                run.observer.progress(Activity::Writing {
                    pass: state.passes + 1,
                    records: written.counts.records,
                    of,
                });
            }
        }
    }
}

async fn write_batch(
    writer: Arc<Writer>,
    batch: u64,
    tasks: Vec<Task>,
    log: Arc<Mutex<Frames>>,
) -> Result<Written, JobError> {
    let log = || log.lock().unwrap_or_else(PoisonError::into_inner);
    let intend = |intents: &[Task]| {
        if intents.is_empty() {
            return Ok(());
        }
        let (intents, mut log) = (intents.iter().map(Task::to_value).collect::<Value>(), log());
        log.push(&object! { "batch" => batch.cast_signed(), "intents" => intents })
            .and_then(|()| log.sync())
    };
    let written = writer.write(tasks, &intend).await?;
    let counts = serde_json::to_string(&written.counts).unwrap_or_default();
    log().push(&object! { "batch" => batch.cast_signed(), "counts" => counts }).map(|()| written)
}
