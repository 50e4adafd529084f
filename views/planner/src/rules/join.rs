//! A join runs in its source if it can, else as lookups from the narrower side, else by hashing.

use std::sync::Arc;

use notaql_language::{
    Join, JoinKind,
    expr::{Expr, Operator},
};
use notaql_model::{Filter, Name, Object, Path, Projection, Test, Value};
use notaql_source::{JoinRequest, Request};

use super::source;
use crate::{
    JoinKeys, JoinNode, JoinPlan, Lookup, Node, Plan, Read, Source,
    bounds::Bounds,
    demand::{Demand, Needs},
    invert::{invert, leaf_path, matches_missing, with_path},
    plan::Narrowness,
    stand_ins::stand_ins,
};

const BOTH_SIDES: &str = "it needs both sides, or a left join's unpaired records";

pub fn meet(node: &Arc<JoinNode>, demand: Demand) -> Plan {
    let unpaired_may_match = Bounds::of(&demand.filter, &|leaf| match leaf_path(leaf).first() {
        Some(side) if side == Join::RIGHT => Bounds::constant(matches_missing(leaf)),
        _ => Bounds::UNKNOWN,
    });
    let kind = if unpaired_may_match.upper.is_false() { JoinKind::Inner } else { node.kind };
    let is_inner = kind == JoinKind::Inner;

    // A left join keeps a left record whatever the predicate says, and whatever its partner is like.
    let paired = invert(|inverter| inverter.holds(&node.predicate)).upper;
    let both = Filter::all([demand.filter.clone(), paired.clone()]);
    let left_filter = about(Join::LEFT, if is_inner { &both } else { &demand.filter }).upper;
    let right_filter = about(Join::RIGHT, if is_inner { &both } else { &paired }).upper;
    let is_done_below = |conjunct: &&Filter| {
        about(Join::LEFT, conjunct).is_exact()
            || is_inner && about(Join::RIGHT, conjunct).is_exact()
    };
    let undone = demand.filter.conjuncts().iter().filter(|conjunct| !is_done_below(conjunct));
    let rest = Demand { filter: Filter::all(undone.cloned()), ..demand };
    let mut needs = rest.all_needs_of_pairs();
    needs.add_expression(&node.predicate);
    let left = Demand::unordered(left_filter, needs.within(Join::LEFT));
    let right = Demand::unordered(right_filter, needs.within(Join::RIGHT));

    let (left_plan, right_plan) =
        (super::meet(&node.left, left.clone()), super::meet(&node.right, right.clone()));
    if matches!(left_plan, Plan::Nothing) || is_inner && matches!(right_plan, Plan::Nothing) {
        return Plan::Nothing;
    }
    let limit = rest.limit.filter(|_| rest.filter.is_true() && rest.sort.is_empty());
    let joined = in_source(node, kind, &left, &right, limit).unwrap_or_else(|| {
        let driver_is_left = !is_inner || left_plan.selectivity() >= right_plan.selectivity();
        let keys = join_keys(&node.predicate, driver_is_left);
        let (driver, other, other_node, side, demand) = match driver_is_left {
            true => (left_plan, right_plan, &node.right, Join::RIGHT, right),
            false => (right_plan, left_plan, &node.left, Join::LEFT, left),
        };
        let lookup = keys.as_ref().map(|keys| Lookup {
            node: other_node.clone(),
            side,
            key: keys.other.clone(),
            demand,
            is_by_unique_keys: false,
        });
        let lookup = lookup.and_then(Lookup::if_it_narrows);
        Plan::Join(
            JoinPlan { node: node.clone(), kind, driver, driver_is_left, other, keys, lookup }
                .into(),
        )
    });
    joined.meeting(rest, BOTH_SIDES)
}

/// What a filter on a pair says about one side that is present.
fn about(side: &str, filter: &Filter) -> Bounds {
    Bounds::of(filter, &|leaf| match (leaf_path(leaf), leaf) {
        ([first, rest @ ..], _) if first == side && !rest.is_empty() => {
            Bounds::exact(with_path(leaf, rest))
        }
        ([only], Filter::Is(condition))
            if only == side && matches!(condition.test, Test::Exists | Test::Kind(_)) =>
        {
            Bounds::constant(condition.test.passes(Some(&Object::new().into()), condition.rules))
        }
        _ => Bounds::UNKNOWN,
    })
}

fn conjuncts(predicate: &Expr) -> Vec<&Expr> {
    match predicate {
        Expr::And(parts) => parts.iter().flat_map(conjuncts).collect(),
        other => vec![other],
    }
}

/// The parts of a predicate that equate something of the left with something of the right.
pub fn equalities(predicate: &Expr) -> Vec<(&Expr, &Expr)> {
    let reads_only = |operand: &Expr, side| {
        Needs::of(operand).projection() == Projection::attribute(side)
            && !operand.contains(&|part| matches!(part, Expr::Current(..)))
    };
    let equality = |conjunct| match conjunct {
        &Expr::Binary(Operator::Equal, ref operands) => match &**operands {
            [left, right] | [right, left]
                if reads_only(left, Join::LEFT) && reads_only(right, Join::RIGHT) =>
            {
                Some((left, right))
            }
            _ => None,
        },
        _ => None,
    };
    conjuncts(predicate).into_iter().filter_map(equality).collect()
}

