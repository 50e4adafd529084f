//! The source browser.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, State},
};
use futures::future::join_all;
use notaql_language::spelling;
use notaql_model::Location;
use notaql_source::Store;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Answer, Api, Refusal, Shared, page_size};
use crate::{
    browse::{Attribute, Browsed, Draft, Protocol, Steps},
    error::Error,
    job::Extent,
    output::Page,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    engine: String,
    view: Option<String>,
    limit: Option<u64>,
}

#[derive(Serialize)]
pub struct Sampled {
    location: String,
    /// How many records the attributes are counted in.
    size: usize,
    extent: Extent,
    attributes: Vec<Attribute>,
    #[serde(flatten)]
    page: Page,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drafting {
    engine: String,
    #[serde(default)]
    attributes: Vec<Steps>,
    listener: Protocol,
}

impl Shared {
    async fn browse(&self, engine: String, own: Option<String>) -> Result<Browsed, Refusal> {
        let (config, views, draws) =
            (self.common.config.get(), self.common.runtime.views(), self.draws.clone());
        let browse = async move {
            Browsed::of(&engine, own.as_deref(), &config.environment, &views, &draws).await
        };
        Ok(self.within_limits(browse).await??)
    }
}

pub async fn list(State(api): Api) -> Json<Vec<Value>> {
    let stores = Vec::from_iter(api.common.config.get().environment.sources.values().cloned());
    Json(join_all(stores.into_iter().map(describe)).await)
}

async fn describe(store: Arc<dyn Store>) -> Value {
    let problem = store.greet().await.err().map(|error| error.to_string());
    json!({"name": store.name(), "kind": store.kind().to_string(), "problem": problem})
}

pub async fn tables(State(api): Api, Path(name): Path<String>) -> Answer<Vec<Value>> {
    let store = api.common.config.get().environment.sources.get(name.as_str()).cloned();
    let locations = store.ok_or_else(|| Refusal::unknown("source", &name))?.locations().await?;
    let table = |it: &Location| json!({"location": it.to_string(), "engine": spelling::engine(Some(&name), it)});
    Ok(Json(locations.iter().map(table).collect()))
}

pub async fn sample(
    State(api): Api,
    Json(Sampling { engine, view, limit }): Json<Sampling>,
) -> Answer<Sampled> {
    let limit = page_size(limit)?;
    let Browsed { location, sample, attributes, .. } = api.browse(engine, view).await?;
    let (size, page) = (sample.records.len(), Page::of(sample.records.iter().cloned(), limit));
    Ok(Json(Sampled {
        location: location.to_string(),
        size,
        extent: sample.extent,
        attributes,
        page,
    }))
}

pub async fn draft(
    State(api): Api,
    Json(Drafting { engine, attributes, listener }): Json<Drafting>,
) -> Answer<Draft> {
    let browsed = api.browse(engine, None).await?;
    if attributes.iter().any(|path| path.first().is_none_or(Option::is_none)) {
        return Err(Refusal::invalid("each of `attributes` must start with a name"));
    }
    if attributes.is_empty() && browsed.attributes.is_empty() {
        return Err(
            Error::Run(format!("{} has no attributes to draft from", browsed.location)).into()
        );
    }
    let runtime = &api.common.runtime;
    let taken = Vec::from_iter(runtime.reports().iter().map(|it| it.name.clone()));
    Ok(Json(browsed.draft(&attributes, listener, &taken, &runtime.views())))
}
