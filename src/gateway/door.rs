//! One listener of a running gateway. Its ports stay, while a reload may replace what serves them.

use std::{
    io::{self, ErrorKind::AddrInUse},
    net::SocketAddr,
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use notaql_listener::{Drain, Port, ServerTls, Upstream, Users};
use tokio::{net::lookup_host, time::sleep};

use super::{Common, exposure};
use crate::{
    config::{Listener, Protocol, REST, THRIFT, ZOOKEEPER},
    error::Error,
    http,
};

pub struct Door {
    /// The first is that of the listener's `address`.
    pub ports: Vec<Port>,
    /// Of what serves them now.
    pub drain: Drain,
}

impl Door {
    /// Clients wait until it is served.
    pub async fn open(listener: &Listener, users: &Users) -> Result<Self, Error> {
        let (tls, mut ports) = (load_tls(listener)?, Vec::new());
        for (name, configured) in listener.addresses() {
            let address = resolve(name, configured).await?;
            exposure::check(listener, name, address, users).await?;
            let port = Port::bind(name, address, listener.limits);
            ports.push(port.map_err(|cause| failure(name, configured, cause))?);
        }
        let door = Self { ports, drain: Drain::default() };
        door.refuse_loop(listener).await?;
        door.adopt(listener, tls);
        Ok(door)
    }

    /// Makes the checks of a start on a listener's new settings.
    pub async fn check(&self, listener: &Listener, users: &Users) -> Result<(), Error> {
        self.refuse_loop(listener).await?;
        for port in &self.ports {
            exposure::check(listener, port.protocol, port.address, users).await?;
        }
        Ok(())
    }

    /// For the clients to come.
    pub fn adopt(&self, listener: &Listener, tls: Option<ServerTls>) {
        for port in &self.ports {
            port.tls.set(tls.clone());
            port.limits.set(listener.limits);
        }
    }

    /// Drains what has served it so far. The future ends once it has been drained in its turn.
    pub fn serve(&mut self, listener: &Listener, common: &Common) -> BoxFuture<'static, ()> {
        std::mem::take(&mut self.drain).begin();
        let socket = |name| self.port(name).map(|port| port.listener(&self.drain));
        let Some(main) = self.ports.first() else { return async {}.boxed() };
        let (address, main) = (main.address, main.listener(&self.drain));
        let Common { users, runtime, .. } = common.clone();
        match &listener.protocol {
            Protocol::MongoDb(upstream) => {
                notaql_mongodb::serve(main, upstream.clone(), users, runtime).boxed()
            }
            Protocol::Redis(upstream) => {
                notaql_redis::serve(main, upstream.clone(), users, runtime).boxed()
            }
            Protocol::HBase(hbase) => {
                let listeners = notaql_hbase::Listeners {
                    identity: notaql_hbase::Identity::new(&listener.address, address),
                    rpc: main,
                    zookeeper: socket(ZOOKEEPER),
                    thrift: socket(THRIFT),
                    rest: socket(REST),
                };
                notaql_hbase::serve(listeners, hbase.upstream.clone(), runtime).boxed()
            }
            Protocol::Http => http::serve(main, common.clone()).boxed(),
        }
    }

    /// Ends `grace` after the present drain has begun.
    pub fn overdue(&self, grace: Duration) -> impl Future<Output = ()> + use<> {
        let mut drain = self.drain.clone();
        async move {
            drain.begun().await;
            // The gateway's own grace applies to the last one, and may have been reloaded.
            if drain.is_last() { std::future::pending().await } else { sleep(grace).await }
        }
    }

    fn port(&self, name: &str) -> Option<&Port> {
        self.ports.iter().find(|port| port.protocol == name)
    }

    /// A listener that is its own upstream would connect to itself until no descriptor is left.
    async fn refuse_loop(&self, listener: &Listener) -> Result<(), Error> {
        let own = match (&listener.protocol, self.ports.first(), self.port(ZOOKEEPER)) {
            (Protocol::HBase(hbase), _, Some(port)) => match &hbase.upstream {
                Some(upstream) if upstream.leads_to(port.address).await => Some(&upstream.name),
                _ => None,
            },
            (protocol, Some(port), _) => match protocol.upstream() {
                Some(upstream) if upstream.leads_to(port.address).await => Some(&upstream.name),
                _ => None,
            },
            _ => None,
        };
        let listener = listener.protocol.name();
        own.map_or(Ok(()), |name| Err(Error::OwnUpstream { listener, upstream: name.to_string() }))
    }
}

/// Gives the listener's own, and makes sure of its upstream's.
pub fn load_tls(listener: &Listener) -> Result<Option<ServerTls>, Error> {
    let tls = listener.tls.as_ref().map(|files| files.load()).transpose();
    let tls = tls.map_err(|cause| Error::Tls { listener: listener.protocol.name(), cause })?;
    listener.protocol.upstream().map(Upstream::load_tls).transpose()?;
    Ok(tls)
}

async fn resolve(listener: &'static str, address: &str) -> Result<SocketAddr, Error> {
    let failed = |cause| failure(listener, address, cause);
    let found = lookup_host(address).await.map_err(failed)?.min_by_key(SocketAddr::is_ipv6);
    found.ok_or_else(|| failed(io::Error::other("the host has no address")))
}

fn failure(listener: &'static str, address: &str, cause: io::Error) -> Error {
    match (cause.kind(), address.to_owned()) {
        (AddrInUse, address) => Error::PortInUse { listener, address },
        (_, address) => Error::Listen { listener, address, cause },
    }
}
