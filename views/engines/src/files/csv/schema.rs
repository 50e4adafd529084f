//! What is known about one version of a file: its layout, and the column types found so far.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::{Arc, Mutex, Once, OnceLock},
};

use notaql_model::{Name, location::CsvFile};
use tracing::warn;

use super::{
    column::{ColumnType, Survey, is_numeric},
    layout::Layout,
    number::Mark,
    totals,
};
use crate::files::{Fault, Snapshot, input_name, snapshot::Stamp};

const REMEMBERED_FILES: usize = 64;

/// The schemas found last, so that a file that has not changed is read once and not twice.
#[derive(Default)]
pub struct Schemas(Mutex<VecDeque<(Stamp, Arc<Schema>)>>);

impl Schemas {
    pub fn of(&self, snapshot: &Snapshot, options: &CsvFile) -> Result<Arc<Schema>, Fault> {
        let Some(version) = snapshot.version() else {
            return Ok(Schema::detect(snapshot, options)?.into());
        };
        let known = || crate::lock(&self.0);
        let is_current = |(stamp, schema): &&(Stamp, Arc<Schema>)| {
            *stamp == version && schema.options == *options
        };
        if let Some((_, schema)) = known().iter().find(is_current) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(Schema::detect(snapshot, options)?);
        snapshot.confirm()?;
        let mut known = known();
        known.retain(|(_, older)| older.options != *options);
        known.truncate(REMEMBERED_FILES - 1);
        known.push_front((version, schema.clone()));
        Ok(schema)
    }
}

pub struct Schema {
    pub options: CsvFile,
    pub layout: Layout,
    /// The first column of each name, and the second if there is one.
    by_name: HashMap<Name, (usize, Option<usize>)>,
    types: Vec<OnceLock<ColumnType>>,
    /// How many rows decide a column's type.
    surveyed_rows: u64,
    totals_warning: Once,
}

impl Schema {
    /// Fit for reading the first `rows` alone.
    pub fn of_first(rows: u64, snapshot: &Snapshot, options: &CsvFile) -> Result<Self, Fault> {
        Ok(Self { surveyed_rows: rows, ..Self::detect(snapshot, options)? })
    }

    fn detect(snapshot: &Snapshot, options: &CsvFile) -> Result<Self, Fault> {
        let layout = Layout::detect(snapshot, options)?;
        let mut by_name = HashMap::<_, (_, Option<_>)>::new();
        for (index, name) in layout.names.iter().enumerate() {
            let repeat = |(_, second): &mut (_, Option<_>)| _ = second.get_or_insert(index);
            by_name.entry(name.clone()).and_modify(repeat).or_insert((index, None));
        }
        let types = layout.names.iter().map(|_| OnceLock::new()).collect();
        let schema = Self {
            options: options.clone(),
            layout,
            by_name,
            types,
            surveyed_rows: u64::MAX,
            totals_warning: Once::new(),
        };
        for (name, _) in &options.types.0 {
            if schema.column(name)?.is_none() && !schema.types.is_empty() {
                let cause = format!("`types` names `{name}`, but no column has that name");
                return Err(Fault::at(schema.layout.first_line(), cause));
            }
        }
        Ok(schema)
    }

    /// The column with this name, or else at the position that the name spells.
    pub fn column(&self, name: &str) -> Result<Option<usize>, Fault> {
        match self.by_name.get(name) {
            Some((only, None)) => Ok(Some(*only)),
            Some((first, Some(second))) => {
                let cause = format!(
                    "two columns are named `{name}`; rename one, or read them by position as \
                     `IN.{first}` and `IN.{second}`"
                );
                Err(Fault::at(self.layout.first_line(), cause))
            }
            None => Ok(position(name).filter(|position| *position < self.types.len())),
        }
    }

    /// The name and the position of each column.
    pub fn names(&self) -> BTreeSet<Name> {
        let positions = (0..self.types.len()).map(|position| position.to_string().into());
        self.layout.names.iter().cloned().chain(positions).collect()
    }

    pub fn warn_of_totals(&self, line: u64) {
        let file = input_name(&self.options.path);
        self.totals_warning.call_once(|| warn!("{file}, line {line}: {}", totals::WARNING));
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Known once [`Schema::find_types`] has covered the column.
    pub fn column_type(&self, index: usize) -> ColumnType {
        self.types.get(index).and_then(OnceLock::get).copied().unwrap_or(ColumnType::Text)
    }

    /// Settles the types of these columns, reading the file for those not yet known.
    pub fn find_types(
        &self,
        snapshot: &Snapshot,
        columns: impl Iterator<Item = usize>,
    ) -> Result<(), Fault> {
        let mut declared = HashMap::new();
        for (name, cell_type) in &self.options.types.0 {
            declared.extend(self.column(name)?.map(|index| (index, *cell_type)));
        }
        let unknown = |index: usize| self.types.get(index).filter(|known| known.get().is_none());
        let needs_survey = |index: &usize| declared.get(index).copied().is_none_or(is_numeric);
        let columns: Vec<_> = columns.filter(|index| unknown(*index).is_some()).collect();
        let surveyed = columns.iter().copied().filter(needs_survey);
        let mut surveys: Vec<_> = surveyed.map(|index| (index, Survey::default())).collect();
        self.survey(snapshot, &mut surveys)?;
        snapshot.confirm()?;

        let decimal = self.options.decimal.map(Mark::from_byte);
        let surveys: HashMap<_, _> = surveys.into_iter().collect();
        for index in columns {
            let found = match (surveys.get(&index), self.layout.names.get(index)) {
                (Some(survey), Some(name)) => {
                    if let Some((line, warning)) = survey.surprise(name)
                        && !declared.contains_key(&index)
                    {
                        warn!("{}, line {line}: {warning}", input_name(&self.options.path));
                    }
                    survey.conclude(name, decimal, &self.layout)?
                }
                _ => ColumnType::Text,
            };
            let column_type = match (declared.get(&index), found) {
                (None, found) => found,
                (Some(declared), ColumnType::Number(mark, _)) => {
                    ColumnType::Declared(*declared, mark)
                }
                (Some(declared), _) => {
                    ColumnType::Declared(*declared, decimal.unwrap_or(Mark::Point))
                }
            };
            if let Some(slot) = unknown(index) {
                slot.get_or_init(|| column_type);
            }
        }
        Ok(())
    }

    fn survey(&self, snapshot: &Snapshot, surveys: &mut [(usize, Survey)]) -> Result<(), Fault> {
        let mut open: Vec<_> = surveys.iter_mut().collect();
        if open.is_empty() {
            return Ok(());
        }
        let mut rows = self.layout.rows(snapshot, &self.options)?;
        for _ in 0..self.surveyed_rows {
            if open.is_empty() || !self.layout.advance(&mut rows)? {
                break;
            }
            open.retain_mut(|(index, survey)| {
                let cell = rows.cell(*index);
                if self.options.missing.as_deref() != Some(&cell) {
                    survey.observe(&cell, || rows.line());
                }
                !survey.is_decided()
            });
        }
        Ok(())
    }
}

/// The position that a name such as `0` spells.
pub fn position(name: &str) -> Option<usize> {
    name.parse().ok().filter(|position: &usize| position.to_string() == name)
}
