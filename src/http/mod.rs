//! The HTTP listener: health checks, metrics, the API and the console.

mod access;
mod api;
mod console;
mod metrics;
mod refusal;
mod server;
mod site;

use std::sync::atomic::Ordering;

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use notaql_listener::Listener;
use serde_json::{Map, json};

pub use self::server::LIMITS;
use crate::gateway::Common;

pub async fn serve(listener: Listener, common: Common) {
    let for_people = console::routes().nest("/api", api::routes(common.clone()));
    // Probes and scrapers come by any name, and have no login.
    let routes = Router::new()
        .route("/health/live", get(async || Json(json!({"live": true}))))
        .route("/health/ready", get(ready))
        .route("/metrics", get(metrics))
        .with_state(common.clone())
        .merge(site::guarded(for_people, common));
    server::serve(listener, routes).await;
}

async fn ready(State(common): State<Common>) -> impl IntoResponse {
    let ready = common.is_ready.load(Ordering::Acquire);
    let status = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let views = common.runtime.views();
    let versions: Map<_, _> =
        views.versions().map(|(name, sha256)| (name.to_string(), sha256.into())).collect();
    (status, Json(json!({"ready": ready, "views": versions})))
}

async fn metrics(State(common): State<Common>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics::page(&common))
}
