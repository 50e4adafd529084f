//! What the editor shows of a script: its faults, its output over samples, and its plan.

use std::{sync::Arc, time::Duration};

use futures::{
    TryStreamExt,
    future::{join, join_all},
};
use indicatif::HumanCount;
use notaql_language::{Diagnostic, Diagnostics, Sampling, Script, Span};
use notaql_model::{Claim, Name, Query};
use notaql_runtime::{
    Binding, Call, Limits, ReadError, Views,
    catalog::{Environment, Report, cycle},
};
use notaql_source::Store;
use serde::Serialize;
use tokio::time::timeout;

use super::{
    Bounds, Drawn, Draws, Extent, Job, ScriptFile, Step,
    attributes::Attributes,
    estimate::Estimator,
    marks::{self, Margins},
    remark::Remark,
};
use crate::{cli::Question, output::Page, question::QuestionError};

/// Looking for keys under a prefix can cost a scan. Saving waits for it, and a preview does not.
const CLAIM_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default, Serialize)]
pub struct Checked {
    errors: Vec<Remark>,
    warnings: Vec<Remark>,
    outputs: Vec<Output>,
}

#[derive(Default, Serialize)]
struct Output {
    output: String,
    #[serde(flatten)]
    page: Page,
    /// How the records may differ from the real ones, or why there are none.
    note: Option<String>,
    /// For each record, if they are estimates.
    margins: Option<Vec<Margins>>,
    /// For each record, if any has values that hold for the sample alone.
    of_sample: Option<Vec<Vec<String>>>,
    /// Of the real sources. There is none with `pushdown = false`.
    plan: Option<notaql_runtime::Step>,
}

pub struct Previewer {
    file: ScriptFile,
    job: Job,
    limits: Limits,
    /// Why it cannot be a view, if it is meant to be one.
    refusals: Vec<Diagnostic>,
    /// A claim that is new, its place in the script, and the upstream that may have data under it.
    wanted: Option<(Claim, Span, Arc<dyn Store>)>,
}

impl Previewer {
    /// Asks no source.
    pub fn new(
        file: ScriptFile,
        environment: &Environment,
        views: &Views,
    ) -> Result<Self, Checked> {
        let script = Script::compile(&file.text, &environment.functions);
        match script.and_then(|script| Job::bind(&file, script, environment, views)) {
            Ok(job) => Ok(Self {
                file,
                job,
                limits: environment.limits,
                refusals: Vec::new(),
                wanted: None,
            }),
            Err(faults) => Err(Checked {
                errors: Remark::all(faults.iter(), &file.text),
                ..Checked::default()
            }),
        }
    }

    /// Also looks for what would keep the script from being served.
    pub fn for_view(
        mut self,
        environment: &Environment,
        views: &Views,
        reports: &[Report],
    ) -> Self {
        let claim = match self.job.script.claim() {
            Ok(claim) => claim,
            Err(faults) => return Self { refusals: faults.iter().cloned().collect(), ..self },
        };
        let span = self.job.script.outputs().next().map(|it| it.span).unwrap_or_default();
        let own = self.file.name.as_str();
        // By the reports, since a view that is paused or broken is bound to no inputs.
        let reads = |view: &Name| {
            reports.iter().find(|it| it.name == *view).into_iter().flat_map(|it| &it.inputs.1)
        };
        for (input, binding) in self.job.script.inputs().iter().zip(&self.job.bindings) {
            if let Binding::View(view) = binding {
                self.refusals.extend(cycle(input.span, view.name(), own, reads));
            }
        }
        if let Some(rival) = views.all().find(|it| it.name() != own && it.claim().overlaps(&claim))
        {
            let (name, theirs) = (rival.name(), rival.claim());
            let message = format!("{claim} overlaps view `{name}`, which claims {theirs}");
            self.refusals.push(Diagnostic::new(span, message));
        } else if views.named(own).is_none_or(|view| *view.claim() != claim) {
            self.wanted = environment.upstream_store(&claim).map(|store| (claim, span, store));
        }
        self
    }

    /// What is known without asking a source.
    pub fn checked(&self) -> Checked {
        Checked { errors: Remark::all(&self.refusals, &self.file.text), ..Checked::default() }
    }

    /// The query that a client of the script would make, were it a view.
    pub fn query(&self, question: &Question) -> Result<Query, QuestionError> {
        match self.job.script.claim() {
            Ok(claim) => question.query(&self.file.name, &claim),
            Err(_) => Ok(Query::default()),
        }
    }

    /// The plans are those of `query`.
    pub async fn preview(self, query: Query, limit: u64, draws: Draws) -> Checked {
        let (job, text) = (&self.job, &self.file.text);
        let (samples, hidden) = join(self.samples(&draws), self.hidden_data()).await;
        let mut checked = self.checked();
        checked.errors.extend(Remark::all(&hidden, text));
        let samples = match samples {
            Ok(samples) => samples,
            Err(faults) => {
                checked.errors.extend(Remark::all(&faults, text));
                return checked;
            }
        };
        let specimens = Vec::from_iter(samples.iter().map(|sample| sample.records.to_vec()));
        let warnings =
            Attributes { script: &job.script, specimens: &specimens }.warnings("sampled record");
        checked.warnings = Remark::all(&warnings, text);
        for step in &job.steps {
            match self.output(step, &samples, &query, limit).await {
                Ok(output) => checked.outputs.push(output),
                Err(faults) => checked.errors.extend(Remark::all(faults.iter(), text)),
            }
        }
        checked
    }

