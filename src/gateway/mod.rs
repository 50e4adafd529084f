//! A running gateway: its start, its reloads and its drain.

mod door;
mod edits;
pub mod exposure;
mod reload;
pub mod status;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
};

use notaql_jobs::Journal;
use notaql_listener::{Current, Users};
use notaql_runtime::{
    Runtime,
    catalog::{Rebinder, Watcher},
};
use notaql_source::{SourceError, SourceFault};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::Handle,
    task::{JoinHandle, JoinSet, spawn_blocking},
    time::timeout,
};
use tracing::{info, warn};

use self::{door::Door, edits::Edits};
use crate::{
    config::{Config, Listener, Protocol},
    error::Error,
    job::Jobs,
    signals::{Hangup, Signal, Signals},
};

/// A gateway that is ready.
struct Gateway {
    file: PathBuf,
    config: Arc<Config>,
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
    pub config: Current<Arc<Config>>,
    /// Unlike the configuration's, they outlast a reload.
    pub users: Arc<Users>,
    /// Those that the API has started.
    pub jobs: Arc<Jobs>,
    /// From when the catalog is loaded and every listener accepts, until a drain.
    pub is_ready: Arc<AtomicBool>,
    /// Set once all are bound.
    ports: Arc<OnceLock<Vec<OpenPort>>>,
}

pub struct OpenPort {
    pub name: &'static str,
    /// It differs from the configured one where the port was 0.
    pub address: SocketAddr,
    pub connections: Arc<AtomicUsize>,
}

impl Common {
    pub fn ports(&self) -> &[OpenPort] {
        self.ports.get().map_or(&[], Vec::as_slice)
    }

    pub fn address(&self, port: &str) -> Option<SocketAddr> {
        self.ports().iter().find(|it| it.name == port).map(|it| it.address)
    }
}

/// Runs until SIGINT or SIGTERM, which may come while it starts.
pub async fn serve(
    file: &Path,
    hangup: Hangup,
    when_ready: impl FnOnce(&Common) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut signals = Signals::new(hangup)?;
    let mut gateway = tokio::select! {
        gateway = Gateway::start(file) => gateway?,
        () = signals.stop() => return Ok(()),
    };
    when_ready(&gateway.common)?;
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
        let (mut edits, config) = (Edits::of(file), Arc::new(Config::load(file)?));
        edits.add_certificates(&config);
        config.check_upstreams().await?;
        config.expect_many_reads();
        if config.listeners.is_empty() {
            warn!("no listener is on; add [listen.mongodb], [listen.redis] or [listen.hbase]");
        }
        allow_all_descriptors();
        let (runtime, jobs, is_ready, ports) = Default::default();
        let (current, users) = (Current::new(config.clone()), config.users.clone());
        let common = Common { runtime, config: current, users, jobs, is_ready, ports };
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
        gateway.announce();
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

    fn announce(&self) {
        let ports = self.doors.iter().flat_map(|door| &door.ports).map(|port| OpenPort {
            name: port.protocol,
            address: port.address,
            connections: port.connections.clone(),
        });
        for OpenPort { name, address, .. } in self.common.ports.get_or_init(|| ports.collect()) {
            info!("{name} listens on {address}");
        }
        let http = self.config.listeners.iter().find(|listener| is_http(listener));
        if let Some((http, address)) = http.zip(self.common.address("http")) {
            info!(
                "the console is at {}://{address}",
                if http.tls.is_some() { "https" } else { "http" }
            );
        }
        warn_of_wrong_logins(&self.config);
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
        let drained = async {
            self.common.jobs.stop_all().await;
            while self.serving.join_next().await.is_some() {}
        };
        if timeout(self.config.grace, drained).await.is_err() {
            warn!("some requests are cut off, as they outlast `grace_s`");
        }
    }
}

/// Otherwise the first to hear of one would be a view's client.
fn warn_of_wrong_logins(config: &Config) {
    for store in config.guarded_sources() {
        let store = store.clone();
        tokio::spawn(async move {
            if let Err(error @ SourceError { fault: SourceFault::Refused(_), .. }) =
                store.greet().await
            {
                warn!("{error}");
            }
        });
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
