//! `$changeStream` on a view, and its `getMore`s.

use std::time::Duration;

use notaql_model::{Rejection, Value};
use notaql_mongodb_query::{
    Collection,
    code::{self, reject},
};
use notaql_runtime::live::Mode;

use super::{Arguments, Context, Outcome, inputs::Inputs, parse::stage_name};
use crate::cursors::{Idle, Lease, Origin, Watch};

/// MongoDB's own default for how long a `getMore` waits for an event.
const USUAL_WAIT: Duration = Duration::from_secs(1);
/// A driver just asks again, and a drain need not wait for long.
const MAX_WAIT: Duration = Duration::from_secs(5);
const STAGES: [&str; 7] =
    ["$match", "$project", "$addFields", "$set", "$unset", "$replaceRoot", "$replaceWith"];

impl Context<'_, '_> {
    pub(super) async fn watch(
        &mut self,
        Inputs { subject, origin, .. }: Inputs,
        arguments: &Arguments,
    ) -> Outcome {
        let stages = arguments.required("pipeline", "an array", Value::as_array)?;
        let live = match &subject {
            Collection::View(view) if view.relation().transformation().key.is_some() => view.live(),
            _ => None,
        };
        let Some(live) = live.filter(|live| live.mode() == Mode::Live) else {
            let message = format!(
                "{} can be watched only with an `_id`, and in the mode `live`",
                origin.namespace
            );
            return reject(code::COMMAND_NOT_SUPPORTED_ON_VIEW, message);
        };
        check_stages(stages)?;
        let mut watch =
            Watch::open(live.clone(), origin.namespace.clone(), stages, arguments.document("let")?)
                .await?;
        let first = watch
            .next_batch(arguments.cursor_batch_size()?.unwrap_or(u64::MAX), Duration::ZERO)
            .await?;
        let (reply, origin) =
            (watch.reply("firstBatch", first), Origin { is_endless: true, ..origin });
        reply(if watch.has_ended() {
            0
        } else {
            self.cursors.open(origin, Idle::Watching(watch.into()))?
        })
    }
}

pub(super) async fn get_more(
    mut watch: Box<Watch>,
    lease: Lease<'_>,
    size: u64,
    arguments: &Arguments,
) -> Outcome {
    let wait = arguments.allowance()?.0.unwrap_or(USUAL_WAIT).min(MAX_WAIT);
    let batch = watch.next_batch(size, wait).await?;
    let reply = watch.reply("nextBatch", batch);
    reply(if watch.has_ended() { 0 } else { lease.release(Idle::Watching(watch))? })
}

fn check_stages(stages: &[Value]) -> Result<(), Rejection> {
    const ILLEGAL_OPERATION: i32 = 20;
    match stages.iter().skip(1).filter_map(stage_name).find(|name| !STAGES.contains(name)) {
        Some(name) => reject(
            ILLEGAL_OPERATION,
            format!("{name} is not permitted in a $changeStream pipeline"),
        ),
        None => Ok(()),
    }
}
