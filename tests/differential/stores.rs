//! The real servers and files, and the tables in them.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use bson::{RawDocumentBuf, doc};
use mongodb::error::ErrorKind;
use notaql_model::{Location, Object, StoreKind, Value};
use notaql_source::Store;
use redis::aio::MultiplexedConnection;
use tempfile::TempDir;

use crate::{data::Data, hbase::HBase, postgres::Postgres, server::Server};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Plain,
    Indexed,
    Collated,
    Redis,
    /// It is named after its rule in `tables.grammar`.
    Postgres(&'static str),
    HBase,
    /// Its numbers are binary.
    TypedHBase,
    Json,
    Csv,
}

impl Table {
    pub const POSTGRES: [Self; 3] =
        [Self::Postgres("keyed"), Self::Postgres("composite"), Self::Postgres("keyless")];

    pub const ALL: &[Self] = &[
        Self::Plain,
        Self::Indexed,
        Self::Collated,
        Self::Redis,
        Self::POSTGRES[0],
        Self::POSTGRES[1],
        Self::POSTGRES[2],
        Self::HBase,
        Self::TypedHBase,
        Self::Json,
        Self::Csv,
    ];

    pub fn engine(self) -> String {
        let call = match self {
            Self::Postgres(name) => &format!("postgres(table <- '{name}')"),
            Self::Plain => "mongodb(db <- 'data', collection <- 'plain')",
            Self::Indexed => "mongodb(db <- 'data', collection <- 'indexed')",
            Self::Collated => "mongodb(db <- 'data', collection <- 'collated')",
            Self::Redis => "redis(database <- 0, prefix <- 'data:')",
            Self::HBase => "hbase(table <- 'text')",
            Self::TypedHBase => &format!("hbase(table <- 'typed', types <- '{}')", HBase::TYPES),
            Self::Json => "json(path <- 'data.jsonl')",
            Self::Csv => "csv(path <- 'data.csv', header <- true, delimiter <- ',')",
        };
        call.into()
    }
}

pub struct Stores {
    engines: Vec<Arc<dyn Store>>,
    mongodb: mongodb::Database,
    redis: MultiplexedConnection,
    postgres: Postgres,
    hbase: Option<(HBase, Server)>,
    folder: TempDir,
    /// As text, since NaN is not equal to itself.
    loaded: BTreeMap<Table, String>,
    _servers: [Server; 3],
}

impl Stores {
    pub async fn start() -> Self {
        let servers = ["mongod", "redis-server", "postgres"].map(Server::start);
        let folder = TempDir::new().unwrap();
        let files = notaql_engines::connect("files", "file:.", folder.path()).unwrap();
        files.expect_many_reads();
        let engines = servers.iter().map(own_store).chain([files]).collect();

        let mongodb =
            mongodb::Client::with_uri_str(&servers[0].url).await.unwrap().database("data");
        let ignoring_case = doc! { "locale": "en", "strength": 1, "numericOrdering": true };
        let index = |path: &str| doc! { "name": path, "key": { path: 1 } };
        let indexes = ["n", "s", "t", "d", "l", "x", "o.n", "e.s"].map(index);
        for command in [
            doc! { "create": "plain" },
            doc! { "create": "collated", "collation": ignoring_case },
            doc! { "createIndexes": "indexed", "indexes": indexes.to_vec() },
            doc! { "createIndexes": "collated", "indexes": [index("s"), index("n")] },
        ] {
            mongodb.run_command(command).await.unwrap();
        }

        let redis = redis::Client::open(servers[1].url.as_str()).unwrap();
        let mut redis = redis.get_multiplexed_async_connection().await.unwrap();
        redis.set_response_timeout(std::time::Duration::from_secs(60));
        let postgres = Postgres::connect(&servers[2].url).await;
        Self {
            engines,
            mongodb,
            redis,
            postgres,
            hbase: None,
            folder,
            loaded: BTreeMap::new(),
            _servers: servers,
        }
    }

    pub fn engine(&self, location: &Location) -> Arc<dyn Store> {
        let kind: StoreKind = location.store_kind();
        self.engines.iter().find(|store| store.kind() == kind).unwrap().clone()
    }

