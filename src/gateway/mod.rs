//! A running gateway: its start, its reloads and its drain.

mod door;
mod edits;
mod http_server;
mod reload;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use notaql_jobs::Journal;
use notaql_listener::Users;
use notaql_runtime::{
    Runtime,
    catalog::{Rebinder, Watcher},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::Handle,
    task::{JoinHandle, JoinSet, spawn_blocking},
    time::timeout,
};
use tracing::{info, warn};

pub use self::http_server::LIMITS as HTTP_LIMITS;
use self::{door::Door, edits::Edits};
use crate::{
    config::{Config, Listener, Protocol},
    error::Error,
    signals::{Hangup, Signal, Signals},
    status,
};

/// A gateway that is ready.
pub struct Gateway {
    file: PathBuf,
    config: Config,
    edits: Edits,
    common: Common,
    /// One for each of the configuration's listeners.
    doors: Vec<Door>,
    rebinder: Rebinder,
    catalog: JoinHandle<()>,
    /// What serves the databases' clients. Each ends once it has been drained.
    serving: JoinSet<()>,
}

/// What the listeners share.
#[derive(Clone)]
pub struct Common {
    pub runtime: Arc<Runtime>,
    users: Arc<Users>,
    /// From when the catalog is loaded and every listener accepts, until a drain.
    pub is_ready: Arc<AtomicBool>,
    pub connections: Arc<OnceLock<Connections>>,
}

/// How many each port has open.
type Connections = Vec<(&'static str, Arc<AtomicUsize>)>;

/// Runs until SIGINT or SIGTERM, which may come while it starts.
pub async fn serve(
    file: &Path,
    hangup: Hangup,
    when_ready: impl FnOnce(&Gateway) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut signals = Signals::new(hangup)?;
    let mut gateway = tokio::select! {
        gateway = Gateway::start(file) => gateway?,
        () = signals.stop() => return Ok(()),
    };
    when_ready(&gateway)?;
    loop {
        tokio::select! {
            signal = signals.next() => match signal {
                Signal::Stop => break,
                Signal::Reload => {}
            },
            () = gateway.edits.next() => {}
            // The rest would serve stale views, or none.
            _ = &mut gateway.catalog => return Err(Error::Stopped("the catalog")),
            Some(Err(_)) = gateway.serving.join_next() => return Err(Error::Stopped("a listener")),
        }
        gateway.reload().await;
    }
    tokio::select! {
        () = gateway.drain() => {}
        () = signals.stop() => {}
    }
    Ok(())
}

impl Gateway {
    async fn start(file: &Path) -> Result<Self, Error> {
        let (mut edits, config) = (Edits::of(file), Config::load(file)?);
        edits.add_certificates(&config);
        config.check_upstreams().await?;
        config.expect_many_reads();
        if config.listeners.is_empty() {
            warn!("no listener is on; add [listen.mongodb], [listen.redis] or [listen.hbase]");
        }
        allow_all_descriptors();
        let (runtime, is_ready, connections) = Default::default();
        let common = Common { runtime, users: config.users.clone(), is_ready, connections };
        common.runtime.log_slow_queries(config.slow_query_ms);

        // Health checks come first, to be answered while the rest starts and while it drains.
        let mut doors = Vec::new();
        for listener in config.listeners.iter().rev() {
            let mut door = Door::open(listener, &config.users).await?;
            if is_http(listener) {
                tokio::spawn(door.serve(listener, &common));
            }
            doors.insert(0, door);
        }
        let (catalog, runtime) = (config.catalog(&Handle::current()), common.runtime.clone());
        let watcher = spawn_blocking(move || Watcher::start(catalog, &runtime)).await;
        let watcher = watcher.map_err(|_| Error::Stopped("the catalog"))??;
        let (rebinder, catalog) = (watcher.rebinder(), spawn_blocking(|| watcher.run()));

        let (file, serving) = (file.to_owned(), JoinSet::new());
        let mut gateway = Self { file, config, edits, common, doors, rebinder, catalog, serving };
        gateway.serve_doors(|_, listener| !is_http(listener));
        let ports = || gateway.doors.iter().flat_map(|door| &door.ports);
        let connections = ports().map(|port| (port.protocol, port.connections.clone()));
        gateway.common.connections.get_or_init(|| connections.collect());
        for (name, address) in gateway.addresses() {
            info!("{name} listens on {address}");
        }
        // A gateway that starts again takes over its own file.
        let ports = Vec::from_iter(gateway.config.listeners.iter().flat_map(Listener::addresses));
        let status = gateway
            .config
            .gateways_folder()
            .join(Journal::job(&format!("{ports:?}")))
            .with_extension("json");
        tokio::spawn(status::publish(gateway.common.runtime.clone(), status));
        gateway.common.is_ready.store(true, Ordering::Release);
        Ok(gateway)
    }

    /// By port. They differ from the configured ones where the port was 0.
    pub fn addresses(&self) -> BTreeMap<&'static str, SocketAddr> {
        self.doors.iter().flat_map(|door| &door.ports).map(|it| (it.protocol, it.address)).collect()
    }

    /// Serves the chosen listeners as they are now configured. `is_chosen` gets each one's position.
    fn serve_doors(&mut self, is_chosen: impl Fn(usize, &Listener) -> bool) {
        let all = self.doors.iter_mut().zip(&self.config.listeners).enumerate();
        for (_, (door, listener)) in all.filter(|(at, (_, listener))| is_chosen(*at, listener)) {
            let serving = door.serve(listener, &self.common);
            let overdue = door.overdue(self.config.grace);
            self.serving.spawn(async move {
                tokio::select! {
                    () = serving => {}
                    () = overdue => {}
                }
            });
        }
    }

    async fn drain(mut self) {
        info!("draining, for at most {} s", self.config.grace.as_secs());
        self.common.is_ready.store(false, Ordering::Release);
        for (door, listener) in self.doors.drain(..).zip(&self.config.listeners) {
            if !is_http(listener) {
                door.drain.begin_last();
            }
        }
        let drained = async { while self.serving.join_next().await.is_some() {} };
        if timeout(self.config.grace, drained).await.is_err() {
            warn!("some requests are cut off, as they outlast `grace_s`");
        }
    }
}

fn is_http(listener: &Listener) -> bool {
    matches!(listener.protocol, Protocol::Http)
}

/// The usual soft limit of 1,024 would hold only 500 clients of an upstream.
fn allow_all_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!("the limit on open files stays as it is: {cause}");
    }
}
