//! One task of a stage. It takes and gives blobs, each a batch of records.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use notaql_model::{Location, Object, Query, Value, bson, location::JsonFile, object};
use notaql_planner::{JoinNode, Node, Origin, Reread, Source, TransformNode};
use notaql_runtime::{Call, ReadError, Records, Relation, operators::Spool, read_tree};
use notaql_source::{Batches, Request, SourceError, SourceFault, Table};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{
    Stage, cut_inputs,
    shuffle::{self, Folder},
    slice::slice,
};
use crate::{
    Counts, JobError, Rejection, Step,
    frames::{list, packed, unpacked},
    task::{Action, Batcher},
    writer::LANES,
};

pub struct Worker<'a> {
    pub relation: &'a Relation,
    /// Set if the last stages write the records, and do not give them.
    pub step: Option<&'a Step>,
    pub stage: Stage,
    pub task: usize,
    /// Its records come after those of any task with a lower one.
    pub rank: u32,
    /// Of the shuffle that it feeds.
    pub partitions: usize,
    pub call: Call,
}

/// What a worker that writes gives, as JSON, in place of each batch.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub counts: Counts,
    pub rejections: Vec<Rejection>,
}

/// Takes a blob, and the partition that it is for.
type Give<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<(), JobError>;

impl Worker<'_> {
    /// `shuffled` are the partial groups of its partition, if its stage starts at a shuffle.
    pub async fn run(&self, shuffled: Records, give: Give<'_>) -> Result<(), JobError> {
        let Stage { route, feeds, .. } = &self.stage;
        let root = self.relation.tree().await?;
        let follow = |route: &[usize]| {
            route
                .iter()
                .try_fold(&root, |node, &input| cut_inputs(node).get(input))
                .ok_or_else(changed)
        };
        let start = match follow(route)? {
            Node::Source(source) => {
                let table = slice(source.table.clone(), &self.stage.bounds, self.task)
                    .ok_or_else(changed)?;
                let (location, origin, positions) =
                    (source.location.clone(), source.origin.clone(), source.positions.clone());
                Source { table, location, origin, positions, starts: Vec::new() }
            }
            Node::Transform(grouping) => {
                let records = shuffle::merged(grouping.clone(), shuffled, &self.call);
                if route.is_empty() {
                    return self.finish(records, give).await;
                }
                Spooled::source(records).await?
            }
            _ => return Err(changed()),
        };
        let (above, below) = route.split_at(feeds.unwrap_or(0).min(route.len()));
        match replaced(follow(above)?, below, Node::Source(start.into())).ok_or_else(changed)? {
            Node::Transform(grouping) if feeds.is_some() => self.fold(grouping, give).await,
            tree => self.finish(read_tree(&tree, Query::default(), &self.call), give).await,
        }
    }

    async fn fold(&self, node: Arc<TransformNode>, give: Give<'_>) -> Result<(), JobError> {
        let mut records = read_tree(&node.input, node.input_query(), &self.call);
        let rank = i64::from(self.rank) << 31;
        let mut folder =
            Folder { node, memory: self.call.memory, rank, groups: Default::default(), bytes: 0 };
        let mut scatter = |partials: Vec<Object>| {
            let mut parts = BTreeMap::<_, Vec<_>>::new();
            partials.into_iter().for_each(|it| {
                parts.entry(shuffle::partition_of(&it, self.partitions)).or_default().push(it)
            });
            parts.into_iter().try_for_each(|(partition, part)| give(partition, &encode(&part)?))
        };
        while let Some(batch) = records.try_next().await? {
            scatter(folder.fold(batch)?)?;
        }
        scatter(folder.drain())
    }

    async fn finish(&self, mut records: Records, give: Give<'_>) -> Result<(), JobError> {
        let Some(step) = self.step else {
            while let Some(batch) = records.try_next().await? {
                give(0, &encode(&batch)?)?;
            }
            return Ok(());
        };
        let writer = &step.writer(false).await?;
        let tasks = records.map_ok(|batch| {
            let (mut batcher, merge) =
                (Batcher::default(), |new| Action::Merge { old: None, new: Some(new) });
            let full = batcher.extend(batch.into_iter().map(|record| writer.task(record, merge)));
            stream::iter(full.into_iter().chain(batcher.rest()).map(Ok::<_, JobError>))
        });
        let writes = tasks
            .err_into::<JobError>()
            .try_flatten()
            .map_ok(|tasks| writer.write(tasks, &|_| Ok(())));
        let mut outcomes = writes.try_buffer_unordered(LANES);
        while let Some(written) = outcomes.try_next().await? {
            let rejections =
                written.rejections.into_iter().map(|(_, rejection)| rejection).collect();
            give(
                0,
                &serde_json::to_vec(&Report { counts: written.counts, rejections })
                    .unwrap_or_default(),
            )?;
        }
        Ok(())
    }
}

