//! Commands that read views.
//!
//! A [`Read`] is planned from a request. A [`Batch`] of them is put to the upstream, which judges the
//! client's right to each and gives the physical keys' share. Those that it allows are run against
//! the runtime. Each gives an [`Outcome`], which joins the two shares.

mod answer;
mod batch;
mod cursors;
mod listing;
mod lookup;
pub mod rights;
mod selection;
mod trust;

use std::{ops::ControlFlow, sync::Arc};

use notaql_model::StoreKind;
use notaql_runtime::View;

pub use answer::{Answer, Outcome};
pub use batch::Batch;
pub use cursors::Cursors;
pub use trust::Trust;

use crate::{commands::Command, error::Error, line::Commands, resp::Request, route::Keyspace};
use answer::Found;
use listing::Listing;
use lookup::{Key, Lookup};

pub struct Read {
    kind: Kind,
    /// For the upstream. By its reply to the first, it judges the client's right to the read.
    pub commands: Commands,
    /// How many of the last commands get physical data that the answer needs.
    shares: usize,
}

enum Kind {
    Lookup(Lookup),
    Listing(Listing),
    /// Like any faulty arguments, it fails when it runs, and so aborts no transaction.
    Faulty(Error),
}

impl Read {
    /// Gives nothing if the command is not supported on views, or lists none of their keys.
    pub fn plan(
        command: &'static Command,
        request: Request<'_>,
        keyspace: Keyspace<'_>,
    ) -> Option<Self> {
        let planned = match command.name {
            "keys" | "scan" | "dbsize" | "randomkey" => {
                Listing::plan(command.name, request, keyspace)
            }
            _ => Lookup::plan(command, request, keyspace),
        };
        planned.unwrap_or_else(|error| {
            let mut commands = Commands::default();
            commands.push(&request.words_from(0).collect::<Vec<_>>());
            Some(Self { kind: Kind::Faulty(error), commands, shares: 0 })
        })
    }

    /// One key of a live view's copy needs no batch, unless an upstream must judge the read.
    pub fn try_at_once(self) -> ControlFlow<Outcome, Self> {
        let entry = match self.keys() {
            [Key::Claimed(view, key)] if self.commands.count() == 0 => view.entry_in_copy(key),
            _ => None,
        };
        match (entry, self) {
            (Some(entry), Self { kind: Kind::Lookup(lookup), shares, .. }) => {
                let answer = Answer { found: Ok(Found::Entries(lookup, vec![entry])), shares };
                ControlFlow::Break(Outcome { answer, frames: Vec::new() })
            }
            (_, read) => ControlFlow::Continue(read),
        }
    }

    pub fn needs_upstream(&self) -> bool {
        self.shares > 0
    }

    /// Whether a write to the upstream could change the views' share of the answer.
    pub fn depends_on_redis(&self) -> bool {
        let reads_redis = |view: &Arc<View>| view.reads_store(StoreKind::Redis);
        match &self.kind {
            Kind::Listing(listing) => listing.views().any(reads_redis),
            _ => self.keys().iter().filter_map(Key::claimed).any(|(view, _)| reads_redis(view)),
        }
    }

    /// The keys that it looks up.
    fn keys(&self) -> &[Key] {
        if let Kind::Lookup(lookup) = &self.kind { &lookup.keys } else { &[] }
    }
}
