//! Runs reads that follow one another, with one exchange with the upstream, and one query for each
//! view that they look into.

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
use foldhash::HashMap;
use futures::future::{Either, join_all, select};
use notaql_runtime::{Call, ReadError, View};

use super::{
    Answer, Cursors, Key, Kind, Outcome, Read,
    answer::Found,
    lookup::Lookup,
    rights::{self, Judge},
};
use crate::{
    error::Error,
    line::{Commands, Line},
    values::Entry,
};

pub struct Batch {
    pub reads: Vec<Read>,
    /// The reads are a transaction's, and the upstream has queued their commands.
    pub is_queued: bool,
    /// With client-side caching on, a client would keep a view's value for ever.
    pub is_tracking: bool,
    /// The upstream is likely to allow the reads, so their view is read while it judges them.
    pub is_trusted: bool,
}

type Entries = HashMap<Bytes, Arc<Entry>>;

/// The keys to look up in each view. A view is known by its address, as one batch may span a redefinition.
struct Wanted(HashMap<usize, (Arc<View>, Vec<Bytes>)>);

/// What each view gave.
struct Fetched(HashMap<usize, Result<Entries, ReadError>>);

impl Batch {
    /// Gives an outcome for each read, in order. There is a `line` if there is an upstream to ask.
    pub async fn run(mut self, line: Option<&Line>, cursors: &Cursors) -> Vec<Outcome> {
        let call = Call::default();
        let (frames, fetched) = self.ask_and_fetch(line, &call).await;
        let is_shared = self.reads.len() > 1;
        let mut judge = Judge::new(line, self.is_queued);
        let mut outcomes = Vec::with_capacity(self.reads.len());
        for (Read { kind, shares, .. }, frames) in self.reads.into_iter().zip(frames) {
            let found = match kind {
                Kind::Faulty(error) => Err(error),
                // Boxed, like what follows, to keep the future of a plain lookup small.
                Kind::Listing(listing) => Box::pin(listing.run(&mut judge, cursors, &call)).await,
                Kind::Lookup(lookup) if is_shared && fetched.may_blame_others(&lookup) => {
                    Box::pin(Wanted::of(&lookup.keys).fetch(&call)).await.found(lookup)
                }
                Kind::Lookup(lookup) => fetched.found(lookup),
            };
            outcomes.push(Outcome { answer: Answer { found, shares }, frames });
        }
        outcomes
    }

    async fn ask_and_fetch(
        &mut self,
        line: Option<&Line>,
        call: &Call,
    ) -> (Vec<Vec<Bytes>>, Fetched) {
        let frames = if self.is_trusted && !self.is_tracking {
            let fetching = pin!(Wanted::of(self.reads.iter().flat_map(Read::keys)).fetch(call));
            match select(pin!(self.ask(line)), fetching).await {
                Either::Left((frames, _))
                    if frames.iter().any(|it| rights::refusal(it).is_some()) =>
                {
                    frames
                }
                Either::Left((frames, fetching)) => return (frames, fetching.await),
                Either::Right((fetched, asking)) => return (asking.await, fetched),
            }
        } else {
            self.ask(line).await
        };
        (frames, Wanted::of(self.reads.iter().flat_map(Read::keys)).fetch(call).await)
    }

    /// Gives the upstream's replies for each read. One that is refused is left with no keys.
    async fn ask(&mut self, line: Option<&Line>) -> Vec<Vec<Bytes>> {
        let mut commands = Commands::default();
        self.reads.iter().for_each(|read| commands.append(&read.commands));
        let replies = match line {
            Some(line) => line.ask(commands).await,
            None => Ok(Vec::new()),
        };
        let mut replies = replies.map(Vec::into_iter);
        let judge = |read: &mut Read| {
            let own = replies.iter_mut().flatten().take(read.commands.count());
            let frames: Vec<_> = own.collect();
            if let Err(error) = &replies {
                read.kind = Kind::Faulty(error.clone());
            } else if rights::refusal(&frames).is_some() {
                read.kind = Kind::Faulty(Error::NoPermission);
            } else if self.is_tracking && matches!(read.kind, Kind::Lookup(_)) {
                read.kind = Kind::Faulty(Error::Unsupported(
                    "views cannot be read with CLIENT TRACKING on, as they send no invalidations",
                ));
            }
            frames
        };
        self.reads.iter_mut().map(judge).collect()
    }
}

impl Wanted {
    fn of<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Self {
        let mut wanted = HashMap::default();
        for (view, key) in keys.into_iter().filter_map(Key::claimed) {
            let (_, keys) =
                wanted.entry(address(view)).or_insert_with(|| (view.clone(), Vec::new()));
            keys.push(key.clone());
        }
        Self(wanted)
    }

    async fn fetch(self, call: &Call) -> Fetched {
        let mut lookups = Vec::with_capacity(self.0.len());
        for (address, (view, keys)) in self.0 {
            lookups.push(async move { (address, look_up(&view, keys, call).await) });
        }
        Fetched(join_all(lookups).await.into_iter().collect())
    }
}

impl Fetched {
    /// Whether it met a failure that another read's key may have caused.
    fn may_blame_others(&self, lookup: &Lookup) -> bool {
        let mut failures = lookup.keys.iter().filter_map(|key| self.entry(key).err());
        failures.any(|failure| {
            matches!(
                failure,
                ReadError::View { .. }
                    | ReadError::OverBudget { .. }
                    | ReadError::TooManyRecords { .. }
            )
        })
    }

    fn entry(&self, key: &Key) -> Result<Option<Arc<Entry>>, &ReadError> {
        let found = key.claimed().and_then(|(view, key)| Some((self.0.get(&address(view))?, key)));
        found.map_or(Ok(None), |(entries, key)| Ok(entries.as_ref()?.get(key).cloned()))
    }

    fn found(&self, lookup: Lookup) -> Result<Found, Error> {
        let entries: Result<_, _> = lookup.keys.iter().map(|key| self.entry(key)).collect();
        Ok(Found::Entries(lookup, entries.map_err(ReadError::clone)?))
    }
}

fn address(view: &Arc<View>) -> usize {
    Arc::as_ptr(view).addr()
}

async fn look_up(view: &Arc<View>, keys: Vec<Bytes>, call: &Call) -> Result<Entries, ReadError> {
    let entries = view.entries(keys.into_iter().collect(), call).await?;
    Ok(entries.into_iter().map(|entry| (entry.key.clone(), entry)).collect())
}
