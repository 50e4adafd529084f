//! `notaql execute`

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use futures::{StreamExt, stream};
use notaql_jobs::{Activity, JobError, Journal, Run, Until, Written};
use notaql_language::{Diagnostic, Diagnostics, Script, redirect};
use notaql_model::{Name, Query};
use notaql_runtime::{Binding, Call, ReadError, Relation, Views, live::Tracking, operators};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{
    Job, Origin, ScriptFile, Step, file_output, order, resumption,
    spark::Spark,
    summary::{Output, Summary},
    terminal::Terminal,
};
use crate::{
    cli::{Execute, RunOptions},
    config::Config,
    error::Error,
    signals::stoppable,
};

/// The default for the inputs that a tracked run holds.
pub const TRACKING_MEMORY_MIB: u64 = 1024;
const STEPS_AT_ONCE: usize = 4;

/// One run of a script.
pub(super) struct Execution {
    config: Arc<Config>,
    arguments: RunOptions,
    file: ScriptFile,
    job: Job,
    /// One for each step.
    relations: Vec<Arc<Relation>>,
    journal: Journal,
    pub terminal: Terminal,
    started: Instant,
}

pub fn execute(config: Config, arguments: Execute, tokio: &Handle) -> Result<(), Error> {
    let (config, file) = (Arc::new(config), ScriptFile::read(&arguments.file)?);
    let views = |script: &Script| Job::views(script, &config, tokio);
    let execution = Execution::new(config.clone(), file, arguments.options, views)?;
    let mut outputs = Vec::new();
    let outcome = tokio.block_on(stoppable(async |stop| execution.run(&stop, &mut outputs).await));
    let has_records_on_output = execution.job.steps.iter().any(Step::is_standard_output);
    execution.conclude(outputs, &outcome).report(outcome, arguments.format, has_records_on_output)
}

fn check_outputs(
    job: &Job,
    config: &Config,
    views: &Views,
    arguments: &RunOptions,
) -> Result<(), Diagnostics> {
    let fault = |step: &Step| {
        let at_output = |message: String| Diagnostic::new(step.output.span, message);
        if step.is_file() {
            let fault = at_output("a file is written whole, so it cannot be kept current".into());
            return (arguments.incremental || arguments.follow).then_some(fault);
        }
        let claimant = config.environment.claimant(&step.transformation, views).map(|view| {
            let hint =
                format!("write elsewhere with --into, or run `notaql materialize {}`", view.name());
            at_output(format!("view `{}` claims {}", view.name(), view.claim())).with_hint(hint)
        });
        claimant.or_else(|| config.environment.store(&step.output).err())
    };
    let faults = Vec::from_iter(job.steps.iter().filter_map(fault));
    if faults.is_empty() { Ok(()) } else { Err(faults.into_iter().collect()) }
}

impl Execution {
    /// Makes the checks that need no source.
    pub fn new(
        config: Arc<Config>,
        mut file: ScriptFile,
        arguments: RunOptions,
        views: impl FnOnce(&Script) -> Result<Arc<Views>, Error>,
    ) -> Result<Self, Error> {
        let (environment, started) = (&config.environment, Instant::now());
        if let Some(engine) = &arguments.into {
            file.text = redirect(&file.text, engine).map_err(|faults| file.refuse(faults))?;
        }
        let script =
            Script::compile(&file.text, &environment.functions).map_err(|it| file.refuse(it))?;
        let views = views(&script)?;
        let job = Job::bind(&file, script, environment, &views).map_err(|it| file.refuse(it))?;
        check_outputs(&job, &config, &views, &arguments).map_err(|it| file.refuse(it))?;
        let relations =
            job.steps.iter().map(|step| job.relation(step, job.bindings.clone()).map(Arc::new));
        let relations = relations.collect::<Result<_, _>>().map_err(|it| file.refuse(it))?;
        // Files alone need no catalog, and do not bring one into being.
        let journal = if arguments.dry_run || job.steps.iter().all(Step::is_file) {
            Journal::temporary()?
        } else {
            let runs = config.make_runs_folder().map_err(Error::io("write to the catalog"))?;
            Journal::open(&runs, &Journal::job(&file.text), &file.name)?
        };
        let terminal =
            if file.origin == Origin::Api { Terminal::transcribing() } else { Terminal::new(&job) };
        Ok(Self { config, arguments, file, job, relations, journal, terminal, started })
    }

