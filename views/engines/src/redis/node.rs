//! The driver: its connections to one server, and its errors.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use notaql_connection::{Address, ClientTls};
use notaql_source::SourceFault;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, Pipeline, RedisConnectionInfo,
    RedisError, Value as Reply,
    aio::{MultiplexedConnection, PubSub},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::OnceCell,
};
use tokio_util::{either::Either, task::AbortOnDropHandle};

use crate::liveness::while_alive;

/// A connection that is made when first used. It pipelines the requests of all who hold it.
type Link = Arc<OnceCell<Connection>>;

struct Connection {
    requests: MultiplexedConnection,
    /// Left alone, it would wait for ever for a frozen server's replies.
    _driver: AbortOnDropHandle<()>,
}

/// What a server must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// It is only asked what it is.
    Any,
    Standalone,
    ClusterNode,
    ClusterReplica,
    Sentinel,
    /// The one that sentinels named.
    Primary,
    /// One of its replicas.
    Replica,
}

pub(super) struct Node {
    address: Address,
    tls: Option<ClientTls>,
    login: RedisConnectionInfo,
    role: Role,
    patience: Duration,
    /// By database.
    links: Mutex<HashMap<u32, Link>>,
}

impl Node {
    pub fn new(
        address: Address,
        tls: Option<ClientTls>,
        login: RedisConnectionInfo,
        role: Role,
        patience: Duration,
    ) -> Self {
        Self { address, tls, login, role, patience, links: Mutex::default() }
    }

    fn links(&self) -> MutexGuard<'_, HashMap<u32, Link>> {
        crate::lock(&self.links)
    }

    async fn stream(
        &self,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + Send + use<>, SourceFault> {
        let stream = match &self.tls {
            None => self.address.connect().await.map(Either::Left),
            Some(tls) => {
                tls.config().map_err(crate::misconfigured)?;
                tls.connect(&self.address).await.map(Either::Right)
            }
        };
        stream.map_err(|cause| SourceFault::Unreachable(cause.to_string()))
    }

    /// A connection of its own, which receives the messages of the channels that match.
    pub async fn subscribe(&self, pattern: &[u8]) -> Result<PubSub, SourceFault> {
        let subscribe = async {
            let mut messages =
                PubSub::new(&self.login, self.stream().await?).await.map_err(fault)?;
            messages.psubscribe(pattern).await.map_err(fault)?;
            Ok(messages)
        };
        while_alive(subscribe, self.patience, || async { self.connect(0).await.map(drop) }).await
    }

    async fn open(&self, database: u32) -> Result<Connection, SourceFault> {
        let (stream, login) = (self.stream().await?, self.login.clone().set_db(database.into()));
        // `while_alive` takes the place of the timeout.
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (requests, driver) =
            MultiplexedConnection::new_with_config(&login, stream, config).await.map_err(fault)?;
        Ok(Connection { requests, _driver: AbortOnDropHandle::new(tokio::spawn(driver)) })
    }

    async fn connect(&self, database: u32) -> Result<Connection, SourceFault> {
        let mut connection = self.open(database).await?;
        let mut ask = async |command| connection.requests.send_packed_command(&command).await;
        let mode = fact(ask(hello()).await.map_err(fault)?, "mode")?;
        match (self.role, mode.as_str()) {
            (Role::Any, _)
            | (Role::Standalone | Role::Primary | Role::Replica, "standalone")
            | (Role::ClusterNode, "cluster")
            | (Role::Sentinel, "sentinel") => Ok(connection),
            (Role::ClusterReplica, "cluster") => {
                parse::<()>(ask(redis::cmd("READONLY")).await.map_err(fault)?)?;
                Ok(connection)
            }
            (Role::Sentinel, _) => {
                Err(SourceFault::Configuration(format!("{} is not a sentinel", self.address)))
            }
            // A scan of one node of a cluster would pass for a scan of them all.
            _ => Err(SourceFault::Unreachable(format!("it now runs in {mode} mode"))),
        }
    }

    /// Says which of a source's several servers is meant.
    fn located(&self, fault: SourceFault) -> SourceFault {
        match (fault, self.role) {
            (
                SourceFault::Unreachable(cause),
                Role::ClusterNode
                | Role::ClusterReplica
                | Role::Sentinel
                | Role::Primary
                | Role::Replica,
            ) => SourceFault::Unreachable(format!("{}: {cause}", self.address)),
            (fault, _) => fault,
        }
    }
}

