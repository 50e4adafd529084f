//! A script that has passed every check.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use notaql_model::{Claim, Location, Name, Path, RedisKeys, hbase, location::Keyspace};

use crate::{Aggregate, Diagnostic, Diagnostics, Functions, Span, analysis, expr::Expr};

#[derive(Debug)]
pub struct Script {
    pub(crate) text: String,
    pub(crate) transformations: Vec<Arc<Transformation>>,
    pub(crate) inputs: Vec<Endpoint>,
}

/// An engine call that names a place in a store.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub source: Option<Name>,
    pub location: Location,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Transformation {
    pub input: Input,
    pub output: Output,
    pub repeat: Option<(Repeat, Span)>,
    pub in_filter: Option<Expr>,
    pub out_filter: Option<Expr>,
    pub key: Option<KeyMapping>,
    /// For a Redis output, every target starts with `_v`; for HBase, a named one with its family.
    pub mappings: Vec<Mapping>,
    pub families: Families,
    /// The input attributes that the script names, and where, for warnings about typos.
    pub mentions: Vec<(Path, Span)>,
    /// Its records are [`crate::Edit`]s of a target, and not as a view would serve them.
    pub gives_edits: bool,
}

/// How often a transformation runs in place. Each kind stops once a pass changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Repeat {
    AtMost(u64),
    UntilUnchanged,
    UntilSettled { attribute: Name, percent: f64 },
}

/// The column families of an HBase output. Any other output has none.
#[derive(Clone, Debug, Default)]
pub struct Families {
    /// Those that the mappings name, and the default one if a mapping names none.
    pub named: BTreeSet<Name>,
    /// The indexes into [`Script::inputs`] of the tables whose columns keep their families.
    pub kept_from: BTreeSet<usize>,
}

#[derive(Clone, Debug)]
pub enum Input {
    /// An index into [`Script::inputs`].
    Store(usize),
    /// The output of the transformation at this index.
    Virtual(usize),
    Union(Vec<Input>),
    Join(Box<Join>),
}

/// Its records are `{left, right}`.
#[derive(Clone, Debug)]
pub struct Join {
    pub left: Input,
    pub right: Input,
    pub predicate: Expr,
    pub kind: JoinKind,
}

impl Join {
    pub const LEFT: &str = "left";
    pub const RIGHT: &str = "right";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    /// A left record with no partner is kept, with `right` missing.
    Left,
}

#[derive(Clone, Debug)]
pub enum Output {
    Store(Endpoint),
    Virtual,
}

#[derive(Clone, Debug)]
pub struct KeyMapping {
    /// `_id`, `_k` or `_r`.
    pub name: Name,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    /// Empty for `OUT._`, which is not written.
    pub target: Vec<Segment>,
    pub rule: Rule,
}

#[derive(Clone, Debug)]
pub enum Segment {
    Named(Name),
    Computed(Expr),
}

#[derive(Clone, Debug)]
pub enum Rule {
    Value(Expr),
    /// `result` reads the folds as [`Expr::Folded`].
    Aggregated {
        folds: Vec<Fold>,
        result: Expr,
    },
    Drop,
}

#[derive(Clone, Debug)]
pub struct Fold {
    pub aggregate: Aggregate,
    /// `COUNT()` has the argument `true`.
    pub argument: Expr,
}