    /// Adds the run to the catalog's history.
    pub fn conclude(&self, mut outputs: Vec<Output>, outcome: &Result<(), Error>) -> Summary {
        let Self { config, arguments, file, .. } = self;
        outputs.sort_by_key(|output| output.step);
        let summary = Summary::new(outputs, self.started.elapsed(), arguments.dry_run);
        if !arguments.dry_run && config.has_catalog() {
            summary.record(config, &Journal::job(&file.text), &file.name, outcome);
        }
        summary
    }

    /// `outputs` gets each step that has finished, after a failure too.
    pub async fn run(
        &self,
        stop: &CancellationToken,
        outputs: &mut Vec<Output>,
    ) -> Result<(), Error> {
        let prepared = stop.run_until_cancelled(self.prepare()).await;
        let waves = prepared.ok_or(Error::Interrupted)??;
        for (number, wave) in waves.iter().enumerate() {
            let at_once = if self.arguments.follow { wave.len() } else { STEPS_AT_ONCE };
            let mut steps =
                stream::iter(wave).map(|&index| self.step(index, stop)).buffer_unordered(at_once);
            let mut failure = None;
            while let Some(outcome) = steps.next().await {
                match outcome {
                    Ok(output) => outputs.push(output),
                    Err(error) => {
                        // The others would never end.
                        self.arguments.follow.then(|| stop.cancel());
                        failure.get_or_insert(error);
                    }
                }
            }
            failure.map_or(Ok(()), Err)?;
            // A later step may remove what a rejected record was to be made from.
            if number + 1 < waves.len()
                && outputs.iter().any(|it| it.counts.rejected > 0)
                && !self.arguments.dry_run
            {
                let cause = "some records were rejected, so the later steps were not run; \
                             the same command resumes";
                return Err(Error::Run(cause.into()));
            }
        }
        let has_rejections = outputs.iter().any(|it| it.counts.rejected > 0);
        if has_rejections && !self.arguments.dry_run && self.journal.is_cumulative()? {
            self.terminal.say(&format!(
                "note: the same command tries the rejected records again, and repeats nothing else; \
                 `notaql runs --forget {}` gives them up",
                Journal::job(&self.file.text)
            ));
            return Ok(());
        }
        Ok(self.journal.end_run()?)
    }

    /// Gives the steps in waves, each of which can run at the same time.
    async fn prepare(&self) -> Result<Vec<Vec<usize>>, Error> {
        let Self { job, arguments, journal, config, .. } = self;
        // A misspelled collection would otherwise read as an empty one.
        for (index, (input, binding)) in job.inputs().enumerate() {
            if let Binding::Store(store) = binding
                && input.location.path().is_none()
                && !job.is_yet_to_be_written(index)
            {
                store
                    .check(&input.location)
                    .await
                    .map_err(|error| Error::Run(job.explain(error)))?;
            }
        }
        let mut tracked = Vec::new();
        for index in (0..job.steps.len()).filter(|_| self.is_tracked()) {
            let step = self.server_step(index).await?;
            step.check_tracking(&tracked).await?;
            step.notice_emptying(&journal.page(index)).await?;
            tracked.push(step);
        }
        resumption::take_up(config, journal, &self.file, arguments, &self.terminal).await?;
        let waves = if arguments.follow {
            vec![(0..job.steps.len()).collect()]
        } else {
            order::waves(job, &self.relations).await
        };
        if arguments.dry_run && waves.len() > 1 {
            self.terminal.say("note: in a dry run, no step sees what an earlier one would write");
        }
        if arguments.dry_run && job.steps.iter().any(|it| it.transformation.repeat.is_some()) {
            self.terminal.say("note: a dry run shows only the first pass of a REPEAT");
        }
        Ok(waves)
    }

