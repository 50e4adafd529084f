//! The API's errors: a status, and `{"error": "…"}`.

use axum::{
    Json,
    body::to_bytes,
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use notaql_jobs::JobError;
use notaql_runtime::{
    ReadError,
    catalog::{CatalogError, PAUSED},
};
use serde_json::json;

use super::access::Caller;
use crate::error::Error;

pub struct Refusal {
    status: StatusCode,
    cause: String,
}

impl Refusal {
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { status, cause: cause.to_string() }
    }

    pub fn invalid(cause: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn unknown(kind: &str, name: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {kind} `{}`", name.to_string()))
    }

    /// A failed read of `view`. The right to a view is none to what it is made of.
    pub fn of_read(error: &ReadError, view: &str, caller: &Caller) -> Self {
        use ReadError::*;
        let is_own = match error {
            Rejected(_) | Deadline | Memory { .. } => true,
            Unavailable { view: of, state } => of == view && state == PAUSED,
            TimedOut { view: of, .. }
            | OverBudget { view: of, .. }
            | Busy { view: of, .. }
            | TooManyRecords { view: of, .. } => of == view,
            _ => false,
        };
        let cause = match is_own || caller.is_admin() {
            true => error.to_string(),
            false => format!("view `{view}` cannot be read now; an admin can see why"),
        };
        Self::new(of_read(error), cause)
    }

    pub fn into_cause(self) -> String {
        self.cause
    }
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match &error {
            Error::Catalog(error) => of_catalog(error),
            Error::Read(error) => of_read(error),
            Error::Source(_) => StatusCode::BAD_GATEWAY,
            Error::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Job(JobError::Running) => StatusCode::CONFLICT,
            Error::Question(_) | Error::Diagnostics(_) | Error::Run(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        // These name the command line's options.
        let cause = match &error {
            Error::Catalog(CatalogError::Exists(name)) => format!("view `{name}` exists already"),
            Error::Catalog(CatalogError::HasReaders { name, readers }) => {
                format!("view `{name}` is read by `{}`", readers.join("`, `"))
            }
            Error::Question(error) => error.to_string().replacen("--filter", "the filter", 1),
            error => error.to_string(),
        };
        Self { status, cause }
    }
}

fn of_catalog(error: &CatalogError) -> StatusCode {
    use CatalogError::*;
    match error {
        Unknown { .. } => StatusCode::NOT_FOUND,
        Exists(_)
        | OtherCase(_)
        | HasReaders { .. }
        | Replaced(_)
        | Changed(_)
        | Stranded { .. } => StatusCode::CONFLICT,
        Name(_) | Settings(_) | Script(_) => StatusCode::BAD_REQUEST,
        Shared { .. } => StatusCode::BAD_GATEWAY,
        Io { .. } | NewerFormat { .. } => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn of_read(error: &ReadError) -> StatusCode {
    match error {
        ReadError::Source(_) => StatusCode::BAD_GATEWAY,
        ReadError::Unavailable { .. } => StatusCode::SERVICE_UNAVAILABLE,
        ReadError::Busy { .. } => StatusCode::TOO_MANY_REQUESTS,
        ReadError::Deadline | ReadError::TimedOut { .. } => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"error": self.cause}))).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            // `Basic` would make a browser ask, and then send the password with any site's requests.
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// The router and the extractors refuse in plain text.
pub async fn in_json(response: Response) -> Response {
    let status = response.status();
    if status.is_success()
        || response.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/json")
    {
        return response;
    }
    let text = to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default();
    let cause =
        str::from_utf8(&text).ok().filter(|text| !text.is_empty()).or(status.canonical_reason());
    Refusal::new(status, cause.unwrap_or_default()).into_response()
}
