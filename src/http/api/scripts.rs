//! Scripts that are not stored yet.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Json, extract::State, http::StatusCode};
use notaql_runtime::operators::{spawned, with_deadline};
use serde::Deserialize;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{Answer, Api, PATIENCE, Refusal, Shared, page_size};
use crate::{
    cli::Question,
    error::Error,
    job::{Checked, Previewer, ScriptFile},
    lock,
};

/// Unless `concurrency` says otherwise.
const PREVIEWS_AT_ONCE: u64 = 16;
/// The editor asks for a sample and a preview at the same time.
const WAIT_FOR_A_SEAT: Duration = Duration::from_secs(10);

/// For samples and previews, with their number, which a reload may change.
#[derive(Default)]
pub struct Seats(Mutex<Option<(u64, Arc<Semaphore>)>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checking {
    script: String,
    /// The view that it is meant to replace.
    view: Option<String>,
    /// Whether it is meant to be served, and not run as a job.
    #[serde(default)]
    as_view: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Previewing {
    script: String,
    view: Option<String>,
    #[serde(default)]
    as_view: bool,
    limit: Option<u64>,
    /// These two are for the plan alone.
    key: Option<String>,
    filter: Option<String>,
}

impl Seats {
    async fn take(&self, count: u64) -> Result<OwnedSemaphorePermit, Error> {
        let seats = {
            let mut held = lock(&self.0);
            held.take_if(|(old, _)| *old != count);
            held.get_or_insert_with(|| (count, Semaphore::new(count as usize).into())).1.clone()
        };
        let seat = timeout(WAIT_FOR_A_SEAT, seats.acquire_owned()).await.ok().and_then(Result::ok);
        seat.ok_or_else(|| {
            Error::Busy(format!("the previews' `concurrency` is {count}; try again"))
        })
    }
}

impl Shared {
    /// Runs a sample or a preview under the `deadline_ms` and `concurrency` of `[limits]`.
    pub(super) async fn within_limits<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let limits = self.common.config.get().environment.limits;
        let at_once = limits.concurrency.filter(|&limit| limit > 0).unwrap_or(PREVIEWS_AT_ONCE);
        let _seat = self.previews.take(at_once).await?;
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
        as_view: bool,
    ) -> Result<Result<Previewer, Checked>, Error> {
        let environment = &self.common.config.get().environment;
        let file = ScriptFile::posted(script, view, environment)?;
        let (views, reports) = (self.common.runtime.views(), self.common.runtime.reports());
        let previewer = Previewer::new(file, environment, &views);
        Ok(previewer
            .map(|it| if as_view { it.for_view(environment, &views, &reports) } else { it }))
    }
}

pub async fn check(
    State(api): Api,
    Json(Checking { script, view, as_view }): Json<Checking>,
) -> Answer<Checked> {
    let previewer = api.previewer(&script, view.as_deref(), as_view)?;
    Ok(Json(previewer.map_or_else(|faults| faults, |previewer| previewer.checked())))
}

pub async fn preview(
    State(api): Api,
    Json(Previewing { script, view, as_view, limit, key, filter }): Json<Previewing>,
) -> Answer<Checked> {
    let limit = page_size(limit)?;
    let previewer = match api.previewer(&script, view.as_deref(), as_view)? {
        Ok(previewer) => previewer,
        Err(faults) => return Ok(Json(faults)),
    };
    let query = previewer.query(&Question { key: key.map(Into::into), filter })?;
    api.within_limits(previewer.preview(query, limit, api.draws.clone())).await.map(Json)
}
