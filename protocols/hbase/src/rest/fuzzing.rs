//! REST, for the fuzz targets.

use axum::{
    body::Body,
    http::{self, StatusCode},
};
use notaql_hbase_wire::Filter;
use notaql_runtime::fuzzing::block_on;

use super::{Request, Service, filters, guard, reply};
use crate::fuzzing::service;

/// `METHOD URI`, lines of `NAME: VALUE`, an empty line and a body. It is accepted unless its answer
/// is `400 Bad Request`.
pub fn request(input: &[u8]) -> bool {
    let Some(request) = parse(&String::from_utf8_lossy(input)) else { return false };
    let service: Service = service();
    guard::check(request.headers(), &service.region_server.host_name).ok();
    let answer = block_on(async { service.route(Request::read(request, usize::MAX).await?).await });
    reply::finish(answer).status() != StatusCode::BAD_REQUEST
}

pub fn filter(json: &[u8]) -> Option<Filter> {
    filters::parse(str::from_utf8(json).ok()?).ok()
}

fn parse(text: &str) -> Option<http::Request<Body>> {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let (method, uri) = lines.next()?.split_once(' ')?;
    let mut request = http::Request::builder().method(method).uri(uri);
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        request = request.header(name, value);
    }
    request = request.header("accept", reply::JSON).header("content-type", reply::JSON);
    request.body(Body::from(body.to_owned())).ok()
}
