//! Keeps other web sites from using the console and the API through a user's browser.

use std::net::IpAddr;

use axum::{
    Router,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderName, HeaderValue, StatusCode,
        header::{
            CACHE_CONTROL, CONTENT_SECURITY_POLICY, FORWARDED, HOST, ORIGIN, REFERRER_POLICY,
            X_CONTENT_TYPE_OPTIONS,
        },
        uri::Authority,
    },
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};

use super::refusal::Refusal;
use crate::{
    config::{Config, Protocol},
    gateway::Common,
};

/// The editor adds its styles to the page as it runs.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "same-origin"),
    (CACHE_CONTROL, "no-store"),
];

/// How a request has come. Each one that passes carries this.
#[derive(Clone)]
pub struct Site {
    /// What the client calls the gateway.
    pub host: String,
    /// Whether it is sure to be from this machine.
    pub is_local: bool,
}

pub fn guarded(routes: Router, common: Common) -> Router {
    routes.layer(from_fn_with_state(common, guard))
}

async fn guard(State(common): State<Common>, mut request: Request, next: Next) -> Response {
    let mut response = match check(&request, &common) {
        Ok(site) => {
            request.extensions_mut().insert(site);
            next.run(request).await
        }
        Err(cause) => Refusal::new(StatusCode::FORBIDDEN, cause).into_response(),
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn check(request: &Request, common: &Common) -> Result<Site, &'static str> {
    let (headers, config) = (request.headers(), common.config.get());
    let authority: Option<Authority> = text(headers, HOST.as_str()).and_then(|it| it.parse().ok());
    let authority = authority.ok_or("the request has no valid `Host`")?;
    let host = authority.host();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    let is_loopback =
        host.eq_ignore_ascii_case("localhost") || address.is_some_and(|it| it.is_loopback());
    // Another site can make a name of its own lead here, but not an address.
    if !is_loopback && address.is_none() && !names(&config).any(|it| it.eq_ignore_ascii_case(host))
    {
        return Err(
            "the gateway does not go by the name in `Host`; add it to `hosts` in [listen.http]",
        );
    }
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(authority.as_str()))
    };
    // A link from elsewhere may open the console's page, which asks for the rest itself.
    let is_foreign = request.uri().path() != "/"
        && text(headers, "sec-fetch-site")
            .is_some_and(|site| !["same-origin", "none"].contains(&site));
    if is_foreign || text(headers, ORIGIN.as_str()).is_some_and(|origin| !is_own(origin)) {
        return Err("requests from other web sites are refused");
    }
    let is_proxied = [FORWARDED.as_str(), "x-forwarded-for", "x-real-ip"]
        .into_iter()
        .any(|it| headers.contains_key(it));
    let listens_locally =
        common.address("http").is_some_and(|it| it.ip().to_canonical().is_loopback());
    let is_local = listens_locally && is_loopback && !is_proxied && config.http_hosts.is_empty();
    Ok(Site { host: host.into(), is_local })
}

fn names(config: &Config) -> impl Iterator<Item = &str> {
    let own = config.listeners.iter().filter(|it| matches!(it.protocol, Protocol::Http));
    let own = own.filter_map(|it| it.address.split(':').next());
    own.chain(config.http_hosts.iter().map(String::as_str))
}

/// One that is not text is empty.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
