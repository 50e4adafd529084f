use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use arc_swap::ArcSwapOption;
use notaql_language::{
    Diagnostic, Diagnostics, Input, MAX_NESTING, MAX_READS, Script, Transformation,
};
use notaql_model::{Condition, Filter, Location, Name, Projection, Query};
use notaql_planner::{Cap, Plan, Prepared, countable};
use notaql_source::Store;

use crate::{
    Call, Explanation, ReadError, Records, View, execute::Executor, operators, reading::Tap,
};

/// What one of a script's inputs reads.
#[derive(Clone)]
pub enum Binding {
    Store(Arc<dyn Store>),
    View(Arc<View>),
}

impl Binding {
    pub(crate) fn view(&self) -> Option<&View> {
        match self {
            Self::Store(_) => None,
            Self::View(view) => Some(view),
        }
    }
}

/// One result of a script, with its inputs bound. A view is a relation that claims a name.
pub struct Relation {
    /// What errors call it.
    pub(crate) name: Name,
    pub(crate) script: Arc<Script>,
    pub(crate) result: Arc<Transformation>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) positions: BTreeSet<usize>,
    /// Set by a view that has `max_records`.
    pub(crate) cap: OnceLock<Cap>,
    pushdown: bool,
    size: Size,
    unavailable: Option<String>,
    /// For the last lookup's table and projection.
    prepared: ArcSwapOption<Prepared>,
}

/// Of the tree that a relation stands for, the views that it reads included.
#[derive(Clone, Copy, Default)]
struct Size {
    reads: usize,
    depth: usize,
}

impl Relation {
    /// `result` is one of [`Script::results`], and `bindings` has an entry for each of [`Script::inputs`].
    pub fn new(
        name: Name,
        script: Arc<Script>,
        result: Arc<Transformation>,
        bindings: Vec<Binding>,
        pushdown: bool,
    ) -> Result<Self, Diagnostics> {
        let positions = script.positions();
        let mut relation =
            Self { bindings, positions, pushdown, ..Self::unbound(name, script, result) };
        relation.size = relation.size_of(&relation.result.input);
        if relation.size.reads > MAX_READS || relation.size.depth > MAX_NESTING {
            let span = relation.script.inputs().first().map(|input| input.span).unwrap_or_default();
            let message = format!(
                "with the views that it reads, this passes {MAX_READS} reads or {MAX_NESTING} levels"
            );
            return Err(Diagnostic::new(span, message).into());
        }
        Ok(relation)
    }

