//! What the gateway knows of its views, and their records.

use std::{collections::BTreeSet, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use futures::TryStreamExt;
use notaql_model::Name;
use notaql_runtime::{
    Call, Explanation, View, catalog::Report, live::Status, statistics::Statistics,
};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::{Answer, Api, Caller, Refusal, Shared, Site, blocking, page_size, require_admin};
use crate::{
    cli::Question,
    commands::{explain::explanation, list::Listed},
    output::Page,
    paste::{self, Login, Paste, Way},
};

#[derive(Serialize)]
pub struct Described {
    #[serde(flatten)]
    listed: Listed,
    /// Those that it reads itself.
    sources: BTreeSet<Name>,
    views: BTreeSet<Name>,
    traffic: Traffic,
    /// Why its latest query failed, if it did.
    failure: Option<String>,
}

/// Since the gateway started.
#[derive(Serialize)]
struct Traffic {
    requests: u64,
    errors: u64,
    records_read: u64,
    records_returned: u64,
    full_scans: u64,
    seconds: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// Ask the sources too, as `notaql list` does.
    #[serde(default)]
    check: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    key: Option<String>,
    filter: Option<String>,
    limit: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Planning {
    key: Option<String>,
    filter: Option<String>,
    #[serde(default)]
    analyze: bool,
}

impl Shared {
    pub(super) fn describe(
        &self,
        mut report: Report,
        statistics: &Statistics,
        caller: &Caller,
    ) -> Described {
        let views = self.common.runtime.views();
        let mut live = views.named(&report.name).and_then(|view| view.live()).map(|it| it.status());
        // The right to a view is none to what it is made of.
        if !caller.is_admin() {
            let (reads, inputs, warnings) = Default::default();
            report = Report { reads, inputs, warnings, problem: None, ..report.without_texts() };
            live = live.map(|status| Status { inputs: Vec::new(), problem: None, ..status });
        }
        let failure = views.named(&report.name).and_then(|view| view.last_failure());
        let failure = failure.map(|it| Refusal::of_read(&it, &report.name, caller).into_cause());
        let totals = statistics.views.get(report.name.as_str()).cloned().unwrap_or_default();
        let traffic = Traffic {
            requests: totals.requests,
            errors: totals.errors.iter().sum(),
            records_read: totals.records_read,
            records_returned: totals.records_returned,
            full_scans: totals.full_scans,
            seconds: totals.total_duration.as_secs_f64(),
        };
        let (sources, views) = std::mem::take(&mut report.inputs);
        Described { listed: Listed { report, live }, sources, views, traffic, failure }
    }

    /// A view that the caller may not read looks like none.
    fn report(&self, name: &str, caller: &Caller) -> Result<Report, Refusal> {
        let reports = self.common.runtime.reports();
        let report = reports.iter().find(|report| report.name == name && caller.may_read(name));
        report.cloned().ok_or_else(|| Refusal::unknown("view", name))
    }

    fn served(&self, name: &str, caller: &Caller) -> Result<Arc<View>, Refusal> {
        self.report(name, caller)?;
        let broken = || {
            Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("view `{name}` is not in service"),
            )
        };
        self.common.runtime.views().named(name).cloned().ok_or_else(broken)
    }
}

pub async fn list(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Query(listing): Query<Listing>,
) -> Answer<Vec<Described>> {
    let reports = if listing.check {
        require_admin(&caller)?;
        let mut catalog = api.common.config.get().catalog(&Handle::current());
        blocking(move || Ok(catalog.list()?)).await?.into()
    } else {
        api.common.runtime.reports()
    };
    let statistics = api.common.runtime.statistics();
    let describe =
        |report: &Report| api.describe(report.clone().without_texts(), &statistics, &caller);
    Ok(Json(reports.iter().filter(|report| caller.may_read(&report.name)).map(describe).collect()))
}

pub async fn one(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Answer<Described> {
    Ok(Json(api.describe(api.report(&name, &caller)?, &api.common.runtime.statistics(), &caller)))
}

pub async fn records(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    Query(Reading { key, filter, limit }): Query<Reading>,
) -> Answer<Page> {
    let (view, limit) = (api.served(&name, &caller)?, page_size(limit)?);
    let mut query = Question { key: key.map(Into::into), filter }.query(&name, view.claim())?;
    // One more tells whether that was all.
    query.limit = Some(limit + 1);
    let refusal = |error| Refusal::of_read(&error, &name, &caller);
    let mut batches = view.read(query, &Call::of_admin()).await.map_err(refusal)?;
    let mut page = Page::default();
    while let Some(batch) = batches.try_next().await.map_err(refusal)?
        && page.fill(batch, limit)
    {}
    Ok(Json(page))
}

pub async fn plan(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    Query(Planning { key, filter, analyze }): Query<Planning>,
) -> Answer<Explanation> {
    let view = api.served(&name, &caller)?;
    let query = Question { key: key.map(Into::into), filter }.query(&name, view.claim())?;
    Ok(Json(explanation(&view, query, analyze).await?))
}

pub async fn commands(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Extension(site): Extension<Site>,
    Path(name): Path<String>,
) -> Answer<Vec<Paste>> {
    let (view, config) = (api.served(&name, &caller)?, api.common.config.get());
    let addresses = api.common.ports().iter().map(|port| (port.name, port.address)).collect();
    let mut way = Way { addresses, host: site.host, has_tls: false, login: None };
    if let Some(listener) = config.listener_of(view.claim()) {
        way.has_tls = listener.tls.is_some();
        let has_login = api.access.asks_for_login(listener, &config).await.unwrap_or(false);
        way.login = has_login.then(|| Login::of(listener));
    }
    Ok(Json(paste::commands(&view, &way).await))
}
