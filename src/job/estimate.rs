//! Estimates a step's sums, counts and means from a random sample of one input.
//!
//! The step runs with each record standing for its share of the input. The margins come from a
//! jackknife: it runs again with each of a few parts of the sample left out, and the spread of those
//! results gives the standard error. So any expression over such aggregates gets a margin.

use std::{collections::HashMap, sync::Arc};

use futures::TryStreamExt;
use notaql_language::{Basis, Sampling, Transformation};
use notaql_model::{Key, Object, Query, Value};
use notaql_runtime::{Call, ReadError, Relation};

use super::{
    Drawn, Extent, Job, Step,
    marks::{Margins, places, pointer},
};

const PARTS: usize = 20;
/// Student's t for 95% and `PARTS - 1` degrees of freedom.
const T: f64 = 2.093;
const LEAST_RECORDS: usize = 5 * PARTS;
/// A fan-out could make many more than there are records.
const MOST_GROUPS: u64 = 50_000;

pub struct Estimator<'a> {
    job: &'a Job,
    step: &'a Step,
    samples: &'a [Drawn],
    sampling: &'a Sampling<'a>,
    /// Of the one input that is not whole.
    index: usize,
    population: f64,
}

impl<'a> Estimator<'a> {
    /// Nothing if the samples allow no estimate.
    pub async fn new(
        job: &'a Job,
        step: &'a Step,
        samples: &'a [Drawn],
        sampling: &'a Sampling<'a>,
        call: &Call,
    ) -> Result<Option<Self>, ReadError> {
        let cut = step.inputs.iter().filter(|&&index| samples[index].extent != Extent::Whole);
        let [&index] = Vec::from_iter(cut)[..] else { return Ok(None) };
        let Extent::Random { of } = samples[index].extent else { return Ok(None) };
        let estimator = Self { job, step, samples, sampling, index, population: of as f64 };
        let is_sound = samples[index].records.len() >= LEAST_RECORDS
            && sampling.can_be_estimated()
            && estimator.has_shared_groups(call).await?;
        Ok(is_sound.then_some(estimator))
    }

    /// Whether the halves of the sample share a group. If not, the key may be unique though no
    /// store says so, and a record's own sums must not be scaled.
    async fn has_shared_groups(&self, call: &Call) -> Result<bool, ReadError> {
        let groups = async |parts: std::ops::Range<usize>| {
            let relation = self.relation(|part| parts.contains(&part), false)?;
            relation.count(Query::default(), call).await
        };
        Ok(groups(0..PARTS / 2).await? + groups(PARTS / 2..PARTS).await? > groups(0..PARTS).await?)
    }

    /// The first `limit` records, and the margins of each.
    pub async fn run(
        &self,
        limit: u64,
        call: &Call,
    ) -> Result<(Vec<Object>, Vec<Margins>), ReadError> {
        let records = first(&self.relation(|_| true, true)?, limit, call).await?;
        let groups = Vec::from_iter(records.iter().map(|record| self.group(record)));
        let mut estimates = Vec::from_iter(records.iter().map(|record| {
            let scaled = places(record).into_iter().filter_map(|(path, _)| {
                let basis = self.sampling.basis(&path.0);
                matches!(basis, Basis::Estimable | Basis::Mixed).then(|| (path, basis, Vec::new()))
            });
            Vec::from_iter(scaled)
        }));
        for left_out in 0..PARTS {
            let relation = self.relation(|part| part != left_out, false)?;
            let mut by_group = HashMap::new();
            for record in first(&relation, MOST_GROUPS, call).await? {
                // Groups that only `OUT._` tells apart cannot be matched.
                let entry = by_group.entry(self.group(&record));
                entry.and_modify(|it| *it = None).or_insert(Some(Value::from(record)));
            }
            for (group, estimates) in groups.iter().zip(&mut estimates) {
                let Some(Some(other)) = by_group.get(group) else { continue };
                for (path, _, others) in estimates.iter_mut().filter(|it| it.1 == Basis::Estimable)
                {
                    others.extend(path.follow(other).and_then(number));
                }
            }
        }
        let margins = estimates.iter().map(|estimates| {
            estimates.iter().map(|(path, _, others)| (pointer(path), self.margin(others))).collect()
        });
        Ok((records, margins.collect()))
    }

    /// The step over some parts of the sample, which stand for all of the input.
    fn relation(
        &self,
        has_part: impl Fn(usize) -> bool,
        applies_out_filter: bool,
    ) -> Result<Relation, ReadError> {
        let Self { job, samples, sampling, index, population, .. } = *self;
        let all = samples[index].records.iter().zip((0..PARTS).cycle());
        let records = Arc::from_iter(all.filter(|it| has_part(it.1)).map(|(it, _)| it.clone()));
        let weighted = sampling.weighted(population / records.len() as f64);
        let mut bindings = Vec::from_iter(samples.iter().map(Drawn::binding));
        bindings[index] = Drawn { records, ..samples[index].clone() }.binding();
        let relation = weighted.and_then(|weighted| {
            let out_filter = weighted.out_filter.filter(|_| applies_out_filter);
            let weighted = Transformation { out_filter, ..weighted }.into();
            Relation::new(job.name.clone(), job.script.clone(), weighted, bindings, true).ok()
        });
        relation.ok_or_else(|| ReadError::Unavailable {
            view: job.name.clone(),
            state: "cannot be estimated".into(),
        })
    }

    /// What tells a record from the others: its key or, with none, all that is no aggregate.
    fn group(&self, record: &Object) -> Vec<(String, Key)> {
        let key = self.step.transformation.key.as_ref();
        let parts = places(record).into_iter().filter(|(path, _)| match key {
            Some(key) => path.0.first() == Some(&key.name),
            None => self.sampling.basis(&path.0) == Basis::Exact,
        });
        parts.map(|(path, value)| (pointer(&path), Key(value.clone()))).collect()
    }

    fn margin(&self, others: &[f64]) -> Option<f64> {
        let (parts, sampled) = (PARTS as f64, self.samples[self.index].records.len() as f64);
        let mean = others.iter().sum::<f64>() / parts;
        let squares: f64 = others.iter().map(|value| (value - mean).powi(2)).sum();
        let variance = (parts - 1.0) / parts * squares * (1.0 - sampled / self.population);
        Some(T * variance.sqrt()).filter(|margin| others.len() == PARTS && margin.is_finite())
    }
}

async fn first(relation: &Relation, limit: u64, call: &Call) -> Result<Vec<Object>, ReadError> {
    relation.read(Query { limit: Some(limit), ..Query::default() }, call).await?.try_concat().await
}

/// Redis and HBase views serve numbers as text.
fn number(value: &Value) -> Option<f64> {
    value.as_number().map(|it| it.to_f64()).or_else(|| value.as_str()?.parse().ok())
}
