//! The runs that a gateway does for its API.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
};

use notaql_jobs::history::Outcome;
use notaql_runtime::Views;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::runtime::Handle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{ScriptFile, execute::Execution, terminal::Terminal};
use crate::{cli::RunOptions, config::Config, error::Error, lock};

const AT_ONCE: usize = 4;
/// Of those that have ended. The catalog's history has the others.
const REMEMBERED: usize = 100;

#[derive(Default)]
pub struct Jobs {
    all: Mutex<BTreeMap<u64, Arc<Started>>>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

struct Started {
    terminal: Terminal,
    stop: CancellationToken,
    end: OnceLock<End>,
}

#[derive(Clone, Serialize)]
struct End {
    outcome: Outcome,
    error: Option<String>,
    /// As `notaql execute --json` prints it.
    summary: Box<RawValue>,
}

#[derive(Serialize)]
pub struct JobState {
    id: u64,
    running: bool,
    progress: Vec<String>,
    messages: Vec<String>,
    #[serde(flatten)]
    end: Option<End>,
}

impl Jobs {
    /// It blocks while it makes the checks that need no source.
    pub fn start(
        &self,
        config: Arc<Config>,
        views: Arc<Views>,
        file: ScriptFile,
        options: RunOptions,
    ) -> Result<JobState, Error> {
        let execution = Execution::new(config, file, options, |_| Ok(views))?;
        let mut all = lock(&self.all);
        let ended =
            Vec::from_iter(all.iter().filter(|(_, it)| it.end.get().is_some()).map(|(id, _)| *id));
        if all.len() - ended.len() >= AT_ONCE {
            return Err(Error::Busy(format!("{AT_ONCE} jobs are running; stop one, or wait")));
        }
        let id = all.last_key_value().map_or(1, |(id, _)| id + 1);
        ended.iter().rev().skip(REMEMBERED).for_each(|id| drop(all.remove(id)));
        let (terminal, stop) = (execution.terminal.clone(), self.stop.child_token());
        let started = Arc::new(Started { terminal, stop, end: OnceLock::new() });
        all.insert(id, started.clone());
        let (state, tokio) = (started.state(id), Handle::current());
        self.tasks.spawn_blocking(move || {
            let mut outputs = Vec::new();
            let outcome = tokio.block_on(execution.run(&started.stop, &mut outputs));
            let summary = execution.conclude(outputs, &outcome);
            // Whoever sees the end may start the script again, which takes its journal.
            drop(execution);
            started.end.get_or_init(|| End {
                outcome: summary.outcome(&outcome),
                error: outcome.err().map(|error| error.to_string()),
                summary: to_raw_value(&summary).unwrap_or_default(),
            });
        });
        Ok(state)
    }

    pub fn all(&self) -> Vec<JobState> {
        lock(&self.all).iter().map(|(id, started)| started.state(*id)).collect()
    }

    pub fn get(&self, id: u64) -> Option<JobState> {
        lock(&self.all).get(&id).map(|started| started.state(id))
    }

    /// It ends at a point that it can resume from.
    pub fn stop(&self, id: u64) -> Option<JobState> {
        lock(&self.all).get(&id).inspect(|it| it.stop.cancel()).map(|started| started.state(id))
    }

    pub async fn stop_all(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Started {
    fn state(&self, id: u64) -> JobState {
        let (end, (progress, messages)) = (self.end.get().cloned(), self.terminal.transcript());
        JobState { id, running: end.is_none(), progress, messages, end }
    }
}
