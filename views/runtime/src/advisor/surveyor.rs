//! Measures how large a view's inputs are and how fast they change, from their stores' own counters.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use notaql_model::{Location, Name, Projection, StoreKind};
use notaql_source::{Capture, Request, SourceError, Store};
use serde::Serialize;

use crate::View;

/// A store without statistics has its records counted, up to this many, this often.
const MAX_COUNTED: u64 = 1_000_000;
const BETWEEN_COUNTS: Duration = Duration::from_secs(600);
/// PostgreSQL's counters move in steps of seconds, so a rate is taken over up to this long.
const SPAN: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize)]
pub struct Churn {
    pub source: Name,
    pub location: String,
    pub capture: Capture,
    pub remedy: Option<String>,
    /// It has no log, but could pick out its latest records by a timestamp.
    pub takes_timestamp: bool,
    pub records: u64,
    /// Absent after one survey, or if the store counts no writes.
    pub changes_per_second: Option<f64>,
    /// Why nothing is known.
    pub problem: Option<String>,
}

pub struct Surveyor(Vec<Input>);

struct Input {
    store: Arc<dyn Store>,
    location: Location,
    writes: Vec<(Instant, u64)>,
    counted: Option<(Instant, u64)>,
}

impl Surveyor {
    pub fn new(view: &View) -> Self {
        let input =
            |(store, location)| Input { store, location, writes: Vec::new(), counted: None };
        Self(view.relation().store_inputs().into_iter().map(input).collect())
    }

    pub async fn survey(&mut self) -> Vec<Churn> {
        join_all(self.0.iter_mut().map(Input::churn)).await
    }
}

impl Input {
    async fn churn(&mut self) -> Churn {
        let failed =
            |error: SourceError| Churn { problem: Some(error.to_string()), ..Churn::default() };
        let churn = self.measure().await.unwrap_or_else(failed);
        Churn { source: self.store.name(), location: self.location.to_string(), ..churn }
    }

    async fn measure(&mut self) -> Result<Churn, SourceError> {
        let (survey, now) = (self.store.survey(&self.location).await?, Instant::now());
        // A counter that has been reset starts a new span.
        self.writes.retain(|(then, writes)| now - *then < SPAN && Some(*writes) <= survey.writes);
        let rate = |((then, before), writes): (&(Instant, u64), u64)| {
            (writes - before) as f64 / (now - *then).as_secs_f64()
        };
        let changes_per_second = self.writes.first().zip(survey.writes).map(rate);
        self.writes.extend(survey.writes.map(|writes| (now, writes)));
        let counted = self.counted.filter(|(then, _)| now - *then < BETWEEN_COUNTS);
        let records = match survey.records.or(counted.map(|(_, records)| records)) {
            Some(records) => records,
            None => {
                let some = Request {
                    projection: Projection::NOTHING,
                    limit: Some(MAX_COUNTED),
                    ..Request::default()
                };
                self.counted
                    .insert((now, self.store.open(&self.location).await?.count(some).await?))
                    .1
            }
        };
        let can_filter = !matches!(self.store.kind(), StoreKind::Files | StoreKind::Redis);
        Ok(Churn {
            capture: survey.capture,
            takes_timestamp: survey.capture == Capture::Snapshots && can_filter,
            remedy: survey.remedy,
            records,
            changes_per_second,
            ..Churn::default()
        })
    }
}
