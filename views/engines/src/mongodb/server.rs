//! The driver: its connections, its commands and its errors.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bson::RawDocumentBuf;
use futures::{StreamExt, TryStreamExt, stream};
use mongodb::{
    Client,
    error::{Error, ErrorKind},
    options::{
        Acknowledgment, ClientOptions, ConnectionString, ReadConcernLevel, RunCursorCommandOptions,
        WriteConcern,
    },
    raw_batch_cursor::RawBatchCursor,
};
use notaql_connection::ClientTls;
use notaql_model::{Name, Object, Path, bson::BsonError};
use notaql_source::{Batches, SourceError, SourceFault};
use tokio::{sync::OnceCell, time::Instant};

use super::{command::BATCH_SIZE, cursor::Cursor, direct::Pool, url};
use crate::liveness::{PATIENCE, PROBE_INTERVAL, probed, while_alive};

/// The driver's own default of 10 would queue lookups behind a few slow scans.
const POOL_SIZE: u32 = 100;

/// Where another member answers the probes, only the heartbeat finds a frozen one.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// The codes of a server that is shutting down, or is no longer the primary.
const STEPPING_DOWN: [i32; 7] = [91, 189, 10107, 11600, 11602, 13435, 13436];

/// The codes of a `mongos` that cannot reach a shard.
const SHARD_IS_DOWN: [i32; 5] = [6, 7, 89, 133, 9001];

const AUTHENTICATION_FAILED: i32 = 18;

pub(super) struct Server {
    pub name: Name,
    url: ConnectionString,
    tls: Option<ClientTls>,
    pub patience: Duration,
    client: OnceCell<Client>,
    /// Probes have a pool of their own, since slow queries can fill the other.
    prober: OnceCell<Client>,
    /// It follows `client`'s view of the servers.
    pool: OnceLock<Arc<Pool>>,
}

impl Server {
    pub fn new(name: Name, url: &str, folder: &std::path::Path) -> Result<Self, SourceError> {
        let (mut url, tls) = url::parse(&name, url, folder)
            .map_err(|cause| crate::misconfigured(cause).of(&name))?;
        // The two differ only in that `available` also returns the copy that a shard gave away.
        if let Some(concern) = &mut url.read_concern
            && concern.level == ReadConcernLevel::Available
        {
            concern.level = ReadConcernLevel::Local;
        }
        let patience = url.server_selection_timeout.unwrap_or(PATIENCE);
        let (client, prober, pool) = Default::default();
        Ok(Self { name, url, tls, patience, client, prober, pool })
    }

    pub fn pool(&self) -> Option<&Arc<Pool>> {
        self.pool.get()
    }

    /// Runs a command that opens a cursor, once the stream is polled.
    pub fn batches(self: &Arc<Self>, db: &Name, command: Object) -> Batches {
        let start = (self.clone(), db.clone(), command, None);
        let batches = stream::try_unfold(start, async |(server, db, command, mut cursor)| {
            let batch = server.watched(server.advance(&db, &command, &mut cursor)).await?;
            Ok(batch.map(|batch| (batch, (server, db, command, cursor))))
        });
        batches.boxed()
    }

    pub async fn all(
        self: &Arc<Self>,
        db: &Name,
        command: Object,
    ) -> Result<Vec<Object>, SourceError> {
        self.batches(db, command).try_concat().await
    }

    /// The URL's own comes first.
    pub async fn database_names(&self) -> Result<Vec<String>, SourceError> {
        let names = async {
            let client = self.client().await.map_err(fault)?;
            client.list_database_names().authorized_databases(true).await.map_err(fault)
        };
        let mut names = self.watched(names).await?;
        names.sort_by_key(|name| Some(name) != self.url.default_database.as_ref());
        Ok(names)
    }

    /// Whether the server is a `mongos`.
    pub async fn is_router(&self) -> Result<bool, SourceError> {
        let hello = retried(|| async { admin(self.client().await?, "hello").await });
        Ok(self.watched(hello).await?.get_str("msg").is_ok_and(|msg| msg == "isdbgrid"))
    }

