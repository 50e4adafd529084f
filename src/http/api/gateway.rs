//! The gateway itself, and sessions.

use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use serde_json::{Value, json};

use super::{Answer, Api, Caller, Refusal};
use crate::http::access::credentials;

pub async fn describe(State(api): Api, Extension(caller): Extension<Caller>) -> Json<Value> {
    let ports =
        api.common.ports().iter().map(|port| json!({"name": port.name, "address": port.address}));
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "user": if let Caller::User(user) = &caller { Some(&user.name) } else { None },
        "admin": caller.is_admin(),
        "listeners": Vec::from_iter(ports),
        "functions": api.common.config.get().environment.functions.names(),
    }))
}

/// It takes the password, so that a token cannot renew itself.
pub async fn log_in(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Answer<Value> {
    match caller {
        Caller::User(user) if credentials(&headers, "Basic").is_some() => {
            Ok(Json(json!({"token": api.access.begin_session(user)?})))
        }
        Caller::User(_) => Err(Refusal::invalid("a session begins with a name and a password")),
        Caller::Anyone => Err(Refusal::invalid("this gateway has no users, and needs no login")),
    }
}

pub async fn log_out(State(api): Api, headers: HeaderMap) -> StatusCode {
    api.access.end_session(&headers);
    StatusCode::NO_CONTENT
}
