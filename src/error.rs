use std::{io, net::SocketAddr, path::PathBuf};

use notaql_connection::TlsError;
use notaql_runtime::catalog::{CatalogError, text::TextError};

use crate::{config::ConfigError, question::QuestionError};

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error(transparent)]
    Source(#[from] notaql_source::SourceError),
    #[error(transparent)]
    Read(#[from] notaql_runtime::ReadError),
    #[error(transparent)]
    Question(#[from] QuestionError),
    #[error("{file} {cause}")]
    Script { file: String, cause: TextError },
    /// Rendered, each with its own label.
    #[error("{0}")]
    Diagnostics(String),
    #[error("{0}")]
    Run(String),
    #[error("{0}")]
    Busy(String),
    #[error("interrupted; no unfinished file was kept")]
    Interrupted,
    #[error(transparent)]
    Job(#[from] notaql_jobs::JobError),
    #[error(
        "the {listener} listener cannot start: {address} is already in use; \
         stop what listens there, or choose another port"
    )]
    PortInUse { listener: &'static str, address: String },
    #[error("the {listener} listener cannot listen on {address}: {cause}")]
    Listen { listener: &'static str, address: String, cause: io::Error },
    #[error(
        "the {listener} listener cannot start: its upstream `{upstream}` has the listener's own \
         address; give that source the address of the real server"
    )]
    OwnUpstream { listener: &'static str, upstream: String },
    #[error(
        "the {listener} listener cannot start: other machines could reach {address} with no \
         login; {remedy}, or set `allow_anonymous = true` in [listen.{listener}]"
    )]
    NoLogin { listener: &'static str, address: String, remedy: String },
    #[error(
        "the {listener} listener cannot start: other machines could reach {address}, and it has \
         no login, not even with [users]; to serve them all, set `allow_anonymous = true` in \
         [listen.hbase]"
    )]
    NeverLogin { listener: &'static str, address: SocketAddr },
    #[error("the {listener} listener cannot start: in [listen.{listener}.tls], {cause}")]
    Tls { listener: &'static str, cause: TlsError },
    #[error(transparent)]
    Upstream(#[from] notaql_listener::UpstreamError),
    #[error(transparent)]
    Password(#[from] notaql_listener::PasswordError),
    #[error("{} exists already; edit it, or name another file with --config", .0.display())]
    Configured(PathBuf),
    #[error("the two passwords differ")]
    PasswordsDiffer,
    #[error("a listener or the catalog has another place in it, which takes a restart")]
    NeedsRestart,
    #[error("an upstream that must be checked does not answer")]
    UncheckedUpstream,
    #[error("{0} stopped unexpectedly")]
    Stopped(&'static str),
    #[error("cannot {action}: {cause}")]
    Io { action: &'static str, cause: io::Error },
}

impl Error {
    pub fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, cause }
    }

    /// The text for standard error.
    pub fn report(&self) -> String {
        match self {
            // Diagnostics carry their own labels.
            Self::Catalog(CatalogError::Script(text)) | Self::Diagnostics(text) => text.clone(),
            _ => format!("error: {self}"),
        }
    }
}
