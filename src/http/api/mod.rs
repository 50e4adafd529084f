//! The JSON API. `openapi.json` describes it.

mod catalog;
mod gateway;
mod jobs;
mod scripts;
mod sources;
mod views;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use axum::{
    Extension, Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::{Next, from_fn, from_fn_with_state, map_response},
    response::Response,
    routing::{delete, get, post, put},
};
use tokio::{task::spawn_blocking, time::timeout};

use super::{
    access::{Access, Caller},
    refusal::{self, Refusal},
    site::Site,
};
use crate::{error::Error, gateway::Common, job::Draws};

/// Room for the longest script, with its escapes.
const MAX_BODY_BYTES: usize = 4 << 20;
/// Less than a connection may last.
const PATIENCE: Duration = Duration::from_secs(25);
const DEFAULT_RECORDS: u64 = 100;
const MAX_RECORDS: u64 = 10_000;

struct Shared {
    common: Common,
    access: Access,
    draws: Draws,
    previews: scripts::Seats,
}

type Api = State<Arc<Shared>>;
type Answer<T> = Result<Json<T>, Refusal>;

pub fn routes(common: Common) -> Router {
    let (access, draws, previews) = Default::default();
    let shared = Arc::new(Shared { common, access, draws, previews });
    let for_admins = Router::new()
        .route("/views/{name}", put(catalog::define).patch(catalog::adjust).delete(catalog::remove))
        .route("/views/{name}/plan", get(views::plan))
        .route("/sources", get(sources::list))
        .route("/sources/{name}/tables", get(sources::tables))
        .route("/sample", post(sources::sample))
        .route("/draft", post(sources::draft))
        .route("/check", post(scripts::check))
        .route("/preview", post(scripts::preview))
        .route("/jobs", get(jobs::list).post(jobs::start))
        .route("/jobs/{id}", get(jobs::one).delete(jobs::stop))
        .route("/runs", get(jobs::runs))
        .route("/runs/{job}", delete(jobs::forget))
        .route_layer(from_fn(admit_admins));
    Router::new()
        .route("/gateway", get(gateway::describe))
        .route("/session", post(gateway::log_in).delete(gateway::log_out))
        .route("/views", get(views::list))
        .route("/views/{name}", get(views::one))
        .route("/views/{name}/records", get(views::records))
        .route("/views/{name}/commands", get(views::commands))
        .merge(for_admins)
        .route_layer(from_fn_with_state(shared.clone(), admit))
        .route(
            "/openapi.json",
            get(async || ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"))),
        )
        .fallback(async || {
            Refusal::new(StatusCode::NOT_FOUND, "there is no such route; see /api/openapi.json")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(map_response(refusal::in_json))
        .with_state(shared)
}

async fn admit(
    State(api): Api,
    Extension(site): Extension<Site>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if !api.common.is_ready.load(Ordering::Acquire) {
        return Err(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the gateway is starting or stopping",
        ));
    }
    let answer = async {
        let caller = api.access.identify(request.headers(), &site, &api.common).await?;
        request.extensions_mut().insert(caller);
        Ok(next.run(request).await)
    };
    timeout(PATIENCE, answer).await.unwrap_or_else(|_| {
        let cause = format!(
            "there was no answer within {} seconds; a change may still take effect",
            PATIENCE.as_secs()
        );
        Err(Refusal::new(StatusCode::GATEWAY_TIMEOUT, cause))
    })
}

async fn admit_admins(
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    require_admin(&caller)?;
    Ok(next.run(request).await)
}

fn require_admin(caller: &Caller) -> Result<(), Refusal> {
    let refusal = || Refusal::new(StatusCode::FORBIDDEN, "this needs a role with `admin = true`");
    caller.is_admin().then_some(()).ok_or_else(refusal)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Refusal> {
    Ok(spawn_blocking(work).await.map_err(|_| Error::Stopped("the request"))??)
}

/// How many records a page may have.
fn page_size(limit: Option<u64>) -> Result<u64, Refusal> {
    match limit.unwrap_or(DEFAULT_RECORDS) {
        limit @ 1..=MAX_RECORDS => Ok(limit),
        _ => Err(Refusal::invalid(format!("`limit` must be from 1 to {MAX_RECORDS}"))),
    }
}
