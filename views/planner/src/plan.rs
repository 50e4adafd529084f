use std::sync::Arc;

use notaql_language::{JoinKind, Transformation, expr::Expr};
use notaql_model::{Filter, Name, Residual, SortKey, Value};
use notaql_source::{Request, pins};

use crate::{JoinNode, Node, Reread, Source, TransformNode, demand::Demand};

/// How to get an answer. It prints as a tree.
#[derive(Clone)]
pub enum Plan {
    /// The query cannot match.
    Nothing,
    Read(Read),
    Transform(Box<Transform>),
    Candidates(Box<Candidates>),
    Choice(Box<Choice>),
    Union(Vec<Plan>),
    Join(Box<JoinPlan>),
    /// Checks the predicate of a join that ran in its source on a part of it.
    Pairs(Box<Plan>, Arc<JoinNode>),
    Reread(Box<Plan>, Arc<Reread>),
    Filter {
        input: Box<Plan>,
        filter: Filter,
        why: &'static str,
    },
    Residual(Box<Plan>, Arc<dyn Residual>),
    /// With `keep`, only that many of the first records need come out.
    Sort {
        input: Box<Plan>,
        keys: Vec<SortKey>,
        keep: Option<u64>,
    },
    Window {
        input: Box<Plan>,
        skip: u64,
        limit: Option<u64>,
    },
}

#[derive(Clone)]
pub struct Read {
    pub source: Arc<Source>,
    pub request: Request,
}

#[derive(Clone)]
pub struct Transform {
    pub input: Plan,
    pub view: Name,
    /// Without what its input has done and what nobody reads.
    pub transformation: Arc<Transformation>,
    pub grouping: Grouping,
    /// Drops emissions before they are grouped, since their groups may be incomplete.
    pub key_filter: Filter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Each input record gives exactly one record.
    OneToOne,
    /// Each emission is a record of its own.
    None,
    Records,
    /// The input comes sorted by the key, so a group ends where the next begins.
    Runs,
    /// The input's records are [`notaql_source::Summary`]s.
    Summaries,
}

/// A plan that is sound, or pays, only if the data holds no exception to what it assumes.
#[derive(Clone)]
pub struct Choice {
    pub assumption: Assumption,
    /// Gives the first exception.
    pub exceptions: Plan,
    pub preferred: Plan,
    pub otherwise: Plan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assumption {
    KeysOfOneType,
    FewGroups,
}

/// Finds the keys of the groups that may match, and then reads those groups whole.
#[derive(Clone)]
pub struct Candidates {
    /// Gives records that hold a key alone, with repeats.
    pub finder: Plan,
    /// For when the keys are too many.
    pub all_groups: Plan,
    pub key: Name,
    /// Present if the query takes any groups, so that the finder need not find all.
    pub sample: Option<Sample>,
    pub(crate) node: Arc<TransformNode>,
    pub(crate) demand: Demand,
}

/// The first `records` of a finder should hold the keys of that many `groups`.
#[derive(Clone, Copy)]
pub struct Sample {
    pub records: u64,
    pub groups: u64,
}

/// Holds a block of the driver's records, and streams the other side past it.
#[derive(Clone)]
pub struct JoinPlan {
    pub node: Arc<JoinNode>,
    /// Inner where the query rules out a left join's unpaired records.
    pub kind: JoinKind,
    pub driver: Plan,
    pub driver_is_left: bool,
    /// All of the other side that the query allows.
    pub other: Plan,
    pub keys: Option<JoinKeys>,
    pub lookup: Option<Lookup>,
}

/// Two records can pair only if these give an equal value. They read a pair with one side.
#[derive(Clone)]
pub struct JoinKeys {
    pub driver: Expr,
    pub other: Expr,
    /// With several equalities, a key is an object of this many attributes.
    pub parts: usize,
}

impl JoinKeys {
    /// A key that lacks a part equals no other.
    pub fn is_whole(&self, key: &Value) -> bool {
        self.parts == 1 || key.as_object().is_some_and(|key| key.len() == self.parts)
    }
}

/// Reads only those records of a join's side that have given keys.
#[derive(Clone)]
pub struct Lookup {
    pub(crate) node: Node,
    pub(crate) side: &'static str,
    pub(crate) key: Expr,
    pub(crate) demand: Demand,
    /// Whether its plans [read by unique keys](Plan::reads_by_unique_keys).
    pub(crate) is_by_unique_keys: bool,
}

/// How little of its sources a plan reads, as far as can be told without statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Narrowness {
    Everything,
    Range,
    Equality,
    UniqueKey,
    Nothing,
}

