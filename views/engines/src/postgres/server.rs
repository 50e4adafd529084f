//! A source's pool of connections, and the choice among its hosts.

use std::{
    path::Path,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::FutureExt;
use notaql_model::Name;
use notaql_source::{SourceError, SourceFault};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_postgres::{Error, config::LoadBalanceHosts};

use super::{
    host::{Connection, Host, fault},
    url::{PostgresUrl, Target},
};

/// A third of what a server allows by default.
const MAX_STREAMS: usize = 32;

/// An open cursor holds its connection for as long as its client likes, so some are kept for
/// requests that end by themselves.
const POOL_SIZE: usize = MAX_STREAMS + 8;

const POOL_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Server {
    pub name: Name,
    hosts: Vec<Arc<Host>>,
    target: Target,
    /// Set if new connections go to the hosts in turn.
    turn: Option<AtomicUsize>,
    idle: Mutex<Vec<Session>>,
    vacancies: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

pub(super) type Session = Arc<Connection>;

/// A connection in use. Unless it is released, its query is cancelled and it is closed.
pub(super) struct Lease {
    pub session: Session,
    server: Arc<Server>,
    is_released: bool,
    _vacancy: OwnedSemaphorePermit,
}

impl Lease {
    /// Ends the transaction without waiting: the request is sent when it is first polled, and
    /// whatever is sent next comes after it.
    pub fn commit(self) {
        let outcome = self.session.client.batch_execute("COMMIT").now_or_never();
        if !matches!(outcome, Some(Err(_))) {
            self.release();
        }
    }

    pub fn release(mut self) {
        self.is_released = true;
        self.server.idle().push(self.session.clone());
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // The server notices a closed connection only when it next sends a row.
        if !self.is_released
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (query, host) = (self.session.client.cancel_token(), self.session.host.clone());
            runtime.spawn(async move { host.cancel(query).await });
        }
    }
}

impl Server {
    pub fn new(name: Name, url: &str, folder: &Path) -> Result<Self, SourceError> {
        let PostgresUrl { hosts, tls, target } = PostgresUrl::parse(&name, url, folder)
            .map_err(|cause| crate::misconfigured(cause).of(&name))?;
        let is_balanced =
            hosts.iter().any(|(_, it)| it.get_load_balance_hosts() == LoadBalanceHosts::Random);
        let host = |(address, config)| Host::new(address, config, tls.clone()).into();
        Ok(Self {
            name,
            hosts: hosts.into_iter().map(host).collect(),
            target,
            turn: is_balanced.then(AtomicUsize::default),
            idle: Mutex::default(),
            vacancies: Semaphore::new(POOL_SIZE).into(),
            streams: Semaphore::new(MAX_STREAMS).into(),
        })
    }

    /// The right to hold a connection while waiting for a reader.
    pub async fn stream_permit(&self) -> Result<OwnedSemaphorePermit, SourceError> {
        take_one(&self.streams, MAX_STREAMS).await.map_err(|fault| fault.of(&self.name))
    }

    /// Runs a request that leaves its connection idle.
    pub async fn ask<T, Answer: Future<Output = Result<T, Error>>>(
        self: &Arc<Self>,
        request: impl Fn(Session) -> Answer,
    ) -> Result<T, SourceError> {
        let (lease, answer) = self.start(request).await?;
        lease.release();
        Ok(answer)
    }

    /// Runs a request that may leave its connection busy.
    pub async fn start<T, Answer: Future<Output = Result<T, Error>>>(
        self: &Arc<Self>,
        request: impl Fn(Session) -> Answer,
    ) -> Result<(Lease, T), SourceError> {
        loop {
            let (lease, is_reused) = self.lease().await.map_err(|fault| fault.of(&self.name))?;
            let answer = request(lease.session.clone()).map(Ok);
            match self.watched(&lease.session.host, answer).await?.map_err(fault) {
                // A pooled connection may date from before a restart.
                Err(SourceFault::Unreachable(_)) if is_reused => self.idle().clear(),
                Err(fault) => return Err(fault.of(&self.name)),
                Ok(answer) => return Ok((lease, answer)),
            }
        }
    }

    /// Waits for a request to `host`. If that is gone, later reads look for a host again.
    pub async fn watched<T>(
        &self,
        host: &Host,
        request: impl Future<Output = Result<T, SourceFault>>,
    ) -> Result<T, SourceError> {
        let result = host.watched(request).await;
        if matches!(result, Err(SourceFault::Unreachable(_))) {
            self.idle().clear();
        }
        result.map_err(|fault| fault.of(&self.name))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        crate::lock(&self.idle)
    }

    /// Also says whether the connection has been used before.
    async fn lease(self: &Arc<Self>) -> Result<(Lease, bool), SourceFault> {
        let vacancy = take_one(&self.vacancies, POOL_SIZE).await?;
        let pooled = self.idle().pop();
        let is_reused = pooled.is_some();
        let session = match pooled {
            Some(session) => session,
            None => Box::pin(self.connect()).await?.into(),
        };
        let lease = Lease { session, server: self.clone(), is_released: false, _vacancy: vacancy };
        Ok((lease, is_reused))
    }

    /// To the first host that will do.
    async fn connect(&self) -> Result<Connection, SourceFault> {
        let count = self.hosts.len();
        let first = self.turn.as_ref().map_or(0, |it| it.fetch_add(1, Ordering::Relaxed) % count);
        let (mut fallback, mut causes) = (None, Vec::new());
        for host in self.hosts.iter().cycle().skip(first).take(count) {
            let cause = match host.connect(self.target).await {
                Ok((connection, true)) => return Ok(connection),
                Ok((connection, false)) if self.target == Target::PreferStandby => {
                    fallback.get_or_insert(connection);
                    continue;
                }
                Ok(_) => "it is not what `target_session_attrs` asks for".into(),
                Err(SourceFault::Unreachable(cause) | SourceFault::Refused(cause)) if count > 1 => {
                    cause
                }
                Err(fault) => return Err(fault),
            };
            causes.push(format!("{}: {cause}", host.address));
        }
        fallback.ok_or_else(|| SourceFault::Unreachable(causes.join("; ")))
    }
}

async fn take_one(
    permits: &Arc<Semaphore>,
    of: usize,
) -> Result<OwnedSemaphorePermit, SourceFault> {
    let permit =
        timeout(POOL_WAIT, permits.clone().acquire_owned()).await.ok().and_then(Result::ok);
    permit.ok_or_else(|| {
        SourceFault::Refused(format!("all {of} connections are held by reads that have not ended"))
    })
}
