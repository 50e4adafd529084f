//! PostgreSQL as a source.

mod catalog;
mod changes;
mod column;
mod decode;
mod defaults;
mod filter;
mod host;
mod join;
mod keeper;
mod literal;
mod lookup;
mod recordset;
mod rows;
mod select;
mod server;
mod sql;
mod summary;
mod table;
mod target;
mod url;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use notaql_model::{Claim, Location, Name, StoreKind, location::TableName};
use notaql_source::{
    Following, Keeper, MAX_LOCATIONS, Opened, Sink, SourceError, SourceFault, Store, Survey, Table,
    Target,
};

use self::{
    catalog::Relation,
    defaults::Defaults,
    recordset::Recordset,
    server::Server,
    table::PostgresTable,
    target::{Appender, Rows},
};

/// A relation's stamp covers all that an answer depends on. The rest, its indexes, may be this old.
const RELATION_LIFETIME: Duration = Duration::from_secs(5);

pub(crate) struct Postgres {
    server: Arc<Server>,
    tables: Mutex<HashMap<TableName, (Arc<PostgresTable>, Instant)>>,
}

impl Postgres {
    pub(crate) fn new(name: Name, url: &str, folder: &Path) -> Result<Self, SourceError> {
        Ok(Self { server: Server::new(name, url, folder)?.into(), tables: Mutex::default() })
    }

    async fn recordset(&self, location: &Location) -> Result<Recordset, SourceError> {
        Recordset::of(&*self.table(location).await?).await
    }

    /// Asks for the stamp each time, so that the read after an `ALTER TABLE` is planned for it.
    async fn table(&self, location: &Location) -> Result<Arc<PostgresTable>, SourceError> {
        let missing = |what| SourceFault::NotFound(what).of(&self.server.name);
        let Location::Postgres(name) = location else { return Err(missing(location.to_string())) };
        let Some(stamp) = catalog::find(&self.server, name).await? else {
            let near = catalog::near_spelling(&self.server, name).await;
            let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            return Err(missing(format!("table {name}{hint}")));
        };
        let tables = || crate::lock(&self.tables);
        if let Some((table, loaded)) = tables().get(name)
            && table.relation.stamp == stamp
            && loaded.elapsed() < RELATION_LIFETIME
        {
            return Ok(table.clone());
        }
        let relation = Arc::new(Relation::load(&self.server, stamp).await?);
        let table = Arc::new(PostgresTable { server: self.server.clone(), relation });
        tables().insert(name.clone(), (table.clone(), Instant::now()));
        Ok(table)
    }
}

#[async_trait]
impl Store for Postgres {
    fn kind(&self) -> StoreKind {
        StoreKind::Postgres
    }

    fn name(&self) -> Name {
        self.server.name.clone()
    }

    fn keeper(&self) -> Option<Arc<dyn Keeper>> {
        Some(Arc::new(keeper::Catalogs(self.server.clone())))
    }

    async fn greet(&self) -> Result<(), SourceError> {
        self.server.ask(|session| async move { session.client.batch_execute("SELECT").await }).await
    }

    async fn locations(&self) -> Result<Vec<Location>, SourceError> {
        let names = catalog::names(&self.server).await?;
        let names = names.iter().filter_map(|(_, whole)| TableName::parse(whole));
        Ok(names.map(Location::Postgres).take(MAX_LOCATIONS).collect())
    }

    async fn open(&self, location: &Location) -> Result<Arc<dyn Table>, SourceError> {
        Ok(self.table(location).await?)
    }

    async fn check(&self, location: &Location) -> Result<(), SourceError> {
        // Unlike the catalog, this takes the privilege to read the table.
        let probe = self.table(location).await?.relation.lock();
        let probe = probe.as_str();
        self.server.ask(|session| async move { session.client.batch_execute(probe).await }).await
    }

    async fn identity(&self) -> Result<Option<String>, SourceError> {
        catalog::identity(&self.server).await
    }

    async fn underlying(&self, location: &Location) -> Result<Vec<Location>, SourceError> {
        let table = self.table(location).await?;
        let names = catalog::underlying(&self.server, &table.relation.stamp).await?;
        Ok(names.iter().filter_map(|name| TableName::parse(name)).map(Location::Postgres).collect())
    }

    async fn survey(&self, location: &Location) -> Result<Survey, SourceError> {
        changes::survey(&*self.table(location).await?).await
    }

    async fn follow(&self, location: &Location, how: Following) -> Result<Opened, SourceError> {
        changes::follow(self.recordset(location).await?, how).await
    }

    async fn forget(&self, bookmark: &str) -> Result<(), SourceError> {
        changes::drop_slot(&self.server, bookmark).await
    }

    async fn target(&self, location: &Location) -> Result<Arc<dyn Target>, SourceError> {
        let table = self.recordset(location).await?;
        let defaults = Defaults::of(&table).await?;
        Ok(Arc::new(Rows(table, defaults)))
    }

    async fn create(&self, location: &Location) -> Result<Box<dyn Sink>, SourceError> {
        Ok(Box::new(Appender::begin(self.recordset(location).await?).await?))
    }

    async fn holds(&self, _claim: &Claim) -> Result<bool, SourceError> {
        Ok(false)
    }
}