    fn size_of(&self, input: &Input) -> Size {
        let parts = match input {
            Input::Store(index) => match &self.bindings[*index] {
                Binding::Store(_) => return Size { reads: 1, depth: 1 },
                Binding::View(view) => vec![view.relation().size],
            },
            Input::Virtual(writer) => {
                vec![self.size_of(&self.script.transformations()[*writer].input)]
            }
            Input::Union(branches) => branches.iter().map(|branch| self.size_of(branch)).collect(),
            Input::Join(join) => vec![self.size_of(&join.left), self.size_of(&join.right)],
        };
        Size {
            reads: parts.iter().map(|part| part.reads).sum(),
            depth: 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0),
        }
    }

    /// A relation whose every read fails. `state` continues a sentence that starts with its name.
    pub(crate) fn unavailable(
        name: Name,
        script: Arc<Script>,
        result: Arc<Transformation>,
        state: String,
    ) -> Self {
        Self { unavailable: Some(state), ..Self::unbound(name, script, result) }
    }

    fn unbound(name: Name, script: Arc<Script>, result: Arc<Transformation>) -> Self {
        let (bindings, positions, size) = Default::default();
        Self {
            name,
            script,
            result,
            bindings,
            positions,
            cap: OnceLock::new(),
            pushdown: true,
            size,
            unavailable: None,
            prepared: ArcSwapOption::empty(),
        }
    }

    /// What it reads of stores, itself or through views.
    pub fn store_inputs(&self) -> Vec<(Arc<dyn Store>, Location)> {
        let inputs = self.script.inputs_of(&self.result).into_iter();
        let of_input = |index: usize| match self.bindings.get(index) {
            Some(Binding::Store(store)) => {
                vec![(store.clone(), self.script.inputs()[index].location.clone())]
            }
            Some(Binding::View(view)) => view.relation().store_inputs(),
            None => Vec::new(),
        };
        inputs.flat_map(of_input).collect()
    }

    pub(crate) fn stores(&self) -> BTreeMap<Name, Arc<dyn Store>> {
        self.store_inputs().into_iter().map(|(store, _)| (store.name(), store)).collect()
    }

    pub fn script(&self) -> &Script {
        &self.script
    }

    /// Its script's text, and those of the views that it reads.
    pub fn texts(&self) -> Vec<&str> {
        let views = self.bindings.iter().filter_map(Binding::view);
        [self.script.text()]
            .into_iter()
            .chain(views.flat_map(|view| view.relation().texts()))
            .collect()
    }

    pub fn transformation(&self) -> &Arc<Transformation> {
        &self.result
    }

    /// The same, with records that are [edits](notaql_language::Edit) of a target.
    pub fn giving_edits(&self) -> Self {
        Self {
            name: self.name.clone(),
            script: self.script.clone(),
            result: Transformation { gives_edits: true, ..Transformation::clone(&self.result) }
                .into(),
            bindings: self.bindings.clone(),
            positions: self.positions.clone(),
            cap: OnceLock::new(),
            unavailable: self.unavailable.clone(),
            prepared: ArcSwapOption::empty(),
            ..*self
        }
    }

    pub(crate) fn check_available(&self) -> Result<(), ReadError> {
        match &self.unavailable {
            Some(state) => {
                Err(ReadError::Unavailable { view: self.name.clone(), state: state.clone() })
            }
            None => Ok(()),
        }
    }

    pub async fn read(&self, query: Query, call: &Call) -> Result<Records, ReadError> {
        let plan = self.plan(&query, call).await?;
        self.run(plan, query, call).await
    }

    /// How many records [`Relation::read`] would give.
    pub async fn count(&self, query: Query, call: &Call) -> Result<u64, ReadError> {
        let Query { skip, limit, .. } = query;
        let query = for_counting(query);
        let plan = self.plan(&query, call).await?;
        if let (Some(reading), Some(plan)) = (&call.reading, &plan) {
            reading.note_count(plan);
        }
        let Some(read) = plan.as_ref().and_then(countable) else {
            return operators::count(self.run(plan, query, call).await?).await;
        };
        if let Some(meter) = &call.meter {
            meter.add(&read.source.location.to_string(), 1, 0);
        }
        let count = call.in_time(Tap::count(read, call)).await?;
        Ok(count.saturating_sub(skip).min(limit.unwrap_or(u64::MAX)))
    }

    /// How [`Relation::read`] would answer.
    pub async fn explain(&self, query: &Query, call: &Call) -> Result<Explanation, ReadError> {
        let plan = self.plan(query, call).await?.as_ref().map(Plan::explain);
        Ok(Explanation { view: self.name.clone(), plan, analysis: None })
    }

    /// How [`Relation::count`] would answer.
    pub async fn explain_count(&self, query: Query, call: &Call) -> Result<Explanation, ReadError> {
        let plan = self.plan(&for_counting(query), call).await?.as_ref().map(Plan::explain_count);
        Ok(Explanation { view: self.name.clone(), plan, analysis: None })
    }

    /// There is none with `pushdown = false`.
    pub async fn plan(&self, query: &Query, call: &Call) -> Result<Option<Plan>, ReadError> {
        if !self.pushdown {
            return Ok(None);
        }
        Ok(Some(notaql_planner::plan(&call.in_time(self.tree()).await?, query.clone())))
    }

    /// As [`Relation::plan`], for a query that is one condition on the key.
    pub(crate) async fn plan_lookup(
        &self,
        on_key: &Condition,
        projection: &Projection,
    ) -> Result<Option<Plan>, ReadError> {
        if !self.pushdown {
            return Ok(None);
        }
        let tree = self.tree().await?;
        let prepared = self.prepared.load_full().filter(|it| it.is_for(&tree, projection));
        let prepared = prepared.or_else(|| {
            let new = Arc::new(Prepared::new(&tree, projection)?);
            self.prepared.store(Some(new.clone()));
            Some(new)
        });
        Ok(prepared.and_then(|prepared| prepared.plan(on_key)).or_else(|| {
            let query = Query::matching(Filter::Is(on_key.clone()));
            Some(notaql_planner::plan(&tree, Query { projection: projection.clone(), ..query }))
        }))
    }

    pub(crate) async fn run(
        &self,
        plan: Option<Plan>,
        query: Query,
        call: &Call,
    ) -> Result<Records, ReadError> {
        let executor = &Executor { call: call.clone() };
        let records = match plan {
            Some(plan) => {
                call.reading.iter().for_each(|reading| reading.note_read(&plan));
                executor.run(plan)
            }
            None => {
                let all = call.in_time(self.interpreted(executor, &[])).await?;
                operators::answer(operators::batches(all.into_iter().map(Ok)), query, call)
            }
        };
        Ok(operators::guarded(records, call.clone()))
    }
}

fn for_counting(query: Query) -> Query {
    Query { sort: Vec::new(), projection: Projection::NOTHING, ..query }
}
