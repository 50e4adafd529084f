//! The `[listen.*]` tables.

use std::{net::SocketAddr, path::Path};

use notaql_language::closest;
use notaql_listener::{Limit, Limits, Upstream, UpstreamError};
use notaql_model::{Name, StoreKind};
use notaql_runtime::catalog::suggestion;

use super::{
    HBASE_PORT, HTTP_PORT, MONGODB_PORT, REDIS_PORT, Reader, listener_limits,
    table::{Fault, Table},
    tls::TlsFiles,
};

pub struct Listener {
    /// `HOST:PORT`
    pub address: String,
    pub protocol: Protocol,
    /// The name and URL of its upstream, to tell whether a reload changes that.
    pub upstream_source: Option<(Name, String)>,
    pub tls: Option<TlsFiles>,
    pub limits: Limits,
    /// Whether it may serve other machines with no login.
    pub allow_anonymous: bool,
}

pub enum Protocol {
    MongoDb(Option<Upstream>),
    Redis(Option<Upstream>),
    HBase(HBase),
    Http,
}

/// What there is beside the native RPC. Each address is `HOST:PORT`.
pub struct HBase {
    pub upstream: Option<notaql_hbase::Upstream>,
    pub zookeeper: Option<String>,
    pub thrift: Option<String>,
    pub rest: Option<String>,
}

pub const ZOOKEEPER: &str = "hbase-zookeeper";
pub const THRIFT: &str = "hbase-thrift";
pub const REST: &str = "hbase-rest";

impl Listener {
    /// The name and address of each of its ports.
    pub fn addresses(&self) -> Vec<(&'static str, &str)> {
        let mut addresses = vec![(self.protocol.name(), Some(self.address.as_str()))];
        if let Protocol::HBase(HBase { zookeeper, thrift, rest, .. }) = &self.protocol {
            let others = [(ZOOKEEPER, zookeeper), (THRIFT, thrift), (REST, rest)];
            addresses.extend(others.map(|(name, address)| (name, address.as_deref())));
        }
        addresses.into_iter().filter_map(|(name, address)| Some((name, address?))).collect()
    }
}

impl Protocol {
    pub fn name(&self) -> &'static str {
        match self {
            Self::MongoDb(_) => "mongodb",
            Self::Redis(_) => "redis",
            Self::HBase(_) => "hbase",
            Self::Http => "http",
        }
    }

    pub(super) fn kind(&self) -> Option<StoreKind> {
        match self {
            Self::MongoDb(_) => Some(StoreKind::MongoDb),
            Self::Redis(_) => Some(StoreKind::Redis),
            Self::HBase(_) => Some(StoreKind::HBase),
            Self::Http => None,
        }
    }

    fn obeyed_limits(&self) -> &'static [Limit] {
        match self {
            Self::MongoDb(_) => notaql_mongodb::LIMITS,
            Self::Redis(_) => notaql_redis::LIMITS,
            Self::HBase(_) => notaql_hbase::LIMITS,
            Self::Http => crate::http::LIMITS,
        }
    }

    /// One that each client gets a connection of its own to.
    pub fn upstream(&self) -> Option<&Upstream> {
        match self {
            Self::MongoDb(upstream) | Self::Redis(upstream) => upstream.as_ref(),
            Self::HBase(_) | Self::Http => None,
        }
    }
}

const DATABASE_KEYS: [&str; 5] = ["address", "upstream", "tls", "limits", "allow_anonymous"];
const HBASE_KEYS: [&str; 7] =
    ["address", "zookeeper", "thrift", "rest", "upstream", "limits", "allow_anonymous"];

