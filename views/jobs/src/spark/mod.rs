//! A step, cut into stages that run on many machines. Spark starts the [`Worker`]s and carries
//! bytes between them. It knows nothing of NotaQL.
//!
//! A stage starts at a range of one source, or at a partition of a shuffle, and runs up the tree to
//! the next grouping. There it folds its records into partial groups, which are shuffled by key. The
//! right side of a join is not cut: each worker looks up what it needs of it.

mod shuffle;
mod slice;
mod worker;

use futures::{FutureExt, future::BoxFuture};
use notaql_planner::Node;
use serde::{Deserialize, Serialize};

pub use self::worker::{Report, Worker, decode};
use crate::{JobError, Step, plan::Manner};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// Which input to take at each step, from the root to where the stage starts.
    route: Vec<usize>,
    /// How far along the route the grouping is that it feeds. Without one, it gives the result.
    feeds: Option<usize>,
    /// Where the source's ranges meet, as BSON.
    bounds: Vec<u8>,
    pub tasks: usize,
    /// Those whose shuffle it starts at. It has a task for each partition.
    pub inputs: Vec<Stage>,
}

/// The last stages of a tree, whose outputs together are the result.
pub async fn stages(tree: &Node, partitions: usize) -> Result<Vec<Stage>, JobError> {
    stages_at(tree, Vec::new(), None, partitions).await
}

fn stages_at(
    node: &Node,
    route: Vec<usize>,
    feeds: Option<usize>,
    partitions: usize,
) -> BoxFuture<'_, Result<Vec<Stage>, JobError>> {
    async move {
        let onward = |input: usize| [&route[..], &[input]].concat();
        match node {
            Node::Source(source) => {
                let (bounds, tasks) = slice::bounds(&*source.table, partitions).await?;
                Ok(vec![Stage { route, feeds, bounds, tasks, inputs: Vec::new() }])
            }
            Node::Transform(transform) if transform.groups() => {
                let inputs =
                    stages_at(&transform.input, onward(0), Some(route.len()), partitions).await?;
                Ok(vec![Stage { route, feeds, bounds: Vec::new(), tasks: partitions, inputs }])
            }
            _ => {
                let mut stages = Vec::new();
                for (input, node) in cut_inputs(node).iter().enumerate() {
                    stages.extend(stages_at(node, onward(input), feeds, partitions).await?);
                }
                Ok(stages)
            }
        }
    }
    .boxed()
}

/// The inputs whose parts give parts of the node's output.
fn cut_inputs(node: &Node) -> &[Node] {
    use std::slice::from_ref;
    match node {
        Node::Source(_) => &[],
        Node::Transform(transform) => from_ref(&transform.input),
        Node::Union(branches) => branches,
        Node::Join(join) => from_ref(&join.left),
        Node::Reread(reread) => from_ref(&reread.input),
    }
}

impl Step {
    /// Says whether workers can write its records, as they can if writing one twice does no harm.
    /// The target is then made ready for them.
    pub async fn prepare_for_workers(&self) -> Result<bool, JobError> {
        let (writer, has_key) =
            (self.writer(false).await?, self.relation.transformation().key.is_some());
        // Two sources may be one server.
        let may_be_read =
            self.relation.store_inputs().iter().any(|(_, input)| input.overlaps(&self.reach()));
        if may_be_read
            || !has_key
            || writer.key.is_empty()
            || self.manner(&writer.key) != Manner::Merge
        {
            return Ok(false);
        }
        self.establish(writer).await.map(|_| true)
    }
}
