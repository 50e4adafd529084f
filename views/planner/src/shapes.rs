//! Facts about a tree, for the ways of running it that need no plan: live views, migrations and
//! distributed jobs.

use notaql_language::{Join, Rule, Segment, Transformation, expr::Expr};
use notaql_model::{Name, Projection, Query};
use notaql_source::{Operand, Transfer};

use crate::{
    Grouping, JoinKeys, JoinNode, Node, Plan, Read, TransformNode,
    demand::Needs,
    invert::invert,
    rules::{
        join::join_keys,
        origin::{Copy, Origin},
        pruning::pruned,
        transform::{in_filter, needs_no_grouping},
    },
};

impl Node {
    /// What is read of each source, from left to right, if all of the output is.
    pub fn projections(&self) -> Vec<Projection> {
        self.projections_for(Needs::All)
    }

    fn projections_for(&self, mut needs: Needs) -> Vec<Projection> {
        match self {
            Self::Source(_) => vec![needs.projection()],
            Self::Transform(node) => {
                node.input.projections_for(pruned(&node.transformation, &Needs::All, false, true).1)
            }
            Self::Union(all) => {
                all.iter().flat_map(|it| it.projections_for(needs.clone())).collect()
            }
            Self::Join(join) => {
                needs.add_expression(&join.predicate);
                let sides = [(&join.left, Join::LEFT), (&join.right, Join::RIGHT)];
                sides.map(|(side, name)| side.projections_for(needs.within(name))).concat()
            }
            Self::Reread(reread) => reread.input.projections_for(Needs::All),
        }
    }
}

impl TransformNode {
    /// Whether several input records can make up one output record.
    pub fn groups(&self) -> bool {
        !needs_no_grouping(self)
    }

    /// Asks its input for at least what it uses.
    pub fn input_query(&self) -> Query {
        let filter = invert(|inverter| in_filter(inverter, &self.transformation)).upper;
        let projection = pruned(&self.transformation, &Needs::All, false, true).1.projection();
        Query { projection, ..Query::matching(filter) }
    }
}

impl JoinNode {
    /// The left side is the driver. There are none if the predicate has no equality.
    pub fn keys(&self) -> Option<JoinKeys> {
        join_keys(&self.predicate, true)
    }
}

/// Whether every output record has the `key` attributes of the input record that it comes from.
pub fn keeps_key(transformation: &Transformation, key: &[Name]) -> bool {
    let is = |value: &Expr, part: &Name| value.as_path().is_some_and(|path| path.is(part));
    match (transformation.key.as_ref().map(|key| &key.value), key) {
        (_, []) => false,
        (Some(value), [only]) => is(value, only),
        (Some(Expr::Object(names, values)), _) => {
            names.len() == key.len()
                && names
                    .iter()
                    .zip(values)
                    .all(|(name, value)| key.contains(name) && is(value, name))
        }
        (Some(_), _) => false,
        (None, _) => key.iter().all(|part| {
            let origin = Origin::of(transformation, std::slice::from_ref(part));
            origin.renames().is_some_and(|path| path.is(part))
        }),
    }
}

impl Plan {
    /// The plan as a read and what to do with each record, if it does no more than pick attributes.
    pub fn as_transfer(&self) -> Option<(&Read, Transfer)> {
        let Self::Transform(transform) = self else { return None };
        let (Self::Read(read), transformation) = (&transform.input, &*transform.transformation)
        else {
            return None;
        };
        let is_plain = matches!(transform.grouping, Grouping::OneToOne | Grouping::None)
            && transform.key_filter.is_true()
            && transformation.in_filter.is_none()
            && transformation.out_filter.is_none()
            && keeps_key(transformation, &read.source.table.unique_key()?.parts);
        let (mut attributes, mut dropped, mut copies) = (Vec::new(), Vec::new(), false);
        for mapping in &transformation.mappings {
            match (&mapping.target[..], &mapping.rule) {
                ([Segment::Named(name)], Rule::Drop) => dropped.push(name.clone()),
                ([Segment::Named(name)], Rule::Value(value)) => {
                    attributes.push((name.clone(), operand(value)?));
                }
                ([_], _) => {
                    Copy::of(mapping)
                        .filter(|it| !it.is_filtered && matches!(it.from, Expr::Record))?;
                    copies = true;
                }
                _ => return None,
            }
        }
        // Named attributes take other places among copied ones than a server would give them.
        (is_plain && (!copies || attributes.is_empty())).then(|| {
            let (filter, attributes) =
                (read.request.filter.clone(), (!copies).then_some(attributes));
            (read, Transfer { filter, attributes, dropped })
        })
    }
}

fn operand(value: &Expr) -> Option<Operand> {
    match value {
        Expr::Literal(constant) => Some(Operand::Constant(constant.clone())),
        Expr::Attribute(of, name) if matches!(**of, Expr::Record) => {
            Some(Operand::Attribute(name.clone()))
        }
        _ => None,
    }
}
