//! Redis as a source.

mod cluster;
mod deployment;
mod keys;
mod keyspaces;
mod node;
mod notifications;
mod page;
mod reader;
mod replicas;
mod scan;
mod session;
mod target;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use bytes::Bytes;
use notaql_model::{
    Claim, Filter, Location, Name, Projection, RedisKeys, StoreKind,
    location::Keyspace,
    redis::{KEY, RedisType},
};
use notaql_source::{
    Batches, Following, Grade, Opened, Request, SourceError, SourceFault, Store, Survey, Table,
    Target, UniqueKey,
};

use self::{deployment::Deployment, reader::Reader, scan::Scan, session::Session};

/// The type of the last key that was read under a prefix. The next one most likely has it too.
type LastType = Arc<Mutex<Option<RedisType>>>;

pub(crate) struct Redis {
    deployment: Arc<Deployment>,
    last_types: Mutex<HashMap<(u32, Bytes), LastType>>,
}

impl Redis {
    pub(crate) fn new(name: Name, url: &str, folder: &Path) -> Result<Self, SourceError> {
        Ok(Self {
            deployment: Deployment::new(name, url, folder)?.into(),
            last_types: Mutex::default(),
        })
    }

    fn keyspace<'a>(&self, location: &'a Location) -> Result<&'a Keyspace, SourceError> {
        match location {
            Location::Redis(keyspace) => Ok(keyspace),
            other => Err(SourceFault::NotFound(other.to_string()).of(&self.deployment.name)),
        }
    }

    fn keys(&self, location: &Location) -> Result<Keys, SourceError> {
        let keyspace = self.keyspace(location)?.clone();
        let mut last_types = crate::lock(&self.last_types);
        let last_type =
            last_types.entry((keyspace.database, keyspace.prefix.clone())).or_default().clone();
        Ok(Keys { deployment: self.deployment.clone(), keyspace, last_type })
    }

    async fn has_any(&self, database: u32, keys: &RedisKeys) -> Result<bool, SourceFault> {
        let mut session = Session::shared(self.deployment.clone(), database);
        if let RedisKeys::One(key) = keys {
            return node::parse(session.reply(key, node::command("EXISTS", &**key)).await?);
        }
        let mut scan = Scan::new(keys.start(), None);
        while let Some(found) = scan.next_keys(&mut session).await? {
            if !found.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[async_trait]
impl Store for Redis {
    fn kind(&self) -> StoreKind {
        StoreKind::Redis
    }

    fn name(&self) -> Name {
        self.deployment.name.clone()
    }

    async fn greet(&self) -> Result<(), SourceError> {
        let mut session = Session::shared(self.deployment.clone(), 0);
        let reply = session.reply(&Bytes::new(), node::hello()).await;
        reply.and_then(node::parse::<()>).map_err(|fault| fault.of(&self.deployment.name))
    }

    async fn locations(&self) -> Result<Vec<Location>, SourceError> {
        let found = keyspaces::guess(&self.deployment).await;
        let found = found.map_err(|fault| fault.of(&self.deployment.name))?;
        Ok(found.into_iter().map(Location::Redis).collect())
    }

    async fn open(&self, location: &Location) -> Result<Arc<dyn Table>, SourceError> {
        Ok(Arc::new(self.keys(location)?))
    }

    async fn identity(&self) -> Result<Option<String>, SourceError> {
        let mut session = Session::for_writes(self.deployment.clone(), 0);
        let reply = session.reply(&Bytes::new(), node::command("INFO", "server")).await;
        let reply = reply.map_err(|fault| fault.of(&self.deployment.name))?;
        Ok(node::parse::<redis::InfoDict>(reply).ok().and_then(|facts| facts.get("run_id")))
    }

    async fn survey(&self, location: &Location) -> Result<Survey, SourceError> {
        notifications::survey(&self.keys(location)?)
            .await
            .map_err(|it| it.of(&self.deployment.name))
    }

    async fn follow(&self, location: &Location, how: Following) -> Result<Opened, SourceError> {
        notifications::follow(self.keys(location)?, how)
            .await
            .map_err(|it| it.of(&self.deployment.name))
    }

    async fn target(&self, location: &Location) -> Result<Arc<dyn Target>, SourceError> {
        Ok(Arc::new(target::Values::new(self.deployment.clone(), self.keyspace(location)?.clone())))
    }

    /// A prefix with no keys yet is no fault: Redis has nothing to create beforehand.
    async fn check(&self, location: &Location) -> Result<(), SourceError> {
        let keyspace = self.keyspace(location)?;
        let mut session = Session::shared(self.deployment.clone(), keyspace.database);
        let first_page = Scan::new(&keyspace.prefix, None).next_keys(&mut session).await;
        first_page.map(drop).map_err(|fault| fault.of(&self.deployment.name))
    }

    async fn holds(&self, claim: &Claim) -> Result<bool, SourceError> {
        let Claim::Redis { database, keys } = claim else { return Ok(false) };
        self.has_any(*database, keys).await.map_err(|fault| fault.of(&self.deployment.name))
    }

    async fn check_as_upstream(&self) -> Result<(), SourceError> {
        let Some(what) = self.deployment.several_servers().await else { return Ok(()) };
        let cause = format!(
            "it {what}, and a listener's upstream must be a standalone server, or \
             redis+sentinel://HOSTS/NAME; remove `upstream`, and views can still read it"
        );
        Err(SourceFault::Configuration(cause).of(&self.deployment.name))
    }
}

/// The keys that a script reads.
#[derive(Clone)]
struct Keys {
    deployment: Arc<Deployment>,
    keyspace: Keyspace,
    last_type: LastType,
}

#[async_trait]
impl Table for Keys {
    fn unique_key(&self) -> Option<UniqueKey> {
        Some(UniqueKey { parts: vec![KEY.into()], texts_differ: true })
    }

    fn grade(&self, conjunct: &Filter) -> Grade {
        keys::translate(conjunct).grade()
    }

    fn describe(&self, request: &Request) -> String {
        Reader::new(self.clone(), request).to_string()
    }

    async fn read(&self, request: Request) -> Result<Batches, SourceError> {
        Ok(Reader::new(self.clone(), &request).into_batches())
    }

    async fn count(&self, request: Request) -> Result<u64, SourceError> {
        let request = Request { projection: Projection::NOTHING, ..request };
        let batches = Reader::new(self.clone(), &request).into_batches();
        crate::count_records(batches, request.limit).await
    }
}

/// A key or a pattern as `redis-cli` reads and prints it.
fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii())
}
