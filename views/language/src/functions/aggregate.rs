use std::{cmp::Ordering, sync::Arc};

use indexmap::IndexSet;
use notaql_model::{Key, Name, Partial, Text, Value};

use super::{AggregateFunction, sum::Sum};
use crate::{Fault, fault::MAX_TEXT_BYTES};

#[derive(Clone, Debug)]
pub enum Aggregate {
    Sum,
    Avg,
    Min,
    Max,
    Count,
    CountDistinct,
    List,
    Set,
    First,
    Last,
    /// With its separator.
    Implode(Text),
    User(Name, Arc<dyn AggregateFunction>),
}

/// An aggregate part of the way through its values.
#[derive(Clone, Debug)]
pub struct Accumulator {
    aggregate: Aggregate,
    state: State,
}

#[derive(Clone, Debug)]
enum State {
    Sum(Box<Sum>),
    Count(i64),
    /// The best, first or last value so far, or the state of a user's aggregate.
    One(Option<Value>),
    All(Vec<Value>),
    Distinct(Box<IndexSet<Key>>),
}

impl Aggregate {
    pub(super) fn builtin() -> impl Iterator<Item = Self> {
        use Aggregate::*;
        [Sum, Avg, Min, Max, Count, CountDistinct, List, Set, First, Last, Implode(",".into())]
            .into_iter()
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Sum => "SUM",
            Self::Avg => "AVG",
            Self::Min => "MIN",
            Self::Max => "MAX",
            Self::Count => "COUNT",
            Self::CountDistinct => "COUNT_DISTINCT",
            Self::List => "LIST",
            Self::Set => "SET",
            Self::First => "FIRST",
            Self::Last => "LAST",
            Self::Implode(_) => "IMPLODE",
            Self::User(name, _) => name,
        }
    }

    /// Whether the same values can give another result in another order.
    pub fn minds_order(&self) -> bool {
        use Aggregate::*;
        !matches!(self, Sum | Avg | Min | Max | Count | CountDistinct)
    }

    pub(crate) fn start(&self) -> Result<Accumulator, Fault> {
        let state = match self {
            Self::Sum | Self::Avg => State::Sum(Box::default()),
            Self::Count => State::Count(0),
            Self::Min | Self::Max | Self::First | Self::Last => State::One(None),
            Self::List | Self::Implode(_) => State::All(Vec::new()),
            Self::Set | Self::CountDistinct => State::Distinct(Box::default()),
            Self::User(_, function) => State::One(Some(self.outcome(function.start())?)),
        };
        Ok(Accumulator { aggregate: self.clone(), state })
    }

    fn outcome<T>(&self, result: Result<T, String>) -> Result<T, Fault> {
        result.map_err(|message| Fault::Function { name: self.name().into(), message })
    }
}

impl Accumulator {
    /// Roughly the memory of one that holds no values.
    pub const FOOTPRINT: usize = size_of::<Self>() + size_of::<Sum>();

    /// Takes in values that a source has counted, summed or compared.
    pub fn merge(&mut self, partial: Partial) -> Result<usize, Fault> {
        match &mut self.state {
            State::Count(count) => *count = count.saturating_add_unsigned(partial.count),
            State::Sum(sum) => sum.merge(&partial),
            _ => return partial.values.into_iter().map(|(value, _)| self.update(value)).sum(),
        }
        Ok(0)
    }

