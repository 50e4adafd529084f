//! A step whose output is a file. That is replaced whole, and only once it is finished.

use std::collections::HashMap;

use futures::TryStreamExt;
use notaql_jobs::{Activity, JobError, Run, Sample as Change, Written, has_moved};
use notaql_language::{Diagnostic, Repeat};
use notaql_model::{Key, Object, Value};
use notaql_runtime::{ReadError, Records, operators};
use notaql_source::{Request, Sink, Store};
use tokio::sync::mpsc;

use super::{Job, Step, attributes::Attributes, sample::Sample};

/// How far reading may run ahead of writing.
const BATCHES_AHEAD: usize = 4;

/// Also says whether all was written, which it is not if the reader of a pipe leaves early.
pub async fn write(
    step: &Step,
    run: &Run,
    warn: impl AsyncFn(),
    read: impl Fn() -> Records,
) -> Result<(Written, bool), JobError> {
    let Some(store) = step.store.as_deref() else { return Ok((Written::default(), true)) };
    let repeat =
        step.transformation.repeat.as_ref().map(|(repeat, _)| repeat).filter(|_| !run.is_dry);
    let mut before = match repeat {
        Some(_) => contents(step, store).await?,
        None => HashMap::new(),
    };
    let mut pass = 0;
    loop {
        pass += 1;
        // First, so that a bad path is refused before standard input is used up.
        let sink = if run.is_dry { None } else { Some(store.create(&step.output.location).await?) };
        warn().await;
        let (written, is_complete) = pour(read(), sink, run, pass).await?;
        let goes_on = match repeat {
            Some(Repeat::AtMost(passes)) if pass >= *passes => false,
            Some(repeat) => {
                let after = contents(step, store).await?;
                let moved = |key| {
                    let (old, new) = (before.get(key), after.get(key));
                    !old.zip(new).is_some_and(|(old, new)| old.is_identical(new))
                        && has_moved(repeat, old, new)
                };
                let goes_on = before.keys().chain(after.keys()).any(moved);
                before = after;
                goes_on
            }
            None => false,
        };
        if !goes_on {
            run.page.finish(written.counts)?;
            return Ok((Written { passes: pass, ..written }, is_complete));
        }
    }
}

/// The file's records by their keys, or else by their places.
async fn contents(step: &Step, store: &dyn Store) -> Result<HashMap<Key, Object>, JobError> {
    let records = store
        .open(&step.output.location)
        .await?
        .read(Request::default())
        .await?
        .try_concat()
        .await?;
    let key = |place: i64, record: &Object| {
        let mapped = step.transformation.key.as_ref().and_then(|key| record.get(&key.name));
        Key(mapped.cloned().unwrap_or(Value::Int64(place)))
    };
    Ok((0..).zip(records).map(|(place, record)| (key(place, &record), record)).collect())
}

async fn pour(
    mut records: Records,
    mut sink: Option<Box<dyn Sink>>,
    run: &Run,
    pass: u64,
) -> Result<(Written, bool), JobError> {
    let (sender, mut batches) = mpsc::channel(BATCHES_AHEAD);
    // A task of its own, so that it overlaps with writing and cannot keep Ctrl-C waiting.
    let reader = operators::spawned(async move {
        while let Some(batch) = records.try_next().await?
            && sender.send(batch).await.is_ok()
        {}
        Ok::<_, ReadError>(())
    });
    let mut written = Written::default();
    while let Some(batch) = batches.recv().await {
        let records = batch.len() as u64;
        match &mut sink {
            Some(sink) => sink.write(batch).await?,
            None => batch
                .into_iter()
                .for_each(|record| written.sample(Change { before: None, after: Some(record) })),
        }
        if sink.as_ref().is_some_and(|sink| sink.is_closed()) {
            return Ok((written, false));
        }
        written.counts.records += records;
        run.observer.progress(Activity::Reading { pass, records: written.counts.records });
    }
    reader.await?;
    if let Some(sink) = sink {
        sink.finish().await?;
    }
    Ok((written, true))
}

/// A misspelled column, or a title taken for the header, would otherwise read as missing values.
pub async fn absent_columns(job: &Job, step: &Step) -> Vec<Diagnostic> {
    let mut specimens = Vec::new();
    for (index, (input, binding)) in job.inputs().enumerate() {
        // The read reports an input that does not open.
        let header = match step.inputs.contains(&index) {
            true => Sample::of(input, binding).header().await.unwrap_or_default(),
            false => None,
        };
        specimens.push(Vec::from_iter(header));
    }
    Attributes { script: &job.script, specimens: &specimens }.warnings("record")
}
