//! `/metrics`, in Prometheus's text format. `docs/operations.md` lists them.

use std::{collections::BTreeMap, fmt::Display, sync::atomic::Ordering::Relaxed};

use notaql_model::Name;
use notaql_runtime::{
    Views,
    live::{State, Status},
    statistics::{Cause, DURATION_BOUNDS, Totals},
};

use crate::gateway::Common;

type Count = fn(&Totals) -> u64;

const COUNTERS: [(&str, &str, Count); 4] = [
    ("requests", "Queries of a view, or requests to a source.", |it| it.requests),
    ("records_read", "Records taken from sources.", |it| it.records_read),
    ("records_returned", "Records given to clients.", |it| it.records_returned),
    ("full_scans", "Reads that went through all of a table.", |it| it.full_scans),
];

type Measure = fn(&Status) -> Option<f64>;

const COPIES: [(&str, &str, &str, Measure); 6] = [
    ("view_live", "gauge", "Whether a view's copy answers.", |it| {
        Some((it.state == State::Live).into())
    }),
    ("view_lag_seconds", "gauge", "Every change that is older is in the copy.", |it| {
        Some(it.lag_ms? as f64 / 1000.0)
    }),
    ("view_live_records", "gauge", "Records in the copy.", |it| Some(it.records as f64)),
    ("view_live_bytes", "gauge", "What the copy takes of its budget.", |it| Some(it.bytes as f64)),
    ("view_changes_total", "counter", "Changes of its inputs that the copy has applied.", |it| {
        Some(it.changes as f64)
    }),
    (
        "view_held_back_bytes",
        "gauge",
        "The most log that one of its replication slots keeps.",
        |it| Some(it.inputs.iter().filter_map(|input| input.held_back_bytes).max()? as f64),
    ),
];

#[derive(Default)]
struct Page {
    text: String,
    family: String,
}

pub fn page(common: &Common) -> String {
    let (mut page, statistics) = (Page::default(), common.runtime.statistics());
    page.totals("view", &statistics.views);
    page.totals("source", &statistics.sources);
    page.begin(
        "view_live_requests_total",
        "counter",
        "Queries that a live view's copy has answered.",
    );
    for (name, totals) in &statistics.views {
        page.sample("", &[("view", name)], totals.live_requests);
    }
    page.copies(&common.runtime.views());
    page.begin("views", "gauge", "Views in service.");
    page.sample("", &[], common.runtime.views().versions().count());
    page.begin("connections", "gauge", "Open connections of clients.");
    for port in common.ports() {
        page.sample("", &[("listener", port.name)], port.connections.load(Relaxed));
    }
    page.text
}

impl Page {
    /// `kind` is both the start of the names and the label.
    fn totals(&mut self, kind: &str, all: &BTreeMap<Name, Totals>) {
        for (counter, help, count) in COUNTERS {
            self.begin(&format!("{kind}_{counter}_total"), "counter", help);
            all.iter().for_each(|(name, totals)| self.sample("", &[(kind, name)], count(totals)));
        }
        self.begin(&format!("{kind}_errors_total"), "counter", "Queries of views that failed.");
        for (name, totals) in all {
            // Only a source's own failures are counted for it.
            let causes = Cause::ALL.into_iter().zip(totals.errors);
            for (cause, count) in causes.filter(|(it, _)| kind == "view" || *it == Cause::Source) {
                self.sample("", &[(kind, name), ("cause", cause.name())], count);
            }
        }
        let help = "Time spent on a view's query, or until a source's first answer.";
        self.begin(&format!("{kind}_duration_seconds"), "histogram", help);
        all.iter().for_each(|(name, totals)| self.histogram((kind, name), totals));
    }

    fn copies(&mut self, views: &Views) {
        let all = Vec::from_iter(
            views.all().filter_map(|view| Some((view.name(), view.live()?.status()))),
        );
        for (family, kind, help, measure) in COPIES {
            self.begin(family, kind, help);
            for (name, value) in
                all.iter().filter_map(|(name, status)| Some((name, measure(status)?)))
            {
                self.sample("", &[("view", name)], value);
            }
        }
    }

    fn histogram(&mut self, label: (&str, &str), totals: &Totals) {
        let bounds = DURATION_BOUNDS.map(|bound| bound.as_secs_f64().to_string());
        let mut count = 0;
        for (bound, within) in
            bounds.iter().map(String::as_str).chain(["+Inf"]).zip(totals.durations)
        {
            count += within;
            self.sample("_bucket", &[label, ("le", bound)], count);
        }
        self.sample("_sum", &[label], totals.total_duration.as_secs_f64());
        self.sample("_count", &[label], count);
    }

    fn begin(&mut self, name: &str, kind: &str, help: &str) {
        self.family = format!("notaql_{name}");
        self.text += &format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.family);
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text)));
        let labels = Vec::from_iter(labels).join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        self.text += &format!("{}{suffix}{labels} {value}\n", self.family);
    }
}
