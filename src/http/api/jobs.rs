//! `execute`, in the gateway's own process.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use notaql_runtime::{Limits, live::MaxLag};
use serde::Deserialize;

use super::{Answer, Api, Refusal, blocking};
use crate::{
    cli::{Capture, RunOptions},
    job::{self, JobState, Runs, ScriptFile},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    script: String,
    into: Option<String>,
    dry_run: bool,
    incremental: bool,
    follow: bool,
    restart: bool,
    max_lag: Option<MaxLag>,
    timestamp: Option<String>,
    memory_mib: Option<u64>,
}

pub async fn start(
    State(api): Api,
    Json(order): Json<Order>,
) -> Result<(StatusCode, Json<JobState>), Refusal> {
    let Order {
        script,
        into,
        dry_run,
        incremental,
        follow,
        restart,
        max_lag,
        timestamp,
        memory_mib,
    } = order;
    if dry_run && (incremental || follow || restart) {
        return Err(Refusal::invalid(
            "`dry_run` goes with none of `incremental`, `follow` and `restart`",
        ));
    }
    if memory_mib.is_some_and(|mib| !Limits::MEMORY_MIB.contains(&mib)) {
        return Err(Refusal::invalid(format!(
            "`memory_mib` must be from 1 to {}",
            Limits::MEMORY_MIB.end()
        )));
    }
    let capture = Capture { max_lag, timestamp };
    let options = RunOptions {
        into,
        dry_run,
        incremental,
        follow,
        restart,
        capture,
        memory_mib,
        ..RunOptions::default()
    };
    let (common, config) = (api.common.clone(), api.common.config.get());
    let file = ScriptFile::posted(&script, None, &config.environment)?;
    let state =
        blocking(move || common.jobs.start(config, common.runtime.views(), file, options)).await?;
    Ok((StatusCode::ACCEPTED, Json(state)))
}

pub async fn list(State(api): Api) -> Json<Vec<JobState>> {
    Json(api.common.jobs.all())
}

pub async fn one(State(api): Api, Path(id): Path<u64>) -> Answer<JobState> {
    api.common.jobs.get(id).map(Json).ok_or_else(|| Refusal::unknown("job", id))
}

pub async fn stop(State(api): Api, Path(id): Path<u64>) -> Answer<JobState> {
    api.common.jobs.stop(id).map(Json).ok_or_else(|| Refusal::unknown("job", id))
}

pub async fn runs(State(api): Api) -> Answer<Runs> {
    let config = api.common.config.get();
    blocking(move || Runs::of(&config)).await.map(Json)
}

pub async fn forget(State(api): Api, Path(job): Path<String>) -> Result<StatusCode, Refusal> {
    job::forget(&api.common.config.get(), &job).await?;
    Ok(StatusCode::NO_CONTENT)
}
