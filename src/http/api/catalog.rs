//! Changes to the catalog. Each is answered once this gateway serves it.

use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use notaql_runtime::{
    Limits,
    catalog::{Catalog, CatalogError, Opened, Report, Settings},
    live::{MaxLag, Mode},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};

use super::{Answer, Api, Caller, Refusal, Shared, blocking, views::Described};
use crate::{cli::Capture, commands::manage::with_mode};

/// A change that has not shown by then has been overtaken by another.
const SETTLING: Duration = Duration::from_secs(3);
const LOOK: Duration = Duration::from_millis(20);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    script: String,
    #[serde(default)]
    replace: bool,
    /// What it replaces, if that must still be so.
    opened: Option<Opened>,
    mode: Option<Mode>,
    max_lag: Option<MaxLag>,
    timestamp: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Adjustment {
    paused: Option<bool>,
    mode: Option<Mode>,
    max_lag: Option<MaxLag>,
    timestamp: Option<String>,
    /// They replace all of the view's own.
    limits: Option<Limits>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Removal {
    #[serde(default)]
    cascade: bool,
}

impl Shared {
    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(Catalog) -> Result<T, CatalogError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let catalog = self.common.config.get().catalog(&Handle::current());
        blocking(move || Ok(change(catalog)?)).await
    }

    async fn wait_until(&self, name: &str, is_served: impl Fn(Option<&Report>) -> bool) {
        let end = Instant::now() + SETTLING;
        while !is_served(self.common.runtime.reports().iter().find(|it| it.name == name))
            && Instant::now() < end
        {
            sleep(LOOK).await;
        }
    }

    async fn settled(&self, stored: Report, caller: &Caller) -> Json<Described> {
        let is_same = |served: &Report| served.clone().without_texts() == stored;
        self.wait_until(&stored.name, |served| served.is_some_and(is_same)).await;
        Json(self.describe(stored, &self.common.runtime.statistics(), caller))
    }
}

pub async fn define(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    Json(Definition { script, replace, opened, mode, max_lag, timestamp }): Json<Definition>,
) -> Answer<Described> {
    let capture = Capture { max_lag, timestamp };
    let adjust = move |settings| with_mode(settings, mode, &capture);
    let report = api
        .change(move |mut catalog| match opened {
            Some(opened) => catalog.redefine(&name, &script, &opened, adjust),
            None => catalog.define(&name, &name, &script, replace, adjust),
        })
        .await?;
    Ok(api.settled(report, &caller).await)
}

pub async fn adjust(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    Json(Adjustment { paused, mode, max_lag, timestamp, limits }): Json<Adjustment>,
) -> Answer<Described> {
    let capture = Capture { max_lag, timestamp };
    let adjust = move |old: Settings| Settings {
        paused: paused.unwrap_or(old.paused),
        limits: limits.unwrap_or(old.limits),
        ..with_mode(old, mode, &capture)
    };
    let report = api.change(move |mut catalog| catalog.adjust(&name, adjust)).await?;
    Ok(api.settled(report, &caller).await)
}

pub async fn remove(
    State(api): Api,
    Path(name): Path<String>,
    Query(Removal { cascade }): Query<Removal>,
) -> Answer<Value> {
    let own = name.clone();
    let dropped = api.change(move |mut catalog| catalog.drop_view(&own, cascade)).await?;
    api.wait_until(&name, |served| served.is_none()).await;
    Ok(Json(json!({"dropped": dropped})))
}
