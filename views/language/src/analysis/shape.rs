//! What a path's first steps mean depends on the kind of record that it reads.

use std::rc::Rc;

use notaql_model::{Location, Name};

use crate::{
    Endpoint, Output,
    syntax::tree::{self, Expression, Form, Step},
};

pub const ANY_KEY: &[&str] = &["_id", "_k", "_r"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// With the names that its key may have.
    Document(&'static [&'static str]),
    /// `{_k, _v}`, where `IN.f` is short for `IN._v.f`.
    KeyValue,
    /// `_r` and families of columns.
    Row,
    /// What a name leads to in a row.
    Family,
    /// A union of documents and key-value records.
    Mixed,
    Join(Rc<[Shape; 2]>),
    /// A join of two tables, whose sides go by the tables' names.
    Tables([Name; 2]),
}

impl Default for Shape {
    fn default() -> Self {
        Self::Document(ANY_KEY)
    }
}

impl Shape {
    /// An object inside a record.
    pub const NESTED: Self = Self::Document(&[]);

    pub fn of(location: &Location) -> Self {
        match location {
            Location::MongoDb(_) => Self::Document(&["_id"]),
            Location::Redis(_) => Self::KeyValue,
            Location::HBase(_) => Self::Row,
            Location::Postgres(_) => Self::Document(&[]),
            Location::Csv(_) | Location::Json(_) => Self::default(),
        }
    }

    pub fn of_output(output: Option<&Output>) -> Self {
        match output {
            Some(Output::Store(Endpoint { location: Location::Postgres(_), .. })) => {
                Self::default()
            }
            Some(Output::Store(Endpoint { location, .. })) => Self::of(location),
            _ => Self::default(),
        }
    }

    /// The names that a record's key may have.
    pub fn keys(&self) -> &'static [&'static str] {
        match self {
            Self::Document(keys) => keys,
            Self::KeyValue => &["_k"],
            Self::Row => &["_r"],
            Self::Mixed => ANY_KEY,
            Self::Family | Self::Join(_) | Self::Tables(_) => &[],
        }
    }

    pub fn names_tables(&self) -> bool {
        match self {
            Self::Join(sides) => sides.iter().any(Self::names_tables),
            other => matches!(other, Self::Tables(_)),
        }
    }

    /// Whether one is a row and the other is not, nor a file or `virtual` id that may hold rows.
    pub fn mixes_rows_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Join(left), Self::Join(right)) => {
                left.iter().zip(&**right).any(|(left, right)| left.mixes_rows_with(right))
            }
            (Self::Row, other) | (other, Self::Row) => {
                *other != Self::Row && *other != Self::default()
            }
            _ => false,
        }
    }

    /// The shape of a union.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (left, right) if left == right => left,
            (Self::Join(left), Self::Join(right)) => {
                let ([a, b], [c, d]) = (Rc::unwrap_or_clone(left), Rc::unwrap_or_clone(right));
                Self::Join([a.or(c), b.or(d)].into())
            }
            (Self::Row, _) | (_, Self::Row) => Self::Row,
            (Self::KeyValue | Self::Mixed, _) | (_, Self::KeyValue | Self::Mixed) => Self::Mixed,
            _ => Self::default(),
        }
    }

    /// A file or a `virtual` id holds rows for a transformation that reads `IN._r`.
    pub fn refined_by(self, tree: &tree::Transformation) -> Self {
        let names = tree.mappings.iter().flat_map(|m| m.target.iter().filter_map(Step::inner));
        let values = tree.mappings.iter().map(|mapping| &mapping.value);
        let holds_rows = self == Self::default()
            && names.chain(values).chain(&tree.in_filter).any(reads_row_key);
        if holds_rows { Self::Row } else { self }
    }
}

fn reads_row_key(expression: &Expression) -> bool {
    match &expression.form {
        Form::Step(root, Step::Word(name)) if matches!(root.form, Form::In) => name == "_r",
        other => other.children().into_iter().any(reads_row_key),
    }
}
