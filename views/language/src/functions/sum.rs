//! A sum that does not depend on the order of its terms.

use std::collections::BTreeMap;

use dec::{Context, Decimal128};
use notaql_model::{Decimal, Number, Partial, Value};

use crate::{
    evaluate::operators::{ExactDecimal, integer},
    expr::Operator,
};

/// 2^960. Whole multiples of it are counted apart, so that no sum on the way overflows.
const HUGE: f64 = f64::from_bits((1023 + 960) << 52);

/// 54 digits hold the sum of 2^63 decimals with one exponent.
type Subtotal = dec::Decimal<18>;

#[derive(Clone, Debug, Default)]
pub struct Sum {
    terms: i64,
    integers: i128,
    /// How many terms have 64 bits.
    wide_terms: i64,
    /// Doubles that add up to the exact sum, the smallest first (Shewchuk's algorithm).
    partials: Vec<f64>,
    huge_multiples: i128,
    /// The sum of the terms that are infinite or NaN.
    not_finite: f64,
    double_terms: i64,
    /// By exponent, each with the number of its terms.
    decimals: BTreeMap<i32, (Subtotal, i64)>,
}

impl Sum {
    /// What is no number counts as 0.
    pub fn add(&mut self, value: &Value) {
        self.terms += 1;
        self.wide_terms += i64::from(matches!(value, Value::Int64(_)));
        match value.as_number() {
            Some(Number::Integer(integer)) => self.integers += i128::from(integer),
            Some(Number::Double(double)) => {
                self.double_terms += 1;
                self.add_double(double);
            }
            Some(Number::Decimal(decimal)) => self.add_decimal(decimal.to_operand()),
            None => {}
        }
    }

    pub fn merge(&mut self, partial: &Partial) {
        let terms = self.terms.saturating_add_unsigned(partial.count);
        for (value, times) in &partial.values {
            (0..*times).for_each(|_| self.add(value));
        }
        self.terms = terms;
    }

    /// Takes back a term, unless it is infinite or NaN. The sum is exact, so no trace of it stays.
    pub fn retract(&mut self, value: &Value) -> bool {
        self.terms -= 1;
        self.wide_terms -= i64::from(matches!(value, Value::Int64(_)));
        match value.as_number() {
            Some(Number::Integer(integer)) => self.integers -= i128::from(integer),
            Some(Number::Double(double)) if double.is_finite() => {
                self.double_terms -= 1;
                self.add_double(-double);
            }
            Some(Number::Decimal(decimal)) if decimal.to_operand().is_finite() => {
                let decimal = decimal.to_operand();
                self.add_decimals(decimal.exponent(), Subtotal::from(-decimal), -1);
            }
            Some(_) => return false,
            None => {}
        }
        true
    }

    /// Numbers too wide for a value go as text.
    pub fn to_partial(&self) -> Value {
        let decimals = self.decimals.iter().map(|(exponent, (sum, terms))| {
            Value::from(vec![(*exponent).into(), sum.to_string().into(), (*terms).into()])
        });
        let counts = [self.terms, self.wide_terms, self.double_terms].map(Value::Int64);
        let integers = [self.integers, self.huge_multiples].map(|it| Value::from(it.to_string()));
        let doubles = self.partials.iter().chain([&self.not_finite]).map(|it| Value::Double(*it));
        counts.into_iter().chain(integers).chain([doubles.collect(), decimals.collect()]).collect()
    }

    pub fn merge_partial(&mut self, partial: &Value) -> Option<()> {
        let [terms, wide, double_terms, integers, huge, doubles, decimals] = partial.as_array()?
        else {
            return None;
        };
        self.terms += terms.as_i64()?;
        self.wide_terms += wide.as_i64()?;
        self.double_terms += double_terms.as_i64()?;
        self.integers += integers.as_str()?.parse::<i128>().ok()?;
        self.huge_multiples += huge.as_str()?.parse::<i128>().ok()?;
        for double in doubles.as_array()? {
            self.add_double(double.as_number()?.to_f64());
        }
        for subtotal in decimals.as_array()? {
            let [Value::Int32(exponent), sum, terms] = subtotal.as_array()? else { return None };
            let sum = Context::<Subtotal>::default().parse(sum.as_str()?).ok()?;
            self.add_decimals(*exponent, sum, terms.as_i64()?);
        }
        Some(())
    }

