//! Each run's counts and time, one line of JSON each.

use std::{
    fs::{self, File},
    io::{ErrorKind::NotFound, Write},
    path::Path,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Counts, JobError, journal::FORMAT};

const FILE: &str = "history.jsonl";

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    format: u32,
    pub job: String,
    pub script: String,
    /// RFC 3339, in UTC.
    pub started: String,
    pub seconds: f64,
    pub outcome: Outcome,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    /// It went through, but some records were not written.
    Rejections,
    Interrupted,
    Failed,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    pub target: String,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Entry {
    /// For a run that ends now.
    pub fn new(
        job: &str,
        script: &str,
        took: Duration,
        outcome: Outcome,
        outputs: Vec<Output>,
    ) -> Self {
        let started = format!("{:.0}", Timestamp::now().checked_sub(took).unwrap_or_default());
        let seconds = took.as_millis() as f64 / 1000.0;
        Self {
            format: FORMAT,
            job: job.into(),
            script: script.into(),
            started,
            seconds,
            outcome,
            outputs,
        }
    }

    pub fn append(&self, runs: &Path) -> Result<(), JobError> {
        let path = runs.join(FILE);
        let append = || {
            fs::create_dir_all(runs)?;
            // One write, so that the lines of two runs do not mix.
            let line = serde_json::to_string(self)? + "\n";
            File::options().create(true).append(true).open(&path)?.write_all(line.as_bytes())
        };
        append().map_err(JobError::io(&path))
    }
}

/// The oldest first. A line that a crash has torn is left out.
pub fn read(runs: &Path) -> Result<Vec<Entry>, JobError> {
    let path = runs.join(FILE);
    let text = match fs::read(&path) {
        Err(error) if error.kind() == NotFound => Vec::new(),
        text => text.map_err(JobError::io(&path))?,
    };
    Ok(text
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect())
}
