//! Estimates a step's sums, counts and means from a random sample of one input.
//!
//! The step runs with each record standing for its share of the input. The margins come from a
//! jackknife: it runs again with each of a few parts of the sample left out, and the spread of those
//! results gives the standard error. So any expression over such aggregates gets a margin.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use futures::TryStreamExt;
use notaql_language::{Mapping, Transformation};
use notaql_model::{Key, Name, Object, Path, Query, Value};
use notaql_runtime::{Call, ReadError, Relation};

use super::{Drawn, Extent, Job, Step};

const PARTS: usize = 20;
/// Student's t for 95% and `PARTS - 1` degrees of freedom.
const T: f64 = 2.093;
const LEAST_RECORDS: usize = 5 * PARTS;
/// A fan-out could make many more than there are records.
const MOST_GROUPS: u64 = 50_000;

/// Half the width of a 95% interval, by the JSON pointer of each estimate in a record. There is none
/// where too few sampled records are behind it.
pub type Margins = BTreeMap<String, Option<f64>>;

pub struct Estimator<'a> {
    job: &'a Job,
    step: &'a Step,
    samples: &'a [Drawn],
    /// Of the one input that is not whole.
    index: usize,
    population: f64,
}

impl<'a> Estimator<'a> {
    /// Nothing if the samples allow no estimate.
    pub fn new(job: &'a Job, step: &'a Step, samples: &'a [Drawn]) -> Option<Self> {
        let cut = step.inputs.iter().filter(|&&index| samples[index].extent != Extent::Whole);
        let [&index] = Vec::from_iter(cut)[..] else { return None };
        let Extent::Random { of } = samples[index].extent else { return None };
        let transformation = &step.transformation;
        let is_sound = samples[index].records.len() >= LEAST_RECORDS
            && transformation.mappings.iter().any(Mapping::can_be_estimated)
            && transformation.weighted(1.0).is_some()
            && job.script.is_drawn_from(&transformation.input, index);
        is_sound.then_some(Self { job, step, samples, index, population: of as f64 })
    }

    /// The first `limit` records, and the margins of each.
    pub async fn run(
        &self,
        limit: u64,
        call: &Call,
    ) -> Result<(Vec<Object>, Vec<Margins>), ReadError> {
        let records = self.without(None, limit, call).await?;
        let estimates = Vec::from_iter(records.iter().map(|record| self.estimates(record)));
        let mut others =
            Vec::from_iter(estimates.iter().map(|paths| vec![Vec::new(); paths.len()]));
        for part in 0..PARTS {
            let output = self.without(Some(part), MOST_GROUPS, call).await?;
            let by_key = HashMap::<_, _>::from_iter(
                output.into_iter().map(|it| (self.key(&it), Value::from(it))),
            );
            for ((record, paths), others) in records.iter().zip(&estimates).zip(&mut others) {
                let Some(other) = by_key.get(&self.key(record)) else { continue };
                for (path, values) in paths.iter().zip(others) {
                    values.extend(path.follow(other).and_then(number));
                }
            }
        }
        let margins = estimates.iter().zip(others).map(|(paths, others)| {
            paths.iter().map(pointer).zip(others.iter().map(|it| self.margin(it))).collect()
        });
        Ok((records, margins.collect()))
    }

    async fn without(
        &self,
        part: Option<usize>,
        limit: u64,
        call: &Call,
    ) -> Result<Vec<Object>, ReadError> {
        let Self { job, step, samples, index, population } = *self;
        let all = samples[index].records.iter().zip((0..PARTS).cycle());
        let records =
            Arc::from_iter(all.filter(|(_, own)| Some(*own) != part).map(|(it, _)| it.clone()));
        let weighted = step.transformation.weighted(population / records.len() as f64);
        let mut bindings = Vec::from_iter(samples.iter().map(Drawn::binding));
        bindings[index] = Drawn { records, ..samples[index].clone() }.binding();
        let relation = weighted.and_then(|weighted| {
            Relation::new(job.name.clone(), job.script.clone(), weighted.into(), bindings, true)
                .ok()
        });
        let Some(relation) = relation else { return Ok(Vec::new()) };
        relation
            .read(Query { limit: Some(limit), ..Query::default() }, call)
            .await?
            .try_concat()
            .await
    }

    fn key(&self, record: &Object) -> Option<Key> {
        record.get(&self.step.transformation.key.as_ref()?.name).cloned().map(Key)
    }

    /// Where the record has one.
    fn estimates(&self, record: &Object) -> Vec<Path> {
        let (mut found, mut unseen) = (Vec::new(), vec![(Path::default(), record)]);
        while let Some((path, object)) = unseen.pop() {
            for (name, value) in object.iter() {
                let path = path.join(std::slice::from_ref(name));
                match value.as_object() {
                    Some(inner) => unseen.push((path, inner)),
                    None if number(value).is_some()
                        && is_estimated(&self.step.transformation, &path.0) =>
                    {
                        found.push(path)
                    }
                    None => {}
                }
            }
        }
        found
    }

    fn margin(&self, others: &[f64]) -> Option<f64> {
        let (parts, sampled) = (PARTS as f64, self.samples[self.index].records.len() as f64);
        let mean = others.iter().sum::<f64>() / parts;
        let squares: f64 = others.iter().map(|value| (value - mean).powi(2)).sum();
        let variance = (parts - 1.0) / parts * squares * (1.0 - sampled / self.population);
        Some(T * variance.sqrt()).filter(|margin| others.len() == PARTS && margin.is_finite())
    }
}

/// A mapping that names the place outranks those that compute a name.
fn is_estimated(transformation: &Transformation, place: &[Name]) -> bool {
    let writes = |mapping: &&Mapping| {
        let mut steps = mapping.target.iter().zip(place);
        !mapping.target.is_empty()
            && steps.all(|(segment, name)| segment.name().is_none_or(|it| it == name))
    };
    let (computed, named): (Vec<_>, Vec<_>) =
        transformation.mappings.iter().filter(writes).partition(|it| it.is_computed());
    let writers = if named.is_empty() { computed } else { named };
    let is_key = transformation.key.as_ref().is_some_and(|key| place == [key.name.clone()]);
    !is_key && !writers.is_empty() && writers.into_iter().all(Mapping::can_be_estimated)
}

/// Redis and HBase views serve numbers as text.
fn number(value: &Value) -> Option<f64> {
    value.as_number().map(|it| it.to_f64()).or_else(|| value.as_str()?.parse().ok())
}

fn pointer(path: &Path) -> String {
    path.0.iter().map(|name| format!("/{}", name.replace('~', "~0").replace('/', "~1"))).collect()
}
