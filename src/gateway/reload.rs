//! Puts an edited configuration into service: all of it, or nothing.

use std::{mem, time::Duration};

use notaql_listener::ServerTls;
use tokio::{task::block_in_place, time::timeout};
use tracing::{info, warn};

use super::{Edits, Gateway, door::load_tls, warn_of_wrong_logins};
use crate::{config::Config, error::Error};

/// How long the checks may wait for the upstreams.
const PATIENCE: Duration = Duration::from_secs(5);

impl Gateway {
    pub(super) async fn reload(&mut self) {
        self.edits = Edits::of(&self.file);
        let loaded = block_in_place(|| Config::load(&self.file));
        self.edits.add_certificates(loaded.as_ref().unwrap_or(&self.config));
        let checked = async {
            let config = loaded?;
            let tls = timeout(PATIENCE, self.check(&config)).await;
            Ok::<_, Error>((tls.map_err(|_| Error::UncheckedUpstream)??, config))
        };
        match checked.await {
            Ok((tls, config)) => self.apply(config, tls).await,
            Err(error) => warn!("the configuration is not reloaded: {error}"),
        }
    }

    /// Gives each listener's TLS.
    async fn check(&self, config: &Config) -> Result<Vec<Option<ServerTls>>, Error> {
        if !config.has_same_places(&self.config) {
            return Err(Error::NeedsRestart);
        }
        let (pairs, mut tls) = (self.config.listeners.iter().zip(&config.listeners), Vec::new());
        if pairs.clone().any(|(old, new)| old.upstream_source != new.upstream_source) {
            config.check_upstreams().await?;
        }
        for (door, (old, new)) in self.doors.iter().zip(pairs) {
            tls.push(load_tls(new)?);
            // An upstream that has passed must not hold up a reload by being down.
            let is_same = old.upstream_source == new.upstream_source;
            if !(is_same
                && new.upstream_source.is_some()
                && old.allow_anonymous == new.allow_anonymous)
            {
                door.check(new, &config.users).await?;
            }
        }
        Ok(tls)
    }

    async fn apply(&mut self, config: Config, tls: Vec<Option<ServerTls>>) {
        config.expect_many_reads();
        self.common.users.replace(&config.users);
        self.common.runtime.log_slow_queries(config.slow_query_ms);
        for ((door, listener), tls) in self.doors.iter().zip(&config.listeners).zip(tls) {
            door.adopt(listener, tls);
        }
        self.rebinder.rebind(config.environment.clone()).await;
        let old = mem::replace(&mut self.config, config.into());
        self.common.config.set(self.config.clone());
        warn_of_wrong_logins(&self.config);
        self.serve_doors(|at, new| {
            old.listeners.get(at).is_some_and(|old| old.upstream_source != new.upstream_source)
        });
        info!("the configuration is reloaded");
    }
}
