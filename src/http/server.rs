//! The HTTP listener's connections. Each carries one request, so idle clients cannot fill it.

use std::{io, time::Duration};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use notaql_listener::{Arrival, Limit, Listener};
use tokio::time::timeout;

pub const LIMITS: &[Limit] = &[Limit::connections(256)];

/// For a request's line and headers.
const MAX_HEAD_BYTES: usize = 32 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// For a client that does not read its reply.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
const REFUSAL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub(super) async fn serve(listener: Listener, routes: Router) {
    listener.serve_each(REFUSAL, |arrival| converse(arrival, routes.clone())).await;
}

async fn converse(arrival: Arrival, routes: Router) -> io::Result<()> {
    let socket = arrival.open().await?;
    let stream = TokioIo::new(tokio::io::join(socket.reader, socket.writer));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .keep_alive(false)
        .serve_connection(stream, TowerToHyperService::new(routes));
    timeout(CONNECTION_TIMEOUT, connection).await?.map_err(io::Error::other)
}
