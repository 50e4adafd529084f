//! When a view is computed.

use std::{fmt, str::FromStr, time::Duration};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Virtual,
    Live,
    Auto,
}

/// How old a live view's answer may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "String")]
pub struct MaxLag(pub Duration);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a time, such as \"5s\"")]
enum Written {
    Seconds(f64),
    Text(String),
}

#[derive(Debug, thiserror::Error)]
#[error("`max_lag` must be a time from 500ms to 24h, such as 5s or 2m")]
pub struct MaxLagError;

impl Mode {
    pub fn is_virtual(&self) -> bool {
        *self == Self::Virtual
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Virtual => "virtual",
            Self::Live => "live",
            Self::Auto => "auto",
        })
    }
}

impl Default for MaxLag {
    fn default() -> Self {
        Self(Duration::from_secs(5))
    }
}

impl MaxLag {
    /// How often a table without a complete log is read whole. One reading may then take twice
    /// this long before the view lags.
    pub fn between_snapshots(self) -> Duration {
        self.0 / 3
    }
}

impl FromStr for MaxLag {
    type Err = MaxLagError;

    /// A bare number is seconds.
    fn from_str(text: &str) -> Result<Self, MaxLagError> {
        let text = text.trim().to_lowercase();
        let seconds =
            text.parse().or_else(|_| text.parse().map(|it: SignedDuration| it.as_secs_f64()));
        let seconds = seconds.ok().filter(|seconds| (0.5..=86_400.0).contains(seconds));
        seconds.map(Duration::from_secs_f64).map(Self).ok_or(MaxLagError)
    }
}

impl TryFrom<Written> for MaxLag {
    type Error = MaxLagError;

    fn try_from(written: Written) -> Result<Self, MaxLagError> {
        match written {
            Written::Seconds(seconds) => seconds.to_string().parse(),
            Written::Text(text) => text.parse(),
        }
    }
}

impl From<MaxLag> for String {
    fn from(lag: MaxLag) -> Self {
        format!("{}s", lag.0.as_secs_f64())
    }
}
