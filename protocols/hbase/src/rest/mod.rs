//! The REST listener, in JSON.

mod admin;
mod filters;
pub mod fuzzing;
mod guard;
mod json;
mod read;
mod reply;
mod request;
mod row_spec;
mod scanner;
mod write;

use std::{convert::Infallible, io};

use axum::{body::Body, http::StatusCode, response::Response};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use notaql_listener::Listener;

use self::{
    reply::{Refusal, Reply},
    request::{Request, unescape},
};
use crate::tables::{self, Conversation, Tables};

/// For a request's line and headers.
const MAX_HEAD_BYTES: usize = 128 << 10;

type Service = tables::Service<scanner::Settings>;

pub async fn serve(listener: Listener, tables: Tables) {
    tables::serve(listener, tables, converse).await;
}

async fn converse(conversation: Conversation<scanner::Settings>) -> io::Result<()> {
    let Conversation { service, socket, message_bytes, mut drain } = conversation;
    let stream = TokioIo::new(tokio::io::join(socket.reader, socket.writer));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .title_case_headers(true)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(stream, service_fn(|request| service.respond(request, message_bytes)));
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        outcome = &mut connection => return outcome.map_err(io::Error::other),
        () = drain.begun() => connection.as_mut().graceful_shutdown(),
    }
    connection.await.map_err(io::Error::other)
}

impl Service {
    async fn respond(
        &self,
        request: hyper::Request<Incoming>,
        message_bytes: usize,
    ) -> Result<Response, Infallible> {
        let reply = async {
            guard::check(request.headers(), &self.region_server.host_name)?;
            self.route(Request::read(request.map(Body::new), message_bytes).await?).await
        };
        Ok(reply::finish(reply.await))
    }

    async fn route(&self, request: Request) -> Reply {
        let path = request.path.clone();
        let path = path.strip_prefix('/').unwrap_or(&path);
        let segments: Vec<_> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
        match segments[..] {
            [""] => self.list_tables(request).await,
            ["version"] | ["version", "rest"] => admin::version(&request),
            ["version", "cluster"] | ["status", "cluster"] => {
                Err(Refusal::new(StatusCode::NOT_IMPLEMENTED, format!("/{path} is not supported")))
            }
            ["namespaces"] => self.list_namespaces(request).await,
            ["namespaces", name] => self.namespace(request, name).await,
            ["namespaces", name, "tables"] => self.list_namespace(request, name).await,
            [] | [_] => Err(Refusal::not_found(format!("/{path} names no row or resource"))),
            [table, ref rest @ ..] => self.route_table(request, &unescape(table), rest).await,
        }
    }

    async fn route_table(&self, request: Request, name: &[u8], path: &[&str]) -> Reply {
        if path == ["schema"] {
            return self.schema(request, name).await;
        }
        let table = self.tables.open(name)?;
        match *path {
            ["exists"] => admin::exists(request, table).await,
            ["regions"] => self.regions(request, table).await,
            ["scanner"] => self.open_scanner(request, table),
            ["scanner", id] => self.scanner(request, table, id).await,
            ["multiget"] => read::multiget(request, table, "").await,
            ["multiget", columns] => read::multiget(request, table, columns).await,
            [glob] if glob.ends_with('*') => read::glob(request, table, glob).await,
            _ => match request.method() {
                "GET" => read::rows(request, table, &path.join("/")).await,
                "PUT" | "POST" => write::put(request, table, &path.join("/")).await,
                "DELETE" => write::delete(request, table, &path.join("/")).await,
                _ => Err(request.wrong_method()),
            },
        }
    }
}
