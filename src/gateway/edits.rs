//! Notices that the configuration, or a listener's certificate, has been written.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use notaql_runtime::catalog::Stamp;
use tokio::time::sleep;

use crate::config::Config;

const POLL: Duration = Duration::from_millis(400);

/// Each file, as it was just before it was last read.
pub struct Edits(Vec<(PathBuf, Option<Stamp>)>);

impl Edits {
    pub fn of(file: &Path) -> Self {
        Self(vec![(file.to_owned(), stamp(file))])
    }

    pub fn add_certificates(&mut self, config: &Config) {
        let files = config.listeners.iter().flat_map(|it| &it.tls).flat_map(|tls| tls.paths());
        self.0.extend(files.map(|file| (file.to_owned(), stamp(file))));
    }

    /// Ends once files have changed and then stood still, so that half of a save is not read. It is
    /// safe to cancel.
    pub async fn next(&self) {
        let read = Vec::from_iter(self.0.iter().map(|(_, stamp)| *stamp));
        let mut before = read.clone();
        loop {
            sleep(POLL).await;
            let now = Vec::from_iter(self.0.iter().map(|(file, _)| stamp(file)));
            if now != read && now == before {
                return;
            }
            before = now;
        }
    }
}

fn stamp(file: &Path) -> Option<Stamp> {
    fs::metadata(file).ok().as_ref().map(Stamp::of)
}
