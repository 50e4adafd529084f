//! `notaql advise`

use std::{collections::BTreeMap, fmt::Write, time::Duration};

use futures::{StreamExt, stream};
use notaql_model::Name;
use notaql_runtime::{
    View,
    advisor::{Advice, Churn, Surveyor},
    live::Mode,
    statistics::Usage,
};
use serde::Serialize;
use tokio::{runtime::Handle, time::sleep};

use crate::{
    cli::Format,
    config::Config,
    error::Error,
    gateway::status::{self, Measured},
    output::{counted, print, print_json},
};

/// How long the sources' changes are counted. A gateway tells of its latest reads within that time.
const SPAN: Duration = Duration::from_millis(1500);
const VIEWS_AT_ONCE: usize = 16;

#[derive(Serialize)]
struct Advised {
    view: Name,
    mode: Mode,
    #[serde(flatten)]
    advice: Advice,
    #[serde(flatten)]
    usage: Usage,
}

pub fn advise(
    config: &Config,
    name: Option<&str>,
    format: Format,
    tokio: &Handle,
) -> Result<(), Error> {
    let mut catalog = config.catalog(tokio);
    name.map(|name| catalog.show(name)).transpose()?;
    let views = catalog.views()?;
    let chosen = Vec::from_iter(
        views.all().map(|view| &**view).filter(|view| name.is_none_or(|it| it == view.name())),
    );
    let all = tokio.block_on(weigh(&chosen, || status::read(&config.gateways_folder())));
    match &all[..] {
        _ if format.json => print_json(&all),
        [] => print("No view is in service.\n"),
        _ => print(&Vec::from_iter(all.iter().map(Advised::text)).join("\n")),
    }
}

async fn weigh(
    views: &[&View],
    measured: impl FnOnce() -> BTreeMap<Name, Measured>,
) -> Vec<Advised> {
    let mut surveyors = Vec::from_iter(views.iter().map(|view| Surveyor::new(view)));
    survey(&mut surveyors).await;
    sleep(SPAN).await;
    let (inputs, mut measured) = (survey(&mut surveyors).await, measured());
    let advised = |(view, inputs): (&&View, _)| {
        let Measured { usage, live } = measured.remove(view.name()).unwrap_or_default();
        let advice = Advice::of(&usage, inputs, view.max_lag(), view.memory(), live.as_ref());
        let mode = view.live().map(|live| live.mode()).unwrap_or_default();
        Advised { view: view.name().clone(), mode, advice, usage }
    };
    views.iter().zip(inputs).map(advised).collect()
}

async fn survey(surveyors: &mut [Surveyor]) -> Vec<Vec<Churn>> {
    let surveys = Vec::from_iter(surveyors.iter_mut().map(Surveyor::survey));
    stream::iter(surveys).buffered(VIEWS_AT_ONCE).collect().await
}

impl Advised {
    fn text(&self) -> String {
        let Self { view, mode, advice: Advice { recommended, reason, inputs, .. }, usage } = self;
        let verb = if recommended == mode { "keep it" } else { "make it" };
        let mut text = format!("{view} is {mode}: {verb} {recommended}\n");
        let mut line = |line: String| writeln!(text, "  {line}").unwrap_or(());
        line(reason.clone());
        if usage.reads > 0 {
            let cost = usage.ms_per_read.zip(usage.records_per_read);
            let cost = cost.map(|(ms, records)| {
                format!(", each of {ms:.2} ms and {records:.1} source records")
            });
            line(format!(
                "{}, lately {:.1} a second{}",
                counted(usage.reads, "read"),
                usage.reads_per_second,
                cost.unwrap_or_default()
            ));
        }
        for Churn {
            location, capture, remedy, records, changes_per_second, takes_timestamp, ..
        } in inputs.iter().filter(|it| it.problem.is_none())
        {
            let changes = changes_per_second
                .map(|rate| format!(", {rate:.1} changes a second"))
                .unwrap_or_default();
            line(format!(
                "{location}: about {}{changes}; capture changes by {capture}",
                counted(*records, "record")
            ));
            remedy.iter().for_each(|remedy| line(format!("  {remedy}")));
            if *takes_timestamp {
                line(
                    "  if each write sets an attribute to the time, name that with --timestamp"
                        .into(),
                );
            }
        }
        for (index, scans) in &usage.missing_indexes {
            line(format!("{} for want of an index: {index}", counted(*scans, "scan")));
        }
        if recommended != mode && *mode != Mode::Auto {
            line(format!("notaql mode {view} {recommended}"));
        }
        text
    }
}