pub fn join_keys(predicate: &Expr, driver_is_left: bool) -> Option<JoinKeys> {
    let (mut single, lists): (Vec<_>, Vec<_>) = equalities(predicate)
        .into_iter()
        .partition(|(left, right)| !left.may_be_list() && !right.may_be_list());
    if single.is_empty() {
        single.push(*lists.first()?);
    }
    let parts = single.len();
    let key = |parts: Vec<&Expr>| match parts.as_slice() {
        [only] => (*only).clone(),
        _ => Expr::Object(
            (0..parts.len()).map(|at| at.to_string().into()).collect(),
            parts.into_iter().cloned().collect(),
        ),
    };
    let (left, right) = single.into_iter().unzip();
    let (driver, other) = if driver_is_left { (left, right) } else { (right, left) };
    Some(JoinKeys { driver: key(driver), other: key(other), parts })
}

/// One read, if both sides are tables that their store joins as NotaQL does.
fn in_source(
    node: &Arc<JoinNode>,
    kind: JoinKind,
    left: &Demand,
    right: &Demand,
    limit: Option<u64>,
) -> Option<Plan> {
    let (Node::Source(left_source), Node::Source(right_source)) = (&node.left, &node.right) else {
        return None;
    };
    if [left_source, right_source].iter().any(|source| !source.origin.caps.is_empty()) {
        return None;
    }
    let column =
        |operand: &Expr| Some(<[Name; 2]>::try_from(operand.as_path()?.0).ok()?[1].clone());
    let on = equalities(&node.predicate)
        .into_iter()
        .filter_map(|(left, right)| Some((column(left)?, column(right)?)));
    let on: Vec<_> = on.collect();
    let (left, left_undone) = source::split(left_source, left.clone());
    let (right, right_undone) = source::split(right_source, right.clone());
    let is_whole_predicate = on.len() == conjuncts(&node.predicate).len();
    let keeps_unpaired = kind == JoinKind::Left;
    // A pair that is dropped afterwards would leave its left record neither paired nor unpaired.
    if on.is_empty() || keeps_unpaired && !(is_whole_predicate && right_undone.filter.is_true()) {
        return None;
    }
    let alone = |source: &Arc<Source>, request: &Request| {
        Plan::Read(Read { source: source.clone(), request: request.clone() })
    };
    let mut starts = vec![alone(left_source, &left)];
    starts.extend((!keeps_unpaired).then(|| alone(right_source, &right)));
    let table = left_source
        .table
        .join(&*right_source.table, JoinRequest { left, right, on, keeps_unpaired })?;
    let (location, origin) = (left_source.location.clone(), left_source.origin.clone());
    let source = Source { table, location, origin, positions: Default::default(), starts };
    let beneath = |side, filter: &Filter| {
        Bounds::of(filter, &|leaf| {
            Bounds::exact(with_path(leaf, &Path::attribute(side).join(leaf_path(leaf)).0))
        })
        .upper
    };
    let undone = Filter::all([
        beneath(Join::LEFT, &left_undone.filter),
        beneath(Join::RIGHT, &right_undone.filter),
    ]);
    let limit = limit.filter(|_| is_whole_predicate && undone.is_true());
    let request = Request { limit, ..Request::default() };
    let read = Plan::Read(Read { source: source.into(), request });
    let pairs = if is_whole_predicate { read } else { Plan::Pairs(read.into(), node.clone()) };
    Some(pairs.filtered(undone, source::NOT_EXACT))
}

impl Lookup {
    /// The plan for at least the records that have one of these keys.
    pub fn records(&self, keys: Vec<Value>) -> Plan {
        let filter = Filter::all([self.has_key(keys), self.demand.filter.clone()]);
        super::meet(&self.node, Demand { filter, ..self.demand.clone() })
    }

    fn has_key(&self, keys: Vec<Value>) -> Filter {
        let is_wanted = Filter::strict(Path::default(), Test::In(keys.into_iter().collect()));
        about(self.side, &invert(|inverter| inverter.some(&self.key, &is_wanted)).upper).upper
    }

    /// Gives nothing unless keys reach a source, as far as stand-ins tell.
    fn if_it_narrows(self) -> Option<Self> {
        let demand = Demand::unordered(self.has_key(self.stand_ins()), Needs::NOTHING);
        let plan = super::meet(&self.node, demand);
        (plan.narrowness() > Narrowness::Everything)
            .then(|| Self { is_by_unique_keys: plan.reads_by_unique_keys(), ..self })
    }

    pub(crate) fn stand_ins(&self) -> Vec<Value> {
        stand_ins(&self.key)
    }
}
