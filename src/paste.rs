//! Commands that read a view, for a user to paste into a shell.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use futures::TryStreamExt;
use notaql_model::{
    Claim, Object, Query, RedisKeys, hbase::TableName, location::Namespace, redis::Stored,
};
use notaql_runtime::{Call, View};
use serde::Serialize;
use tokio::time::timeout;

use crate::config::{Listener, REST, THRIFT, ZOOKEEPER};

/// For a key of a Redis view to show.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize)]
pub struct Paste {
    pub client: &'static str,
    pub command: String,
    /// What must be filled in first.
    pub note: Option<String>,
}

/// How a client gets to a view's listener.
pub struct Way {
    /// By the names of its ports.
    pub addresses: BTreeMap<&'static str, SocketAddr>,
    /// For a port that listens on every address. An IPv6 address is in brackets.
    pub host: String,
    pub has_tls: bool,
    pub login: Option<Login>,
}

/// Who checks a client's password.
#[derive(Clone, Copy)]
pub enum Login {
    Upstream,
    Gateway,
}

impl Login {
    pub fn of(listener: &Listener) -> Self {
        if listener.upstream_source.is_some() { Self::Upstream } else { Self::Gateway }
    }

    fn note(self) -> String {
        let whose = match self {
            Self::Upstream => "a login of the database itself, not the console's",
            Self::Gateway => "a login from the gateway's [users], such as the console's",
        };
        format!("Replace USER:PASSWORD with {whose}. Percent-encode any of :/?#@% in it.")
    }
}

/// The usual client's comes first, and `notaql query` last.
pub async fn commands(view: &View, way: &Way) -> Vec<Paste> {
    let mut commands = match view.claim() {
        Claim::MongoDb(namespace) => way.mongodb(namespace),
        Claim::Redis { database, keys } => {
            let first = timeout(PATIENCE, first_record(view)).await.ok().flatten();
            let first = first.and_then(|record| Stored::from_served(&record, view.redis_type()));
            let read = first.and_then(|(key, stored)| redis_read(&key, &stored));
            way.redis(*database, &read.unwrap_or_else(|| redis_scan(keys)))
        }
        Claim::HBase(table) => way.hbase(table),
    }
    .unwrap_or_default();
    commands.iter_mut().for_each(|command| command.note = way.login.map(Login::note));
    commands.push(paste("notaql", &["notaql", "query", view.name(), "--limit", "5"]));
    commands
}

async fn first_record(view: &View) -> Option<Object> {
    let first = Query { limit: Some(1), ..Query::default() };
    view.read(first, &Call::default()).await.ok()?.try_concat().await.ok()?.pop()
}

impl Way {
    fn address(&self, port: &str) -> Option<String> {
        let address = self.addresses.get(port)?;
        let is_everywhere = address.ip().is_unspecified();
        Some(if is_everywhere {
            format!("{}:{}", self.host, address.port())
        } else {
            address.to_string()
        })
    }