    /// Replaces the records of these tables.
    pub async fn load(&mut self, data: &Data) {
        for (table, contents) in data {
            let (text, records) = (format!("{contents:?}"), &contents.records);
            if self.loaded.insert(*table, text.clone()) == Some(text) {
                continue;
            }
            match table {
                Table::Plain => self.load_collection("plain", records).await,
                Table::Indexed => self.load_collection("indexed", records).await,
                Table::Collated => self.load_collection("collated", records).await,
                Table::Redis => self.load_keys(records).await,
                Table::Postgres(name) => self.postgres.load(name, contents).await,
                Table::HBase => self.hbase().await.load("text", "", records).await,
                Table::TypedHBase => self.hbase().await.load("typed", HBase::TYPES, records).await,
                Table::Json => self.save("data.jsonl", records.iter().map(Object::to_string)),
                Table::Csv => self.save("data.csv", csv_lines(records)),
            }
        }
    }

    /// It is slow to start, so that waits until one of its tables is loaded.
    async fn hbase(&mut self) -> &mut HBase {
        if self.hbase.is_none() {
            let server = Server::start("hbase");
            self.engines.push(own_store(&server));
            self.hbase = Some((HBase::connect(&server.url).await, server));
        }
        &mut self.hbase.as_mut().unwrap().0
    }

    async fn load_collection(&self, name: &str, records: &[Object]) {
        const DUPLICATE_KEY: i32 = 11000;
        const SYMBOL_UNDER_COLLATION: i32 = 201;
        let collection = self.mongodb.collection::<RawDocumentBuf>(name);
        collection.delete_many(doc! {}).await.unwrap();
        if records.is_empty() {
            return;
        }
        let documents = records.iter().map(|record| notaql_model::bson::to_raw(record).unwrap());
        if let Err(error) = collection.insert_many(documents).ordered(false).await {
            let ErrorKind::InsertMany(refused) = &*error.kind else { panic!("{error}") };
            let mut refused = refused.write_errors.iter().flatten();
            assert!(
                refused.all(|each| [DUPLICATE_KEY, SYMBOL_UNDER_COLLATION].contains(&each.code)),
                "{error}"
            );
        }
    }

    /// A record is a hash, unless it has no `d`: then its `n` is a string.
    async fn load_keys(&mut self, records: &[Object]) {
        let mut commands = redis::pipe();
        commands.cmd("FLUSHDB");
        for record in records {
            let key = [b"data:", &text(record, "_id").unwrap()[..]].concat();
            commands.del(&key);
            if let (None, Some(value)) = (record.get("d"), text(record, "n")) {
                commands.set(&key, value);
                continue;
            }
            for name in ["n", "s", "t", "x"] {
                text(record, name).map(|value| commands.hset(&key, name, value));
            }
        }
        commands.exec_async(&mut self.redis).await.unwrap();
    }

    fn save(&self, name: &str, lines: impl Iterator<Item = String>) {
        let draft = self.folder.path().join("draft");
        fs::write(&draft, lines.map(|line| line + "\n").collect::<String>()).unwrap();
        fs::rename(draft, self.folder.path().join(name)).unwrap();
    }
}

fn text(record: &Object, name: &str) -> Option<Vec<u8>> {
    record.get(name)?.text().map(Vec::from)
}

fn csv_lines(records: &[Object]) -> impl Iterator<Item = String> {
    let line = |record: &Object| {
        let number = |name| match record.get(name) {
            Some(number @ (Value::Int32(_) | Value::Int64(_))) => number.to_string(),
            _ => String::new(),
        };
        let quoted = |name| {
            let text = record.get(name).and_then(Value::as_str).filter(|text| !text.contains('\0'));
            format!("\"{}\"", text.unwrap_or_default().replace('"', "\"\""))
        };
        [number("_id"), number("n"), quoted("s"), number("t")].join(",")
    };
    ["_id,n,s,t".to_owned()].into_iter().chain(records.iter().map(line))
}

/// As in a configuration, no two sources have one name.
fn own_store(server: &Server) -> Arc<dyn Store> {
    let scheme = server.url.split(':').next().unwrap();
    notaql_engines::connect(scheme, &server.url, Path::new(".")).unwrap()
}