    fn is_tracked(&self) -> bool {
        self.arguments.incremental || self.arguments.follow
    }

    async fn server_step(&self, index: usize) -> Result<notaql_jobs::Step, Error> {
        let output = &self.job.steps[index].output;
        let store =
            self.config.environment.store(output).map_err(|fault| self.file.refuse(fault))?;
        let mut families = BTreeSet::new();
        for (other, relation) in self.job.steps.iter().zip(&self.relations) {
            if other.transformation.hbase_output().is_some() && other.writes(output, &store) {
                // Its input may not exist yet.
                families.extend(relation.families().await.unwrap_or_default());
            }
        }
        let step = notaql_jobs::Step::new(&self.relations[index], store, output.location.clone());
        Ok(step.await?.with_families(families))
    }

    async fn step(&self, index: usize, stop: &CancellationToken) -> Result<Output, Error> {
        let Self { job, arguments, .. } = self;
        let (step, page) = (&job.steps[index], self.journal.page(index));
        let mut output = Output::of(index, step, &self.config);
        if let Some(counts) = page.finished()?.filter(|_| !self.is_tracked()) {
            return Ok(output.with(Written::of(counts)));
        }
        let observer = self.terminal.line(step);
        let default = if self.is_tracked() {
            (TRACKING_MEMORY_MIB << 20) as usize
        } else {
            Call::default().memory
        };
        let memory = arguments.memory_mib.map_or(default, |mib| (mib << 20) as usize);
        let run = Run {
            page,
            observer: observer.clone(),
            stop: stop.clone(),
            memory,
            is_dry: arguments.dry_run,
        };
        let spark = arguments
            .spark
            .then(|| Spark::new(&self.config, &self.file, job, index, arguments, memory))
            .transpose()?;
        let warn =
            async || self.terminal.warn(&self.file, file_output::absent_columns(job, step).await);
        let written = if step.is_file() {
            let (relation, call) = (&self.relations[index], Call { memory, ..Call::default() });
            let read = || match &spark {
                Some(spark) => spark.records(relation.clone()),
                None => {
                    let (relation, call) = (relation.clone(), call.clone());
                    operators::deferred(async move { relation.read(Query::default(), &call).await })
                }
            };
            let written =
                stop.run_until_cancelled(file_output::write(step, &run, warn, read)).await;
            written.ok_or(Error::Interrupted)?.map(|(written, is_complete)| {
                output.complete = is_complete;
                written
            })
        } else {
            stop.run_until_cancelled(warn()).await;
            run.observer.progress(Activity::Reading { pass: 1, records: 0 });
            let step = stop.run_until_cancelled(self.server_step(index)).await;
            self.write_to_server(step.ok_or(Error::Interrupted)??, &run, spark).await
        };
        let written = written.map_err(|error| match error {
            JobError::Read(error) => Error::Run(self.explain(error)),
            other => other.into(),
        })?;
        output.rejections = observer.first_rejections();
        Ok(output.with(written))
    }

    async fn write_to_server(
        &self,
        step: notaql_jobs::Step,
        run: &Run,
        spark: Option<Spark>,
    ) -> Result<Written, JobError> {
        let RunOptions { capture, follow, incremental, .. } = &self.arguments;
        match spark {
            Some(spark) => spark.merge(&step, run).await,
            None if self.is_tracked() => {
                let (max_lag, timestamp) = (
                    capture.max_lag.unwrap_or_default(),
                    capture.timestamp.as_deref().map(Name::new),
                );
                let until = if *follow { Until::Stopped } else { Until::CaughtUp };
                step.track(
                    run,
                    &Tracking { max_lag, timestamp, memory: run.memory },
                    until,
                    *incremental,
                )
                .await
            }
            None => step.merge(run).await,
        }
    }

    fn explain(&self, error: ReadError) -> String {
        match error {
            ReadError::Memory { limit } => {
                format!("the script needs more than {} MiB; raise --memory-mib", limit >> 20)
            }
            other => self.job.explain(other),
        }
    }
}