    fn add_double(&mut self, mut carried: f64) {
        if carried.is_finite() && carried.abs() >= HUGE {
            self.huge_multiples += (carried / HUGE) as i128;
            carried %= HUGE;
        }
        self.add_partial(carried);
    }

    fn add_partial(&mut self, mut carried: f64) {
        self.partials.retain_mut(|partial| {
            let sum = carried + *partial;
            if !sum.is_finite() {
                carried = sum;
                return false;
            }
            let (large, small) = if carried.abs() < partial.abs() {
                (*partial, carried)
            } else {
                (carried, *partial)
            };
            (carried, *partial) = (sum, small - (sum - large));
            *partial != 0.0
        });
        if carried.is_finite() { self.partials.push(carried) } else { self.not_finite += carried }
    }

    fn add_decimal(&mut self, decimal: Decimal128) {
        self.add_decimals(decimal.exponent(), Subtotal::from(decimal), 1);
    }

    fn add_decimals(&mut self, exponent: i32, sum: Subtotal, terms: i64) {
        let add = |(subtotal, count): &mut (Subtotal, i64)| {
            Context::<Subtotal>::default().add(subtotal, &sum);
            *count += terms;
        };
        if self.decimals.entry(exponent).and_modify(add).or_insert((sum, terms)).1 == 0 {
            self.decimals.remove(&exponent);
        }
    }

    /// The decimal nearest to the exact sum of the decimals.
    fn rounded_decimals(&self) -> Decimal128 {
        let (mut context, mut total) = (Context::<ExactDecimal>::default(), ExactDecimal::zero());
        self.decimals.values().for_each(|(subtotal, _)| context.add(&mut total, subtotal));
        total.to_decimal128()
    }

    /// The double nearest to the exact sum of the doubles.
    fn rounded(&mut self) -> f64 {
        for part in as_doubles(self.huge_multiples) {
            self.add_partial(part * HUGE);
        }
        if self.not_finite != 0.0 {
            return self.not_finite;
        }
        let mut partials = self.partials.iter().rev();
        let mut sum = 0.0;
        while let Some(partial) = partials.next() {
            let before = sum;
            sum += partial;
            let lost = partial - (sum - before);
            if lost != 0.0 {
                // Half-way between two doubles, the next partial says which is nearer.
                let leans_away = partials.next().is_some_and(|next| (*next < 0.0) == (lost < 0.0));
                let away = sum + lost * 2.0;
                return if leans_away && away - sum == lost * 2.0 { away } else { sum };
            }
        }
        sum
    }

    pub fn total(mut self) -> Option<Value> {
        if self.terms == 0 {
            return None;
        }
        if !self.decimals.is_empty() {
            self.add_decimal(Context::<Decimal128>::default().from_i128(self.integers));
            if self.double_terms > 0 {
                let doubles = Number::Double(self.rounded());
                self.add_decimal(doubles.to_decimal_operand());
            }
            return Some(Decimal::from_operand(self.rounded_decimals()).into());
        }
        if self.double_terms == 0 {
            return Some(integer(self.integers, self.wide_terms > 0));
        }
        as_doubles(self.integers).into_iter().for_each(|part| self.add_double(part));
        Some(self.rounded().into())
    }

    pub fn mean(self) -> Option<Value> {
        let terms = Value::Int64(self.terms);
        Operator::Divide.calculate(&self.total()?, &terms)
    }
}

/// Two doubles that add up to the integer, the smaller first.
fn as_doubles(integer: i128) -> [f64; 2] {
    let high = integer as f64;
    [(integer - high as i128) as f64, high]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_gives_the_double_nearest_to_the_exact_sum() {
        let cases: [(&[f64], f64); 6] = [
            (&[1.5e308, 1.5e308, -1.5e308], 1.5e308),
            (&[-1.5e308, -1.5e308, 1.0], f64::NEG_INFINITY),
            (&[1e100, 1.0, -1e100], 1.0),
            (&[0.1; 10], 1.0),
            (&[9_007_199_254_740_992.0, 1.0, 1e-30], 9_007_199_254_740_994.0),
            (&[f64::INFINITY, 1.0, -5.0], f64::INFINITY),
        ];
        for (terms, expected) in cases {
            for start in 0..terms.len() {
                let mut sum = Sum::default();
                terms
                    .iter()
                    .cycle()
                    .skip(start)
                    .take(terms.len())
                    .for_each(|t| sum.add(&(*t).into()));
                assert_eq!(sum.total(), Some(Value::Double(expected)), "{terms:?} from {start}");
            }
        }
    }
}