    /// Gives roughly the bytes that the state grew by.
    pub fn update(&mut self, value: Value) -> Result<usize, Fault> {
        if value.is_null() && !matches!(self.aggregate, Aggregate::List) {
            return Ok(0);
        }
        match &mut self.state {
            State::Sum(sum) => sum.add(&value),
            State::Count(count) => *count += 1,
            State::One(kept @ None) => return Ok(kept.insert(value.detached()).footprint()),
            State::One(Some(kept)) => {
                let next = match (&self.aggregate, value.order(kept)) {
                    (Aggregate::Min, Ordering::Less)
                    | (Aggregate::Max, Ordering::Greater)
                    | (Aggregate::Last, _) => value.detached(),
                    (Aggregate::User(_, function), _) => {
                        self.aggregate.outcome(function.update(kept, &value))?
                    }
                    _ => return Ok(0),
                };
                let growth = next.footprint().saturating_sub(kept.footprint());
                *kept = next;
                return Ok(growth);
            }
            State::All(values) => return Ok(values.push_mut(value.detached()).footprint()),
            State::Distinct(values) => {
                let key = Key(value);
                if !values.contains(&key) {
                    values.insert(Key(key.0.detached()));
                    // The set has room to grow.
                    return Ok(size_of::<Key>() + key.0.footprint());
                }
            }
        }
        Ok(0)
    }

    /// Takes back a value that it was given. Says no if that cannot be done without the others.
    pub fn retract(&mut self, value: &Value) -> bool {
        match (&self.aggregate, &mut self.state) {
            (Aggregate::List, _) => false,
            _ if value.is_null() => true,
            (_, State::Sum(sum)) => sum.retract(value),
            (_, State::Count(count)) => {
                *count -= 1;
                true
            }
            (Aggregate::Min, State::One(Some(least))) => value.order(least).is_gt(),
            (Aggregate::Max, State::One(Some(most))) => value.order(most).is_lt(),
            _ => false,
        }
    }

    pub fn into_partial(self) -> Value {
        match self.state {
            State::Sum(sum) => sum.to_partial(),
            State::Count(count) => count.into(),
            State::One(kept) => kept.into_iter().collect(),
            State::All(values) => values.into(),
            State::Distinct(values) => values.into_iter().map(|Key(value)| value).collect(),
        }
    }

    /// Takes in what [`Accumulator::into_partial`] gave for later values.
    pub fn merge_partial(&mut self, partial: &Value) -> Result<(), Fault> {
        match (&self.aggregate, &mut self.state, partial) {
            (_, State::Sum(sum), _) => sum.merge_partial(partial).ok_or(Fault::Partial)?,
            (_, State::Count(count), Value::Int64(more)) => *count = count.saturating_add(*more),
            (Aggregate::User(_, function), State::One(Some(state)), Value::Array(later)) => {
                let later = later.first().ok_or(Fault::Partial)?;
                *state = self.aggregate.outcome(function.merge(state, later))?;
            }
            (.., Value::Array(values)) => {
                values.iter().try_for_each(|value| self.update(value.clone()).map(drop))?;
            }
            _ => return Err(Fault::Partial),
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Option<Value>, Fault> {
        Ok(match (&self.aggregate, self.state) {
            (Aggregate::Avg, State::Sum(sum)) => sum.mean(),
            (_, State::Sum(sum)) => sum.total(),
            (_, State::Count(count)) => Some(Value::integer(count)),
            (Aggregate::User(_, function), State::One(Some(state))) => {
                self.aggregate.outcome(function.finish(&state))?
            }
            (_, State::One(kept)) => kept,
            (Aggregate::Implode(separator), State::All(values)) => {
                let texts: Vec<_> = values.iter().filter_map(Value::text).collect();
                if texts.iter().map(|text| text.len() + separator.len()).sum::<usize>()
                    > MAX_TEXT_BYTES
                {
                    return Err(Fault::TextTooLong);
                }
                let joined = texts.join(&separator.as_bytes()[..]);
                (!texts.is_empty()).then(|| Value::string_or_binary(joined.into()))
            }
            (_, State::All(values)) => Some(values.into()),
            (Aggregate::CountDistinct, State::Distinct(values)) => {
                values.len().try_into().ok().map(Value::integer)
            }
            (_, State::Distinct(values)) => {
                Some(values.into_iter().map(|Key(value)| value).collect())
            }
        })
    }
}