/// The requests of one read to one server. They all go over one connection: after a restart a
/// cursor would still be accepted, but would skip keys.
pub(super) struct Channel {
    node: Arc<Node>,
    database: u32,
    link: Option<Link>,
}

impl Channel {
    pub fn shared(node: Arc<Node>, database: u32) -> Self {
        Self { node, database, link: None }
    }

    /// With a connection that no other read uses.
    pub fn own(node: Arc<Node>, database: u32) -> Self {
        Self { node, database, link: Some(Link::default()) }
    }

    /// The reply, which may be an error.
    pub async fn reply(&mut self, command: Cmd) -> Result<Reply, SourceFault> {
        Ok(self.send([command]).await?.pop().unwrap_or_default())
    }

    /// One reply for each command. Any may be an error.
    pub async fn send(
        &mut self,
        commands: impl IntoIterator<Item = Cmd>,
    ) -> Result<Vec<Reply>, SourceFault> {
        let node = self.node.clone();
        let mut pipeline = redis::pipe();
        for command in commands.into_iter().chain((node.role == Role::Primary).then(hello)) {
            pipeline.add_command(command);
        }
        let request = async {
            let is_first = self.link.is_none();
            match self.send_once(&pipeline).await {
                // The shared connection may date from before a restart.
                Err(SourceFault::Unreachable(_)) if is_first => {
                    self.link = None;
                    self.send_once(&pipeline).await
                }
                result => result,
            }
        };
        let probe = || async { node.connect(0).await.map(drop) };
        let result = while_alive(request, node.patience, probe).await;
        result.inspect_err(|_| self.discard_link()).map_err(|fault| node.located(fault))
    }

    async fn send_once(&mut self, pipeline: &Pipeline) -> Result<Vec<Reply>, SourceFault> {
        let shared = || self.node.links().entry(self.database).or_default().clone();
        let link = self.link.get_or_insert_with(shared);
        let connect = || Box::pin(self.node.connect(self.database));
        let mut connection = link.get_or_try_init(connect).await?.requests.clone();
        let replies = connection.send_packed_commands(pipeline, 0, pipeline.len()).await;
        let mut replies = replies.map_err(fault).inspect_err(|_| self.discard_link())?;
        // Asked after the commands, so that it vouches for them. `ROLE` would take a privilege.
        if self.node.role == Role::Primary
            && fact(replies.pop().unwrap_or_default(), "role")? != "master"
        {
            return Err(SourceFault::Unreachable("it is no longer the primary".into()));
        }
        Ok(replies)
    }

    /// Makes later reads connect anew, unless another read has seen to that.
    fn discard_link(&self) {
        let is_ours = |link: &Link| self.link.as_ref().is_some_and(|ours| Arc::ptr_eq(ours, link));
        self.node.links().retain(|_, link| !is_ours(link));
    }
}

pub(super) fn command(name: &str, arguments: impl redis::ToRedisArgs) -> Cmd {
    let mut command = redis::cmd(name);
    command.arg(arguments);
    command
}

pub(super) fn hello() -> Cmd {
    command("HELLO", 2)
}

/// A field of the reply to [`hello`].
pub(super) fn fact(hello: Reply, name: &str) -> Result<String, SourceFault> {
    parse(parse::<HashMap<String, Reply>>(hello)?.remove(name).unwrap_or_default())
}

pub(super) fn parse<T: FromRedisValue>(reply: Reply) -> Result<T, SourceFault> {
    redis::from_redis_value(reply.extract_error().map_err(fault)?).map_err(|_| malformed())
}

pub(super) fn malformed() -> SourceFault {
    SourceFault::BadData("a reply is not of the form that Redis gives".into())
}

fn fault(error: RedisError) -> SourceFault {
    let is_down = matches!(error.code(), Some("LOADING" | "CLUSTERDOWN" | "MASTERDOWN"));
    if error.is_io_error() || error.is_connection_dropped() || is_down {
        SourceFault::Unreachable(error.to_string())
    } else if error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"))
    {
        SourceFault::wrong_login(error)
    } else {
        SourceFault::Refused(error.to_string())
    }
}
