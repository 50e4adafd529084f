use std::{
    io,
    path::{Path, PathBuf},
};

use notaql_runtime::ReadError;
use notaql_source::SourceError;

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} has format {found}, which only a newer notaql knows", path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("this script is running already")]
    Running,
    #[error("interrupted; run the same command again to resume")]
    Interrupted,
    #[error(
        "the last run was cut off as it committed its rows to {0}; look whether they are there, and if not pass --restart"
    )]
    InDoubt(String),
    #[error("{0}")]
    Unsupported(String),
}

impl From<SourceError> for JobError {
    fn from(error: SourceError) -> Self {
        Self::Read(error.into())
    }
}

impl JobError {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}
