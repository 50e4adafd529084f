//! The ways to run a script that need no query: as a live view, and in distributed stages.

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use notaql_jobs::{
    JobError,
    spark::{Stage, Worker, decode, stages},
};
use notaql_model::{Object, Value};
use notaql_runtime::{
    Call, ReadError, Relation,
    live::{Delta, Id, MaxLag, Tracker, Tracking},
};
use notaql_source::Request;

use crate::{server, subject::Answer};

const ROUNDS: usize = 6;
const PARTITIONS: usize = 3;

/// The output once the inputs have gone through wrong states, and have then been read as they are.
pub async fn tracked(relation: &Relation, rng: &mut Rng) -> Answer {
    let answer = async {
        let tracking = Tracking { max_lag: MaxLag::default(), timestamp: None, memory: usize::MAX };
        let (mut tracker, mut output) = (Tracker::new(relation, &tracking).await?, BTreeMap::new());
        let mut inputs = Vec::new();
        for (store, location) in tracker.sources() {
            let table = store.open(&location).await?;
            let (key, records) = (
                table.unique_key().map(|it| it.parts).unwrap_or_default(),
                server::read(&*table, Request::default()).await?,
            );
            inputs.push((key, records));
        }
        for (input, (key, records)) in (0..ROUNDS).flat_map(|_| inputs.iter().enumerate()) {
            let entries = (1..).zip(records).filter_map(|(place, record)| {
                let mut wrong = rng.choice(records).unwrap().clone();
                key.iter()
                    .for_each(|part| wrong.insert(part.clone(), record.get(part).unwrap().clone()));
                let state = rng.choice([
                    Some(None),
                    Some(Some(wrong)),
                    Some(Some(record.clone())),
                    None,
                    None,
                ])??;
                Some((record.key(key).unwrap_or(vec![Value::Int64(place)].into()), state))
            });
            apply(&mut output, tracker.restore(input, &Vec::from_iter(entries))?);
        }
        while tracker.as_of().is_none() && tracker.trouble().is_none() {
            apply(&mut output, tracker.next().await?.map(|(_, deltas)| deltas).unwrap_or_default());
        }
        tracker.trouble().or(tracker.fault()).cloned().map_or(Ok(output), Err)
    };
    let answer: Result<_, ReadError> = answer.await;
    answer.map_or_else(
        |error| Answer::Error(error.to_string()),
        |it| Answer::Records(it.into_values().collect()),
    )
}

fn apply(output: &mut BTreeMap<Id, Object>, deltas: Vec<Delta>) {
    for Delta { id, old, new } in deltas {
        assert_eq!(
            format!("{:?}", output.remove(&id)),
            format!("{old:?}"),
            "a delta starts from another record"
        );
        output.extend(new.map(|new| (id, new)));
    }
}

/// Does here what Spark's driver has the executors do.
pub async fn staged(relation: &Relation) -> Answer {
    let answer = async {
        let blobs = run(relation, stages(&relation.tree().await?, PARTITIONS).await?).await?;
        Ok::<_, JobError>(
            blobs
                .into_iter()
                .map(|(_, blob)| decode(blob))
                .collect::<Result<Vec<_>, _>>()?
                .concat(),
        )
    };
    answer.await.map_or_else(|error| Answer::Error(error.to_string()), Answer::Records)
}

fn run(
    relation: &Relation,
    stages: Vec<Stage>,
) -> LocalBoxFuture<'_, Result<Vec<(usize, Bytes)>, JobError>> {
    async move {
        let (mut given, mut rank) = (Vec::new(), 0);
        for stage in stages {
            let shuffled = run(relation, stage.inputs.clone()).await?;
            for task in 0..stage.tasks {
                rank += 1;
                let own = shuffled.iter().rev().filter(|(partition, _)| *partition == task);
                let own = stream::iter(Vec::from_iter(own.map(|(_, blob)| decode(blob.clone()))));
                let (stage, call) = (stage.clone(), Call { memory: 1 << 12, ..Call::default() });
                let worker = Worker {
                    relation,
                    step: None,
                    stage,
                    task,
                    rank,
                    partitions: PARTITIONS,
                    call,
                };
                let mut give = |partition, blob: &[u8]| {
                    given.push((partition, Bytes::copy_from_slice(blob)));
                    Ok(())
                };
                worker.run(own.boxed(), &mut give).await?;
            }
        }
        Ok(given)
    }
    .boxed_local()
}
