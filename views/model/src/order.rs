//! The two ways to compare values: NotaQL's `=` and MongoDB's total order.

use std::{
    cmp::Ordering,
    hash::{DefaultHasher, Hash, Hasher},
};

use bson::RawBson;

use crate::{Binary, Number, Object, Value};

impl Value {
    /// NotaQL's `=`: numbers by value, NaN equal to itself, objects whatever their order.
    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Array(left), Self::Array(right)) => {
                left.len() == right.len() && left.iter().zip(right.iter()).all(|(a, b)| a.equals(b))
            }
            (Self::Object(left), Self::Object(right)) => objects_equal(left, right),
            _ => self.order(other).is_eq(),
        }
    }

    /// Whether nothing tells the two apart. Unlike `==`, this holds for NaN and not for `0.0` and `-0.0`.
    pub fn is_identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Double(left), Self::Double(right)) => left.to_bits() == right.to_bits(),
            (Self::Array(left), Self::Array(right)) => {
                left.len() == right.len()
                    && left.iter().zip(&**right).all(|(a, b)| a.is_identical(b))
            }
            (Self::Object(left), Self::Object(right)) => left.is_identical(right),
            _ => self == other,
        }
    }

    /// MongoDB's order under the simple collation: by [`crate::Kind`], then by value.
    pub fn order(&self, other: &Self) -> Ordering {
        if let (Some(left), Some(right)) = (self.as_number(), other.as_number()) {
            return left.order(right);
        }
        if let (Some(left), Some(right)) = (self.as_str(), other.as_str()) {
            return left.cmp(right);
        }
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Date(left), Self::Date(right)) => left.cmp(right),
            (Self::ObjectId(left), Self::ObjectId(right)) => left.cmp(right),
            (Self::Binary(left), Self::Binary(right)) => binary_rank(left).cmp(&binary_rank(right)),
            (Self::Array(left), Self::Array(right)) => order_sequences(left, right, Self::order),
            (Self::Object(left), Self::Object(right)) => {
                order_sequences(left.entries(), right.entries(), |(a_name, a), (b_name, b)| {
                    (a.kind(), a_name).cmp(&(b.kind(), b_name)).then_with(|| a.order(b))
                })
            }
            (Self::Other(left), Self::Other(right)) if self.kind() == other.kind() => {
                order_others(left, right)
            }
            _ => self.kind().cmp(&other.kind()),
        }
    }

    /// Values that are equal in either sense hash alike.
    fn hash_into<H: Hasher>(&self, state: &mut H) {
        if let Some(text) = self.as_str() {
            return text.hash(state);
        }
        if let Some(number) = self.as_number() {
            return hash_number(number, state);
        }
        self.kind().hash(state);
        match self {
            Self::Bool(boolean) => boolean.hash(state),
            Self::Binary(binary) => binary.hash(state),
            Self::ObjectId(id) => id.hash(state),
            Self::Date(millis) => millis.hash(state),
            Self::Array(elements) => elements.iter().for_each(|element| element.hash_into(state)),
            Self::Object(object) => {
                let hashes = object.iter().map(|(name, value)| {
                    let mut attribute = DefaultHasher::new();
                    name.hash(&mut attribute);
                    value.hash_into(&mut attribute);
                    attribute.finish()
                });
                hashes.fold(0, u64::wrapping_add).hash(state);
            }
            Self::Other(other) => other.as_timestamp().hash(state),
            _ => {}
        }
    }
}

fn hash_number<H: Hasher>(number: Number, state: &mut H) {
    match number.to_i64() {
        Some(integer) => integer.hash(state),
        None if number.is_nan() => {}
        None => number.to_f64().to_bits().hash(state),
    }
}

fn objects_equal(left: &Object, right: &Object) -> bool {
    left.len() == right.len()
        && left.iter().zip(right.iter()).all(|((name, value), (beside_name, beside))| {
            let counterpart = if name == beside_name { Some(beside) } else { right.get(name) };
            counterpart.is_some_and(|counterpart| value.equals(counterpart))
        })
}

fn binary_rank(binary: &Binary) -> (usize, u8, &[u8]) {
    (crate::bson::stored_length(binary), binary.subtype, &binary.bytes)
}

fn order_sequences<T>(left: &[T], right: &[T], order: impl Fn(&T, &T) -> Ordering) -> Ordering {
    let mut pairs = left.iter().zip(right).map(|(left, right)| order(left, right));
    pairs.find(|ordering| ordering.is_ne()).unwrap_or(left.len().cmp(&right.len()))
}

fn order_others(left: &RawBson, right: &RawBson) -> Ordering {
    match (left, right) {
        (RawBson::Timestamp(left), RawBson::Timestamp(right)) => left.cmp(right),
        (RawBson::JavaScriptCode(left), RawBson::JavaScriptCode(right)) => left.cmp(right),
        (RawBson::RegularExpression(left), RawBson::RegularExpression(right)) => {
            (left.pattern.as_str(), left.options.as_str())
                .cmp(&(right.pattern.as_str(), right.options.as_str()))
        }
        _ => crate::bson::other_bytes(left).cmp(&crate::bson::other_bytes(right)),
    }
}

/// A value as a hash key under NotaQL's `=`.
#[derive(Clone, Debug)]
pub struct Key(pub Value);

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.0.equals(&other.0)
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash_into(state);
    }
}

/// A value as a hash or sort key under MongoDB's order.
#[derive(Clone, Debug)]
pub struct Ordered(pub Value);

impl Ord for Ordered {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.order(&other.0)
    }
}

impl PartialOrd for Ordered {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ordered {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ordered {}

impl Hash for Ordered {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash_into(state);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::object;

    #[test]
    fn keys_ignore_width_and_attribute_order_but_mongodb_does_not_ignore_order() {
        let values = [
            Value::from(object! { "a" => 1, "b" => f64::NAN }),
            Value::from(object! { "b" => f64::NAN, "a" => 1.0 }),
            Value::from(object! { "a" => 1_i64, "b" => -f64::NAN }),
        ];
        assert_eq!(values.iter().cloned().map(Key).collect::<HashSet<_>>().len(), 1);
        assert_eq!(values.iter().cloned().map(Ordered).collect::<HashSet<_>>().len(), 2);
    }
}
