//! `notaql check`

use std::{collections::BTreeMap, time::Duration};

use futures::{TryStreamExt, future::join_all};
use notaql_language::{Diagnostic, Diagnostics, Sampling, Script};
use notaql_model::Query;
use notaql_runtime::{Binding, Call};
use notaql_source::OneTable;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::{runtime::Handle, time::timeout};

use super::{
    Job, ScriptFile, Step,
    attributes::Attributes,
    remark::Remark,
    sample::{SAMPLE_RECORDS, Sample},
};
use crate::{
    cli::Run,
    config::Config,
    error::Error,
    output::{complain, print, print_json, raw_json},
};

const PREVIEW_RECORDS: u64 = 10;
/// For each sample and preview. Longer than the drivers take to give up on a server.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
struct Findings {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    previews: Vec<Preview>,
}

#[derive(Serialize)]
struct Preview {
    output: String,
    records: Vec<Box<RawValue>>,
    /// Whether an input has more records than were read.
    sampled: bool,
    /// How the preview may differ from the output, or why there is none.
    note: Option<String>,
}

pub fn check(config: &Config, arguments: &Run, tokio: &Handle) -> Result<(), Error> {
    let file = ScriptFile::read(&arguments.file)?;
    let job = match Script::compile(&file.text, &config.environment.functions) {
        Ok(script) => {
            let views = Job::views(&script, config, tokio)?;
            Job::bind(&file, script, &config.environment, &views)
        }
        Err(faults) => Err(faults),
    };
    let findings = match job {
        // A sample gives the same answer either way, and a planned join gives it sooner.
        Ok(job) => tokio.block_on(examine(&Job { pushdown: true, ..job })),
        Err(faults) => Findings { errors: faults.iter().cloned().collect(), ..Findings::default() },
    };
    findings.report(&file, arguments.format.json)
}

async fn examine(job: &Job) -> Findings {
    let mut findings = Findings::default();
    let reads = job.inputs().enumerate().map(async |(index, (input, binding))| {
        if job.is_yet_to_be_written(index) {
            return Ok(Ok(Vec::new()));
        }
        timeout(PATIENCE, Sample::of(input, binding).specimens()).await
    });
    let (mut specimens, mut unread) = (Vec::new(), Vec::new());
    for ((index, input), outcome) in
        job.script.inputs().iter().enumerate().zip(join_all(reads).await)
    {
        match &outcome {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => {
                findings.errors.push(Diagnostic::new(input.span, job.explain(error.clone())));
            }
            Err(_) => findings.warnings.push(Diagnostic::new(input.span, too_slow("sample"))),
        }
        let records = outcome.ok().and_then(Result::ok);
        unread.extend(records.is_none().then_some(index));
        specimens.push(records.unwrap_or_default());
    }
    let attributes = Attributes { script: &job.script, specimens: &specimens };
    findings.warnings.extend(attributes.warnings("sampled record"));
    findings.warnings.sort_by_key(|warning| warning.span);

    for step in job.steps.iter().filter(|it| !unread.iter().any(|input| it.inputs.contains(input)))
    {
        match timeout(PATIENCE, preview(job, step)).await {
            Ok(Ok(preview)) => findings.previews.push(preview),
            Ok(Err(faults)) => findings.errors.extend(faults.iter().cloned()),
            Err(_) => {
                findings.warnings.push(Diagnostic::new(step.output.span, too_slow("preview")))
            }
        }
    }
    findings
}

fn too_slow(what: &str) -> String {
    format!("no {what} was ready within {} seconds", PATIENCE.as_secs())
}

async fn preview(job: &Job, step: &Step) -> Result<Preview, Diagnostics> {
    let output = step.output.location.to_string();
    if step.inputs.iter().any(|&input| job.is_yet_to_be_written(input)) {
        let note = "no preview, as it reads what an earlier step writes".to_owned();
        return Ok(Preview { output, records: Vec::new(), sampled: false, note: Some(note) });
    }
    let samples = Vec::from_iter(job.inputs().map(|(input, binding)| Sample::of(input, binding)));
    let bindings = samples.iter().map(|sample| Binding::Store(OneTable::store(sample.clone())));
    let relation = job.relation(step, bindings.collect())?;
    let query = Query { limit: Some(PREVIEW_RECORDS), ..Query::default() };
    let read = async { relation.read(query, &Call::default()).await?.try_concat().await };
    let failed = |cause| Diagnostic::new(step.output.span, cause);
    let records = read.await.map_err(|error| failed(job.explain(error)))?;
    let records = records.into_iter().map(raw_json).collect::<Result<_, _>>();

    let mut cuts = BTreeMap::new();
    for (index, sample) in samples.iter().enumerate().filter(|(_, sample)| sample.is_cut()) {
        cuts.insert(index, sample.key().await.map_err(|error| failed(job.explain(error)))?);
    }
    let sampled = !cuts.is_empty();
    let note = sampled.then(|| {
        let caveat = match Sampling::new(&job.script, &step.transformation, &cuts).is_faithful() {
            true => "",
            false => ", so its groups and joins are incomplete",
        };
        format!("from a sample of up to {SAMPLE_RECORDS} records of each input{caveat}")
    });
    Ok(Preview { output, records: records.map_err(|it| failed(it.to_string()))?, sampled, note })
}

#[derive(Serialize)]
struct Report<'a> {
    ok: bool,
    errors: Vec<Remark>,
    warnings: Vec<Remark>,
    previews: &'a [Preview],
}

impl Findings {
    fn report(self, file: &ScriptFile, as_json: bool) -> Result<(), Error> {
        let ok = self.errors.is_empty();
        let errors = Diagnostics::from_iter(self.errors);
        let warnings = Diagnostics::from_iter(self.warnings);
        if as_json {
            print_json(&Report {
                ok,
                errors: Remark::all(errors.iter(), &file.text),
                warnings: Remark::all(warnings.iter(), &file.text),
                previews: &self.previews,
            })?;
        } else {
            print(&Vec::from_iter(self.previews.iter().map(Preview::text)).join("\n"))?;
            for warning in warnings.iter() {
                complain(&warning.render_as_warning(&file.name, &file.text));
            }
        }
        if ok { Ok(()) } else { Err(file.refuse(errors)) }
    }
}

impl Preview {
    fn text(&self) -> String {
        let note = self.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
        let lines: String = self.records.iter().flat_map(|record| [record.get(), "\n"]).collect();
        let lines = if lines.is_empty() { "no records\n" } else { &lines };
        format!("{}{note}:\n{lines}", self.output)
    }
}