    async fn advance(
        &self,
        db: &str,
        command: &Object,
        cursor: &mut Option<Cursor>,
    ) -> Result<Option<Vec<Object>>, SourceFault> {
        match cursor {
            Some(cursor) => cursor.next().await,
            None => cursor.insert(Cursor::new(self.open_cursor(db, command).await?)).next().await,
        }
    }

    async fn open_cursor(&self, db: &str, command: &Object) -> Result<RawBatchCursor, SourceFault> {
        let client = self.client().await.map_err(fault)?;
        let database = client.database(db);
        let command = self.encoded(command)?;
        let run = || {
            let mut options = RunCursorCommandOptions::default();
            options.batch_size = Some(BATCH_SIZE.unsigned_abs());
            options.selection_criteria = client.selection_criteria().cloned();
            database.run_raw_cursor_command(command.clone()).with_options(options).batch()
        };
        retried(run).await
    }

    /// Adds the URL's read concern, which the driver leaves out of raw commands.
    pub fn encoded(&self, command: &Object) -> Result<RawDocumentBuf, SourceFault> {
        let unsendable = |error: BsonError| SourceFault::Refused(error.to_string());
        let mut encoded = notaql_model::bson::to_raw(command).map_err(unsendable)?;
        let reads_documents = || {
            command.get("find").or(command.get("aggregate")).is_some()
                && command.get("readConcern").is_none()
        };
        if let Some(concern) = self.url.read_concern.as_ref().filter(|_| reads_documents()) {
            let concern = bson::serialize_to_raw_document_buf(concern);
            encoded.append(bson::cstr!("readConcern"), concern.map_err(|e| unsendable(e.into()))?);
        }
        Ok(encoded)
    }

    /// Sends a command to the primary, once, and gives its reply.
    pub async fn tell(&self, db: &str, command: &Object) -> Result<Object, SourceError> {
        self.watched(async {
            let database = self.client().await.map_err(fault)?.database(db);
            let reply =
                database.run_raw_command(self.encoded(command)?).as_raw().await.map_err(fault)?;
            let reply = notaql_model::bson::decode(reply.into_bytes().into());
            reply.map_err(|error| SourceFault::BadData(error.to_string()))
        })
        .await
    }

    /// As [`Server::tell`], under the URL's write concern, which the driver leaves out of raw commands.
    pub async fn write(&self, db: &str, mut command: Object) -> Result<Object, SourceError> {
        let refused = |cause: String| SourceFault::Refused(cause).of(&self.name);
        // An unacknowledged write would hide conflicts.
        let is_acknowledged = |it: &&WriteConcern| it.w != Some(Acknowledgment::Nodes(0));
        if let Some(concern) = self.url.write_concern.as_ref().filter(is_acknowledged) {
            let concern = bson::serialize_to_vec(concern).map_err(|it| refused(it.to_string()))?;
            let concern = notaql_model::bson::decode(concern.into());
            command.insert("writeConcern", concern.map_err(|it| refused(it.to_string()))?);
        }
        let reply = self.tell(db, &command).await?;
        match Path::dotted("writeConcernError.errmsg").follow(&reply.clone().into()) {
            Some(cause) => {
                Err(SourceFault::Unreachable(format!("a write is not confirmed: {cause}"))
                    .of(&self.name))
            }
            None => Ok(reply),
        }
    }

    /// Opens a cursor on the primary. Each `getMore` waits this long for news, if it is given.
    pub async fn primary_cursor(
        &self,
        db: &str,
        command: &Object,
        wait: Option<Duration>,
    ) -> Result<RawBatchCursor, SourceFault> {
        let database = self.client().await.map_err(fault)?.database(db);
        let command = self.encoded(command)?;
        retried(|| {
            let mut options = RunCursorCommandOptions::default();
            (options.batch_size, options.max_time) = (Some(BATCH_SIZE.unsigned_abs()), wait);
            database.run_raw_cursor_command(command.clone()).with_options(options).batch()
        })
        .await
    }

    pub async fn watched<T>(
        &self,
        request: impl Future<Output = Result<T, SourceFault>>,
    ) -> Result<T, SourceError> {
        // The driver reads the files too, but its errors name neither the option nor the remedy.
        let loaded = self.tls.as_ref().map(ClientTls::config).transpose();
        loaded.map_err(|cause| crate::misconfigured(cause).of(&self.name))?;
        let result = while_alive(request, self.patience, || self.ping()).await;
        result.map_err(|fault| crate::explained(fault, self.tls.as_ref()).of(&self.name))
    }

