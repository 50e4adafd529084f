//! Joins a block of the driver's records at a time: the block is hashed, and the other side, or the
//! part of it that has the block's keys, is streamed past it.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, future::try_join, stream, stream::Fuse};
use notaql_language::{Join, JoinKind, expr::Expr};
use notaql_model::{Key, Object, Value, object};
use notaql_planner::JoinPlan;

use super::Executor;
use crate::{
    ReadError, Records, Share,
    operators::{BATCH, Spool, batches, peeked},
};

/// The most keys that one lookup asks for.
const MAX_KEYS: usize = 20_000;

struct Joiner {
    executor: Executor,
    share: Share,
    plan: JoinPlan,
    driver: Fuse<Records>,
    /// How many records the next block should hold, memory allowing.
    block_size: usize,
    block: Option<Block>,
    /// The whole other side, once it has been read and will be needed again.
    spooled: Option<Spool>,
}

#[derive(Default)]
struct Block {
    records: Vec<Object>,
    by_key: HashMap<Key, Vec<usize>, foldhash::fast::RandomState>,
    is_paired: Vec<bool>,
    others: Option<Records>,
    /// Takes what `others` gives.
    spool: Option<Spool>,
}

pub fn run(executor: Executor, plan: JoinPlan) -> Records {
    let driver = executor.run(plan.driver.clone()).fuse();
    // The first lookup does not wait for more records, so that a small limit reads little.
    let block_size = if plan.lookup.is_some() { 1 } else { usize::MAX };
    let share = executor.call.share();
    let joiner = Joiner { executor, share, plan, driver, block_size, block: None, spooled: None };
    let runs = stream::try_unfold(joiner, async |mut joiner| {
        Ok::<_, ReadError>(
            joiner.next_pairs().await?.map(|pairs| (batches(pairs.into_iter().map(Ok)), joiner)),
        )
    });
    runs.try_flatten().boxed()
}

impl Joiner {
    /// Pairs in the driver's order, as far as memory allows.
    async fn next_pairs(&mut self) -> Result<Option<Vec<Object>>, ReadError> {
        let mut block = match self.block.take() {
            Some(block) => block,
            None => self.next_block().await?,
        };
        let Some(mut others) = block.others.take() else { return Ok(None) };
        let (mut pairs, mut bytes) = (Vec::new(), 0);
        let room = if self.block_size < usize::MAX { 16 * BATCH } else { usize::MAX };
        let is_done = loop {
            if pairs.len() >= room || bytes > self.share.bytes() / 3 {
                break false;
            }
            let Some(batch) = others.try_next().await? else { break true };
            for other in batch {
                let before = pairs.len();
                self.pair_up(&mut block, &other, &mut pairs)?;
                if pairs.len() > before {
                    bytes += other.footprint() + (pairs.len() - before) * 4 * size_of::<Value>();
                }
                if let Some(spool) = &mut block.spool {
                    spool.push(other).await?;
                }
            }
        };
        if !is_done {
            self.block = Some(Block { others: Some(others), ..block });
        } else {
            self.spooled = self.spooled.take().or(block.spool);
            let unpaired =
                block.records.into_iter().enumerate().filter(|(index, _)| !block.is_paired[*index]);
            let kept = unpaired.filter(|_| self.plan.kind == JoinKind::Left);
            pairs.extend(kept.map(|(index, left)| (index, object! { Join::LEFT => left })));
        }
        pairs.sort_by_key(|(index, _)| *index);
        Ok(Some(pairs.into_iter().map(|(_, pair)| pair).collect()))
    }

    /// A block with no `others` is the end.
    async fn next_block(&mut self) -> Result<Block, ReadError> {
        if self.driver.is_done() {
            return Ok(Block::default());
        }
        let reads_at_once = self.plan.lookup.is_none() && self.spooled.is_none();
        let whole = reads_at_once.then(|| self.executor.run(self.plan.other.clone()));
        let start_other = async {
            Ok(match whole {
                Some(whole) => Some(peeked(whole).await?),
                None => None,
            })
        };
        let ((records, is_last), whole) = try_join(self.take_records(), start_other).await?;
        let mut block =
            Block { is_paired: vec![false; records.len()], records, ..Block::default() };
        if block.records.is_empty() {
            return Ok(block);
        }
        if let Some(keys) = &self.plan.keys {
            for (index, record) in block.records.iter().enumerate() {
                for key in self.keys_of(&keys.driver, self.plan.driver_is_left, record)? {
                    block.by_key.entry(key).or_default().push(index);
                }
            }
        }
        let lookup = self
            .plan
            .lookup
            .as_ref()
            .filter(|_| block.by_key.len() <= MAX_KEYS && self.spooled.is_none());
        block.others = Some(match (lookup, &mut self.spooled) {
            (Some(lookup), _) => {
                let plan =
                    lookup.records(block.by_key.keys().map(|Key(key)| key.clone()).collect());
                // Without an index each lookup costs a scan, so they had better be few.
                self.block_size = if plan.scans() {
                    usize::MAX
                } else {
                    self.block_size.saturating_mul(4).clamp(BATCH, 8 * BATCH)
                };
                self.executor.run(plan)
            }
            (None, Some(spooled)) => spooled.records().await?,
            (None, None) => {
                block.spool = (!is_last).then(Spool::default);
                whole.unwrap_or_else(|| self.executor.run(self.plan.other.clone()))
            }
        });
        Ok(block)
    }

    /// The next records of the driver, and whether they are known to be its last. They, their keys
    /// and their pairs each get a third of the memory.
    async fn take_records(&mut self) -> Result<(Vec<Object>, bool), ReadError> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while records.len() < self.block_size && bytes <= self.share.bytes() / 3 {
            let Some(batch) = self.driver.try_next().await? else { return Ok((records, true)) };
            bytes += batch.iter().map(Object::footprint).sum::<usize>();
            records.extend(batch);
        }
        Ok((records, false))
    }

    fn keys_of(&self, key: &Expr, is_left: bool, record: &Object) -> Result<Vec<Key>, ReadError> {
        let side = object! { if is_left { Join::LEFT } else { Join::RIGHT } => record.clone() };
        let keys = key.values(&side.into()).map_err(ReadError::in_view(&self.plan.node.view))?;
        let is_whole = |key: &Value| self.plan.keys.as_ref().is_none_or(|it| it.is_whole(key));
        Ok(keys.into_iter().filter(is_whole).map(Key).collect())
    }

    /// Adds the pairs of one record of the other side, each with its place in the block.
    fn pair_up(
        &self,
        block: &mut Block,
        other: &Object,
        pairs: &mut Vec<(usize, Object)>,
    ) -> Result<(), ReadError> {
        let mut candidates: Vec<usize> = match &self.plan.keys {
            Some(keys) => {
                let keys = self.keys_of(&keys.other, !self.plan.driver_is_left, other)?;
                keys.iter().filter_map(|key| block.by_key.get(key)).flatten().copied().collect()
            }
            None => (0..block.records.len()).collect(),
        };
        // Two records pair once, however many keys they share.
        candidates.sort_unstable();
        candidates.dedup();
        for index in candidates {
            let (driver, other) = (block.records[index].clone(), other.clone());
            let (left, right) =
                if self.plan.driver_is_left { (driver, other) } else { (other, driver) };
            let pair = object! { Join::LEFT => left, Join::RIGHT => right };
            let holds = self.plan.node.predicate.holds(&pair.clone().into());
            if holds.map_err(ReadError::in_view(&self.plan.node.view))? {
                block.is_paired[index] = true;
                pairs.push((index, pair));
            }
        }
        Ok(())
    }
}