impl Source {
    /// Whether it goes through its records one by one for this request, up to the limit if any.
    pub fn scans(&self, request: &Request) -> bool {
        request.filter.is_true() && self.starts.iter().all(Plan::scans)
            || self.table.missing_index(request).is_some()
    }
}

impl Plan {
    /// The plans that are read first, and decide what else is.
    fn leading_inputs(&self) -> Vec<&Self> {
        match self {
            Self::Nothing | Self::Read(_) => Vec::new(),
            Self::Transform(transform) => vec![&transform.input],
            Self::Candidates(candidates) => vec![&candidates.finder],
            Self::Choice(choice) => vec![&choice.preferred],
            Self::Union(branches) => branches.iter().collect(),
            Self::Join(join) => vec![&join.driver],
            Self::Pairs(input, _)
            | Self::Reread(input, _)
            | Self::Residual(input, _)
            | Self::Filter { input, .. }
            | Self::Sort { input, .. }
            | Self::Window { input, .. } => vec![input],
        }
    }

    pub(crate) fn narrowness(&self) -> Narrowness {
        let Self::Read(Read { source, request }) = self else {
            let inputs = self.leading_inputs().into_iter().map(Self::narrowness);
            return inputs.min().unwrap_or(Narrowness::Nothing);
        };
        if let Some(narrowest) = source.starts.iter().map(Self::narrowness).max() {
            return narrowest;
        }
        let key = source.table.unique_key().map(|key| key.parts).unwrap_or_default();
        if !key.is_empty() && key.iter().all(|part| pins(&request.filter, Some(part))) {
            Narrowness::UniqueKey
        } else if pins(&request.filter, None) {
            Narrowness::Equality
        } else if request.filter.is_true() {
            Narrowness::Everything
        } else {
            Narrowness::Range
        }
    }

    /// Whether it reads about one record for each key that it lists, whatever the data.
    pub fn reads_by_unique_keys(&self) -> bool {
        match self {
            Self::Read(read) => {
                read.source.starts.is_empty() && self.narrowness() == Narrowness::UniqueKey
            }
            Self::Candidates(_) | Self::Choice(_) => false,
            Self::Join(join) if !join.lookup.as_ref().is_some_and(|it| it.is_by_unique_keys) => {
                false
            }
            _ => self.leading_inputs().into_iter().all(Self::reads_by_unique_keys),
        }
    }

    /// Tells the source that no record is of use before the last has come.
    pub(crate) fn read_whole(&mut self) {
        match self {
            Self::Read(read) => read.request.is_read_whole = true,
            Self::Filter { input, .. } => input.read_whole(),
            _ => {}
        }
    }

    /// Ranks a join's sides. Of two that are read whole, a filtered one has fewer keys to look up.
    pub(crate) fn selectivity(&self) -> (Narrowness, bool) {
        let narrowness = self.narrowness();
        (narrowness, narrowness == Narrowness::Everything && self.is_filtered())
    }

    fn is_filtered(&self) -> bool {
        matches!(self, Self::Filter { .. })
            || self.leading_inputs().into_iter().any(Self::is_filtered)
    }

    /// Whether a source goes through all of its records for this plan.
    pub fn scans(&self) -> bool {
        match self {
            Self::Read(Read { source, request }) => source.scans(request),
            _ => self.leading_inputs().into_iter().any(Self::scans),
        }
    }

    pub(crate) fn filtered(self, filter: Filter, why: &'static str) -> Self {
        match self {
            Self::Nothing => self,
            _ if filter.is_true() => self,
            _ => Self::Filter { input: self.into(), filter, why },
        }
    }

    pub(crate) fn sorted(self, keys: Vec<SortKey>, keep: Option<u64>) -> Self {
        match self {
            Self::Nothing => self,
            _ if keys.is_empty() => self,
            _ => Self::Sort { input: self.into(), keys, keep },
        }
    }

    pub(crate) fn windowed(self, skip: u64, limit: Option<u64>) -> Self {
        match self {
            Self::Nothing => self,
            _ if skip == 0 && limit.is_none() => self,
            _ => Self::Window { input: self.into(), skip, limit },
        }
    }

    /// Does here whatever of the demand is left.
    pub(crate) fn meeting(self, left: Demand, why: &'static str) -> Self {
        self.filtered(left.filter, why).sorted(left.sort, left.limit).windowed(0, left.limit)
    }
}
