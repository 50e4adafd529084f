//! `notaql runs`

use notaql_jobs::{
    Journal, Kept,
    history::{self, Entry},
};
use serde::Serialize;

use super::summary::in_detail;
use crate::{
    cli::Format,
    config::Config,
    error::Error,
    output::{counted, print, print_json, table},
};

/// Without `--json`.
const RUNS_SHOWN: usize = 30;

#[derive(Serialize)]
pub struct Runs {
    /// The oldest first.
    runs: Vec<Entry>,
    kept: Vec<Kept>,
}

impl Runs {
    pub fn of(config: &Config) -> Result<Self, Error> {
        Ok(Self {
            runs: history::read(&config.runs_folder())?,
            kept: Journal::all(&config.runs_folder())?,
        })
    }
}

pub fn list_runs(config: &Config, format: Format) -> Result<(), Error> {
    let all = Runs::of(config)?;
    if format.json {
        return print_json(&all);
    }
    let heading =
        ["STARTED", "JOB", "SCRIPT", "OUTCOME", "SECONDS", "WROTE"].map(String::from).into();
    let rows = all.runs.iter().skip(all.runs.len().saturating_sub(RUNS_SHOWN)).map(row);
    let mut text = match all.runs.is_empty() {
        true => "No run has ended yet.\n".into(),
        false => table([heading].into_iter().chain(rows).collect()),
    };
    for Kept { job, script, is_unfinished, bookmarks, .. } in &all.kept {
        let what =
            if *is_unfinished { "is unfinished" } else { "has its inputs kept for the next run" };
        let slots = bookmarks
            .iter()
            .map(|(source, slot)| format!(", and the slot {slot} in source `{source}`"));
        text += &format!("\njob {job} of {script} {what}{}\n", String::from_iter(slots));
    }
    print(&text)
}

fn row(Entry { job, script, started, seconds, outcome, outputs, .. }: &Entry) -> Vec<String> {
    let wrote = outputs.iter().map(|it| {
        format!(
            "{} to {}{}",
            counted(it.counts.records, "record"),
            it.target,
            in_detail(&it.counts)
        )
    });
    let outcome = format!("{outcome:?}").to_lowercase();
    vec![
        started.clone(),
        job.clone(),
        script.clone(),
        outcome,
        format!("{seconds:.2}"),
        Vec::from_iter(wrote).join(", "),
    ]
}

pub async fn forget(config: &Config, job: &str) -> Result<(), Error> {
    let runs = config.runs_folder();
    let Some(kept) = Journal::all(&runs)?.into_iter().find(|kept| kept.job == job) else {
        return Err(Error::Run(format!(
            "nothing is kept for a job {job:?}; `notaql runs` lists the jobs"
        )));
    };
    let journal = Journal::open(&runs, &kept.job, &kept.script)?;
    release_bookmarks(config, &journal).await?;
    Ok(journal.clear()?)
}

pub async fn release_bookmarks(config: &Config, journal: &Journal) -> Result<(), Error> {
    for (source, slot) in journal.kept()?.bookmarks {
        let gone = || {
            Error::Run(format!(
                "source `{source}` has the slot {slot}, but is no longer configured"
            ))
        };
        config.environment.sources.get(&source).ok_or_else(gone)?.forget(&slot).await?;
    }
    Ok(())
}
