//! The one mapping between a record and a Redis value.
//!
//! A record read from Redis, or served by a Redis view, is `{_k, _v}`.

mod entry;

use bytes::Bytes;
use indexmap::{IndexMap, IndexSet};

pub use self::entry::{Entry, integer, is_intset};
use crate::{CellTypeError, CellTypes, Name, Object, Value, json, location::Keyspace, object};

pub const KEY: &str = "_k";
pub const VALUE: &str = "_v";

/// The `type` argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedisType {
    String,
    /// A string that holds JSON.
    Json,
    Hash,
    List,
    Set,
    SortedSet,
}

/// A value as Redis holds it. No collection is empty.
#[derive(Clone, Debug, PartialEq)]
pub enum Stored {
    String(Bytes),
    Hash(Vec<(Bytes, Bytes)>),
    List(Vec<Bytes>),
    Set(Vec<Bytes>),
    /// Members and scores, by score and then by member.
    SortedSet(Vec<(Bytes, f64)>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RedisValueError {
    #[error("a sorted set needs a number as the score of each member")]
    NoScore,
    #[error("a hash needs an object or named attributes")]
    NotAnObject,
    #[error("a hash has a field whose name is not UTF-8")]
    BinaryField,
    #[error("the value is not JSON: {0}")]
    NotJson(String),
    #[error(transparent)]
    Cell(#[from] CellTypeError),
}

impl Stored {
    /// What a script's value is stored as. Null and what is left empty give nothing.
    pub fn from_value(
        value: &Value,
        wanted: Option<RedisType>,
    ) -> Result<Option<Self>, RedisValueError> {
        if value.is_left_out() {
            return Ok(None);
        }
        let elements = || value.as_array().unwrap_or(std::slice::from_ref(value));
        let cells = || elements().iter().filter_map(cell);
        let stored = match (wanted, value) {
            (Some(RedisType::Json), _) => {
                let mut text = Vec::new();
                json::write_text(value, &mut text);
                Self::String(text.into())
            }
            (None | Some(RedisType::Hash), Value::Object(object)) => {
                let field = |(name, value): (&Name, &Value)| {
                    Some((Bytes::copy_from_slice(name.as_bytes()), cell(value)?))
                };
                Self::Hash(object.iter().filter_map(field).collect())
            }
            (Some(RedisType::Hash), _) => return Err(RedisValueError::NotAnObject),
            (None, Value::Array(_)) | (Some(RedisType::List), _) => Self::List(cells().collect()),
            (None | Some(RedisType::String), _) => Self::String(value.text().unwrap_or_default()),
            (Some(RedisType::Set), _) => {
                Self::Set(cells().collect::<IndexSet<_>>().into_iter().collect())
            }
            (Some(RedisType::SortedSet), _) => Self::SortedSet(scored_members(value)?),
        };
        Ok((!stored.is_empty_collection()).then_some(stored))
    }

    /// The key and value of a record that a Redis view of this type serves.
    pub fn from_served(record: &Object, view_type: Option<RedisType>) -> Option<(Bytes, Self)> {
        // JSON is text by the time that it is served.
        let view_type = view_type.filter(|view_type| *view_type != RedisType::Json);
        let stored = Self::from_value(record.get(VALUE)?, view_type).ok()??;
        Some((record.get(KEY)?.text()?, stored))
    }

    /// The record that reading this value under `key` gives.
    pub fn into_record(self, key: Bytes, types: &CellTypes) -> Result<Object, RedisValueError> {
        let read = |cell| types.read(VALUE, cell);
        let value = match self {
            Self::String(cell) => read(cell)?,
            Self::List(cells) | Self::Set(cells) => {
                cells.into_iter().map(read).collect::<Result<_, _>>()?
            }
            Self::Hash(fields) => {
                let attribute = |(field, cell): (Bytes, Bytes)| {
                    let name = str::from_utf8(&field).map_err(|_| RedisValueError::BinaryField)?;
                    Ok((Name::new(name), types.read(name, cell)?))
                };
                let attributes: Result<_, RedisValueError> =
                    fields.into_iter().map(attribute).collect();
                Object::from_distinct(attributes?).into()
            }
            Self::SortedSet(members) => {
                let element = |(member, score)| {
                    Ok(object! { "member" => types.read("member", member)?, "score" => score }
                        .into())
                };
                members.into_iter().map(element).collect::<Result<_, CellTypeError>>()?
            }
        };
        Ok(object! { KEY => Value::string_or_binary(key), VALUE => value })
    }

    /// The name that `TYPE` gives.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::Hash(_) => "hash",
            Self::List(_) => "list",
            Self::Set(_) => "set",
            Self::SortedSet(_) => "zset",
        }
    }

    fn value_type(&self) -> RedisType {
        match self {
            Self::String(_) => RedisType::String,
            Self::Hash(_) => RedisType::Hash,
            Self::List(_) => RedisType::List,
            Self::Set(_) => RedisType::Set,
            Self::SortedSet(_) => RedisType::SortedSet,
        }
    }

    fn is_empty_collection(&self) -> bool {
        match self {
            Self::String(_) => false,
            Self::Hash(fields) => fields.is_empty(),
            Self::List(cells) | Self::Set(cells) => cells.is_empty(),
            Self::SortedSet(members) => members.is_empty(),
        }
    }
}

impl Keyspace {
    /// The record that this keyspace reads from a key, unless its `prefix` or `type` passes it over.
    pub fn read(&self, key: &Bytes, stored: Stored) -> Result<Option<Object>, RedisValueError> {
        if !key.starts_with(&self.prefix) {
            return Ok(None);
        }
        let key = key.slice(self.prefix.len()..);
        match (self.value_type, stored) {
            (Some(RedisType::Json), Stored::String(text)) => {
                let value = json::parse(&text)
                    .map_err(|error| RedisValueError::NotJson(error.to_string()))?;
                Ok(Some(object! { KEY => Value::string_or_binary(key), VALUE => value }))
            }
            (Some(wanted), stored) if wanted != stored.value_type() => Ok(None),
            (_, stored) => stored.into_record(key, &self.types).map(Some),
        }
    }
}

fn cell(value: &Value) -> Option<Bytes> {
    if value.is_left_out() { None } else { value.text() }
}

/// Takes an array of `{member, score}`, or an object of scores by member.
fn scored_members(value: &Value) -> Result<Vec<(Bytes, f64)>, RedisValueError> {
    let pairs: Vec<(Option<Bytes>, Option<&Value>)> = match value {
        Value::Object(scores) => (scores.iter())
            .map(|(member, score)| (Some(Bytes::copy_from_slice(member.as_bytes())), Some(score)))
            .collect(),
        Value::Array(elements) => (elements.iter().filter(|element| !element.is_left_out()))
            .map(|element| {
                let pair = element.as_object().ok_or(RedisValueError::NoScore)?;
                Ok((pair.get("member").and_then(cell), pair.get("score")))
            })
            .collect::<Result<_, RedisValueError>>()?,
        _ => return Err(RedisValueError::NoScore),
    };
    let mut members = IndexMap::new();
    for (member, score) in pairs {
        if let (Some(member), Some(score)) = (member, score.filter(|score| !score.is_null())) {
            let score = score.as_number().filter(|score| !score.is_nan());
            // Adding zero turns -0 into 0, which sorts as Redis does.
            members.insert(member, score.ok_or(RedisValueError::NoScore)?.to_f64() + 0.0);
        }
    }
    members.sort_by(|a, a_score, b, b_score| a_score.total_cmp(b_score).then_with(|| a.cmp(b)));
    Ok(members.into_iter().collect())
}
