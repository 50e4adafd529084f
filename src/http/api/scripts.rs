//! Scripts that are not stored yet.

use std::{pin::pin, sync::Arc, time::Instant};

use axum::{Json, extract::State, http::StatusCode};
use notaql_runtime::operators::{spawned, with_deadline};
use serde::Deserialize;
use tokio::time::timeout;

use super::{Answer, Api, PATIENCE, Refusal, Shared, page_size};
use crate::{
    cli::Question,
    error::Error,
    job::{Checked, Previewer, ScriptFile},
};

/// Unless `concurrency` says otherwise.
const PREVIEWS_AT_ONCE: u64 = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checking {
    script: String,
    /// The view that it is meant to replace.
    view: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Previewing {
    script: String,
    view: Option<String>,
    limit: Option<u64>,
    /// These two are for the plan alone.
    key: Option<String>,
    filter: Option<String>,
}

impl Shared {
    /// Runs a sample or a preview under the `deadline_ms` and `concurrency` of `[limits]`.
    pub(super) async fn within_limits<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let limits = self.common.config.get().environment.limits;
        let at_once = limits.concurrency.filter(|&limit| limit > 0).unwrap_or(PREVIEWS_AT_ONCE);
        let seat = self.previews.clone();
        if Arc::strong_count(&seat) as u64 > at_once + 1 {
            return Err(Error::Busy(format!(
                "{at_once} previews are under way, which is their `concurrency`; try again"
            ))
            .into());
        }
        let deadline = limits.deadline().unwrap_or(2 * PATIENCE);
        let due = Instant::now() + deadline;
        let work = spawned(async move { with_deadline(Some(due), pin!(work)).await });
        timeout(deadline, work).await.map_err(|_| {
            let cause =
                format!("the preview ran past {} ms, which is `deadline_ms`", deadline.as_millis());
            Refusal::new(StatusCode::GATEWAY_TIMEOUT, cause)
        })
    }

    fn previewer(
        &self,
        script: &str,
        view: Option<&str>,
    ) -> Result<Result<Previewer, Checked>, Error> {
        let environment = &self.common.config.get().environment;
        let file = ScriptFile::posted(script, view, environment)?;
        Ok(Previewer::new(file, environment, &self.common.runtime.views()))
    }
}

pub async fn check(
    State(api): Api,
    Json(Checking { script, view }): Json<Checking>,
) -> Answer<Checked> {
    Ok(Json(api.previewer(&script, view.as_deref())?.err().unwrap_or_default()))
}

pub async fn preview(
    State(api): Api,
    Json(Previewing { script, view, limit, key, filter }): Json<Previewing>,
) -> Answer<Checked> {
    let limit = page_size(limit)?;
    let previewer = match api.previewer(&script, view.as_deref())? {
        Ok(previewer) => previewer,
        Err(faults) => return Ok(Json(faults)),
    };
    let query = previewer.query(&Question { key: key.map(Into::into), filter })?;
    api.within_limits(previewer.preview(query, limit, api.draws.clone())).await.map(Json)
}
