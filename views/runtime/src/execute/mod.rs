//! Runs a plan. Every operator is a lazy stream, so a slow client holds its sources back.

mod candidates;
mod group;
mod join;
mod meter;
mod runs;
mod transform;

use futures::{StreamExt, TryStreamExt, stream};
use notaql_language::reread_served;
use notaql_model::Query;
use notaql_planner::{Node, Plan, Read};

pub use meter::{Meter, SourceReads};

use crate::{
    Call, ReadError, Records,
    operators::{count, deferred, filter_map, peeked, read_ahead, sort, window},
    reading::Tap,
};

/// What the operators of one read share.
#[derive(Clone)]
pub struct Executor {
    pub call: Call,
}

/// Answers a query on a tree that no relation stands for.
pub fn read_tree(tree: &Node, query: Query, call: &Call) -> Records {
    Executor { call: call.clone() }.run(notaql_planner::plan(tree, query))
}

impl Executor {
    pub fn run(&self, plan: Plan) -> Records {
        match plan {
            Plan::Nothing => stream::empty().boxed(),
            Plan::Read(read) => self.read(read),
            Plan::Transform(transform) => transform::run(self, *transform),
            Plan::Candidates(candidates) => candidates::run(self.clone(), *candidates),
            Plan::Choice(choice) => {
                let executor = self.clone();
                deferred(async move {
                    let has_exception = count(executor.run(choice.exceptions)).await? > 0;
                    Ok(executor.run(if has_exception {
                        choice.otherwise
                    } else {
                        choice.preferred
                    }))
                })
            }
            Plan::Join(join) => join::run(self.clone(), *join),
            Plan::Union(branches) => {
                // All branches start at once, and come out in order.
                let count = branches.len();
                let started: Vec<_> =
                    branches.into_iter().map(|branch| peeked(self.run(branch))).collect();
                stream::iter(started).buffered(count).try_flatten().boxed()
            }
            Plan::Pairs(input, join) => filter_map(self.run(*input), move |pair| {
                let holds = join.predicate.holds(&pair.clone().into());
                Ok(holds.map_err(ReadError::in_view(&join.view))?.then_some(pair))
            }),
            Plan::Reread(input, node) => filter_map(self.run(*input), move |record| {
                reread_served(record, &node.served_at, &node.location)
                    .map_err(ReadError::in_view(&node.view))
            }),
            Plan::Filter { input, filter, .. } => filter_map(self.run(*input), move |record| {
                Ok(filter.matches(&record.clone().into()).then_some(record))
            }),
            Plan::Residual(input, residual) => filter_map(self.run(*input), move |record| {
                Ok(residual.matches(&record)?.then_some(record))
            }),
            Plan::Sort { input, keys, keep } => sort(self.run(*input), keys, keep, &self.call),
            Plan::Window { input, skip, limit } => window(self.run(*input), skip, limit),
        }
    }

    fn read(&self, read: Read) -> Records {
        let call = self.call.clone();
        deferred(async move {
            let meter = call.meter.clone().map(|meter| (meter, read.source.location.clone()));
            let records = read_ahead(Tap::read(read, &call).await?);
            Ok(match meter {
                Some((meter, location)) => meter.watch(&location, records),
                None => records,
            })
        })
    }
}
