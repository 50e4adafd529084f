//! Keeps the copies of the views in service, each in a task of its own.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures::future::RemoteHandle;
use notaql_model::{Name, Object, StoreKind};
use tokio::time::sleep;
use tracing::{info, warn};

use super::{Copy, Delta, Held, History, Keyed, Live, Mode, State, Tracker};
use crate::{
    ReadError, View, Views,
    advisor::{Advice, Governor, Surveyor},
    operators::aside,
};

const AFTER_A_FAULT: Duration = Duration::from_secs(1);
/// Finding out that a view is still too large costs its sources a long read.
const AFTER_OUTGROWING: Duration = Duration::from_secs(1800);
const BETWEEN_ADVICE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Upkeep(Mutex<BTreeMap<Name, Kept>>);

struct Kept {
    view: Arc<View>,
    _task: RemoteHandle<Infallible>,
}

impl Upkeep {
    /// Keeps these views, and lets go of all others.
    pub fn follow(&self, views: &Views) {
        let mut kept = crate::lock(&self.0);
        kept.retain(|name, it| views.named(name).is_some_and(|view| Arc::ptr_eq(view, &it.view)));
        for view in views.all() {
            if let Some(live) = view.live().filter(|_| !kept.contains_key(view.name())) {
                let _task = aside::spawn(Keeper { view: view.clone(), live: live.clone() }.run());
                kept.insert(view.name().clone(), Kept { view: view.clone(), _task });
            }
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Some(live) = self.view.live() {
            live.held_mut().is_retired = true;
            live.news.notify_waiters();
        }
    }
}

struct Keeper {
    view: Arc<View>,
    live: Arc<Live>,
}

impl Keeper {
    async fn run(self) -> Infallible {
        if self.live.mode == Mode::Live {
            return self.keep().await;
        }
        let (mut governor, mut surveyor) = (Governor::default(), Surveyor::new(&self.view));
        loop {
            self.wait_for_a_switch(&mut governor, &mut surveyor).await;
            tokio::select! {
                never = self.keep() => match never {},
                () = self.wait_for_a_switch(&mut governor, &mut surveyor) => self.reset(State::Virtual, None),
            }
        }
    }

    async fn wait_for_a_switch(&self, governor: &mut Governor, surveyor: &mut Surveyor) {
        loop {
            sleep(BETWEEN_ADVICE).await;
            let usage = self.view.usage();
            // An unread view asks nothing of its sources.
            if !governor.is_live() && !usage.could_pay_for_a_copy() {
                continue;
            }
            let (inputs, tracking) = (surveyor.survey().await, &self.live.tracking);
            let advice = Advice::of(&usage, inputs, tracking.max_lag, tracking.memory, None);
            if governor.switches(&advice, Instant::now()) {
                let mode = if governor.is_live() { Mode::Live } else { Mode::Virtual };
                return info!("view `{}` turns {mode}: {}", self.view.name(), advice.reason);
            }
        }
    }

    async fn keep(&self) -> Infallible {
        self.reset(State::Loading, None);
        loop {
            let Err(error) = self.track().await;
            if let ReadError::Memory { limit } = error {
                let problem = format!(
                    "it needs more than its `memory_mib` of {}, and stays virtual",
                    limit >> 20
                );
                self.reset(State::TooLarge, Some(problem));
                sleep(AFTER_OUTGROWING).await;
            } else {
                self.reset(State::Loading, Some(error.to_string()));
                sleep(AFTER_A_FAULT).await;
            }
        }
    }

    fn reset(&self, state: State, problem: Option<String>) {
        let result = &self.view.relation().result;
        let copy =
            Copy::new(result.key.as_ref().map(|key| key.name.clone()), result.writes_bytes());
        let mut held = self.live.held_mut();
        self.log(&held, state, problem.as_deref());
        let new = Held { state, problem, copy, is_retired: held.is_retired, ..Held::default() };
        let old = std::mem::replace(&mut *held, new);
        // Freeing a large copy must not hold up reads.
        drop((held, old));
        self.live.news.notify_waiters();
    }

    fn log(&self, before: &Held, state: State, problem: Option<&str>) {
        let name = self.view.name();
        match problem {
            Some(problem) if before.problem.as_deref() != Some(problem) => {
                warn!("view `{name}` is not live: {problem}")
            }
            None if state == State::Live && before.state != state => info!("view `{name}` is live"),
            _ => {}
        }
    }

    async fn track(&self) -> Result<Infallible, ReadError> {
        let mut tracker = Tracker::new(self.view.relation(), &self.live.tracking).await?;
        let is_for_redis = self.view.claim().store_kind() == StoreKind::Redis;
        let footprint = |record: &Object| Keyed::footprint(record, is_for_redis);
        loop {
            let (news, deltas) = tracker.next().await?.unzip();
            let deltas = deltas.unwrap_or_default();
            tracker.room().give_back(deltas.iter().flat_map(|it| &it.old).map(footprint).sum());
            tracker.room().take(deltas.iter().flat_map(|it| &it.new).map(footprint).sum())?;
            self.apply(&tracker, &deltas, news.map_or(0, |news| news.entries.len()));
        }
    }

    fn apply(&self, tracker: &Tracker, deltas: &[Delta], changes: usize) {
        let (state, problem) = match (tracker.as_of(), tracker.fault()) {
            (None, _) => (State::Loading, tracker.trouble().map(ToString::to_string)),
            // The cause may quote a record.
            (_, Some(_)) => (
                State::Failing,
                Some("its script fails on a record; a full read says which".into()),
            ),
            (_, None) => (State::Live, None),
        };
        let mut guard = self.live.held_mut();
        let held = &mut *guard;
        self.log(held, state, problem.as_deref());
        held.copy.apply(deltas);
        if held.state != State::Loading || held.history.is_some() {
            self.live.changes.fetch_add(changes as u64, Relaxed);
        }
        let is_watchable =
            self.live.mode == Mode::Live && self.view.claim().store_kind() == StoreKind::MongoDb;
        let has_news = !deltas.is_empty() || state != held.state;
        match &mut held.history {
            _ if tracker.fault().is_some() => held.history = None,
            Some(history) => history.record(&held.copy, deltas),
            None => held.history = (is_watchable && state == State::Live).then(History::default),
        }
        (held.state, held.problem, held.as_of) = (state, problem, tracker.as_of());
        (held.bytes, held.inputs) = (tracker.room().used(), tracker.inputs());
        drop(guard);
        if has_news {
            self.live.news.notify_waiters();
        }
    }
}
