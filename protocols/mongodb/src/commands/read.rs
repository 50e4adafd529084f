//! Runs `find`, `aggregate`, `count` and `distinct`.

use futures::{StreamExt, TryStreamExt, stream};
use notaql_model::{Value, object};
use notaql_mongodb_query::{Collection, Pipeline};
use notaql_runtime::{Call, ReadError, operators};

use super::{
    Context, Outcome,
    inputs::Inputs,
    parse::{Answer, Read, stage_name},
    statistics,
};
use crate::{
    cursors::{Allowance, Cursor, Origin},
    reply::{Reply, number},
};

impl Context<'_, '_> {
    pub(super) async fn read(&mut self) -> Outcome {
        let read = self.parse(self.request)?;
        let mut allowance = read.arguments.allowance()?;
        if read.arguments.is_set("explain") {
            return Box::pin(self.explain_read(read, false, allowance)).await;
        }
        let inputs = self.inputs(&read).await?;
        let Read { arguments, head, pipeline, answer, .. } = read;
        if head.first().and_then(stage_name) == Some("$changeStream") {
            return Box::pin(self.watch(inputs, &arguments)).await;
        }
        let call = allowance.call();
        match answer {
            Answer::Cursor { first_batch, is_single, never_times_out } => {
                let (cursor, mut origin) = open(inputs, head, pipeline, allowance);
                origin.outlasts_idling = never_times_out;
                self.first_batch(cursor, origin, first_batch, is_single).await
            }
            Answer::Output(stage) => {
                let (cursor, _) = open(inputs, head, pipeline, allowance);
                Box::pin(self.output(cursor, &stage, &arguments)).await
            }
            Answer::Count => {
                let count = Box::pin(pipeline.count(&inputs.subject, &inputs.others, &call));
                Reply::ok(object! { "n" => number(allowance.spend(count).await?) })
            }
            Answer::Distinct(mut distinct) => {
                let gather = async {
                    let mut records = pipeline.run(&inputs.subject, &inputs.others, &call).await?;
                    while let Some(batch) = records.try_next().await? {
                        batch
                            .into_iter()
                            .try_for_each(|record| distinct.add(record))
                            .map_err(ReadError::Rejected)?;
                    }
                    Ok(())
                };
                allowance.spend(Box::pin(gather)).await?;
                Reply::ok(object! { "values" => distinct.finish() })
            }
        }
    }
}

/// The pipeline starts with the cursor's first batch.
fn open(
    inputs: Inputs,
    head: Vec<Value>,
    pipeline: Pipeline,
    allowance: Allowance,
) -> (Cursor, Origin) {
    let Inputs { subject, others, errands, origin } = inputs;
    let namespace = origin.namespace.clone();
    let start = async move {
        // A deadline would go on running while the cursor is idle.
        let call = Call { allowance: allowance.0, ..Call::default() };
        let (Collection::View(view), [stage]) = (&subject, head.as_slice()) else {
            return pipeline.run(&subject, &others, &call).await;
        };
        let records = Box::pin(statistics::of_stage(stage, view, &namespace, &call)).await?;
        Ok(pipeline.run_over(stream::iter([Ok(records)]).boxed(), &others, &call))
    };
    (Cursor::new(operators::deferred(start), allowance, errands), origin)
}
