//! What signals ask for.

use std::future::pending;

use notaql_jobs::JobError;
use tokio::signal::unix::{self, SignalKind};
use tokio_util::sync::CancellationToken;

use crate::error::Error;

/// What SIGHUP does.
#[derive(Clone, Copy, PartialEq)]
pub enum Hangup {
    Stops,
    Reloads,
    /// It is left alone, so that `nohup` works.
    Default,
}

#[derive(PartialEq)]
pub enum Signal {
    Stop,
    Reload,
}

pub struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: Option<unix::Signal>,
    meaning: Hangup,
}

impl Signals {
    pub fn new(meaning: Hangup) -> Result<Self, Error> {
        let listen = |kind| unix::signal(kind).map_err(Error::io("listen for signals"));
        // Once it is handled, a file past `ulimit -f` fails its write and not the process.
        drop(listen(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: (meaning != Hangup::Default)
                .then(|| listen(SignalKind::hangup()))
                .transpose()?,
            meaning,
        })
    }

    pub async fn next(&mut self) -> Signal {
        let hangup = async {
            match &mut self.hangup {
                Some(hangup) => hangup.recv().await,
                None => pending().await,
            }
        };
        tokio::select! {
            _ = self.interrupt.recv() => Signal::Stop,
            _ = self.terminate.recv() => Signal::Stop,
            _ = hangup => if self.meaning == Hangup::Stops { Signal::Stop } else { Signal::Reload },
        }
    }

    pub async fn stop(&mut self) {
        while self.next().await != Signal::Stop {}
    }
}

/// SIGINT or SIGTERM cancels the token that `work` is given. A second one drops `work`, and fails.
pub async fn stoppable<T>(
    work: impl AsyncFnOnce(CancellationToken) -> Result<T, Error>,
) -> Result<T, Error> {
    let (mut signals, stop) = (Signals::new(Hangup::Default)?, CancellationToken::new());
    let twice = async {
        signals.stop().await;
        stop.cancel();
        signals.stop().await;
    };
    tokio::select! {
        biased;
        () = twice => Err(JobError::Interrupted.into()),
        outcome = work(stop.clone()) => outcome,
    }
}
