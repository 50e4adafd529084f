//! The stored scripts, and which of them are in service.
//!
//! Every process works out the same state from what is stored, so `define` needs no running gateway
//! and a gateway needs no message from `define`. [`Catalog`]'s methods block.

mod admission;
mod claims;
mod commands;
mod cycle;
mod definition;
mod environment;
mod error;
mod folder;
mod link;
mod listing;
mod name;
mod probe;
mod report;
mod settings;
mod shared;
mod shelf;
mod stamp;
pub mod text;
mod watch;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use notaql_model::Name;
use tokio::runtime::Handle;

pub(crate) use self::claims::Claims;
use self::{
    admission::{Admission, Admitted, Definitions},
    definition::{Accepted, Definition},
    folder::Folder,
    link::Linked,
    listing::Content,
    probe::Probes,
    shared::Shared,
    shelf::{Change, Lock, Record, Shelf},
};
pub use self::{
    commands::Opened,
    cycle::cycle,
    environment::Environment,
    error::{CatalogError, suggestion},
    folder::HIDDEN,
    link::PAUSED,
    name::{NameError, check as check_name},
    report::{Report, State},
    settings::Settings,
    shared::Sharing,
    stamp::Stamp,
    watch::{Rebinder, Watcher},
};
use crate::Views;

pub struct Catalog {
    shelf: Box<dyn Shelf>,
    environment: Environment,
    tokio: Handle,
    probes: Probes,
    /// Each script file, compiled once.
    files: BTreeMap<Name, Compiled>,
    /// For each of `files`. Where its settings cannot be read, the last good ones.
    settings: BTreeMap<Name, Settings>,
    settings_faults: BTreeMap<Name, String>,
    /// The last good versions as the shelf has them. A read-only one lags behind `accepted`.
    saved: BTreeMap<Name, Record>,
    accepted: BTreeMap<Name, Accepted>,
    linked: Linked,
    problems: BTreeMap<Name, Problem>,
}

struct Compiled {
    content: Content,
    definition: Result<Arc<Definition>, String>,
}

/// Why a file is not the version in service, or why that version fails.
#[derive(Clone, PartialEq)]
enum Problem {
    /// A source has yet to answer.
    Checking,
    /// A source cannot be reached, which is not the file's fault.
    Waiting {
        /// For clients.
        outage: String,
        report: String,
    },
    Broken(String),
}

impl Catalog {
    /// Does no I/O. Sources are asked on `tokio`.
    pub fn new(folder: PathBuf, environment: Environment, tokio: Handle) -> Self {
        Self {
            shelf: match environment.sharing.clone() {
                Some(sharing) => Box::new(Shared::new(sharing, folder, tokio.clone())),
                None => Box::new(Folder::new(folder)),
            },
            environment,
            probes: Probes::new(tokio.clone()),
            tokio,
            files: BTreeMap::new(),
            settings: BTreeMap::new(),
            settings_faults: BTreeMap::new(),
            saved: BTreeMap::new(),
            accepted: BTreeMap::new(),
            linked: Linked::default(),
            problems: BTreeMap::new(),
        }
    }

    /// The views that a gateway would serve now. Writes nothing.
    pub fn views(&mut self) -> Result<Arc<Views>, CatalogError> {
        self.load(None)?;
        Ok(self.linked.views.clone())
    }

    /// Reads the shelf, and waits for the sources' word on the files that were changed by hand.
    fn load(&mut self, deadline: Option<Instant>) -> Result<(), CatalogError> {
        self.read()?;
        loop {
            self.admit_files();
            let patience = deadline.map_or(Duration::MAX, |at| at - Instant::now());
            if !self.is_checking() || !self.probes.wait(patience) {
                return Ok(());
            }
        }
    }

    /// Compiles everything again, since the functions may differ. The next admission binds the views.
    fn set_environment(&mut self, environment: Environment) {
        self.shelf.set_environment(&environment);
        self.environment = environment;
        let files = std::mem::take(&mut self.files);
        self.compile_files(files.into_iter().map(|(name, file)| (name, file.content)).collect());
        for (name, accepted) in std::mem::take(&mut self.accepted) {
            let definition = self.recall(&name, &accepted.definition.text);
            let definition = definition.unwrap_or(accepted.definition);
            self.accepted.insert(name, Accepted { definition, ..accepted });
        }
    }

    /// A last good version, which is most often the file.
    fn recall(&self, name: &str, text: &str) -> Option<Arc<Definition>> {
        match &self.files.get(name)?.definition {
            Ok(definition) if *definition.text == *text => Some(definition.clone()),
            _ => {
                let (file, functions) = (self.shelf.script_name(name), &self.environment.functions);
                Definition::recall(file, text.into(), functions).ok().map(Arc::new)
            }
        }
    }

    fn is_checking(&self) -> bool {
        self.problems.values().any(|problem| *problem == Problem::Checking)
    }

    /// After an error, the views are as they were.
    fn read(&mut self) -> Result<(), CatalogError> {
        let contents = self.shelf.read()?;
        self.compile_files(contents.scripts);
        self.adopt_records(contents.records);
        self.adopt_settings(contents.settings);
        Ok(())
    }

