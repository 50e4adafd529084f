use std::{
    io,
    path::{Path, PathBuf},
};

use notaql_model::Name;

use super::name::NameError;

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "the catalog {place} has format {found}, but this notaql knows only format {known}; \
         use the newer notaql that wrote it"
    )]
    NewerFormat { place: String, found: u32, known: u32 },
    #[error("cannot use the shared catalog `{name}`: {cause}")]
    Shared { name: Name, cause: String },
    #[error("{0}")]
    Settings(String),
    #[error(transparent)]
    Name(#[from] NameError),
    #[error("view `{0}` exists already; pass --replace to replace it")]
    Exists(Name),
    #[error("view `{0}` exists, and some file systems cannot tell names apart by case alone")]
    OtherCase(Name),
    #[error("there is no view `{name}`{}", suggestion(near.as_deref()))]
    Unknown { name: Name, near: Option<Name> },
    #[error("view `{name}` is read by {}; pass --cascade to drop its readers too", quoted(readers))]
    HasReaders { name: Name, readers: Vec<Name> },
    #[error("view `{0}` has been replaced meanwhile")]
    Replaced(Name),
    #[error("view `{0}` has been changed or dropped since it was opened")]
    Changed(Name),
    #[error(
        "view `{reader}` reads view `{name}`, and would not find its data; first name the upstream in that input's `source`"
    )]
    Stranded { name: Name, reader: Name },
    /// Rendered diagnostics, with file, line and cause.
    #[error("{0}")]
    Script(String),
}

impl CatalogError {
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

/// The end of a message about an unknown name.
pub fn suggestion(near: Option<&str>) -> String {
    near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}

pub(super) fn quoted<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
