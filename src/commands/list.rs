//! `notaql list`

use indicatif::HumanBytes;
use notaql_runtime::{
    catalog::{Report, State},
    live::{self, InputStatus, Status},
};
use serde::Serialize;
use tokio::runtime::Handle;

use crate::{
    cli::Format,
    commands::manage::notes,
    config::Config,
    error::Error,
    gateway::status,
    output::{print, print_json, table},
};

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub report: Report,
    /// Absent unless a running gateway keeps a copy of it, or may.
    pub live: Option<Status>,
}

pub fn list(config: &Config, format: Format, tokio: &Handle) -> Result<(), Error> {
    let (reports, mut measured) =
        (config.catalog(tokio).list()?, status::read(&config.gateways_folder()));
    let listed = |report: Report| {
        let live = measured.remove(report.name.as_str()).and_then(|it| it.live);
        Listed { live: live.filter(|_| !report.mode.is_virtual()), report }
    };
    let views = Vec::from_iter(reports.into_iter().map(listed));
    if format.json {
        return print_json(&views);
    }
    if views.is_empty() {
        return print("There are no views. Add one with `notaql define NAME FILE`.\n");
    }
    let heading = ["NAME", "STATE", "MODE", "LAG", "SERVES", "READS"].map(String::from).into();
    let mut rows = Vec::from_iter([heading].into_iter().chain(views.iter().map(Listed::row)));
    if views.iter().all(|view| view.report.mode.is_virtual()) {
        rows.iter_mut().for_each(|row: &mut Vec<_>| drop(row.drain(2..4)));
    }
    let mut text = table(rows);
    for note in views.iter().flat_map(Listed::notes) {
        text += &format!("\n{}\n", note.trim_end());
    }
    print(&text)
}

impl Listed {
    fn row(&self) -> Vec<String> {
        let report = &self.report;
        let state = match report.state {
            State::Ok => "ok",
            State::Paused => "paused",
            State::Waiting => "waiting",
            State::Broken => "broken",
        };
        let lag = match self.live.as_ref().map(|live| (live.state, live.lag_ms.unwrap_or(0))) {
            None | Some((live::State::Virtual, _)) => "-".into(),
            Some((live::State::Live, lag)) => format!("{lag} ms"),
            Some((live::State::Lagging, lag)) => format!("{lag} ms, past max_lag"),
            Some((live::State::Loading, _)) => "loading".into(),
            Some((live::State::Failing, _)) => "failing".into(),
            Some((live::State::TooLarge, _)) => "too large".into(),
        };
        let claim = report.claim.clone().unwrap_or_else(|| "nothing".into());
        vec![
            report.name.clone(),
            state.into(),
            report.mode.to_string(),
            lag,
            claim,
            report.reads.join(", "),
        ]
    }

    fn notes(&self) -> impl Iterator<Item = String> {
        let name = &self.report.name;
        let problem = self.live.iter().flat_map(|live| &live.problem);
        let problem = problem
            .map(move |problem| format!("warning: view `{name}` is answered virtually: {problem}"));
        let inputs = self.live.iter().flat_map(|live| &live.inputs).filter_map(move |input| {
            let InputStatus { location, capture, remedy, held_back_bytes, .. } = input;
            let held = held_back_bytes
                .map(|bytes| format!("its slot holds back {} of log", HumanBytes(bytes)));
            Some(format!(
                "note: view `{name}` follows {location} by {capture}: {}",
                remedy.clone().or(held)?
            ))
        });
        notes(&self.report).chain(problem).chain(inputs)
    }
}
