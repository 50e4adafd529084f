//! Scalar and aggregate functions: the built-in ones, and the traits for a user's own.

mod aggregate;
mod builtin;
mod conversions;
mod dates;
pub mod deadline;
mod numbers;
mod sum;
mod texts;

use std::{fmt::Debug, ops::RangeInclusive, sync::Arc};

use notaql_model::{Name, Value};
use regex::Regex;

pub(crate) use aggregate::Accumulator;
pub use aggregate::Aggregate;
pub(crate) use builtin::Builtin;
pub(crate) use dates::format_fault;

use crate::Fault;

/// A user's scalar function. It has no side effects, and is never called with a missing argument.
pub trait ScalarFunction: Debug + Send + Sync {
    /// An error is the message that the query fails with.
    fn call(&self, arguments: &[Value]) -> Result<Option<Value>, String>;
}

/// A user's aggregate, whose state is a value. It sees neither missing nor null.
pub trait AggregateFunction: Debug + Send + Sync {
    fn start(&self) -> Result<Value, String>;
    fn update(&self, state: &Value, value: &Value) -> Result<Value, String>;
    /// `later` holds values that came after those in `state`.
    fn merge(&self, state: &Value, later: &Value) -> Result<Value, String>;
    fn finish(&self, state: &Value) -> Result<Option<Value>, String>;
}

/// The functions that a script may call beside the built-in ones. Names ignore case.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    scalars: Vec<(Name, Arc<dyn ScalarFunction>)>,
    aggregates: Vec<(Name, Arc<dyn AggregateFunction>)>,
}

/// Names that the analysis gives a meaning of its own.
const SPECIAL_FORMS: [&str; 6] = ["OBJECT", "DROP", "COL_COUNT", "EDGE", "name", "position"];

impl Functions {
    /// A user's function hides a built-in one, so that a new built-in breaks no script.
    pub fn add_scalar(&mut self, name: Name, function: Arc<dyn ScalarFunction>) {
        self.scalars.push((name, function));
    }

    pub fn add_aggregate(&mut self, name: Name, function: Arc<dyn AggregateFunction>) {
        self.aggregates.push((name, function));
    }

    /// Whether the name is a part of the language's syntax, and so cannot be a user's.
    pub fn is_reserved(name: &str) -> bool {
        SPECIAL_FORMS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
    }

    pub(crate) fn scalar(&self, name: &str) -> Option<Function> {
        match find(&self.scalars, name) {
            Some((name, function)) => Some(Function(Callee::User(name, function))),
            None => Builtin::named(name).map(|builtin| Function(Callee::Builtin(builtin))),
        }
    }

    pub(crate) fn aggregate(&self, name: &str) -> Option<Aggregate> {
        match find(&self.aggregates, name) {
            Some((name, function)) => Some(Aggregate::User(name, function)),
            None if find(&self.scalars, name).is_some() => None,
            None => Aggregate::builtin().find(|known| known.name().eq_ignore_ascii_case(name)),
        }
    }

    /// With the built-in ones.
    pub fn names(&self) -> Vec<String> {
        (builtin::ALL.iter().map(|builtin| builtin.name.into()))
            .chain(Aggregate::builtin().map(|aggregate| aggregate.name().into()))
            .chain(["OBJECT", "DROP", "COL_COUNT"].map(String::from))
            .chain(self.scalars.iter().map(|(name, _)| name.to_string()))
            .chain(self.aggregates.iter().map(|(name, _)| name.to_string()))
            .collect()
    }
}

fn find<T: Clone>(functions: &[(Name, T)], wanted: &str) -> Option<(Name, T)> {
    functions.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).cloned()
}

/// A scalar function that a script calls.
#[derive(Clone, Debug)]
pub struct Function(Callee);

#[derive(Clone, Debug)]
enum Callee {
    Builtin(&'static Builtin),
    /// `matches` with a literal pattern, compiled once.
    Matches(Regex),
    User(Name, Arc<dyn ScalarFunction>),
}

impl Function {
    pub(crate) fn matching(pattern: Regex) -> Self {
        Self(Callee::Matches(pattern))
    }

    pub fn name(&self) -> &str {
        match &self.0 {
            Callee::Builtin(builtin) => builtin.name,
            Callee::Matches(_) => "matches",
            Callee::User(name, _) => name,
        }
    }

    /// The name as the manual spells it, unless the function is a user's.
    pub fn builtin_name(&self) -> Option<&str> {
        (!matches!(self.0, Callee::User(..))).then(|| self.name())
    }

    /// How many arguments it takes, and how a call is written.
    pub(crate) fn signature(&self) -> Option<(RangeInclusive<usize>, &'static str)> {
        match &self.0 {
            Callee::Builtin(builtin) => Some((builtin.arity.clone(), builtin.parameters)),
            _ => None,
        }
    }

    pub fn call(&self, arguments: &[Option<Value>]) -> Result<Option<Value>, Fault> {
        match &self.0 {
            Callee::Builtin(builtin) => builtin.call(arguments),
            Callee::Matches(pattern) => {
                let text = arguments.first().and_then(|text| text.as_ref()?.as_str());
                Ok(text.map(|text| pattern.is_match(text).into()))
            }
            Callee::User(name, function) => match present(arguments) {
                Some(arguments) => (function.call(&arguments))
                    .map_err(|message| Fault::Function { name: name.clone(), message }),
                None => Ok(None),
            },
        }
    }
}

/// The arguments, unless one is missing.
fn present(arguments: &[Option<Value>]) -> Option<Vec<Value>> {
    arguments.iter().cloned().collect()
}
