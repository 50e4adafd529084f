//! Ranges of a table's key.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use notaql_model::{Bound, Filter, Kind, Path, Projection, Test, Value, bson, object};
use notaql_source::{Batches, Grade, Request, SourceError, Table, UniqueKey};

use crate::{JobError, frames::list};

const SAMPLES_PER_RANGE: usize = 50;

/// Gives the keys at which the ranges meet, as BSON, and the number of slices that they make.
pub(super) async fn bounds(table: &dyn Table, ranges: usize) -> Result<(Vec<u8>, usize), JobError> {
    let mut keys = sample(table, ranges * SAMPLES_PER_RANGE).await?;
    keys.sort_by(Value::order);
    // A range holds values of one kind.
    let kind = keys.get(keys.len() / 2).map(Value::kind).filter(|kind| *kind != Kind::Object);
    keys.retain(|key| Some(key.kind()) == kind && !key.as_number().is_some_and(|it| it.is_nan()));
    let mut bounds =
        Vec::from_iter((1..ranges).filter_map(|at| keys.get(at * keys.len() / ranges).cloned()));
    bounds.dedup_by(|a, b| a.equals(b));
    let (mut encoded, slices) = (Vec::new(), filters(&Path::default(), &bounds).len());
    bson::encode(&object! { "bounds" => bounds }, &mut encoded)
        .map_err(|it| JobError::Unsupported(it.to_string()))?;
    Ok((encoded, slices))
}

fn first_key_part(table: &dyn Table) -> Option<Path> {
    table.unique_key()?.parts.first().cloned().map(Path::attribute)
}

/// Where the store cannot draw keys, all of them pass by.
async fn sample(table: &dyn Table, count: usize) -> Result<Vec<Value>, SourceError> {
    let Some(path) = first_key_part(table) else { return Ok(Vec::new()) };
    if let Some(keys) = table.random_keys(count).await? {
        return Ok(keys);
    }
    let mut all =
        table.read(Request { projection: Projection::of(&path), ..Request::default() }).await?;
    let (mut kept, mut seen) = (Vec::new(), 0);
    while let Some(batch) = all.try_next().await? {
        for key in
            batch.into_iter().filter_map(|record| path.follow(&record.into()).map(Value::detached))
        {
            seen += 1;
            if kept.len() < count {
                kept.push(key);
            } else if let Some(slot) = kept.get_mut(fastrand::usize(..seen)) {
                *slot = key;
            }
        }
    }
    Ok(kept)
}

/// Each record passes exactly one. The last takes the keys of other kinds.
fn filters(key: &Path, bounds: &[Value]) -> Vec<Filter> {
    let Some(first) = bounds.first() else { return vec![Filter::TRUE] };
    let side =
        |bound, value: &Value| Filter::strict(key.clone(), Test::Compare(bound, value.clone()));
    let range = |at: usize| {
        let from = at.checked_sub(1).map(|before| side(Bound::AtLeast, &bounds[before]));
        Filter::all(from.into_iter().chain(bounds.get(at).map(|to| side(Bound::Less, to))))
    };
    let others =
        Filter::all([Bound::Less, Bound::AtLeast].map(|bound| side(bound, first).negated()));
    (0..=bounds.len()).map(range).chain([others]).collect()
}

/// Gives nothing if the table no longer has the key that the bounds are of.
pub(super) fn slice(table: Arc<dyn Table>, bounds: &[u8], index: usize) -> Option<Arc<dyn Table>> {
    let bounds = bson::decode(bounds.to_vec().into()).ok()?;
    match list(&bounds, "bounds") {
        [] => Some(table),
        bounds => {
            let range = filters(&first_key_part(&*table)?, bounds).into_iter().nth(index)?;
            Some(Arc::new(Slice { table, range }))
        }
    }
}

struct Slice {
    table: Arc<dyn Table>,
    range: Filter,
}

#[async_trait]
impl Table for Slice {
    fn unique_key(&self) -> Option<UniqueKey> {
        self.table.unique_key()
    }

    fn grade(&self, conjunct: &Filter) -> Grade {
        self.table.grade(conjunct)
    }

    fn describe(&self, request: &Request) -> String {
        format!("{} where {}", self.table.describe(request), self.range)
    }

    async fn read(&self, request: Request) -> Result<Batches, SourceError> {
        let sent =
            self.range.conjuncts().iter().filter(|it| self.table.grade(it) != Grade::Unsupported);
        let filter = Filter::all(sent.cloned().chain([request.filter]));
        let (range, projection) = (self.range.clone(), request.projection + self.range.reads());
        let batches =
            self.table.read(Request { filter, projection, limit: None, ..request }).await?;
        let within = batches.map_ok(move |mut batch| {
            batch.retain(|record| range.matches(&record.clone().into()));
            batch
        });
        Ok(within.boxed())
    }
}
