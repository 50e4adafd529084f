//! HBase as a source.

mod byte_set;
mod columns;
mod conditions;
mod filter;
mod passing;
mod reader;
mod rows;
mod target;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::TryStreamExt;
use notaql_connection::HBaseUrl;
use notaql_hbase_client::{Client, Error};
use notaql_hbase_wire as wire;
use notaql_model::{
    Claim, Filter, Location, Name, Projection, SortKey, StoreKind, closest,
    hbase::{self, KEY, TableName, key_order},
};
use notaql_source::{
    Batches, Grade, MAX_LOCATIONS, Request, SourceError, SourceFault, Store, Table, Target,
    UniqueKey,
};

use self::reader::Reader;

/// How long a table is taken to have the families that it had.
const FAMILIES_MAX_AGE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct HBase {
    name: Name,
    client: Client,
    families: Arc<Mutex<HashMap<TableName, Families>>>,
}

struct Families {
    names: BTreeSet<Name>,
    read: Instant,
}

impl HBase {
    pub(crate) fn new(name: Name, url: &str) -> Result<Self, SourceError> {
        let url = HBaseUrl::parse(url).map_err(|error| crate::misconfigured(error).of(&name))?;
        Ok(Self { name, client: Client::new(url), families: Arc::default() })
    }

    fn table(&self, location: &Location) -> Result<HBaseTable, SourceError> {
        match location {
            Location::HBase(table) => Ok(HBaseTable { store: self.clone(), table: table.clone() }),
            other => Err(SourceFault::NotFound(other.to_string()).of(&self.name)),
        }
    }

    fn failure(&self, error: Error) -> SourceError {
        let fault = match error {
            Error::TableNotFound(table) => SourceFault::NotFound(format!("table {table}")),
            Error::Kerberos => crate::misconfigured(error),
            Error::Remote(_) | Error::TableDisabled(_) => SourceFault::Refused(error.to_string()),
            Error::RowTooLarge(_) => SourceFault::BadData(error.to_string()),
            _ => SourceFault::Unreachable(error.to_string()),
        };
        fault.of(&self.name)
    }

    async fn missing(&self, table: &TableName) -> SourceError {
        let names = self.client.table_names().await.unwrap_or_default();
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let near = closest(&table.to_string(), names.iter().map(String::as_str));
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        SourceFault::NotFound(format!("table {table}{hint}")).of(&self.name)
    }
}

#[async_trait]
impl Store for HBase {
    fn kind(&self) -> StoreKind {
        StoreKind::HBase
    }

    fn name(&self) -> Name {
        self.name.clone()
    }

    async fn greet(&self) -> Result<(), SourceError> {
        self.locations().await.map(drop)
    }

    async fn locations(&self) -> Result<Vec<Location>, SourceError> {
        let names = self.client.table_names().await.map_err(|error| self.failure(error))?;
        let names = names.iter().flat_map(|name| TableName::parse(&name.to_string()));
        let (family, types) = (Name::new(hbase::DEFAULT_FAMILY), Default::default);
        let table = |name| hbase::Table { name, family: family.clone(), types: types() };
        Ok(names.map(table).map(Location::HBase).take(MAX_LOCATIONS).collect())
    }

    async fn open(&self, location: &Location) -> Result<Arc<dyn Table>, SourceError> {
        Ok(Arc::new(self.table(location)?))
    }

    /// Reads a key, so that a disabled table and a lack of permission show too.
    async fn check(&self, location: &Location) -> Result<(), SourceError> {
        let table = self.table(location)?;
        let request =
            Request { projection: Projection::NOTHING, limit: Some(1), ..Request::default() };
        let name = table.table.name.clone();
        match Reader::new(table, &request).into_batches().try_next().await {
            Err(SourceError { fault: SourceFault::NotFound(_), .. }) => {
                Err(self.missing(&name).await)
            }
            outcome => outcome.map(drop),
        }
    }

    async fn identity(&self) -> Result<Option<String>, SourceError> {
        self.client.cluster_id().await.map(Some).map_err(|error| self.failure(error))
    }

    async fn target(&self, location: &Location) -> Result<Arc<dyn Target>, SourceError> {
        Ok(Arc::new(self.table(location)?))
    }

    async fn holds(&self, claim: &Claim) -> Result<bool, SourceError> {
        let Claim::HBase(table) = claim else { return Ok(false) };
        match self.client.is_enabled(&wire_name(table)).await {
            Ok(_) => Ok(true),
            Err(Error::TableNotFound(_)) => Ok(false),
            Err(error) => Err(self.failure(error)),
        }
    }
}

#[derive(Clone)]
struct HBaseTable {
    store: HBase,
    table: hbase::Table,
}

#[async_trait]
impl Table for HBaseTable {
    fn unique_key(&self) -> Option<UniqueKey> {
        Some(UniqueKey { parts: vec![KEY.into()], texts_differ: true })
    }

    fn grade(&self, conjunct: &Filter) -> Grade {
        conditions::on_keys(conjunct)
            .grade()
            .max(conditions::on_cells(conjunct, &self.table).grade())
    }

    fn sorts_by(&self, keys: &[SortKey]) -> bool {
        // Row keys are unique, so what follows one never decides.
        keys.first().is_some_and(|key| *key == key_order(key.descending))
    }

    fn describe(&self, request: &Request) -> String {
        Reader::new(self.clone(), request).to_string()
    }

    fn describe_count(&self, request: &Request) -> String {
        self.describe(&keys_alone(request.clone()))
    }

    async fn read(&self, request: Request) -> Result<Batches, SourceError> {
        Ok(Reader::new(self.clone(), &request).into_batches())
    }

    async fn count(&self, request: Request) -> Result<u64, SourceError> {
        let limit = request.limit;
        crate::count_records(Reader::new(self.clone(), &keys_alone(request)).into_batches(), limit)
            .await
    }

    async fn families(&self) -> Result<BTreeSet<Name>, SourceError> {
        let (store, name) = (&self.store, &self.table.name);
        let known = || crate::lock(&store.families);
        if let Some(families) = known().get(name).filter(|it| it.read.elapsed() < FAMILIES_MAX_AGE)
        {
            return Ok(families.names.clone());
        }
        let schema = store.client.schema(&wire_name(name)).await.map_err(|it| store.failure(it))?;
        let names = schema.column_families.iter().map(|family| str::from_utf8(&family.name));
        let names: BTreeSet<_> = names.flatten().map(Name::new).collect();
        known().insert(name.clone(), Families { names: names.clone(), read: Instant::now() });
        Ok(names)
    }
}

fn keys_alone(request: Request) -> Request {
    Request { projection: Projection::NOTHING, ..request }
}

fn wire_name(table: &TableName) -> wire::TableName {
    wire::TableName::parse(table.to_string())
}

/// Bytes as HBase's shell prints them, in the quotes of its filter language.
fn quoted(bytes: &[u8]) -> String {
    let printed = |&byte: &u8| match byte {
        b'\'' => "''".into(),
        b' '..=b'~' if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02X}"),
    };
    format!("'{}'", bytes.iter().map(printed).collect::<String>())
}
