//! The columns of a row: how they are found in an input, and where they go in an HBase output.

use notaql_model::{
    Name, Object, Value,
    hbase::{self, KEY},
};

use super::outcome::{Item, Outcome};
use crate::{
    Mapping, Rule, Segment, Transformation,
    expr::{Expr, Part},
};

/// Each family, name and value. In a row from a file, a column may have no family.
pub fn columns(row: &Object) -> impl Iterator<Item = (Option<&Name>, &Name, &Value)> {
    row.entries().iter().filter(|(name, _)| name != KEY).flat_map(|attribute| {
        let (family, columns) = match attribute {
            (family, Value::Object(columns)) => (Some(family), columns.entries()),
            _ => (None, std::slice::from_ref(attribute)),
        };
        columns.iter().map(move |(name, value)| (family, name, value))
    })
}

/// The column in whichever family has it, a list if several do, and else the family of that name.
pub fn column(row: &Value, wanted: &str) -> Outcome {
    let Some(row) = row.as_object() else { return Outcome::MISSING };
    let mut found = columns(row).filter(|(_, name, _)| *name == wanted).map(|(.., value)| value);
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => {
            let item = |value: &Value| Item {
                outcome: Outcome::One(Some(value.clone())),
                places: Vec::new(),
            };
            Outcome::List([first, second].into_iter().chain(found).map(item).collect())
        }
        (only, _) => Outcome::One(only.or_else(|| row.get(wanted)).cloned()),
    }
}

impl Mapping {
    /// The family and the qualifier, if the target is just those, by name.
    pub(super) fn column(&self) -> Option<(&Name, &Name)> {
        match &self.target[..] {
            [Segment::Named(family), Segment::Named(qualifier)] => Some((family, qualifier)),
            _ => None,
        }
    }

    /// The name, if this is `OUT.name <- DROP()`.
    pub(crate) fn dropped_name(&self) -> Option<&Name> {
        match (&self.target[..], &self.rule) {
            ([Segment::Named(name)], Rule::Drop) => Some(name),
            _ => None,
        }
    }
}

impl Transformation {
    /// An HBase output whose mappings all name one column, and whose records no filter reads.
    pub(super) fn plain_hbase_output(&self) -> Option<&hbase::Table> {
        self.hbase_output().filter(|_| {
            !self.gives_edits
                && self.out_filter.is_none()
                && self.mappings.iter().all(|it| it.column().is_some())
        })
    }

    /// The default family, if a computed target goes there: it names no family of the view, or
    /// its value is no object of columns.
    pub(super) fn implied_family(
        &self,
        mapping: &Mapping,
        target: &[Name],
        holds_object: bool,
    ) -> Option<&Name> {
        let default = &self.hbase_output()?.family;
        let has_family = match (mapping.target.first()?, target) {
            (Segment::Named(_) | Segment::Computed(Expr::Iterate(_, Part::Family)), _) => true,
            (_, [_]) if !holds_object => false,
            _ => self.families.named.contains(target.first()?),
        };
        (!has_family).then_some(default)
    }
}