    /// Probes for a request that has waited since `start`.
    pub async fn answers_in_time(&self, start: Instant) -> Result<(), SourceError> {
        let left = (self.patience + PROBE_INTERVAL).saturating_sub(start.elapsed());
        probed(left.max(PROBE_INTERVAL / 2), self.ping()).await.map_err(|it| it.of(&self.name))
    }

    async fn ping(&self) -> Result<(), SourceFault> {
        let connect = async || Client::with_options(self.options().await?);
        let prober = self.prober.get_or_try_init(connect).await.map_err(fault)?;
        admin(prober, "ping").await.map(drop).map_err(fault)
    }

    pub async fn client(&self) -> Result<&Client, Error> {
        let connect = async || {
            let mut options = self.options().await?;
            let pool = Pool::beside(&mut options, self.tls.clone(), self.patience);
            options.heartbeat_freq.get_or_insert(HEARTBEAT);
            options.max_pool_size.get_or_insert(POOL_SIZE);
            let client = Client::with_options(options)?;
            if let Some(pool) = pool {
                self.pool.get_or_init(|| pool.into());
            }
            Ok(client)
        };
        self.client.get_or_try_init(|| Box::pin(connect())).await
    }

    async fn options(&self) -> Result<ClientOptions, Error> {
        let mut options = ClientOptions::parse(self.url.clone()).await?;
        options.app_name.get_or_insert_with(|| "notaql".into());
        options.connect_timeout.get_or_insert(self.patience);
        options.server_selection_timeout = Some(self.patience);
        Ok(options)
    }
}

/// Runs a command that takes no argument, on a server that a read could go to.
async fn admin(client: &Client, name: &str) -> Result<bson::Document, Error> {
    let admin = client.database("admin");
    let mut command = admin.run_command(bson::doc! { name: 1 });
    if let Some(criteria) = client.selection_criteria() {
        command = command.selection_criteria(criteria.clone());
    }
    command.await
}

/// The driver retries no raw command, and a pooled connection may date from before a restart or an
/// election.
async fn retried<T, Run: Future<Output = Result<T, Error>>>(
    run: impl Fn() -> Run,
) -> Result<T, SourceFault> {
    match run().await {
        Err(error) if is_lost_connection(&error) => run().await,
        result => result,
    }
    .map_err(fault)
}

fn is_lost_connection(error: &Error) -> bool {
    match &*error.kind {
        ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } => true,
        ErrorKind::Command(refusal) => STEPPING_DOWN.contains(&refusal.code),
        _ => false,
    }
}

pub(super) fn fault(error: Error) -> SourceFault {
    let text = error.kind.to_string();
    match &*error.kind {
        _ if is_lost_connection(&error) => SourceFault::Unreachable(text),
        ErrorKind::ServerSelection { .. } => SourceFault::Unreachable(first_cause(&text).into()),
        ErrorKind::DnsResolve { .. } => SourceFault::Unreachable(text),
        ErrorKind::Authentication { .. } => SourceFault::wrong_login(text),
        ErrorKind::InvalidArgument { .. } | ErrorKind::InvalidTlsConfig { .. } => {
            SourceFault::Configuration(text)
        }
        ErrorKind::Command(error) => refusal(error.code, &error.message, &error.code_name),
        _ => SourceFault::Refused(text),
    }
}

pub(super) fn refusal(code: i32, message: &str, code_name: &str) -> SourceFault {
    if SHARD_IS_DOWN.contains(&code) || STEPPING_DOWN.contains(&code) {
        return SourceFault::Unreachable(message.into());
    }
    let cause = format!("{message} ({code_name})");
    match message.ends_with("requires authentication") || code == AUTHENTICATION_FAILED {
        true => SourceFault::wrong_login(cause),
        false => SourceFault::Refused(cause),
    }
}

/// The driver reports a failed selection as a dump of its topology, with the causes deep inside.
fn first_cause(report: &str) -> &str {
    let cause =
        report.split_once("Error: Kind: ").and_then(|(_, rest)| rest.split_once(", labels"));
    cause.map_or("no suitable server answers", |(cause, _)| cause)
}