    async fn hidden_data(&self) -> Option<Diagnostic> {
        let (claim, span, upstream) = self.wanted.as_ref()?;
        let holds = timeout(CLAIM_PATIENCE, upstream.holds(claim)).await.ok()?.ok()?;
        let message = format!("source `{}` holds physical data under {claim}", upstream.name());
        holds.then(|| Diagnostic::new(*span, message))
    }

    async fn samples(&self, draws: &Draws) -> Result<Vec<Drawn>, Vec<Diagnostic>> {
        let (job, bounds) = (&self.job, Bounds::within(self.limits, self.job.bindings.len()));
        let sample = async |index: usize| {
            if job.is_yet_to_be_written(index) {
                return Ok(Drawn { records: [].into(), extent: Extent::Whole, key: Vec::new() });
            }
            let (input, positions) = (&job.script.inputs()[index], job.script.positions());
            let drawn = draws.of(input, &job.bindings[index], positions, bounds).await;
            drawn.map_err(|error| Diagnostic::new(input.span, job.explain(error)))
        };
        let outcomes = join_all((0..job.bindings.len()).map(&sample)).await;
        let faults = Vec::from_iter(outcomes.iter().filter_map(|it| it.as_ref().err().cloned()));
        if faults.is_empty() { Ok(outcomes.into_iter().flatten().collect()) } else { Err(faults) }
    }

    async fn output(
        &self,
        step: &Step,
        samples: &[Drawn],
        query: &Query,
        limit: u64,
    ) -> Result<Output, Diagnostics> {
        let (job, output) = (&self.job, step.reach().to_string());
        if step.inputs.iter().any(|&input| job.is_yet_to_be_written(input)) {
            let note = Some("There is no preview, as it reads what an earlier step writes.".into());
            return Ok(Output { output, note, ..Output::default() });
        }
        let call = Call { memory: self.limits.memory(), ..Call::default() };
        let failed = |error: ReadError| {
            Diagnostics::from(Diagnostic::new(step.output.span, job.explain(error)))
        };
        let cuts = samples.iter().enumerate().filter(|(_, it)| it.extent != Extent::Whole);
        let cuts = cuts.map(|(index, sample)| (index, sample.key.clone())).collect();
        let sampling = Sampling::new(&job.script, &step.transformation, &cuts);
        let estimator =
            Estimator::new(job, step, samples, &sampling, &call).await.map_err(failed)?;
        let (records, mut margins) = match &estimator {
            Some(estimator) => {
                let (records, margins) = estimator.run(limit + 1, &call).await.map_err(failed)?;
                (records, Some(margins))
            }
            None => {
                let relation = job.relation(step, samples.iter().map(Drawn::binding).collect())?;
                let first = Query { limit: Some(limit + 1), ..Query::default() };
                let batches = relation.read(first, &call).await.map_err(failed)?;
                (batches.try_concat().await.map_err(failed)?, None)
            }
        };
        let page = Page::of(records.iter().cloned(), limit);
        let of_sample = records.iter().take(page.len()).enumerate().map(|(at, record)| {
            marks::of_sample(record, &sampling, margins.as_ref().and_then(|all| all.get(at)))
        });
        let of_sample = (!sampling.is_faithful()).then(|| Vec::from_iter(of_sample));
        margins.iter_mut().for_each(|margins| margins.truncate(page.len()));
        let plan = job
            .relation(step, job.bindings.clone())?
            .explain(query, &call)
            .await
            .map_err(failed)?
            .plan;
        Ok(Output {
            output,
            page,
            note: self.note(step, samples, &sampling, estimator.is_some()),
            margins,
            of_sample: of_sample.filter(|all| all.iter().any(|own| !own.is_empty())),
            plan,
        })
    }

    fn note(
        &self,
        step: &Step,
        samples: &[Drawn],
        sampling: &Sampling,
        is_estimate: bool,
    ) -> Option<String> {
        let parts = Vec::from_iter(step.inputs.iter().filter_map(|&index| {
            let count = HumanCount(samples[index].records.len() as u64);
            let location = &self.job.script.inputs()[index].location;
            match samples[index].extent {
                Extent::Whole => None,
                Extent::First => Some(format!("the first {count} records of {location}")),
                Extent::Random { of } => {
                    Some(format!("{count} random records of the {} in {location}", HumanCount(of)))
                }
            }
        }));
        let caveat = if is_estimate {
            " Sums, counts and means are estimates for all records, with 95% intervals. \
             Other aggregates are of the sample alone, and rare groups may be missing."
        } else if !sampling.is_faithful() {
            " Any groups and joins are incomplete."
        } else {
            ""
        };
        (!parts.is_empty()).then(|| format!("From a sample: {}.{caveat}", parts.join(", and ")))
    }
}