impl Reader {
    pub(super) fn listeners(
        &mut self,
        table: Table<'_>,
        folder: &Path,
    ) -> Result<Vec<Listener>, Fault> {
        let mut listen = table.only(&["mongodb", "redis", "hbase", "http"])?;
        let mut listeners = Vec::new();
        if let Some(table) = listen.table("mongodb")? {
            let mut table = table.only(&DATABASE_KEYS)?;
            let upstream =
                self.upstream(&mut table, StoreKind::MongoDb, notaql_mongodb::upstream, folder)?;
            listeners.push(listener(table, Protocol::MongoDb(upstream), MONGODB_PORT, folder)?);
        }
        if let Some(table) = listen.table("redis")? {
            let mut table = table.only(&DATABASE_KEYS)?;
            let upstream =
                self.upstream(&mut table, StoreKind::Redis, notaql_redis::upstream, folder)?;
            listeners.push(listener(table, Protocol::Redis(upstream), REDIS_PORT, folder)?);
        }
        if let Some(table) = listen.table("hbase")? {
            let mut table = table.only(&HBASE_KEYS)?;
            let hbase = HBase {
                upstream: self.upstream(
                    &mut table,
                    StoreKind::HBase,
                    notaql_hbase::upstream,
                    folder,
                )?,
                zookeeper: address(&mut table, "zookeeper", 2281)?,
                thrift: address(&mut table, "thrift", 9190)?,
                rest: address(&mut table, "rest", 8180)?,
            };
            listeners.push(listener(table, Protocol::HBase(hbase), HBASE_PORT, folder)?);
        }
        if let Some(table) = listen.table("http")? {
            let mut table = table.only(&["address", "hosts", "tls", "limits"])?;
            for host in table.strings("hosts")?.unwrap_or_default() {
                if !is_host(&host.value) {
                    return Err(
                        host.fault("each of `hosts` must be a name, with no scheme or port")
                    );
                }
                self.http_hosts.push(host.value);
            }
            listeners.push(listener(table, Protocol::Http, HTTP_PORT, folder)?);
        }
        for (kind, name) in &self.environment.listeners {
            let url = |name: Name| Some((name.clone(), self.urls.get(&name)?.value.clone()));
            if let Some(it) = listeners.iter_mut().find(|it| it.protocol.kind() == Some(*kind)) {
                it.upstream_source = name.clone().and_then(url);
            }
        }
        Ok(listeners)
    }

    fn upstream<U>(
        &mut self,
        table: &mut Table<'_>,
        kind: StoreKind,
        from_url: fn(&str, &str, &Path) -> Result<U, UpstreamError>,
        folder: &Path,
    ) -> Result<Option<U>, Fault> {
        let Some(setting) = table.string("upstream")? else {
            self.environment.listeners.insert(kind, None);
            return Ok(None);
        };
        let (name, sources) = (setting.value.as_str(), &self.environment.sources);
        let Some((store, url)) = sources.get(name).zip(self.urls.get(name)) else {
            let near = suggestion(closest(name, sources.keys().map(Name::as_str)));
            let cause = format!("`upstream` must be the NAME of a [sources.NAME] table{near}");
            return Err(setting.fault(cause));
        };
        if store.kind() != kind {
            let cause =
                format!("`upstream` must be a {kind} source, not a {} source", store.kind());
            return Err(setting.fault(cause));
        }
        let upstream = from_url(name, &url.value, folder).map_err(|error| url.fault(error))?;
        self.environment.listeners.insert(kind, Some(name.into()));
        Ok(Some(upstream))
    }
}

fn listener(
    mut table: Table<'_>,
    protocol: Protocol,
    default_port: u16,
    folder: &Path,
) -> Result<Listener, Fault> {
    Ok(Listener {
        address: address(&mut table, "address", default_port)?
            .unwrap_or_else(|| format!("127.0.0.1:{default_port}")),
        limits: listener_limits::parse(table.table("limits")?, protocol.obeyed_limits())?,
        protocol,
        upstream_source: None,
        tls: table.table("tls")?.map(|tls| TlsFiles::parse(tls, folder)).transpose()?,
        allow_anonymous: table.boolean("allow_anonymous")?.unwrap_or(false),
    })
}

fn address(table: &mut Table<'_>, key: &str, usual_port: u16) -> Result<Option<String>, Fault> {
    let Some(address) = table.string(key)? else { return Ok(None) };
    let named = address.value.split_once(':');
    if address.value.parse::<SocketAddr>().is_ok()
        || named.is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok())
    {
        return Ok(Some(address.value));
    }
    Err(address.fault(format!("`{key}` must be HOST:PORT, such as \"127.0.0.1:{usual_port}\"")))
}

fn is_host(host: &str) -> bool {
    !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}
