//! Keeps a listener from opening data to other machines by mistake.

use std::{io, net::SocketAddr, time::Duration};

use notaql_listener::Users;
use tokio::time::sleep;
use tracing::warn;

use crate::{
    config::{Listener, Protocol},
    error::Error,
};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// `name` is that of one of the listener's ports.
///
/// Waits for an upstream that is down, since only it can tell whether it asks for a login.
pub async fn check(
    listener: &Listener,
    name: &'static str,
    address: SocketAddr,
    users: &Users,
) -> Result<(), Error> {
    if let Some(upstream) = listener.protocol.upstream().filter(|_| users.has_readers()) {
        warn!("[users] do not apply to the {name} listener: upstream `{}` decides", upstream.name);
    }
    if name == "hbase" && !users.is_empty() {
        warn!("[users] do not apply to the hbase listener: whoever reaches it reads all its views");
    }
    if address.ip().to_canonical().is_loopback() || listener.allow_anonymous {
        return Ok(());
    }
    match listener.protocol {
        // All but its health checks and metrics then ask for a login.
        Protocol::Http => return Ok(()),
        Protocol::HBase(_) => return Err(Error::NeverLogin { listener: name, address }),
        Protocol::MongoDb(_) | Protocol::Redis(_) => {}
    }
    loop {
        match asks_for_login(&listener.protocol, users).await {
            Ok(true) => return Ok(()),
            Ok(false) => break,
            Err(cause) => warn!("the {name} listener waits to see its upstream's login: {cause}"),
        }
        sleep(RETRY_PAUSE).await;
    }
    let remedy = match listener.protocol.upstream() {
        Some(upstream) => format!("make upstream `{}` ask for one", upstream.name),
        None => "add users with `notaql user`".into(),
    };
    Err(Error::NoLogin { listener: name, address: listener.address.clone(), remedy })
}

/// Whether a database's client must log in. It fails if the upstream, which decides, is down.
pub async fn asks_for_login(protocol: &Protocol, users: &Users) -> io::Result<bool> {
    match protocol {
        Protocol::Http | Protocol::HBase(_) => Ok(false),
        Protocol::MongoDb(None) | Protocol::Redis(None) => Ok(!users.is_empty()),
        Protocol::MongoDb(Some(upstream)) => notaql_mongodb::asks_for_login(upstream).await,
        Protocol::Redis(Some(upstream)) => notaql_redis::asks_for_login(upstream).await,
    }
}
