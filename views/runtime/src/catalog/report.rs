//! `list` and `show`.

use std::collections::BTreeSet;

use futures::future::join_all;
use notaql_model::Name;
use serde::Serialize;

use super::{
    Catalog, CatalogError, Problem, Settings,
    definition::Accepted,
    environment::{Source, extent},
    probe::{Objection, Question},
};
use crate::{
    Limits,
    live::{MaxLag, Mode},
};

/// How many views `list` checks at a time.
const CHECKS_AT_ONCE: usize = 64;

/// What there is to say about one file of the catalog.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub name: String,
    pub state: State,
    /// The claim of the version in service, if there is one.
    pub claim: Option<String>,
    /// The SHA-256 of that version.
    pub sha256: Option<String>,
    /// What that version reads: `view NAME`, or a place in a source.
    pub reads: Vec<String>,
    /// The names of the sources and the views among those.
    #[serde(skip)]
    pub inputs: (BTreeSet<Name>, BTreeSet<Name>),
    pub mode: Mode,
    pub max_lag: MaxLag,
    pub timestamp: Option<Name>,
    /// Those that it sets itself.
    pub limits: Limits,
    pub problem: Option<String>,
    pub warnings: Vec<String>,
    /// The version in service, or else the file. Only `show` fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// The file, if that is not the version in service. Only `show` fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<Stored>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stored {
    script: String,
    sha256: String,
}

impl Report {
    pub fn without_texts(self) -> Self {
        Self { script: None, stored: None, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The file is the version in service.
    Ok,
    /// Likewise, but it answers with an error.
    Paused,
    /// The file cannot be checked until a source answers.
    Waiting,
    Broken,
}

impl Catalog {
    /// Sorted by name. Asks the sources whether an input is gone, or physical data has appeared
    /// under a claim.
    pub fn list(&mut self) -> Result<Vec<Report>, CatalogError> {
        self.load(None)?;
        let mut reports = Vec::new();
        let mut down: Vec<(Name, Objection)> = Vec::new();
        let names: Vec<_> = self.files.keys().collect();
        for names in names.chunks(CHECKS_AT_ONCE) {
            let ask = async |(source, question): (Source, Question)| {
                // A source that is down makes every question wait, so it is asked no more.
                let objection = match down.iter().find(|(name, _)| *name == source.name) {
                    Some((_, outage)) => outage.clone(),
                    None => question.put_to(&source).await.err()?,
                };
                Some((source.name, warning(&question, &objection), objection))
            };
            let checks = names.iter().map(|name| join_all(self.questions(name).map(&ask)));
            let objections = self.tokio.block_on(join_all(checks));
            for (name, objections) in names.iter().zip(objections) {
                let mut report = self.report(name);
                for (source, warning, objection) in objections.into_iter().flatten() {
                    report.warnings.push(warning);
                    down.extend(objection.is_outage().then_some((source, objection)));
                }
                reports.push(report);
            }
        }
        Ok(reports)
    }

    /// The checks that the version in service once passed, and that its sources may since fail.
    fn questions(&self, name: &str) -> impl Iterator<Item = (Source, Question)> + use<> {
        let mut questions = Vec::new();
        if let Some(accepted) = self.accepted.get(name) {
            for input in accepted.source_inputs() {
                let source = self.environment.source(input).ok();
                questions.extend(source.map(|it| (it, Question::Exists(input.location.clone()))));
            }
            let claim = &accepted.definition.claim;
            let upstream = self.environment.upstream(claim);
            questions.extend(upstream.map(|it| (it, Question::IsFree(claim.clone()))));
        }
        questions.into_iter()
    }

    /// A client of the listener sees views' keys among the physical ones, but an input does not.
    fn views_passed_over(&self, name: &str, accepted: &Accepted) -> Vec<String> {
        let mut warnings = Vec::new();
        for input in accepted.source_inputs().filter(|input| input.source.is_none()) {
            let Some(reach) = extent(&input.location) else { continue };
            let views = self.linked.views.claims().overlapping(&reach);
            warnings.extend(views.into_iter().filter(|view| view.name() != name).map(|view| {
                let (location, other) = (&input.location, view.name());
                format!("it reads physical keys alone from {location}, and none of view `{other}`")
            }));
        }
        warnings
    }

    pub fn show(&mut self, name: &str) -> Result<Report, CatalogError> {
        self.load(None)?;
        Ok(self.report_with_script(&self.known(name)?))
    }

    pub(super) fn report_with_script(&self, name: &str) -> Report {
        let in_service = self.accepted.get(name).map(|accepted| &accepted.definition.text);
        let file = self.files.get(name).and_then(|file| file.content.as_ref().ok());
        let stored = (file.filter(|_| file != in_service)).map(|text| Stored {
            script: text.to_string(),
            sha256: super::definition::sha256(text),
        });
        Report { script: in_service.or(file).map(|it| it.to_string()), stored, ..self.report(name) }
    }

    pub(super) fn report(&self, name: &str) -> Report {
        let accepted = self.accepted.get(name);
        let Settings { paused, mode, max_lag, timestamp, limits } = self.settings_of(name);
        let explain = |state: &str, cause: &str| {
            let effect = match (self.linked.fails(name) || paused && accepted.is_some(), accepted) {
                (true, _) => "it answers with an error",
                (false, Some(_)) => "its last good version stays in service",
                (false, None) => "it is not served",
            };
            Some(format!("view `{name}` {state}; {effect}\n{cause}"))
        };
        let (state, problem) = match self.problems.get(name) {
            None if paused => (State::Paused, None),
            None => (State::Ok, None),
            Some(Problem::Checking) => (State::Waiting, None),
            Some(Problem::Waiting { report, .. }) => {
                (State::Waiting, explain("waits for a source", report))
            }
            Some(Problem::Broken(cause)) => (State::Broken, explain("is broken", cause)),
        };
        let definition = accepted.map(|accepted| &accepted.definition);
        let inputs =
            accepted.into_iter().flat_map(|it| it.definition.script.inputs().iter().zip(&it.reads));
        let reads = inputs.map(|(input, view)| match view {
            Some(view) => format!("view {view}"),
            None => input.location.to_string(),
        });
        let unheard = (definition.map(|definition| definition.claim.store_kind()))
            .filter(|kind| !self.environment.listeners.contains_key(kind))
            .map(|kind| format!("the {kind} listener is off, so only other views can read it"));
        let passed_over = accepted.into_iter().flat_map(|it| self.views_passed_over(name, it));
        let sources = accepted.into_iter().flat_map(Accepted::source_inputs);
        let sources = sources.flat_map(|input| self.environment.source(input)).map(|it| it.name);
        let views = accepted.into_iter().flat_map(|it| it.reads.iter().flatten().cloned());
        Report {
            name: name.into(),
            state,
            claim: definition.map(|definition| definition.claim.to_string()),
            sha256: definition.map(|definition| definition.sha256.to_string()),
            reads: reads.collect(),
            inputs: (sources.collect(), views.collect()),
            mode,
            max_lag: max_lag.unwrap_or_default(),
            timestamp,
            limits,
            problem,
            warnings: unheard.into_iter().chain(passed_over).collect(),
            script: None,
            stored: None,
        }
    }
}

fn warning(question: &Question, objection: &Objection) -> String {
    match (question, objection) {
        (Question::Exists(_), _) => objection.to_string(),
        (_, Objection::PhysicalData { .. }) => format!("{objection}, which the view hides"),
        (_, Objection::Source(_)) => format!("the claim could not be checked: {objection}"),
    }
}
