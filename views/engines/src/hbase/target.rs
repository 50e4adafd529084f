//! Writing rows, each only if its cells are as they were read.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use bytes::Bytes;
use notaql_hbase_client::Error;
use notaql_hbase_wire::{
    ColumnFamilySchema, ColumnValue, Condition, CreateTableRequest, DeleteType, Get, Message,
    Mutation, MutationType, QualifierValue, RowResult, TableSchema, filter::CompareType,
};
use notaql_model::{
    Name, Object, Value,
    hbase::{Cell, KEY, MAX_KEY_BYTES, Row},
};
use notaql_source::{Fetch, Held, Outcome, SourceError, Swap, Target};

use super::{
    HBaseTable,
    filter::{RowFilter, binary, bytes},
    wire_name,
};

/// The server puts its own time in its place.
const LATEST: u64 = i64::MAX as u64;

/// Values by family and qualifier.
type Cells = BTreeMap<(Bytes, Bytes), Bytes>;
/// The timestamps of cells that are ahead of the clock, and so would hide what is written now.
type Ahead = BTreeMap<(Bytes, Bytes), u64>;

impl HBaseTable {
    fn cells(&self, record: Option<&Object>) -> Result<Cells, String> {
        let served = record.map(|record| self.table.serve(record)).transpose().map(Option::flatten);
        let row =
            served.and_then(|it| it.map(|it| Row::from_served(&it, &self.table.types)).transpose());
        let cells = row.map_err(|error| error.to_string())?.unwrap_or_default().cells;
        Ok(cells.into_iter().map(|it| ((it.family, it.qualifier), it.value)).collect())
    }

    /// A row's version is its cells as they were read, which `types` may not give back to the byte.
    fn held(&self, key: Bytes, mut result: RowResult) -> Fetch {
        if result.cell.is_empty() {
            return Ok(None);
        }
        result.associated_cell_count = None;
        let version = result.encode_to_vec().into();
        let cells = result.cell.into_iter().map(|it| Cell {
            family: it.family,
            qualifier: it.qualifier,
            value: it.value,
        });
        let record = Row { key, cells: cells.collect() }.into_record(&self.table.types);
        Ok(Some(Held::new(record.map_err(|error| error.to_string())?, version)))
    }

    fn guarded(&self, Swap { key, old, new }: &Swap) -> Result<(Condition, Vec<Mutation>), String> {
        let row = row_key(key)?;
        let (mut gone, mut written) =
            (self.cells(old.as_ref().map(|it| &it.record))?, self.cells(new.as_ref())?);
        written.retain(|column, value| gone.remove(column).as_ref() != Some(value));
        let read = old.as_ref().and_then(|old| RowResult::decode(old.version.clone()).ok());
        let read = read.unwrap_or_default();
        let ahead = ahead_of_clock(&read);
        // A later marker would hide all that is written until then.
        if gone.keys().any(|column| ahead.contains_key(column)) {
            return Err("a cell to delete has a timestamp in the future".into());
        }
        let read: Cells =
            read.cell.into_iter().map(|it| ((it.family, it.qualifier), it.value)).collect();
        let condition = unchanged(row.clone(), &read, &written);
        let changes = [(MutationType::Put, written), (MutationType::Delete, gone)];
        let changes = changes.into_iter().filter(|(_, cells)| !cells.is_empty());
        Ok((
            condition,
            changes.map(|(kind, cells)| mutation(kind, row.clone(), cells, &ahead)).collect(),
        ))
    }
}

fn ahead_of_clock(row: &RowResult) -> Ahead {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
    let ahead = row.cell.iter().filter(|it| u128::from(it.timestamp) > now);
    ahead.map(|it| ((it.family.clone(), it.qualifier.clone()), it.timestamp)).collect()
}

fn row_key(key: &Value) -> Result<Bytes, String> {
    let key = key.text().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
    key.ok_or_else(|| format!("a row key has 1 to {MAX_KEY_BYTES} bytes"))
}

/// No filter passes an absent row, and a plain condition has one column. So for a new row, only the
/// first column is known to be still absent.
fn unchanged(row: Bytes, read: &Cells, written: &Cells) -> Condition {
    if read.is_empty() {
        let (family, qualifier) = written.keys().next().cloned().unzip();
        let (compare_type, comparator) =
            (Some(CompareType::Equal.into()), Some(binary(Bytes::new())));
        return Condition {
            row,
            family,
            qualifier,
            compare_type,
            comparator,
            ..Condition::default()
        };
    }
    let name = |bytes: &Bytes| Name::new(String::from_utf8_lossy(bytes));
    let test = |(family, qualifier): &(Bytes, Bytes), value: Option<&Bytes>| RowFilter::Value {
        family: name(family),
        qualifier: name(qualifier),
        // No value is less than the empty one.
        comparison: if value.is_some() { CompareType::Equal } else { CompareType::Less },
        operand: value.cloned().unwrap_or_default(),
        drops_if_missing: value.is_some(),
    };
    let added = written.keys().filter(|column| !read.contains_key(column));
    let tests = read.keys().chain(added).map(|column| test(column, read.get(column)));
    Condition {
        row,
        filter: RowFilter::all(tests).as_ref().map(RowFilter::pack),
        ..Condition::default()
    }
}

