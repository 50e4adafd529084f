//! Which attributes a sample's records have, how often, and of which types.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use notaql_language::spelling;
use notaql_model::{Location, Name, Object, Value};
use serde::Serialize;

/// Objects whose names are data would have no end of them.
const MAX_ATTRIBUTES: usize = 500;
const MAX_STEPS: usize = 8;

/// The way to an attribute: its names, with nothing for the elements of an array.
pub type Steps = Vec<Option<Name>>;

#[derive(Serialize)]
pub struct Attribute {
    pub path: Steps,
    /// As a script reads it.
    expression: String,
    /// How many records have it.
    pub records: usize,
    /// How many values are of each type.
    pub types: BTreeMap<&'static str, usize>,
    #[serde(skip)]
    last_record: usize,
}

/// Each follows its parent.
pub fn attributes(records: &[Object], location: &Location) -> Vec<Attribute> {
    let mut found = IndexMap::new();
    for (record, number) in records.iter().zip(1..) {
        for (name, value) in record.iter() {
            visit(&mut vec![Some(name.clone())], value, number, &mut found);
        }
    }
    let rank =
        |path: &Steps| Vec::from_iter((1..=path.len()).map(|end| found.get_index_of(&path[..end])));
    let mut ranks = Vec::from_iter(found.keys().map(rank)).into_iter();
    let mut ranked = Vec::from_iter(found.into_values().map(|attribute| (ranks.next(), attribute)));
    ranked.sort_by(|a, b| a.0.cmp(&b.0));
    // In a script, a family's name alone would mean a column.
    let is_family = |it: &Attribute| {
        matches!(location, Location::HBase(_))
            && it.path.len() == 1
            && it.types.contains_key("object")
    };
    ranked.into_iter().map(|(_, attribute)| attribute).filter(|it| !is_family(it)).collect()
}

fn visit(path: &mut Steps, value: &Value, record: usize, found: &mut IndexMap<Steps, Attribute>) {
    if !found.contains_key(path) && found.len() < MAX_ATTRIBUTES && path.len() <= MAX_STEPS {
        let (expression, types) = (expression(path), BTreeMap::new());
        found.insert(
            path.clone(),
            Attribute { path: path.clone(), expression, records: 0, types, last_record: 0 },
        );
    }
    let Some(attribute) = found.get_mut(path) else { return };
    attribute.records +=
        usize::from(std::mem::replace(&mut attribute.last_record, record) != record);
    *attribute.types.entry(type_name(value)).or_default() += 1;
    let named = value
        .as_object()
        .into_iter()
        .flat_map(Object::iter)
        .map(|(name, it)| (Some(name.clone()), it));
    for (step, inner) in named.chain(value.as_array().into_iter().flatten().map(|it| (None, it))) {
        path.push(step);
        visit(path, inner, record, found);
        path.pop();
    }
}

pub fn expression(path: &[Option<Name>]) -> String {
    let step = |step: &Option<Name>| {
        step.as_ref().map_or("[*]".into(), |it| format!(".{}", spelling::name(it)))
    };
    format!("IN{}", String::from_iter(path.iter().map(step)))
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Int32(_) | Value::Int64(_) => "integer",
        Value::Double(_) => "double",
        Value::Decimal(_) => "decimal",
        Value::String(_) => "string",
        Value::Binary(_) => "binary",
        Value::ObjectId(_) => "objectId",
        Value::Date(_) => "date",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
        Value::Other(_) => "other",
    }
}
