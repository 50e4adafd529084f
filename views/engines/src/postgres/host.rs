//! The driver's connections to one of a URL's hosts, and its errors.

use std::{collections::HashMap, error::Error as _, io, sync::Arc, time::Duration};

use notaql_connection::ClientTls;
use notaql_source::SourceFault;
use tokio::{sync::Mutex, time::timeout};
use tokio_postgres::{CancelToken, Client, Config, Error, NoTls, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::{catalog, url::Target};
use crate::liveness::{PATIENCE, while_alive};

/// The texts of values must not depend on the server's or the user's settings. Compiling a
/// filter with thousands of parts takes far longer than running it.
pub(super) const SETTINGS: &str = "SET default_transaction_read_only = on; SET TimeZone = 'UTC'; \
    SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'iso_8601'; SET extra_float_digits = 3; \
    SET bytea_output = 'hex'; SET jit = off";

/// How many a connection keeps prepared, each with its plan in the server's memory.
const MAX_STATEMENTS: usize = 64;

const STATE: &str =
    "SELECT pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('transaction_read_only')";

pub(super) struct Host {
    pub address: String,
    pub config: Config,
    tls: Option<ClientTls>,
    patience: Duration,
    /// Probes have a connection of their own, since slow queries can fill the pool.
    prober: Mutex<Option<(Client, Driver)>>,
}

pub(super) struct Connection {
    pub client: Client,
    /// [`catalog::STAMP`], prepared.
    pub stamp: Statement,
    pub host: Arc<Host>,
    /// By their text.
    statements: Mutex<HashMap<String, Statement>>,
    _driver: Driver,
}

impl Connection {
    pub async fn prepared(&self, text: &str) -> Result<Statement, Error> {
        let mut statements = self.statements.lock().await;
        if let Some(statement) = statements.get(text) {
            return Ok(statement.clone());
        }
        if statements.len() == MAX_STATEMENTS {
            statements.clear();
        }
        let statement = self.client.prepare(text).await?;
        statements.insert(text.into(), statement.clone());
        Ok(statement)
    }
}

/// Left alone, the driver's task would read an abandoned query to its end.
type Driver = AbortOnDropHandle<Result<(), Error>>;

impl Host {
    pub fn new(address: String, config: Config, tls: Option<ClientTls>) -> Self {
        let patience = config.get_connect_timeout().copied().unwrap_or(PATIENCE);
        Self { address, config, tls, patience, prober: Mutex::default() }
    }

    /// Also says whether the server is what `target` asks for.
    pub async fn connect(
        self: &Arc<Self>,
        target: Target,
    ) -> Result<(Connection, bool), SourceFault> {
        let connect = async {
            let (client, driver) = self.open().await?;
            // Asked first, as the settings make any session read-only.
            let (fits, (), stamp) = futures::try_join!(
                fits(&client, target),
                client.batch_execute(SETTINGS),
                client.prepare(catalog::STAMP)
            )
            .map_err(fault)?;
            let (host, statements) = (self.clone(), Mutex::default());
            Ok((Connection { client, stamp, host, statements, _driver: driver }, fits))
        };
        self.watched(connect).await
    }

    pub async fn watched<T>(
        &self,
        request: impl Future<Output = Result<T, SourceFault>>,
    ) -> Result<T, SourceFault> {
        while_alive(request, self.patience, || self.ping()).await
    }

    /// Makes one attempt, whose failure nobody could act on.
    pub async fn cancel(&self, query: CancelToken) {
        let _ = match self.connector() {
            Ok(Some(tls)) => timeout(self.patience, query.cancel_query(tls)).await,
            _ => timeout(self.patience, query.cancel_query(NoTls)).await,
        };
    }

    pub fn connector(&self) -> Result<Option<MakeRustlsConnect>, SourceFault> {
        let config = self.tls.as_ref().map(ClientTls::config).transpose();
        Ok(config.map_err(crate::misconfigured)?.map(|it| MakeRustlsConnect::new((**it).clone())))
    }

    async fn open(&self) -> Result<(Client, Driver), SourceFault> {
        let opened = match self.connector()? {
            Some(tls) => (self.config.connect(tls).await)
                .map(|(client, driver)| (client, tokio::spawn(driver))),
            None => (self.config.connect(NoTls).await)
                .map(|(client, driver)| (client, tokio::spawn(driver))),
        };
        let (client, driver) =
            opened.map_err(|error| crate::explained(fault(error), self.tls.as_ref()))?;
        Ok((client, Driver::new(driver)))
    }

    async fn ping(&self) -> Result<(), SourceFault> {
        let mut prober = self.prober.lock().await;
        // It is out of its place meanwhile, so one that never answers is not asked again.
        *prober = Some(match prober.take() {
            Some(kept) if kept.0.check_connection().await.is_ok() => kept,
            _ => self.open().await?,
        });
        Ok(())
    }
}

async fn fits(client: &Client, target: Target) -> Result<bool, Error> {
    let (column, wanted) = match target {
        Target::Any => return Ok(true),
        Target::Primary => (0, "f"),
        Target::Standby | Target::PreferStandby => (0, "t"),
        Target::ReadWrite => (1, "off"),
        Target::ReadOnly => (1, "on"),
    };
    Ok(client.simple_query(STATE).await?.iter().any(|message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(column).is_ok_and(|it| it == Some(wanted)),
        _ => false,
    }))
}

pub(super) fn refused(code: &str, message: &str) -> SourceFault {
    let text = format!("{message} ({code})");
    // The server is starting or stopping, or has ended this session.
    if code.starts_with("57P") {
        SourceFault::Unreachable(text)
    } else if code.starts_with("28") {
        SourceFault::wrong_login(text)
    } else {
        SourceFault::Refused(text)
    }
}

pub(super) fn fault(error: Error) -> SourceFault {
    if let Some(refusal) = error.as_db_error() {
        return refused(refusal.code().code(), refusal.message());
    }
    match error.source() {
        Some(cause) if cause.is::<io::Error>() => SourceFault::Unreachable(cause.to_string()),
        Some(cause) if cause.to_string() == "password missing" => SourceFault::wrong_login(cause),
        Some(cause) => SourceFault::Refused(format!("{error}: {cause}")),
        None if error.is_closed() => SourceFault::Unreachable(error.to_string()),
        None => SourceFault::Refused(error.to_string()),
    }
}
