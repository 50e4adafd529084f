//! Samples of inputs for the console: all of a small one, and of a large one a random part.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use notaql_language::Endpoint;
use notaql_model::{Name, Object};
use notaql_runtime::{
    Binding, Limits,
    operators::{BATCH, spawned},
};
use notaql_source::{Batches, OneTable, Request, SourceError, Table};
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::sample::Sample;
use crate::lock;

const RECORDS: usize = 5000;
/// For a random sample. After that, the first records must do.
const PATIENCE: Duration = Duration::from_secs(5);
/// So that typing in the editor does not scan a large source again and again.
const KEPT_FOR: Duration = Duration::from_secs(60);
const KEPT: usize = 8;

#[derive(Clone)]
pub struct Drawn {
    /// In random order, if they are a random part.
    pub records: Arc<[Object]>,
    pub extent: Extent,
    /// The parts of the input's unique key, if it has one.
    pub key: Vec<Name>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Extent {
    Whole,
    Random { of: u64 },
    First,
}

/// How much a sample may ask of its source.
#[derive(Clone, Copy, PartialEq)]
pub struct Bounds {
    records: usize,
    /// Nothing if it may not go through the whole source.
    patience: Option<Duration>,
}

/// The latest samples of large inputs.
#[derive(Clone, Default)]
pub struct Draws(Arc<Mutex<Vec<Arc<Draw>>>>);

struct Draw {
    input: Sample,
    positions: BTreeSet<usize>,
    bounds: Bounds,
    drawn: Shared<BoxFuture<'static, Drawn>>,
}

impl Bounds {
    /// For each of this many inputs.
    pub fn within(limits: Limits, inputs: usize) -> Self {
        let patience = limits.deadline().map_or(PATIENCE, |it| PATIENCE.min(it / 2));
        match limits.max_records.filter(|&records| records > 0) {
            None => Self { records: RECORDS, patience: Some(patience) },
            // One more is read, to tell whether that was all.
            Some(all) => Self {
                records: (all as usize / inputs.max(1)).clamp(2, RECORDS + 1) - 1,
                patience: None,
            },
        }
    }
}

impl Draws {
    /// `positions` are as in a [`Request`].
    pub async fn of(
        &self,
        input: &Endpoint,
        binding: &Binding,
        positions: BTreeSet<usize>,
        bounds: Bounds,
    ) -> Result<Drawn, SourceError> {
        let input = Sample::of(input, binding);
        let find = |all: &[Arc<Draw>]| {
            let is_alike = |it: &&Arc<Draw>| {
                it.input.is_of_same_input(&input)
                    && it.positions == positions
                    && it.bounds == bounds
            };
            all.iter().find(is_alike).map(|it| it.drawn.clone())
        };
        input.check_exists().await?;
        let known = find(&lock(&self.0));
        if let Some(drawn) = known {
            return Ok(drawn.await);
        }
        let request = Request { positions: positions.clone(), ..Request::default() };
        let (records, is_cut) = input.first(bounds.records, request.clone()).await?;
        let first = Drawn {
            records: records.into(),
            extent: if is_cut { Extent::First } else { Extent::Whole },
            key: input.key().await?,
        };
        let Some(patience) = bounds.patience.filter(|_| is_cut) else { return Ok(first) };
        let drawn = {
            let mut all = lock(&self.0);
            find(&all).unwrap_or_else(|| {
                let random =
                    timeout(patience, at_random(input.clone(), first.records.len(), request));
                let drawn = spawned(async { random.await.ok().flatten().unwrap_or(first) })
                    .boxed()
                    .shared();
                let draw = Draw {
                    input: input.clone(),
                    positions: positions.clone(),
                    bounds,
                    drawn: drawn.clone(),
                };
                self.keep(&mut all, draw.into());
                drawn
            })
        };
        Ok(drawn.await)
    }

    fn keep(&self, all: &mut Vec<Arc<Draw>>, draw: Arc<Draw>) {
        let (draws, this) = (self.clone(), Arc::downgrade(&draw));
        all.insert(0, draw);
        all.truncate(KEPT);
        tokio::spawn(async move {
            sleep(KEPT_FOR).await;
            lock(&draws.0).retain(|it| Arc::as_ptr(it) != this.as_ptr());
        });
    }
}

/// Where the store cannot draw them, each record of a scan gets the same chance.
async fn at_random(input: Sample, count: usize, request: Request) -> Option<Drawn> {
    let by_store = match input.table().await.ok()? {
        Some(table) => table.draw(count).await.ok()?,
        None => None,
    };
    let (mut batches, all) = match by_store {
        Some((batches, all)) => (batches, Some(all)),
        None => (input.batches(request).await.ok()?, None),
    };
    let (mut records, mut seen, mut rng) = (Vec::new(), 0, fastrand::Rng::new());
    while let Some(batch) = batches.try_next().await.ok()? {
        for record in batch {
            seen += 1;
            if records.len() < count {
                records.push(record.detached());
            } else if let Some(place) = records.get_mut(rng.usize(..seen)) {
                *place = record.detached();
            }
        }
    }
    rng.shuffle(&mut records);
    let of = all.unwrap_or(0).max(seen as u64);
    Some(Drawn {
        records: records.into(),
        extent: Extent::Random { of },
        key: input.key().await.ok()?,
    })
}

impl Drawn {
    /// Stands in for the input that it is a sample of.
    pub(super) fn binding(&self) -> Binding {
        Binding::Store(OneTable::store(self.clone()))
    }
}

#[async_trait]
impl Table for Drawn {
    fn describe(&self, _: &Request) -> String {
        "a sample".into()
    }

    async fn read(&self, _: Request) -> Result<Batches, SourceError> {
        let batches = Vec::from_iter(self.records.chunks(BATCH).map(|batch| Ok(batch.to_vec())));
        Ok(stream::iter(batches).boxed())
    }
}