fn changed() -> JobError {
    JobError::Unsupported("an input has lost its key since the job was planned".into())
}

/// The tree with `start` at the end of the route, and no other branch of the unions on the way.
fn replaced(node: &Node, route: &[usize], start: Node) -> Option<Node> {
    let Some((&first, rest)) = route.split_first() else { return Some(start) };
    let input = replaced(cut_inputs(node).get(first)?, rest, start)?;
    Some(match node {
        Node::Source(_) | Node::Union(_) => input,
        Node::Transform(it) => Node::Transform(
            TransformNode {
                view: it.view.clone(),
                transformation: it.transformation.clone(),
                input,
            }
            .into(),
        ),
        Node::Join(it) => {
            let (view, right, predicate) =
                (it.view.clone(), it.right.clone(), it.predicate.clone());
            Node::Join(JoinNode { view, left: input, right, predicate, kind: it.kind }.into())
        }
        Node::Reread(it) => {
            let (view, served_at, location) =
                (it.view.clone(), it.served_at.clone(), it.location.clone());
            Node::Reread(Reread { view, input, served_at, location }.into())
        }
    })
}

fn encode(records: &[Object]) -> Result<Vec<u8>, JobError> {
    let (mut blob, records) = (Vec::new(), records.iter().map(packed).collect::<Value>());
    bson::encode(&object! { "records" => records }, &mut blob)
        .map_err(|it| JobError::Unsupported(it.to_string()))?;
    Ok(blob)
}

pub fn decode(blob: Bytes) -> Result<Vec<Object>, ReadError> {
    let blob = bson::decode(blob).map_err(|error| ReadError::Spill(error.to_string()))?;
    Ok(list(&blob, "records").iter().filter_map(unpacked).collect())
}

/// The finished groups of a partition. A plan may read them more than once.
struct Spooled(Mutex<Spool>);

const SHUFFLE: &str = "shuffle";

impl Spooled {
    async fn source(mut records: Records) -> Result<Source, ReadError> {
        let mut spool = Spool::default();
        while let Some(batch) = records.try_next().await? {
            for record in batch {
                spool.push(record).await?;
            }
        }
        Ok(Source {
            table: Arc::new(Self(spool.into())),
            location: Location::Json(JsonFile { path: SHUFFLE.into() }),
            origin: Origin { name: SHUFFLE.into(), caps: Vec::new() },
            positions: Default::default(),
            starts: Vec::new(),
        })
    }
}

#[async_trait]
impl Table for Spooled {
    fn describe(&self, _: &Request) -> String {
        SHUFFLE.into()
    }

    async fn read(&self, _: Request) -> Result<Batches, SourceError> {
        let failed = |error: ReadError| SourceFault::BadData(error.to_string()).of(&SHUFFLE.into());
        Ok(self.0.lock().await.records().await.map_err(failed)?.map_err(failed).boxed())
    }
}
