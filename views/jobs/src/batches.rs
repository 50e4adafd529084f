//! Writes a plan's batches, and logs how far each has come.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, PoisonError},
};

use futures::{StreamExt, stream::FuturesUnordered};
use notaql_model::{Key, Object, Value, object};
use notaql_runtime::operators;

use crate::{
    Activity, Counts, JobError, Run, Written,
    frames::{Frames, list, number},
    journal::{Phase, State},
    task::Task,
    writer::{LANES, Writer},
};

/// What an earlier run has noted of the plan's batches.
#[derive(Default)]
struct Progress {
    /// Of the batches that have been seen to their end: the tasks that were rejected.
    left: HashMap<u64, Vec<Task>>,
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
                let rejected = list(&frame, "rejected").iter().filter_map(Task::from_value);
                progress.left.insert(batch, rejected.collect());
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
        let planned = || list(frame, "tasks").iter().filter_map(Task::from_value).collect();
        let tasks = self.left.remove(&batch).unwrap_or_else(planned).into_iter();
        tasks.map(|task| intents.remove(&Key(task.key.clone())).unwrap_or(task)).collect()
    }
}

/// After a failure or a stop, the batches under way are still seen to their end.
pub(crate) async fn carry_out(
    writer: &Arc<Writer>,
    state: &State,
    run: &Run,
) -> Result<Written, JobError> {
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
                Ok(_) if progress.left.get(&batch).is_some_and(Vec::is_empty) => {}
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
    let written = writer.write(tasks.clone(), &intend).await?;
    let keys: HashSet<_> = written.rejections.iter().map(|(key, _)| Key(key.clone())).collect();
    let rejected =
        tasks.iter().filter(|it| !keys.is_empty() && keys.contains(&Key(it.key.clone())));
    let rejected: Value = rejected.map(Task::to_value).collect();
    // They count when they are tried again.
    let records = written.counts.records - written.counts.rejected;
    let counts = serde_json::to_string(&Counts { records, rejected: 0, ..written.counts });
    let frame = object! {
        "batch" => batch.cast_signed(), "counts" => counts.unwrap_or_default(), "rejected" => rejected
    };
    log().push(&frame).map(|()| written)
}
