//! Builds the records that a request asks for, from the rows that pass its filter.

use std::{collections::BTreeSet, sync::Arc};

use notaql_model::{
    Condition, Filter, Name, Object, Projection, Value,
    location::{CsvFile, Header},
};
use notaql_source::Request;

use super::{
    column::{ColumnType, Mismatch},
    rows::Rows,
    schema::{Schema, position},
    totals,
};
use crate::files::{Fault, Reader, Selection, Snapshot, fault::excerpt, window::Window};

/// Whether [`Records`] applies the filter exactly.
pub fn can_apply(filter: &Filter, options: &CsvFile) -> bool {
    match filter {
        Filter::And(parts) | Filter::Or(parts) => parts.iter().all(|part| can_apply(part, options)),
        Filter::Not(inner) => can_apply(inner, options),
        // Beneath a header, whether a record has a position depends on the rest of the request.
        Filter::Is(Condition { path, .. }) => matches!(path.0.as_slice(), [name]
            if position(name).is_none() || options.header == Some(Header::Absent)),
        Filter::AnyElement(..) => false,
    }
}

pub struct Records {
    cells: Cells,
    filter: RowFilter,
    attributes: Vec<(Name, Column)>,
    /// The attributes from this one on are positions, which are only aliases.
    named: usize,
    /// Only a read of all rows can tell which is the last.
    is_whole: bool,
    /// The line of the latest row, if it has passed the filter and looks like totals.
    totals: Option<u64>,
}

impl Records {
    pub fn new(
        snapshot: &Snapshot,
        schema: &Arc<Schema>,
        request: &Request,
        selection: Option<Selection>,
    ) -> Result<Self, Fault> {
        let attributes = attributes(schema, request)?;
        let mut needed: BTreeSet<_> = attributes.iter().map(|(_, index)| *index).collect();
        if let Projection::Only(names) = request.filter.reads() {
            for name in names {
                needed.extend(schema.column(&name)?);
            }
        }
        schema.find_types(snapshot, needed.into_iter())?;
        let typed = |(name, index)| (name, Column::of(schema, index));
        let is_whole = selection.is_none();
        let rows = match selection {
            Some(selection) => {
                Rows::new(Window::over(snapshot, selection), schema.layout.delimiter)
            }
            None => schema.layout.rows(snapshot, &schema.options)?,
        };
        Ok(Self {
            cells: Cells { rows, schema: schema.clone(), plain: String::new() },
            filter: RowFilter::compile(&request.filter, schema)?,
            named: attributes.iter().take_while(|(name, _)| schema.has_name(name)).count(),
            attributes: attributes.into_iter().map(typed).collect(),
            is_whole,
            totals: None,
        })
    }
}

/// The name and column of each attribute: named ones in the file's order, then positions.
fn attributes(schema: &Schema, request: &Request) -> Result<Vec<(Name, usize)>, Fault> {
    let mut positions = request.positions.clone();
    if let Projection::Only(names) = &request.projection {
        positions.extend(names.iter().filter_map(|name| position(name)));
    }
    let is_wanted = |name: &&Name| {
        request.projection.includes(name)
            || position(name).is_some_and(|at| positions.contains(&at))
    };
    let named = schema.layout.names.iter().filter(is_wanted).cloned();
    let numbered = positions.iter().map(|position| Name::from(position.to_string()));
    let names = named.chain(numbered.filter(|name| !schema.has_name(name)));
    let located = |name: Name| Some(schema.column(&name).transpose()?.map(|index| (name, index)));
    names.filter_map(located).collect()
}

