//! A script as the user gave it.

use std::path::Path;

use notaql_jobs::{Journal, Saved};
use notaql_language::Diagnostics;
use notaql_runtime::catalog::{Environment, text::without_byte_order_mark};

use super::is_standard_input;
use crate::{commands::manage::read_script, error::Error};

pub struct ScriptFile {
    /// What messages call it.
    pub(super) name: String,
    pub(super) text: String,
    pub(super) origin: Origin,
    pub(super) saved: Option<Saved>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    File,
    StandardInput,
    /// It reaches only the configured sources.
    Api,
}

impl ScriptFile {
    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let (name, text) = read_script(path)?;
        let is_piped = path.to_str().is_some_and(is_standard_input);
        let origin = if is_piped { Origin::StandardInput } else { Origin::File };
        let text = without_byte_order_mark(&text).to_owned();
        let saved = (path.canonicalize().ok().filter(|_| !is_piped))
            .map(|path| Saved { path: path.display().to_string(), edition: Journal::job(&text) });
        Ok(Self { name, text, origin, saved })
    }

    /// `view` is the one that it is meant to replace, if any.
    pub fn posted(
        text: &str,
        view: Option<&str>,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let limit = environment.script_bytes;
        if text.len() > limit {
            return Err(Error::Run(format!(
                "the script has more than {limit} bytes, which is `script_bytes`"
            )));
        }
        let (name, text) =
            (view.unwrap_or("<script>").into(), without_byte_order_mark(text).into());
        Ok(Self { name, text, origin: Origin::Api, saved: None })
    }

    pub(super) fn replaces(&self) -> Option<&str> {
        (self.origin == Origin::Api).then_some(&self.name)
    }

    pub(super) fn refuse(&self, faults: impl Into<Diagnostics>) -> Error {
        Error::Diagnostics(faults.into().render(&self.name, &self.text))
    }
}
