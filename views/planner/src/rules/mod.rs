//! Each kind of step passes down as much of a [`Demand`] as is sound, and meets the rest itself.

mod candidates;
mod columns;
mod families;
mod first_groups;
mod grouping;
pub(crate) mod join;
pub(crate) mod origin;
pub(crate) mod pruning;
mod reread;
mod row_order;
mod source;
mod streaming;
mod summaries;
mod text_ranges;
pub(crate) mod transform;
mod uniqueness;

use notaql_model::{Projection, Query, SortKey};

use crate::{
    Grouping, Node, Plan, Read,
    contradiction::cannot_match,
    demand::{Demand, Needs},
};

pub fn plan(node: &Node, query: Query) -> Plan {
    let Query { filter, residual, sort, skip, limit, projection, parts } = query;
    if limit == Some(0) {
        return Plan::Nothing;
    }
    let end = limit.map(|limit| limit.saturating_add(skip));
    let Some(residual) = residual else {
        let demand =
            Demand { filter, sort, limit: end, needs: Needs::from(projection).in_part(parts) };
        return meet(node, demand).windowed(skip, None);
    };
    let sort_reads = sort.iter().map(|key| Projection::of(&key.path)).sum();
    let needs = Needs::from(projection + residual.reads() + sort_reads);
    let (sort_below, sort_here) =
        if source_sorts(node, &sort) { (sort, Vec::new()) } else { (Vec::new(), sort) };
    match meet(node, Demand { filter, sort: sort_below, limit: None, needs }) {
        Plan::Nothing => Plan::Nothing,
        input => {
            Plan::Residual(input.into(), residual).sorted(sort_here, end).windowed(skip, limit)
        }
    }
}

/// The read whose records pair one to one with the plan's before the query's skip and limit, so that
/// its source can count them.
pub fn countable(plan: &Plan) -> Option<&Read> {
    match plan {
        Plan::Read(read) => read.source.origin.caps.is_empty().then_some(read),
        Plan::Window { input, .. } => countable(input),
        Plan::Transform(transform) if transform.grouping == Grouping::OneToOne => {
            countable(&transform.input)
        }
        _ => None,
    }
}

pub(crate) fn meet(node: &Node, demand: Demand) -> Plan {
    if cannot_match(&demand.filter, &[]) {
        return Plan::Nothing;
    }
    match node {
        Node::Source(source) => source::meet(source, demand),
        Node::Transform(transform) => transform::meet(transform, demand),
        Node::Union(branches) => union(branches, demand),
        Node::Join(join) => join::meet(join, demand),
        Node::Reread(reread) => reread::meet(reread, demand),
    }
}

/// Whether a source beneath this step can give its records in this order.
fn source_sorts(node: &Node, keys: &[SortKey]) -> bool {
    match node {
        Node::Source(source) => source.table.sorts_by(keys),
        Node::Transform(transform) => {
            streaming::input_sort(transform, keys).is_some()
                || row_order::may_stream(transform, keys)
        }
        Node::Reread(reread) => {
            reread::keeps_order(reread, keys) && source_sorts(&reread.input, keys)
        }
        _ => false,
    }
}

/// Skips the branches that cannot match.
fn union(branches: &[Node], demand: Demand) -> Plan {
    let each = |branch| {
        // The first records of the union are among the first of each branch.
        let is_cheap =
            demand.sort.is_empty() || demand.limit.is_some() && source_sorts(branch, &demand.sort);
        let (sort, limit) =
            if is_cheap { (demand.sort.clone(), demand.limit) } else { (Vec::new(), None) };
        let mut needs = demand.needs.clone();
        demand.sort.iter().for_each(|key| needs.add(&key.path.0));
        meet(branch, Demand { filter: demand.filter.clone(), sort, limit, needs })
    };
    let plans: Vec<_> =
        branches.iter().map(each).filter(|plan| !matches!(plan, Plan::Nothing)).collect();
    let union = match <[Plan; 1]>::try_from(plans) {
        Ok([only]) => only,
        Err(plans) if plans.is_empty() => Plan::Nothing,
        Err(plans) => Plan::Union(plans),
    };
    union.sorted(demand.sort, demand.limit).windowed(0, demand.limit)
}