fn mutation(kind: MutationType, row: Bytes, cells: Cells, ahead: &Ahead) -> Mutation {
    let is_delete = kind == MutationType::Delete;
    let column = |(column, value)| {
        // Of two puts with one timestamp, the later one counts.
        let timestamp = Some(ahead.get(&column).copied().unwrap_or(LATEST));
        let (family, qualifier) = column;
        let cell = QualifierValue {
            qualifier: Some(qualifier),
            value: (!is_delete).then_some(value),
            timestamp,
            delete_type: is_delete.then_some(DeleteType::MultipleVersions.into()),
            tags: None,
        };
        ColumnValue { family, qualifier_value: vec![cell] }
    };
    let column_value = cells.into_iter().map(column).collect();
    Mutation {
        row,
        mutate_type: Some(kind.into()),
        timestamp: Some(LATEST),
        column_value,
        ..Mutation::default()
    }
}

#[async_trait]
impl Target for HBaseTable {
    fn key(&self) -> Vec<Name> {
        vec![KEY.into()]
    }

    fn differs(&self, old: Option<&Held>, new: &Object) -> Result<bool, String> {
        Ok(self.cells(old.map(|old| &old.record))? != self.cells(Some(new))?)
    }

    async fn establish(&self, families: &BTreeSet<Name>) -> Result<bool, SourceError> {
        let (client, name) = (&self.store.client, wire_name(&self.table.name));
        let created = match client.is_enabled(&name).await {
            Err(Error::TableNotFound(_)) => {
                let families =
                    families.iter().chain(families.is_empty().then_some(&self.table.family));
                let family = |name| ColumnFamilySchema {
                    name: bytes(name),
                    ..ColumnFamilySchema::default()
                };
                let column_families = families.map(family).collect();
                let table_schema = TableSchema {
                    table_name: Some(name),
                    column_families,
                    ..TableSchema::default()
                };
                let request = CreateTableRequest { table_schema, split_keys: Vec::new() };
                client.run_procedure("CreateTable", &request).await.map(|()| true)
            }
            found => found.map(|_| false),
        };
        created.map_err(|error| self.store.failure(error))
    }

    async fn fetch(&self, keys: &[Value]) -> Result<Vec<Fetch>, SourceError> {
        let get = |row| Get { row, ..Get::default() };
        let gets = keys.iter().flat_map(row_key).map(get).collect();
        let results = match self.store.client.get_all(&wire_name(&self.table.name), gets).await {
            Err(Error::TableNotFound(_)) => Vec::new(),
            results => results.map_err(|error| self.store.failure(error))?,
        };
        let mut results = results.into_iter();
        Ok(keys
            .iter()
            .map(|key| self.held(row_key(key)?, results.next().unwrap_or_default()))
            .collect())
    }

    async fn swap(&self, swaps: &[Swap]) -> Result<Vec<Outcome>, SourceError> {
        let writes = Vec::from_iter(swaps.iter().map(|swap| self.guarded(swap)));
        let is_sent = |write: &&(_, Vec<_>)| !write.1.is_empty();
        let sent = writes.iter().flatten().filter(is_sent).cloned().collect();
        let answers =
            self.store.client.check_and_mutate_all(&wire_name(&self.table.name), sent).await;
        let mut answers = answers.map_err(|error| self.store.failure(error))?.into_iter();
        let outcome = |write: Result<_, String>| match write {
            Err(cause) => Ok(Outcome::Rejected(cause)),
            Ok(write) if !is_sent(&&write) => Ok(Outcome::Done),
            Ok(_) => match answers.next().unwrap_or(Ok(false)) {
                Ok(true) => Ok(Outcome::Done),
                Ok(false) => Ok(Outcome::Conflict),
                Err(error) if is_about_the_row(&error) => Ok(Outcome::Rejected(error.to_string())),
                Err(error) => Err(self.store.failure(error)),
            },
        };
        writes.into_iter().map(outcome).collect()
    }
}

fn is_about_the_row(error: &Error) -> bool {
    matches!(
        error.class(),
        Some(
            "NoSuchColumnFamilyException"
                | "DoNotRetryIOException"
                | "FailedSanityCheckException"
                | "ConstraintException"
        )
    )
}