    fn login(&self) -> &'static str {
        if self.login.is_some() { "USER:PASSWORD@" } else { "" }
    }

    fn mongodb(&self, Namespace { db, collection }: &Namespace) -> Option<Vec<Paste>> {
        let tls = if self.has_tls { "&tls=true" } else { "" };
        let url = format!(
            "mongodb://{}{}/?directConnection=true{tls}",
            self.login(),
            self.address("mongodb")?
        );
        let [u, d, c] = [url.as_str(), db, collection].map(literal);
        let shell = format!("db.getSiblingDB({d}).getCollection({c}).find().limit(5)");
        let python = format!(
            "import pymongo; print(list(pymongo.MongoClient({u})[{d}][{c}].find(limit=5)))"
        );
        let node = format!(
            "const client = new (require(\"mongodb\").MongoClient)({u}); \
             client.db({d}).collection({c}).find().limit(5).toArray().then(console.log).finally(() => client.close())"
        );
        Some(vec![
            paste("mongosh", &["mongosh", &url, "--quiet", "--eval", &shell]),
            paste("Python, with pymongo", &["python3", "-c", &python]),
            paste("Node.js, with mongodb", &["node", "-e", &node]),
        ])
    }

    fn redis(&self, database: u32, words: &[String]) -> Option<Vec<Paste>> {
        let scheme = if self.has_tls { "rediss" } else { "redis" };
        let url = format!("{scheme}://{}{}/{database}", self.login(), self.address("redis")?);
        let (u, arguments) =
            (literal(&url), Vec::from_iter(words.iter().map(|it| literal(it))).join(", "));
        let cli = ["redis-cli", "-u", &url].into_iter().chain(words.iter().map(String::as_str));
        let python =
            format!("import redis; print(redis.from_url({u}).execute_command({arguments}))");
        let node = format!(
            "const client = new (require(\"ioredis\"))({u}); \
             client.call({arguments}).then(console.log).finally(() => client.disconnect())"
        );
        Some(vec![
            paste("redis-cli", &Vec::from_iter(cli)),
            paste("Python, with redis", &["python3", "-c", &python]),
            paste("Node.js, with ioredis", &["node", "-e", &node]),
        ])
    }

    /// A table's name has nothing that needs an escape.
    fn hbase(&self, table: &TableName) -> Option<Vec<Paste>> {
        let options = match self.address(ZOOKEEPER) {
            Some(address) => vec![format!("-Dhbase.zookeeper.quorum={address}")],
            None => vec![
                "-Dhbase.client.registry.impl=org.apache.hadoop.hbase.client.RpcConnectionRegistry"
                    .into(),
                format!("-Dhbase.client.bootstrap.servers={}", self.address("hbase")?),
            ],
        };
        let words = ["hbase", "shell", "-n"].into_iter().chain(options.iter().map(String::as_str));
        let mut shell = paste("HBase shell", &Vec::from_iter(words));
        shell.command.insert_str(0, &format!("echo \"scan '{table}', LIMIT => 5\" | "));
        let thrift = self.address(THRIFT).and_then(|address| {
            let (host, port) = address.rsplit_once(':')?;
            let connection =
                format!("happybase.Connection({}, {port})", literal(host.trim_matches(['[', ']'])));
            let python = format!(
                "import happybase; print(list({connection}.table(\"{table}\").scan(limit=5)))"
            );
            Some(paste("Python, with happybase", &["python3", "-c", &python]))
        });
        let rest = self.address(REST).map(|address| {
            paste(
                "curl",
                &[
                    "curl",
                    "-H",
                    "Accept: application/json",
                    &format!("http://{address}/{table}/*?limit=5"),
                ],
            )
        });
        Some([shell].into_iter().chain(thrift).chain(rest).collect())
    }
}

/// Nothing for a key that a terminal would not take as it is.
fn redis_read(key: &[u8], stored: &Stored) -> Option<Vec<String>> {
    let key = str::from_utf8(key).ok().filter(|key| !key.contains(char::is_control))?;
    let words: &[&str] = match stored {
        Stored::String(_) => &["GET", key],
        Stored::Hash(_) => &["HGETALL", key],
        Stored::List(_) => &["LRANGE", key, "0", "-1"],
        Stored::Set(_) => &["SMEMBERS", key],
        Stored::SortedSet(_) => &["ZRANGE", key, "0", "-1", "WITHSCORES"],
    };
    Some(words.iter().map(|word| word.to_string()).collect())
}

fn redis_scan(keys: &RedisKeys) -> Vec<String> {
    let is_plain = |byte: &&u8| byte.is_ascii_graphic() && !br"*?[]\".contains(byte);
    let start =
        String::from_iter(keys.start().iter().take_while(is_plain).copied().map(char::from));
    ["SCAN", "0", "MATCH", &format!("{start}*"), "COUNT", "1000"].map(String::from).into()
}

/// A string in Python and JavaScript alike.
fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// No word holds a control character, so each can be quoted.
fn paste(client: &'static str, words: &[&str]) -> Paste {
    Paste {
        client,
        command: shlex::try_join(words.iter().copied()).unwrap_or_default(),
        note: None,
    }
}
