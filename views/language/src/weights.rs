//! Lets each record of a random sample stand for several, so that a script estimates its own output.

use crate::{
    Aggregate, Fold, Input, JoinKind, Mapping, Rule, Script, Transformation,
    expr::{Expr, Operator},
};

impl Script {
    /// Whether each record that `input` gives comes from just one record of the store at this
    /// index of [`Script::inputs`], whatever that store's other records are.
    pub fn is_drawn_from(&self, input: &Input, store: usize) -> bool {
        let reads = |side| self.stores_of(side).contains(&store);
        match input {
            Input::Store(index) => *index == store,
            Input::Virtual(writer) => {
                let writer = &self.transformations[*writer];
                let groups = writer.key.is_some() || writer.has_aggregates();
                !groups && self.is_drawn_from(&writer.input, store)
            }
            Input::Union(_) => false,
            Input::Join(join) if !reads(&join.right) => self.is_drawn_from(&join.left, store),
            Input::Join(join) => {
                let is_inner = join.kind == JoinKind::Inner;
                is_inner && !reads(&join.left) && self.is_drawn_from(&join.right, store)
            }
        }
    }
}

impl Transformation {
    /// The same with its sums and counts multiplied, unless one stands where that cannot be done.
    pub fn weighted(&self, weight: f64) -> Option<Self> {
        let mut weighted = self.clone();
        for mapping in &mut weighted.mappings {
            if let Rule::Aggregated { folds, result } = &mut mapping.rule {
                multiply(result, folds, weight)?;
            }
        }
        Some(weighted)
    }
}

impl Mapping {
    /// Whether a sample says what it gives for all records. It does not for a maximum or a list.
    pub fn can_be_estimated(&self) -> bool {
        let can_be = |fold: &Fold| is_total(fold) || matches!(fold.aggregate, Aggregate::Avg);
        matches!(&self.rule, Rule::Aggregated { folds, .. } if folds.iter().all(can_be))
    }
}

fn is_total(fold: &Fold) -> bool {
    matches!(fold.aggregate, Aggregate::Sum | Aggregate::Count)
}

fn multiply(expr: &mut Expr, folds: &[Fold], weight: f64) -> Option<()> {
    let is_a_total =
        |it: &Expr| matches!(it, Expr::Folded(at) if folds.get(*at).is_some_and(is_total));
    let operands = match expr {
        _ if is_a_total(expr) => {
            let factors = [expr.clone(), Expr::Literal(weight.into())];
            *expr = Expr::Binary(Operator::Multiply, factors.into());
            return Some(());
        }
        Expr::Negate(inner) | Expr::Not(inner) => std::slice::from_mut(&mut **inner),
        Expr::Binary(_, pair) => &mut pair[..],
        Expr::And(all) | Expr::Or(all) | Expr::Call(_, all) | Expr::Object(_, all) => all,
        other => return (!other.contains(&is_a_total)).then_some(()),
    };
    operands.iter_mut().try_for_each(|operand| multiply(operand, folds, weight))
}
