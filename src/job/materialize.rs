//! `notaql materialize`

use std::time::{Duration, Instant};

use notaql_jobs::{JobError, Journal, Run, Step, Written};
use notaql_runtime::{
    ReadError, View,
    live::{MaxLag, Tracking},
};
use tokio::{runtime::Handle, task::block_in_place};

use super::{
    execute::TRACKING_MEMORY_MIB,
    summary::{Output, Summary},
    terminal::Terminal,
};
use crate::{cli::Materialize, config::Config, error::Error, output::print, signals::stoppable};

/// Whatever the view's own, an input without a log is read again as soon as it has had a rest.
const MAX_LAG: MaxLag = MaxLag(Duration::from_millis(500));

pub fn materialize(config: &Config, arguments: &Materialize, tokio: &Handle) -> Result<(), Error> {
    let (name, mut catalog, started) = (&arguments.name, config.catalog(tokio), Instant::now());
    let (report, views) = (catalog.show(name)?, catalog.views()?);
    let view = views.named(name).ok_or_else(|| Error::Run(report.problem.unwrap_or_default()))?;
    let Some(store) = config.environment.upstream_store(view.claim()) else {
        let kind = view.claim().store_kind();
        return Err(Error::Run(format!(
            "the {kind} listener has no `upstream` to hold the records of view `{name}`"
        )));
    };
    catalog.check_release(name)?;
    let (label, text) = (format!("materialize {name}"), view.script().text());
    let (id, runs) = (Journal::job(&format!("{label}\n{text}")), config.make_runs_folder());
    let journal = Journal::open(&runs.map_err(Error::io("write to the catalog"))?, &id, &label)?;
    let mut output = Output::at(
        &notaql_jobs::reach(view.relation().transformation(), view.location()),
        Some(store.name()),
    );
    let line = Terminal::default().line_for(view.claim().to_string());
    let mut released = None;
    let outcome = tokio.block_on(stoppable(async |stop| {
        let step = Step::new(view.relation(), store.clone(), view.location().clone()).await?;
        let is_fresh = !journal.page(0).has_written()?;
        if is_fresh && store.holds(view.claim()).await? && !step.has_empty_target().await? {
            let (source, claim) = (store.name(), view.claim());
            let cause = format!("source `{source}` holds physical data under {claim}");
            return Err(Error::Run(cause + ", which would show; remove it first"));
        }
        let memory = (arguments.memory_mib.unwrap_or(TRACKING_MEMORY_MIB) << 20) as usize;
        let run =
            Run { page: journal.page(0), observer: line.clone(), stop, memory, is_dry: false };
        let release = || released = Some(block_in_place(|| catalog.release(name, text)));
        Ok(copy(view, &step, &run, release).await?)
    }));
    output.rejections = line.first_rejections();
    drop(line);
    let (outputs, mut outcome) = match outcome {
        Ok(written) => (vec![output.with(written)], Ok(())),
        Err(error) => (Vec::new(), Err(error)),
    };
    if let Some(released) = released {
        outcome = released.map_err(Error::from).and_then(|()| Ok(journal.clear()?));
    }
    let summary = Summary::new(outputs, started.elapsed(), false);
    summary.record(config, &id, &label, &outcome);
    summary.report(outcome, arguments.format, false)?;
    if arguments.format.json {
        Ok(())
    } else {
        print(&format!("materialized {name}: {}\n", view.claim()))
    }
}

/// Follows the sources meanwhile if it can. Calls `release` once the copy is whole.
async fn copy(
    view: &View,
    step: &Step,
    run: &Run,
    mut release: impl FnMut(),
) -> Result<Written, JobError> {
    let obstacle = if view.relation().transformation().key.is_some() {
        let tracking = Tracking { max_lag: MAX_LAG, timestamp: None, memory: run.memory };
        match step.hand_over(run, &tracking, &mut release).await {
            Err(JobError::Read(ReadError::Memory { .. })) => "its inputs do not fit --memory-mib",
            outcome => return outcome,
        }
    } else {
        "it has no key"
    };
    run.observer.note(&format!(
        "{obstacle}, so what its sources change during the copy may be missing from it"
    ));
    run.page.begin()?;
    let written = match run.page.finished()? {
        Some(counts) => Written::of(counts),
        None => step.merge(&Run { memory: view.memory(), ..run.clone() }).await?,
    };
    if written.counts.rejected == 0 {
        release();
    }
    Ok(written)
}
