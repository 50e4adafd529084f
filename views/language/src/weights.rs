//! Lets each record of a random sample stand for several, so that a script estimates its own output.

use crate::{
    Aggregate, Fold,
    expr::{Expr, Operator},
};

impl Fold {
    /// Whether a sample says what it gives for all records. It does not for a maximum or a list.
    pub(crate) fn can_be_estimated(&self) -> bool {
        is_total(self) || matches!(self.aggregate, Aggregate::Avg)
    }
}

fn is_total(fold: &Fold) -> bool {
    matches!(fold.aggregate, Aggregate::Sum | Aggregate::Count)
}

/// Fails if a sum or a count stands where that cannot be done.
pub(crate) fn multiply(expr: &mut Expr, folds: &[Fold], weight: f64) -> Option<()> {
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
