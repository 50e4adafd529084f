//! Accepting the clients of a listener that serves [`Tables`].

use std::{fmt::Display, io, net::IpAddr, sync::Arc};

use notaql_hbase_wire::ServerName;
use notaql_listener::{Drain, Listener, Socket};

use super::{Scanners, Tables};

/// Answers one client. `T` is what its protocol keeps with a scanner.
pub struct Service<T> {
    pub tables: Tables,
    pub scanners: Arc<Scanners<T>>,
    pub region_server: ServerName,
}

pub struct Conversation<T> {
    pub service: Service<T>,
    pub socket: Socket,
    pub message_bytes: usize,
    pub drain: Drain,
}

impl<T> Service<T> {
    pub fn new(tables: Tables, scanners: Arc<Scanners<T>>, reached: IpAddr) -> Self {
        Self { region_server: tables.identity.server(reached), tables, scanners }
    }
}

/// Serves clients until it has drained.
pub async fn serve<T, Fault, Outcome>(
    listener: Listener,
    tables: Tables,
    converse: fn(Conversation<T>) -> Outcome,
) where
    T: Send + Sync + 'static,
    Fault: Display + From<io::Error>,
    Outcome: Future<Output = Result<(), Fault>> + Send + 'static,
{
    let scanners = Arc::new(Scanners::new(listener.limits.clone()));
    let accept = listener.serve_each(b"", |arrival| {
        let (tables, scanners) = (tables.clone(), scanners.clone());
        async move {
            let (message_bytes, drain) = (arrival.limits.message_bytes, arrival.drain.clone());
            let socket = arrival.open().await?;
            let service = Service::new(tables, scanners, socket.local_address.ip());
            converse(Conversation { service, socket, message_bytes, drain }).await
        }
    });
    tokio::select! {
        () = accept => {}
        () = scanners.keep_up() => {}
    }
}
