//! Keeps a running gateway's views in step with the catalog.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak, mpsc},
    time::{Duration, Instant},
};

use notaql_model::Name;
use tokio::sync::oneshot;
use tracing::{info, warn};

use super::{Catalog, CatalogError, Environment, Problem, probe::Alarm};
use crate::{Runtime, Views};

const POLL: Duration = Duration::from_millis(250);
/// How long a start waits for the sources of files that were never checked.
const START_PATIENCE: Duration = Duration::from_secs(5);

pub struct Watcher {
    catalog: Catalog,
    runtime: Weak<Runtime>,
    rebinder: Rebinder,
    rebindings: mpsc::Receiver<Rebinding>,
    /// Whether the shelf may have changed since it was last read without an error.
    stale: bool,
    /// What the log has been told, so that it hears everything once.
    logged_problems: BTreeMap<Name, Problem>,
    logged_read_error: Option<String>,
    logged_save_error: Option<String>,
}

/// Hands a running [`Watcher`] a new environment.
#[derive(Clone)]
pub struct Rebinder {
    rebindings: mpsc::Sender<Rebinding>,
    alarm: Alarm,
}

struct Rebinding {
    environment: Environment,
    done: oneshot::Sender<()>,
}

impl Rebinder {
    /// Ends once new reads use `environment`. Running reads keep the stores that they began with.
    /// A view whose source or function is gone keeps its claim and answers with an error.
    pub async fn rebind(&self, environment: Environment) {
        let (done, finished) = oneshot::channel();
        // A watcher that has stopped takes the gateway with it.
        self.rebindings.send(Rebinding { environment, done }).ok();
        self.alarm.ring();
        finished.await.ok();
    }
}

impl Watcher {
    /// Puts the catalog's views into service.
    pub fn start(mut catalog: Catalog, runtime: &Arc<Runtime>) -> Result<Self, CatalogError> {
        catalog.shelf.serve();
        catalog.load(Some(Instant::now() + START_PATIENCE))?;
        let (sender, rebindings) = mpsc::channel();
        let mut watcher = Self {
            rebinder: Rebinder { rebindings: sender, alarm: catalog.probes.alarm() },
            rebindings,
            catalog,
            runtime: Arc::downgrade(runtime),
            stale: false,
            logged_problems: BTreeMap::new(),
            logged_read_error: None,
            logged_save_error: None,
        };
        watcher.publish();
        Ok(watcher)
    }

    pub fn rebinder(&self) -> Rebinder {
        self.rebinder.clone()
    }

    /// Follows the catalog for as long as the runtime exists.
    pub fn run(mut self) {
        while self.runtime.strong_count() > 0 {
            let error = self.poll().err();
            self.stale = error.is_some();
            log_once(&mut self.logged_read_error, error, "the views stay as they are");
        }
    }

    fn poll(&mut self) -> Result<(), CatalogError> {
        self.catalog.probes.retry();
        let answered = self.catalog.probes.wait(POLL);
        while let Ok(Rebinding { environment, done }) = self.rebindings.try_recv() {
            self.catalog.set_environment(environment);
            self.catalog.admit_files();
            self.publish();
            done.send(()).ok();
        }
        let changed = self.catalog.shelf.poll()?;
        if answered || changed || self.stale {
            self.catalog.read()?;
            self.catalog.admit_files();
            self.publish();
        }
        Ok(())
    }

    /// Saves first, so that whatever a client has seen survives a crash.
    fn publish(&mut self) {
        let error = self.save().err();
        let consequence =
            "views are served, but their last good versions will not survive a restart";
        log_once(&mut self.logged_save_error, error, consequence);
        self.catalog.probes.sweep();

        let views = self.catalog.linked.views.clone();
        if let Some(runtime) = self.runtime.upgrade() {
            log_changes(&runtime.views(), &views);
            self.log_problems();
            let names = self.catalog.files.keys();
            runtime.publish(views, names.map(|it| self.catalog.report_with_script(it)).collect());
        }
    }

    fn save(&mut self) -> Result<(), CatalogError> {
        if self.catalog.unsaved().is_empty() {
            return Ok(());
        }
        let lock = self.catalog.shelf.lock()?;
        self.catalog.read()?;
        self.catalog.admit_files();
        self.catalog.save(&lock, Vec::new()).map(drop)
    }

    fn log_problems(&mut self) {
        let problems = &self.catalog.problems;
        self.logged_problems.retain(|name, _| problems.contains_key(name));
        for (name, problem) in problems.iter().filter(|(_, it)| **it != Problem::Checking) {
            let before = self.logged_problems.insert(name.clone(), problem.clone());
            if before.as_ref() != Some(problem)
                && let Some(problem) = self.catalog.report(name).problem
            {
                warn!("{problem}");
            }
        }
    }
}

fn log_changes(before: &Views, after: &Views) {
    let mut old: BTreeMap<_, _> = before.versions().collect();
    for (name, version) in after.versions() {
        if old.remove(name) != Some(version)
            && let Some(view) = after.named(name)
        {
            info!("view `{name}` serves {}", view.claim());
        }
    }
    for name in old.keys() {
        info!("view `{name}` is dropped");
    }
}

fn log_once(logged: &mut Option<String>, error: Option<CatalogError>, consequence: &str) {
    let error = error.map(|error| error.to_string());
    if let Some(error) = error.as_ref().filter(|_| error != *logged) {
        warn!("{error}; {consequence}");
    }
    *logged = error;
}
