//! Weighs what a view's reads cost against what a copy would.

mod governor;
mod surveyor;

use notaql_source::Capture;
use serde::Serialize;

pub(crate) use self::governor::Governor;
pub use self::surveyor::{Churn, Surveyor};
use crate::{
    live::{MaxLag, Mode, State, Status},
    statistics::Usage,
};

// Milliseconds of work, in the gateway and the source together. `docs/live.md` says where they are from.
const CHANGE_MS: f64 = 0.1;
const SNAPSHOT_RECORD_MS: f64 = 0.003;
/// For each second in which an input is followed.
const FOLLOWING_MS: f64 = 3.0;
/// The same where its source is asked for news many times a second.
const POLLING_MS: f64 = 15.0;
/// Stands in for a virtual read where none has been measured.
const LOOKUP_MS: f64 = 0.2;
/// A copy must save this many times its cost, as it also takes memory and lags.
const MARGIN: f64 = 2.0;
/// The least that a record takes in a copy.
const RECORD_BYTES: u64 = 300;

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub recommended: Mode,
    pub reason: String,
    /// Milliseconds of work each second, if the view is virtual.
    pub virtual_cost: f64,
    /// The same if it is live. Absent if that is out of the question.
    pub live_cost: Option<f64>,
    pub inputs: Vec<Churn>,
}

impl Usage {
    fn virtual_cost(&self) -> f64 {
        self.reads_per_second * self.ms_per_read.unwrap_or(LOOKUP_MS)
    }

    pub(crate) fn could_pay_for_a_copy(&self) -> bool {
        self.virtual_cost() > MARGIN * FOLLOWING_MS
    }
}

impl Advice {
    /// `memory` is the view's budget, and `status` that of its copy if it has one.
    pub fn of(
        usage: &Usage,
        inputs: Vec<Churn>,
        max_lag: MaxLag,
        memory: usize,
        status: Option<&Status>,
    ) -> Self {
        let virtual_cost = usage.virtual_cost();
        let live_cost = live_cost(&inputs, max_lag, memory, status.map(|status| status.state));
        let (recommended, reason) = match &live_cost {
            Err(obstacle) => (Mode::Virtual, obstacle.clone()),
            Ok(_) if usage.reads == 0 => (Mode::Virtual, "no read of it has been measured".into()),
            Ok(live_cost) => {
                let mode =
                    if virtual_cost > MARGIN * live_cost { Mode::Live } else { Mode::Virtual };
                (
                    mode,
                    format!(
                        "reading it virtually takes {virtual_cost:.1} ms a second, and keeping a copy {live_cost:.1}"
                    ),
                )
            }
        };
        Self { recommended, reason, virtual_cost, live_cost: live_cost.ok(), inputs }
    }
}

fn live_cost(
    inputs: &[Churn],
    max_lag: MaxLag,
    memory: usize,
    state: Option<State>,
) -> Result<f64, String> {
    if let Some(problem) = inputs.iter().find_map(|input| input.problem.clone()) {
        return Err(problem);
    }
    let records: u64 = inputs.iter().map(|input| input.records).sum();
    let has_fitted = matches!(state, Some(State::Live | State::Lagging));
    if state == Some(State::TooLarge)
        || !has_fitted && records.saturating_mul(RECORD_BYTES) > memory as u64
    {
        return Err(format!(
            "a copy of {records} records would not fit its `memory_mib` of {}",
            memory >> 20
        ));
    }
    let cost = |input: &Churn| {
        let snapshot = if input.capture.is_complete() {
            0.0
        } else {
            input.records as f64 * SNAPSHOT_RECORD_MS
        };
        let period = max_lag.between_snapshots().as_secs_f64();
        if snapshot > period * 1000.0 {
            return Err(format!(
                "a snapshot of {} would take too long for its `max_lag`",
                input.location
            ));
        }
        let changes = input.changes_per_second.filter(|_| input.capture != Capture::Snapshots);
        let following = match input.capture {
            Capture::KeyspaceNotifications | Capture::Snapshots => FOLLOWING_MS,
            Capture::ChangeStream | Capture::LogicalReplication | Capture::Timestamp => POLLING_MS,
        };
        Ok(following + snapshot / period + changes.unwrap_or(0.0) * CHANGE_MS)
    };
    inputs.iter().map(cost).sum()
}
