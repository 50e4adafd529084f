//! What is stored beside a view's script.

use notaql_model::Name;
use serde::{Deserialize, Serialize};

use super::text::{line_at, without_byte_order_mark};
use crate::{
    Limits,
    live::{MaxLag, Mode},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub paused: bool,
    #[serde(skip_serializing_if = "Mode::is_virtual")]
    pub mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_lag: Option<MaxLag>,
    /// See [`crate::live::Tracking`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp: Option<Name>,
    pub limits: Limits,
}

impl Settings {
    /// An error is a sentence that starts with `file`.
    pub(super) fn parse(file: &str, text: &str) -> Result<Self, String> {
        let text = without_byte_order_mark(text);
        let settings: Self = toml::from_str(text).map_err(|error| {
            let line = line_at(text.as_bytes(), error.span().unwrap_or_default().start);
            format!("{file}:{line}: {}", error.message())
        })?;
        settings.limits.check().map_err(|cause| format!("{file}: {cause}"))?;
        Ok(settings)
    }
}