impl Reader for Records {
    fn next(&mut self) -> Result<Option<(Object, usize)>, Fault> {
        let cells = &mut self.cells;
        while cells.schema.layout.advance(&mut cells.rows)? {
            let passes = self.filter.passes(cells)?;
            self.totals = (passes && totals::are_in(&cells.rows)).then(|| cells.rows.line());
            if !passes {
                continue;
            }
            let (mut entries, mut aliases) = (Vec::with_capacity(self.named), Vec::new());
            for (index, (name, column)) in self.attributes.iter().enumerate() {
                if let Some(value) = cells.value(*column)? {
                    if index < self.named { &mut entries } else { &mut aliases }
                        .push((name.clone(), value));
                }
            }
            return Ok(Some((Object::with_aliases(entries, aliases), cells.rows.bytes())));
        }
        if let Some(line) = self.totals.filter(|_| self.is_whole) {
            cells.schema.warn_of_totals(line);
        }
        Ok(None)
    }

    fn window(&mut self) -> &mut Window {
        self.cells.rows.window()
    }
}

#[derive(Clone, Copy)]
struct Column {
    index: usize,
    column_type: ColumnType,
}

impl Column {
    fn of(schema: &Schema, index: usize) -> Self {
        Self { index, column_type: schema.column_type(index) }
    }
}

/// The values of the current row.
struct Cells {
    rows: Rows,
    schema: Arc<Schema>,
    plain: String,
}

impl Cells {
    #[inline]
    fn value(&mut self, column: Column) -> Result<Option<Value>, Fault> {
        let cell = self.rows.cell(column.index);
        if cell.is_empty() || self.schema.options.missing.as_deref() == Some(&cell) {
            return Ok(None);
        }
        column.column_type.read(&cell, &mut self.plain).map_err(|Mismatch| self.mismatch(column))
    }

    fn mismatch(&self, Column { index, column_type }: Column) -> Fault {
        // A type that was found from the cells fits them, unless they are others now.
        let ColumnType::Declared(declared, _) = column_type else { return Fault::Changed };
        let cause = format!(
            "{} in column `{}` is not of the type {declared} that `types` gives it; if it stands \
             for no value, name it in `missing`",
            excerpt(&self.rows.cell(index)),
            self.schema.layout.names.get(index).map_or("", Name::as_str),
        );
        Fault::at(self.rows.line(), cause)
    }
}

/// A [`Filter`] whose names are resolved to columns.
enum RowFilter {
    And(Vec<Self>),
    Or(Vec<Self>),
    Not(Box<Self>),
    Is(Option<Column>, Condition),
}

impl RowFilter {
    fn compile(filter: &Filter, schema: &Schema) -> Result<Self, Fault> {
        let each = |parts: &[Filter]| {
            parts.iter().map(|part| Self::compile(part, schema)).collect::<Result<_, _>>()
        };
        Ok(match filter {
            Filter::And(parts) => Self::And(each(parts)?),
            Filter::Or(parts) => Self::Or(each(parts)?),
            Filter::Not(inner) => Self::Not(Self::compile(inner, schema)?.into()),
            Filter::Is(condition) if can_apply(filter, &schema.options) => {
                let index = condition.path.first().map_or(Ok(None), |name| schema.column(name))?;
                Self::Is(index.map(|index| Column::of(schema, index)), condition.clone())
            }
            _ => return Err(Fault::Refused(format!("a file cannot apply the filter {filter}"))),
        })
    }

    fn passes(&self, cells: &mut Cells) -> Result<bool, Fault> {
        match self {
            Self::And(parts) => Self::any_gives(false, parts, cells).map(|fails| !fails),
            Self::Or(parts) => Self::any_gives(true, parts, cells),
            Self::Not(inner) => inner.passes(cells).map(|passes| !passes),
            Self::Is(None, condition) => Ok(condition.matches_missing()),
            Self::Is(Some(column), Condition { test, rules, .. }) => {
                Ok(test.passes(cells.value(*column)?.as_ref(), *rules))
            }
        }
    }

    fn any_gives(outcome: bool, parts: &[Self], cells: &mut Cells) -> Result<bool, Fault> {
        for part in parts {
            if part.passes(cells)? == outcome {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
