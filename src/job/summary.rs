//! What a run says when it has ended.

use std::{sync::Arc, time::Duration};

use indicatif::HumanCount;
use notaql_engines::files::STANDARD_STREAM;
use notaql_jobs::{
    Counts, JobError, Rejection, Written,
    history::{self, Entry, Outcome},
};
use notaql_model::{Location, Name, Object};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Step;
use crate::{
    cli::Format,
    config::Config,
    error::Error,
    output::{complain, counted, print, raw_json, to_json},
};

#[derive(Serialize)]
pub struct Summary {
    outputs: Vec<Output>,
    seconds: f64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
}

#[derive(Default, Serialize)]
pub struct Output {
    #[serde(skip)]
    pub step: usize,
    #[serde(skip)]
    pub counts: Counts,
    #[serde(skip)]
    location: String,
    #[serde(flatten)]
    details: Details,
    /// None for the user's own path.
    source: Option<Name>,
    /// False if the reader of a pipe left early.
    pub complete: bool,
    #[serde(skip_serializing_if = "is_one")]
    passes: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejections: Vec<Rejection>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    samples: Vec<Sample>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details {
    File {
        path: String,
        records: u64,
    },
    /// The server does not say what became of each.
    InServer {
        target: String,
        records: u64,
        in_server: bool,
    },
    Merged {
        target: String,
        #[serde(flatten)]
        counts: Counts,
    },
}

#[derive(Serialize)]
struct Sample {
    before: Option<Box<RawValue>>,
    after: Option<Box<RawValue>>,
}

impl Default for Details {
    fn default() -> Self {
        Self::File { path: String::new(), records: 0 }
    }
}

fn is_one(passes: &u64) -> bool {
    *passes <= 1
}

impl Output {
    pub fn of(index: usize, step: &Step, config: &Config) -> Self {
        let is_its = |store| step.store.as_ref().is_some_and(|own| Arc::ptr_eq(own, store));
        let source = config.environment.sources.iter().find(|(_, store)| is_its(store));
        Self { step: index, ..Self::at(&step.reach(), source.map(|(name, _)| name.clone())) }
    }

    pub fn at(location: &Location, source: Option<Name>) -> Self {
        let details = match location.path() {
            Some(path) => Details::File { path: path.into(), records: 0 },
            None => Details::Merged { target: String::new(), counts: Counts::default() },
        };
        Self { location: location.to_string(), details, source, complete: true, ..Self::default() }
    }

    pub fn with(self, Written { counts, samples, is_in_server, passes, .. }: Written) -> Self {
        let (target, records) = (self.location.clone(), counts.records);
        let details = match self.details {
            Details::File { path, .. } => Details::File { path, records },
            _ if is_in_server => Details::InServer { target, records, in_server: true },
            _ => Details::Merged { target, counts },
        };
        let json = |record: Option<Object>| raw_json(record?).ok();
        let samples = samples
            .into_iter()
            .map(|it| Sample { before: json(it.before), after: json(it.after) })
            .collect();
        Self { counts, details, passes, samples, ..self }
    }

    fn phrase(&self) -> String {
        let records = counted(self.counts.records, "record");
        let passes = if is_one(&self.passes) {
            String::new()
        } else {
            format!(" in {} passes", self.passes)
        };
        match &self.details {
            Details::File { path, .. } => format!(
                "{records} to {}{}{}{passes}",
                if path == STANDARD_STREAM { "standard output" } else { path },
                self.source.as_ref().map(|name| format!(" of source `{name}`")).unwrap_or_default(),
                if self.complete { "" } else { " before its reader left" },
            ),
            Details::InServer { target, .. } => format!("{records} to {target}, inside the server"),
            Details::Merged { target, counts } => {
                format!("{records} to {target}{}{passes}", in_detail(counts))
            }
        }
    }
}

/// Such as ` (2 created, 1 changed)`.
pub fn in_detail(
    &Counts { created, changed, unchanged, deleted, rejected, .. }: &Counts,
) -> String {
    let kinds = [
        (created, "created"),
        (changed, "changed"),
        (unchanged, "unchanged"),
        (deleted, "deleted"),
        (rejected, "rejected"),
    ];
    let parts = Vec::from_iter(
        kinds
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| format!("{} {kind}", HumanCount(count))),
    );
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
}

impl Summary {
    pub fn new(outputs: Vec<Output>, took: Duration, dry_run: bool) -> Self {
        Self { outputs, seconds: took.as_millis() as f64 / 1000.0, dry_run }
    }

    fn rejected(&self) -> u64 {
        self.outputs.iter().map(|output| output.counts.rejected).sum()
    }

    pub fn outcome(&self, outcome: &Result<(), Error>) -> Outcome {
        match outcome {
            _ if self.rejected() > 0 => Outcome::Rejections,
            Ok(()) => Outcome::Done,
            Err(Error::Interrupted | Error::Job(JobError::Interrupted)) => Outcome::Interrupted,
            Err(_) => Outcome::Failed,
        }
    }

    /// The run has happened, so a history that cannot be written does not fail it.
    pub fn record(&self, config: &Config, job: &str, script: &str, outcome: &Result<(), Error>) {
        let outcome = self.outcome(outcome);
        let outputs = self
            .outputs
            .iter()
            .map(|it| history::Output { target: it.location.clone(), counts: it.counts });
        let entry = Entry::new(
            job,
            script,
            Duration::from_secs_f64(self.seconds),
            outcome,
            outputs.collect(),
        );
        if let Err(error) = entry.append(&config.runs_folder()) {
            complain(&format!("warning: the run is not in the history: {error}"));
        }
    }

    /// Where standard output carries records, the summary goes to standard error.
    pub fn report(
        &self,
        outcome: Result<(), Error>,
        format: Format,
        has_records_on_output: bool,
    ) -> Result<(), Error> {
        if outcome.is_ok() && format.json {
            let json = to_json(self)?;
            if has_records_on_output && !self.dry_run { complain(&json) } else { print(&json)? }
        } else if self.dry_run {
            print(&String::from_iter(self.outputs.iter().map(preview)))?;
        } else if !self.outputs.is_empty() {
            // After a failure too, since what the earlier steps wrote stays.
            let outputs = Vec::from_iter(self.outputs.iter().map(Output::phrase));
            complain(&format!("wrote {} in {:.2} s", outputs.join(", "), self.seconds));
        }
        match self.rejected() {
            0 => outcome,
            count => outcome
                .and(Err(Error::Run(format!("{} could not be written", counted(count, "record"))))),
        }
    }
}

fn preview(output: &Output) -> String {
    let side = |sign: char, record: &Option<Box<RawValue>>| {
        record.as_ref().map(|it| format!("{sign} {it}\n")).unwrap_or_default()
    };
    let samples = String::from_iter(
        output.samples.iter().map(|it| side('-', &it.before) + &side('+', &it.after)),
    );
    format!("would write {}\n{samples}", output.phrase())
}