impl Script {
    pub fn compile(text: &str, functions: &Functions) -> Result<Self, Diagnostics> {
        analysis::compile(text, functions)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn transformations(&self) -> &[Arc<Transformation>] {
        &self.transformations
    }

    /// Every store that the script reads.
    pub fn inputs(&self) -> &[Endpoint] {
        &self.inputs
    }

    /// The indexes into [`Script::inputs`] of what one transformation reads, itself or through others.
    pub fn inputs_of(&self, transformation: &Transformation) -> BTreeSet<usize> {
        self.stores_of(&transformation.input)
    }

    pub(crate) fn stores_of(&self, input: &Input) -> BTreeSet<usize> {
        let (mut found, mut unseen) = (BTreeSet::new(), vec![input]);
        while let Some(input) = unseen.pop() {
            match input {
                Input::Store(index) => found.extend([*index]),
                Input::Virtual(writer) => unseen.push(&self.transformations[*writer].input),
                Input::Union(branches) => unseen.extend(branches),
                Input::Join(join) => unseen.extend([&join.left, &join.right]),
            }
        }
        found
    }

    /// The numbers that the script uses as names, as in `IN.0`: a file's columns by position.
    pub fn positions(&self) -> BTreeSet<usize> {
        let mentions = self.transformations.iter().flat_map(|each| &each.mentions);
        mentions.filter_map(|(path, _)| path.0.last()?.parse().ok()).collect()
    }

    /// Every store that the script writes.
    pub fn outputs(&self) -> impl Iterator<Item = &Endpoint> {
        self.results().map(|(_, endpoint)| endpoint)
    }

    /// The transformations whose output is not `virtual`, in order.
    pub fn results(&self) -> impl Iterator<Item = (&Arc<Transformation>, &Endpoint)> {
        self.transformations.iter().filter_map(|transformation| match &transformation.output {
            Output::Store(endpoint) => Some((transformation, endpoint)),
            Output::Virtual => None,
        })
    }

    /// The one result that a view has.
    pub fn only_result(&self) -> Result<(&Arc<Transformation>, &Endpoint), Diagnostics> {
        let mut results = self.results();
        match (results.next(), results.next()) {
            (Some(only), None) => Ok(only),
            (_, second) => {
                let span = second.map(|(_, endpoint)| endpoint.span).unwrap_or_default();
                let fault =
                    Diagnostic::new(span, "a view has exactly one output that is not `virtual`");
                Err(fault.with_hint("define a view for each output").into())
            }
        }
    }

    /// The names that the script would answer for as a view.
    pub fn claim(&self) -> Result<Claim, Diagnostics> {
        let (transformation, endpoint) = self.only_result()?;
        if let Some((_, span)) = transformation.repeat {
            let fault = Diagnostic::new(span, "a view cannot `REPEAT`, as it stores nothing");
            return Err(fault.with_hint("run the script with `notaql execute`").into());
        }
        transformation.claim().ok_or_else(|| {
            let hint = "use `mongodb`, `redis` or `hbase`, or run the script with `notaql execute`";
            Diagnostic::new(endpoint.span, "no client can read a view with this output")
                .with_hint(hint)
                .into()
        })
    }
}

impl Transformation {
    /// The names on a listener that its output has.
    pub fn claim(&self) -> Option<Claim> {
        let Output::Store(endpoint) = &self.output else { return None };
        match (&endpoint.location, &self.key) {
            (Location::MongoDb(namespace), _) => Some(Claim::MongoDb(namespace.clone())),
            (Location::HBase(table), _) => Some(Claim::HBase(table.name.clone())),
            (Location::Redis(Keyspace { database, prefix, .. }), Some(key)) => {
                let start = Bytes::from([&prefix[..], &key.value.literal_start()].concat());
                let keys = match key.value {
                    Expr::Literal(_) => RedisKeys::One(start),
                    _ => RedisKeys::Prefix(start),
                };
                Some(Claim::Redis { database: *database, keys })
            }
            _ => None,
        }
    }

    /// Whether the output holds only bytes: it groups by the key's text, and has no empty record.
    pub fn writes_bytes(&self) -> bool {
        self.redis_output().is_some() || self.hbase_output().is_some()
    }

    pub fn hbase_output(&self) -> Option<&hbase::Table> {
        match &self.output {
            Output::Store(Endpoint { location: Location::HBase(table), .. }) => Some(table),
            _ => None,
        }
    }

    pub fn redis_output(&self) -> Option<&Keyspace> {
        match &self.output {
            Output::Store(Endpoint { location: Location::Redis(keyspace), .. }) => Some(keyspace),
            _ => None,
        }
    }

    pub fn folds(&self) -> impl Iterator<Item = &Fold> {
        self.mappings.iter().flat_map(|mapping| match &mapping.rule {
            Rule::Aggregated { folds, .. } => folds.as_slice(),
            _ => &[],
        })
    }

    pub fn has_aggregates(&self) -> bool {
        self.mappings.iter().any(|mapping| matches!(mapping.rule, Rule::Aggregated { .. }))
    }
}

impl Mapping {
    /// The target, unless a part of it is computed.
    pub fn named_target(&self) -> Option<Path> {
        let names = self.target.iter().map(|segment| segment.name().cloned());
        names.collect::<Option<_>>().map(Path)
    }

    pub fn is_computed(&self) -> bool {
        self.target.iter().any(|segment| segment.name().is_none())
    }

    /// The expressions that read the input record.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let names = self.target.iter().filter_map(|segment| match segment {
            Segment::Named(_) => None,
            Segment::Computed(name) => Some(name),
        });
        let values = match &self.rule {
            Rule::Value(value) => vec![value],
            Rule::Aggregated { folds, .. } => folds.iter().map(|fold| &fold.argument).collect(),
            Rule::Drop => Vec::new(),
        };
        names.chain(values)
    }
}

impl Segment {
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Named(name) => Some(name),
            Self::Computed(_) => None,
        }
    }
}
