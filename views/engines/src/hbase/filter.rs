//! The filters that HBase is sent. They print in its filter language.

use std::{
    fmt,
    ops::Bound::{Excluded, Included, Unbounded},
};

use bytes::Bytes;
use notaql_hbase_wire::{
    Comparator, Filter,
    filter::{self as wire, CompareType, Operator, Packed},
};
use notaql_model::Name;
use notaql_source::Clause;

use super::{byte_set::Span, conditions::CellTest, quoted};

#[derive(Clone, Debug)]
pub(super) enum RowFilter {
    /// It has at least two members.
    List(Operator, Vec<Self>),
    /// Keeps or drops a whole row by the newest version of one column.
    Value {
        family: Name,
        qualifier: Name,
        comparison: CompareType,
        operand: Bytes,
        drops_if_missing: bool,
    },
    Family(Name),
    Qualifier(Name),
    FirstCell,
    WithoutValues,
}

impl RowFilter {
    /// None if there is no member.
    pub fn all(members: impl IntoIterator<Item = Self>) -> Option<Self> {
        Self::list(Operator::MustPassAll, members)
    }

    pub fn any(members: impl IntoIterator<Item = Self>) -> Option<Self> {
        Self::list(Operator::MustPassOne, members)
    }

    fn list(operator: Operator, members: impl IntoIterator<Item = Self>) -> Option<Self> {
        let flattened = |member| match member {
            Self::List(inner, members) if inner == operator => members,
            other => vec![other],
        };
        let mut members: Vec<_> = members.into_iter().flat_map(flattened).collect();
        if members.len() > 1 { Some(Self::List(operator, members)) } else { members.pop() }
    }

    /// None for a constant. HBase has no negation, so that moves into the tests.
    pub fn of(clause: Clause<CellTest>) -> Option<Self> {
        let negated = |parts: Vec<Clause<_>>| parts.into_iter().map(Clause::negated).collect();
        match clause {
            Clause::All(parts) => Self::all(parts.into_iter().filter_map(Self::of)),
            Clause::Any(parts) => Self::any(parts.into_iter().filter_map(Self::of)),
            Clause::Test(test) => Self::of_test(&test),
            Clause::Not(inner) => Self::of(match *inner {
                Clause::All(parts) => Clause::Any(negated(parts)),
                Clause::Any(parts) => Clause::All(negated(parts)),
                Clause::Not(twice) => *twice,
                Clause::Test(test) => Clause::Test(test.negated()),
            }),
        }
    }

    fn of_test(test: &CellTest) -> Option<Self> {
        let compare = |comparison, operand| Self::Value {
            family: test.family.clone(),
            qualifier: test.qualifier.clone(),
            comparison,
            operand,
            drops_if_missing: !test.passes_if_missing,
        };
        let within = |span: Span| {
            if span.is_single() {
                return Some(compare(CompareType::Equal, span.start));
            }
            let side = |bound, inclusive, exclusive| match bound {
                Included(operand) => Some(compare(inclusive, operand)),
                Excluded(operand) => Some(compare(exclusive, operand)),
                Unbounded => None,
            };
            let (lower, upper) = span.bounds();
            let lower = side(lower, CompareType::GreaterOrEqual, CompareType::Greater);
            let upper = side(upper, CompareType::LessOrEqual, CompareType::Less);
            Self::all(lower.into_iter().chain(upper))
        };
        let failing = test.values.clone().complement();
        match &test.values {
            values if values.is_all() => Some(compare(CompareType::GreaterOrEqual, Bytes::new())),
            values if values.is_empty() => Some(compare(CompareType::Less, Bytes::new())),
            _ if failing.spans().all(|span| span.is_single()) => {
                Self::all(failing.spans().map(|span| compare(CompareType::NotEqual, span.start)))
            }
            values => Self::any(values.spans().filter_map(within)),
        }
    }

    pub fn pack(&self) -> Filter {
        let named = |name: &Name| wire::CompareFilter {
            compare_op: CompareType::Equal.into(),
            comparator: Some(binary(bytes(name))),
        };
        match self {
            Self::List(operator, members) => {
                let filters = members.iter().map(Self::pack).collect();
                wire::FilterList { operator: (*operator).into(), filters }.pack()
            }
            Self::Value { family, qualifier, comparison, operand, drops_if_missing } => {
                let filter = wire::SingleColumnValueFilter {
                    column_family: Some(bytes(family)),
                    column_qualifier: Some(bytes(qualifier)),
                    compare_op: (*comparison).into(),
                    comparator: binary(operand.clone()),
                    filter_if_missing: *drops_if_missing,
                    latest_version_only: true,
                };
                filter.pack()
            }
            Self::Family(name) => wire::FamilyFilter { compare_filter: named(name) }.pack(),
            Self::Qualifier(name) => wire::QualifierFilter { compare_filter: named(name) }.pack(),
            Self::FirstCell => wire::FirstKeyOnlyFilter {}.pack(),
            Self::WithoutValues => wire::KeyOnlyFilter { len_as_val: false }.pack(),
        }
    }
}

pub(super) fn bytes(name: &Name) -> Bytes {
    Bytes::copy_from_slice(name.as_bytes())
}

pub(super) fn binary(value: Bytes) -> Comparator {
    wire::BinaryComparator { comparable: wire::ByteArrayComparable { value } }.pack()
}

impl fmt::Display for RowFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let binary = |operand: &[u8]| quoted(&[b"binary:", operand].concat());
        match self {
            Self::List(operator, members) => {
                let member = |member: &Self| match member {
                    Self::List(..) => format!("({member})"),
                    _ => member.to_string(),
                };
                let word = if *operator == Operator::MustPassAll { " AND " } else { " OR " };
                formatter.write_str(&members.iter().map(member).collect::<Vec<_>>().join(word))
            }
            Self::Value { family, qualifier, comparison, operand, drops_if_missing } => {
                let symbol = match comparison {
                    CompareType::Less => "<",
                    CompareType::LessOrEqual => "<=",
                    CompareType::Equal => "=",
                    CompareType::NotEqual | CompareType::NoOp => "!=",
                    CompareType::GreaterOrEqual => ">=",
                    CompareType::Greater => ">",
                };
                write!(
                    formatter,
                    "SingleColumnValueFilter({}, {}, {symbol}, {}, {drops_if_missing}, true)",
                    quoted(family.as_bytes()),
                    quoted(qualifier.as_bytes()),
                    binary(operand),
                )
            }
            Self::Family(name) => write!(formatter, "FamilyFilter(=, {})", binary(name.as_bytes())),
            Self::Qualifier(name) => {
                write!(formatter, "QualifierFilter(=, {})", binary(name.as_bytes()))
            }
            Self::FirstCell => formatter.write_str("FirstKeyOnlyFilter()"),
            Self::WithoutValues => formatter.write_str("KeyOnlyFilter()"),
        }
    }
}
