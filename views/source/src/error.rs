use notaql_model::Name;

/// A failure that names its source.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("source `{name}` {fault}")]
pub struct SourceError {
    pub name: Name,
    pub fault: SourceFault,
}

/// The texts reach clients and logs, so they hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceFault {
    #[error("is not set up correctly: {0}")]
    Configuration(String),
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    /// Reads as "has no collection shop.orders".
    #[error("has no {0}")]
    NotFound(String),
    #[error("refused the request: {0}")]
    Refused(String),
    #[error("holds data that cannot be read: {0}")]
    BadData(String),
}

impl SourceFault {
    /// The server's word on a login that it does not accept, and the remedy.
    pub fn wrong_login(cause: impl ToString) -> Self {
        let cause = cause.to_string();
        let cause = cause.trim_end_matches('.');
        Self::Refused(format!("{cause}; check the user and password in the source's URL"))
    }

    pub fn of(self, source: &Name) -> SourceError {
        SourceError { name: source.clone(), fault: self }
    }
}
