//! MongoDB as a source.

mod changes;
mod collection;
mod command;
mod cursor;
mod direct;
mod facts;
mod filter;
mod indexes;
mod keeper;
mod key;
mod server;
mod split;
mod summary;
mod target;
mod transfer;
mod underlying;
mod url;

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use notaql_model::{Claim, Location, Name, StoreKind, location::Namespace, object};
use notaql_source::{
    Following, Keeper, MAX_LOCATIONS, Opened, SourceError, SourceFault, Store, Survey, Table,
    Target,
};

use self::{
    facts::{Nature, RecentFacts},
    server::Server,
};

const ID: &str = "_id";

const SYSTEM_DATABASES: [&str; 3] = ["admin", "config", "local"];

pub(crate) struct MongoDb {
    server: Arc<Server>,
    facts: RecentFacts,
}

impl MongoDb {
    pub(crate) fn new(name: Name, url: &str, folder: &Path) -> Result<Self, SourceError> {
        Ok(Self { server: Server::new(name, url, folder)?.into(), facts: RecentFacts::default() })
    }

    fn namespace<'a>(&self, location: &'a Location) -> Result<&'a Namespace, SourceError> {
        match location {
            Location::MongoDb(namespace) => Ok(namespace),
            other => Err(SourceFault::NotFound(other.to_string()).of(&self.server.name)),
        }
    }

    async fn near_spelling(&self, namespace: &Namespace) -> Option<String> {
        let Namespace { db, collection } = namespace;
        let collections = self.server.all(db, command::list_names(None)).await.ok()?;
        if collections.is_empty() {
            let databases = self.server.database_names().await.ok()?;
            let near = notaql_model::closest(db, databases.iter().map(String::as_str))?;
            return Some(format!("the database {near}"));
        }
        let names = collections.iter().filter_map(|entry| entry.get("name")?.as_str());
        Some(format!("{db}.{}", notaql_model::closest(collection, names)?))
    }
}

#[async_trait]
impl Store for MongoDb {
    fn kind(&self) -> StoreKind {
        StoreKind::MongoDb
    }

    fn name(&self) -> Name {
        self.server.name.clone()
    }

    fn keeper(&self) -> Option<Arc<dyn Keeper>> {
        Some(self.server.clone())
    }

    async fn greet(&self) -> Result<(), SourceError> {
        self.server.database_names().await.map(drop)
    }

    async fn locations(&self) -> Result<Vec<Location>, SourceError> {
        let (databases, mut found) = (self.server.database_names().await?, Vec::new());
        for db in databases.iter().filter(|db| !SYSTEM_DATABASES.contains(&db.as_str())) {
            let db = Name::new(db);
            let entries = self.server.all(&db, command::list_names(None)).await?;
            let names = entries.iter().filter_map(|entry| entry.get("name")?.as_str());
            let mut names = Vec::from_iter(names.filter(|name| !name.starts_with("system.")));
            names.sort_unstable();
            let namespace = |name: &str| Namespace { db: db.clone(), collection: name.into() };
            found.extend(names.into_iter().map(namespace).map(Location::MongoDb));
            if found.len() >= MAX_LOCATIONS {
                break;
            }
        }
        found.truncate(MAX_LOCATIONS);
        Ok(found)
    }

    async fn open(&self, location: &Location) -> Result<Arc<dyn Table>, SourceError> {
        Ok(self.facts.of(&self.server, self.namespace(location)?).await?)
    }

    async fn check(&self, location: &Location) -> Result<(), SourceError> {
        let namespace = self.namespace(location)?;
        if facts::kind(&self.server, namespace).await?.is_some() {
            return Ok(());
        }
        let hint =
            self.near_spelling(namespace).await.map(|near| format!("; did you mean {near}?"));
        let missing = format!("collection {namespace}{}", hint.unwrap_or_default());
        Err(SourceFault::NotFound(missing).of(&self.server.name))
    }

    async fn identity(&self) -> Result<Option<String>, SourceError> {
        let hello = self.server.tell("admin", &object! { "hello" => 1 }).await?;
        let process = hello.get("topologyVersion").and_then(|it| it.as_object()?.get("processId"));
        Ok(process.map(ToString::to_string))
    }

    async fn underlying(&self, location: &Location) -> Result<Vec<Location>, SourceError> {
        let all = underlying::namespaces(&self.server, self.namespace(location)?).await?;
        Ok(all.into_iter().map(Location::MongoDb).collect())
    }

    async fn survey(&self, location: &Location) -> Result<Survey, SourceError> {
        changes::survey(&*self.facts.of(&self.server, self.namespace(location)?).await?).await
    }

    async fn follow(&self, location: &Location, how: Following) -> Result<Opened, SourceError> {
        changes::follow(&*self.facts.of(&self.server, self.namespace(location)?).await?, how).await
    }

    async fn target(&self, location: &Location) -> Result<Arc<dyn Target>, SourceError> {
        let (server, namespace) = (self.server.clone(), self.namespace(location)?.clone());
        Ok(Arc::new(target::Documents { server, namespace }))
    }

    async fn holds(&self, claim: &Claim) -> Result<bool, SourceError> {
        let Claim::MongoDb(namespace) = claim else { return Ok(false) };
        Ok(facts::kind(&self.server, namespace).await?.is_some())
    }
}