    fn compile_files(&mut self, scripts: BTreeMap<Name, Content>) {
        let mut before = std::mem::take(&mut self.files);
        for (name, content) in &scripts {
            let compiled = match before.remove(name) {
                Some(old) if old.content == *content => old,
                _ => {
                    self.probes.forget(name);
                    let named = name::check(name).map_err(|error| error.to_string());
                    let compile = |text| self.compile(self.shelf.script_name(name), text);
                    let definition = named.and(content.clone()).and_then(compile);
                    Compiled { content: content.clone(), definition }
                }
            };
            self.files.insert(name.clone(), compiled);
        }
        self.accepted.retain(|name, _| self.files.contains_key(name));
    }

    fn compile(&self, file: String, text: Arc<str>) -> Result<Arc<Definition>, String> {
        let Environment { functions, script_bytes, .. } = &self.environment;
        if text.len() > *script_bytes {
            return Err(format!(
                "error: {file} has more than {script_bytes} bytes, which is `script_bytes`"
            ));
        }
        Definition::compile(file, text, functions).map(Arc::new)
    }

    /// Settings that cannot be read, and never could, may have been meant to protect a source.
    fn adopt_settings(&mut self, mut stored: BTreeMap<Name, Result<Settings, String>>) {
        let before = std::mem::take(&mut self.settings);
        self.settings_faults.clear();
        for name in self.files.keys() {
            let settings = stored.remove(name).unwrap_or(Ok(Settings::default()));
            let settings = settings.unwrap_or_else(|fault| {
                self.settings_faults.insert(name.clone(), fault);
                let last_good = before.get(name).or(self.saved.get(name).map(|it| &it.settings));
                last_good.cloned().unwrap_or(Settings { paused: true, ..Settings::default() })
            });
            self.settings.insert(name.clone(), settings);
        }
    }

    fn settings_of(&self, name: &str) -> Settings {
        self.settings.get(name).cloned().unwrap_or_default()
    }

    /// Takes over what another process, or an earlier run, has accepted.
    fn adopt_records(&mut self, records: BTreeMap<Name, Record>) {
        let before = std::mem::replace(&mut self.saved, records);
        for (name, record) in &self.saved {
            let is_news = before.get(name) != Some(record) || !self.accepted.contains_key(name);
            if is_news && let Some(definition) = self.recall(name, &record.script) {
                let reads = record.reads.iter().map(|view| view.as_ref().map(Name::new)).collect();
                self.accepted.insert(name.clone(), Accepted { definition, reads });
            }
        }
    }

    /// Puts into service the files that pass the checks, as far as the sources have answered.
    fn admit_files(&mut self) {
        let (mut changes, mut broken) = (Definitions::new(), BTreeMap::new());
        for (name, file) in &self.files {
            let in_service = self.accepted.get(name).map(|accepted| &accepted.definition.sha256);
            match &file.definition {
                Ok(definition) if in_service == Some(&definition.sha256) => {}
                Ok(definition) => drop(changes.insert(name.clone(), definition.clone())),
                Err(fault) => drop(broken.insert(name.clone(), Problem::Broken(fault.clone()))),
            }
        }
        let admitted = self.try_changes(changes);
        (self.accepted, self.linked) = (admitted.accepted, admitted.linked);
        self.problems = admitted.problems;
        self.problems.append(&mut broken);
        for (name, fault) in &self.settings_faults {
            self.problems.entry(name.clone()).or_insert_with(|| Problem::Broken(fault.clone()));
        }
    }

    fn try_changes(&mut self, changes: Definitions) -> Admitted {
        let Self { environment, probes, settings, accepted, linked, .. } = self;
        Admission { environment, probes, settings, accepted, linked, changes }.run()
    }

    /// The records that the shelf lacks, or as `None` has too many.
    fn unsaved(&self) -> Vec<(Name, Option<Record>)> {
        let current = self.accepted.iter().filter_map(|(name, accepted)| {
            let record = Record {
                script: accepted.definition.text.to_string(),
                reads: accepted.reads.iter().map(|view| view.as_deref().map(Into::into)).collect(),
                settings: self.settings_of(name),
            };
            (self.saved.get(name) != Some(&record)).then(|| (name.clone(), Some(record)))
        });
        let gone = self.saved.keys().filter(|name| !self.files.contains_key(*name));
        current.chain(gone.map(|name| (name.clone(), None))).collect()
    }

    /// Writes `changes`, and then the records. The shelf must have been read under this lock. Says
    /// no if another writer has come since.
    fn save(
        &mut self,
        lock: &Lock,
        mut changes: Vec<(Name, Change)>,
    ) -> Result<bool, CatalogError> {
        let records = self.unsaved();
        changes.extend(records.iter().cloned().map(|(name, it)| (name, Change::Record(it))));
        let is_saved = self.shelf.write(lock, changes)?;
        for (name, record) in records.into_iter().filter(|_| is_saved) {
            match record {
                Some(record) => self.saved.insert(name, record),
                None => self.saved.remove(&name),
            };
        }
        Ok(is_saved)
    }
}
