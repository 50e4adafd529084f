use std::{collections::BTreeSet, sync::Arc, time::Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use notaql_language::{Diagnostics, Script};
use notaql_model::{
    Claim, Filter, Location, Name, Path, Query, StoreKind, Test, TextSet, hbase,
    redis::{Entry, KEY, RedisType},
};
use notaql_planner::Cap;

use crate::{
    Binding, Call, Limits, ReadError, Records, Relation,
    guard::Guard,
    live::{Live, MaxLag, Mode, Tracking},
    merge::{Found, Merger},
    operators::{self, BATCH},
    reading::Progress,
    statistics::{Observer, Usage},
};

/// A script in service. It is immutable, so a read keeps the definition that it began with.
pub struct View {
    claim: Claim,
    location: Location,
    relation: Arc<Relation>,
    merger: Arc<Merger>,
    guard: Arc<Guard>,
    live: Option<Arc<Live>>,
}

impl View {
    /// `bindings` has one entry for each of [`Script::inputs`].
    pub fn new(
        name: Name,
        script: Arc<Script>,
        bindings: Vec<Binding>,
        pushdown: bool,
    ) -> Result<Self, Diagnostics> {
        let claim = script.claim()?;
        let (result, output) = script.only_result()?;
        let (result, location) = (result.clone(), output.location.clone());
        Ok(Self::of(claim, location, Relation::new(name, script, result, bindings, pushdown)?))
    }

    /// A view that keeps its claim and fails every read. `state` continues a sentence that starts with its name.
    pub(crate) fn unavailable(
        name: Name,
        script: Arc<Script>,
        state: String,
    ) -> Result<Self, Diagnostics> {
        let (claim, (result, output)) = (script.claim()?, script.only_result()?);
        let (result, location) = (result.clone(), output.location.clone());
        Ok(Self::of(claim, location, Relation::unavailable(name, script, result, state)))
    }

    fn of(claim: Claim, location: Location, relation: Relation) -> Self {
        Self::limited(claim, location, relation.into(), Limits::default())
    }

    fn limited(claim: Claim, location: Location, relation: Arc<Relation>, limits: Limits) -> Self {
        let guard = Arc::new(Guard::new(&relation.name, limits, &relation.bindings));
        let merger = Merger::new(relation.clone(), guard.clone()).into();
        Self { claim, location, relation, merger, guard, live: None }
    }

    /// `limits` are its own, [or](Limits::or) else the configuration's.
    pub fn with_limits(self, limits: Limits) -> Self {
        if let Some(records) = limits.max_records.filter(|&records| records > 0) {
            self.relation.cap.get_or_init(|| Cap { view: self.name().clone(), records });
        }
        Self::limited(self.claim, self.location, self.relation, limits)
    }

    pub(crate) fn with_mode(self, mode: Mode, max_lag: MaxLag, timestamp: Option<Name>) -> Self {
        let tracking = Tracking { max_lag, timestamp, memory: self.memory() };
        Self { live: (!mode.is_virtual()).then(|| Live::new(mode, tracking).into()), ..self }
    }

    pub fn live(&self) -> Option<&Arc<Live>> {
        self.live.as_ref()
    }

    pub fn max_lag(&self) -> MaxLag {
        self.live.as_ref().map(|live| live.tracking().max_lag).unwrap_or_default()
    }

    /// The budget of each of its queries, and of its copy. In bytes.
    pub fn memory(&self) -> usize {
        self.guard.memory()
    }

    pub fn usage(&self) -> Usage {
        self.guard.observer.get().and_then(Observer::usage).unwrap_or_default()
    }

    /// Why its latest query failed, if it did. It may quote the views that this one reads.
    pub fn last_failure(&self) -> Option<Arc<ReadError>> {
        self.guard.last_failure.load_full()
    }

    pub(crate) fn guard(&self) -> &Guard {
        &self.guard
    }

    pub fn name(&self) -> &Name {
        &self.relation.name
    }

    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    /// What its `OUT-ENGINE` names.
    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn script(&self) -> &Script {
        &self.relation.script
    }

    pub fn relation(&self) -> &Relation {
        &self.relation
    }

    pub fn redis_type(&self) -> Option<RedisType> {
        self.relation.result.redis_output()?.value_type
    }

    pub fn hbase_table(&self) -> Option<&hbase::Table> {
        self.relation.result.hbase_output()
    }

    /// The families of an HBase view. Only one that copies all of a row's families asks its sources.
    pub async fn families(&self, call: &Call) -> Result<BTreeSet<Name>, ReadError> {
        call.in_time(self.relation.families()).await
    }

    /// Whether it reads a store of this kind, itself or through other views.
    pub fn reads_store(&self, kind: StoreKind) -> bool {
        self.relation.bindings.iter().any(|binding| match binding {
            Binding::Store(store) => store.kind() == kind,
            Binding::View(view) => view.reads_store(kind),
        })
    }

    /// One key of a Redis view, if its copy may answer. No limit could stop so short a read.
    pub fn entry_in_copy(&self, key: &Bytes) -> Option<Option<Arc<Entry>>> {
        let (live, start) = (self.live.as_ref()?, Instant::now());
        let entry = live.get(key)?.and_then(|it| it.entry(self.redis_type()));
        self.note_live_answer();
        self.guard.note_success();
        if let Some(observer) = self.guard.observer.get() {
            observer.view().requests.add(1);
            observer.view().note_duration(start.elapsed());
            observer.all().for_each(|it| it.records_returned.add(entry.is_some().into()));
        }
        Some(entry)
    }

    /// Those of a Redis view's keys that exist.
    pub async fn entries(&self, keys: TextSet, call: &Call) -> Result<Vec<Arc<Entry>>, ReadError> {
        let view_type = self.redis_type();
        if let Some(found) = self.live.as_ref().and_then(|live| live.get_all(&keys)) {
            let (mut progress, _) = Progress::begin(&self.guard, [], call);
            let made = async || {
                self.note_live_answer();
                Ok(Vec::from_iter(found.iter().filter_map(|it| it.entry(view_type))))
            };
            let entries = progress.take_turn(made).await?;
            progress.note_returned(entries.len());
            return Ok(entries);
        }
        let filter = Filter::strict(Path::attribute(KEY), Test::Text(keys));
        let (mut batches, mut entries) =
            (self.read(Query::matching(filter), call).await?, Vec::new());
        while let Some(records) = batches.try_next().await? {
            entries
                .extend(records.iter().filter_map(|it| Entry::served(it, view_type)).map(Arc::new));
        }
        Ok(entries)
    }

    /// `None` leaves the query to the sources.
    fn find_in_copy(&self, query: &Query, call: &Call) -> Option<Found> {
        let (records, is_answer) = self.live.as_ref()?.candidates(query)?;
        self.note_live_answer();
        if is_answer && records.len() <= BATCH {
            return Some(Found::Whole(records));
        }
        let records = operators::batches(records.into_iter().map(Ok));
        let records =
            if is_answer { records } else { operators::answer(records, query.clone(), call) };
        Some(Found::Stream(operators::guarded(records, call.clone())))
    }

    fn note_live_answer(&self) {
        self.guard.observer.get().inspect(|observer| observer.view().live_requests.add(1));
    }

    async fn find(&self, query: Query, call: &Call) -> Result<Found, ReadError> {
        match self.find_in_copy(&query, call) {
            Some(found) => Ok(found),
            None => self.merger.read(query, call).await,
        }
    }

    async fn count_found(&self, query: Query, call: &Call) -> Result<u64, ReadError> {
        let is_of_all = query.filter.is_true() && query.residual.is_none();
        if let Some(all) = self.live.as_ref().filter(|_| is_of_all).and_then(|live| live.count()) {
            self.note_live_answer();
            return Ok(all.saturating_sub(query.skip).min(query.limit.unwrap_or(u64::MAX)));
        }
        let query = Query { sort: Vec::new(), ..query };
        match self.find_in_copy(&query, call) {
            Some(found) => operators::count(found.into_records()).await,
            None => self.relation.count(query, call).await,
        }
    }

    pub async fn read(&self, query: Query, call: &Call) -> Result<Records, ReadError> {
        if self.is_serving(call) {
            return self.find(query, call).await.map(Found::into_records);
        }
        let (mut progress, call) = Progress::begin(&self.guard, [], call);
        Ok(match progress.take_turn(|| self.find(query, &call)).await? {
            Found::Whole(records) => {
                progress.note_returned(records.len());
                Found::Whole(records).into_records()
            }
            Found::Stream(records) => progress.follow(records),
        })
    }

    /// How many records [`View::read`] would give.
    pub async fn count(&self, query: Query, call: &Call) -> Result<u64, ReadError> {
        if self.is_serving(call) {
            return self.count_found(query, call).await;
        }
        let (mut progress, call) = Progress::begin(&self.guard, [], call);
        let count = progress.take_turn(|| self.count_found(query, &call)).await?;
        progress.note_returned(1);
        Ok(count)
    }

    /// Runs a protocol's own stages over this view as one query, within the view's limits. `start`
    /// may read it, and any of the `others`, under the call that it is given.
    pub async fn serve<F: Future<Output = Result<Records, ReadError>>>(
        &self,
        others: &[&Self],
        call: &Call,
        start: impl FnOnce(Call) -> F,
    ) -> Result<Records, ReadError> {
        if self.is_serving(call) {
            return start(call.clone()).await;
        }
        let others = others.iter().map(|view| view.guard());
        let (mut progress, call) = Progress::begin(&self.guard, others, call);
        let records = progress.take_turn(|| start(call)).await?;
        Ok(progress.follow(records))
    }

    /// Whether the call comes from within [`View::serve`], which applies the limits.
    fn is_serving(&self, call: &Call) -> bool {
        call.reading.as_ref().is_some_and(|reading| reading.is_of(&self.guard))
    }
}
