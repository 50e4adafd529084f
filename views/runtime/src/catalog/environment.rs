//! What the configuration offers to scripts, and which part of it an input reads.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use notaql_language::{Diagnostic, Endpoint, Functions, Output, Transformation, closest};
use notaql_model::{Claim, Location, Name, RedisKeys, StoreKind};
use notaql_source::Store;

use super::{Claims, Sharing, error::quoted};
use crate::{Binding, Limits, View, Views};

#[derive(Clone)]
pub struct Environment {
    pub sources: BTreeMap<Name, Arc<dyn Store>>,
    /// The listeners that are on, each with the source that is its upstream.
    pub listeners: HashMap<StoreKind, Option<Name>>,
    pub functions: Functions,
    pub pushdown: bool,
    /// For each view that does not set its own.
    pub limits: Limits,
    /// For the scripts that enter service.
    pub script_bytes: usize,
    pub sharing: Option<Sharing>,
}

#[derive(Clone)]
pub(super) struct Source {
    pub name: Name,
    pub store: Arc<dyn Store>,
}

/// What an input reads. `V` stands for a view.
pub(super) enum Target<V> {
    Source(Source),
    View(V),
}

impl Default for Environment {
    fn default() -> Self {
        let (sources, listeners, functions, limits, sharing) = Default::default();
        let script_bytes = notaql_language::MAX_SCRIPT_BYTES;
        Self { sources, listeners, functions, pushdown: true, limits, script_bytes, sharing }
    }
}

impl Environment {
    /// Binds an input of a script that is not in the catalog. It may be meant to replace the view
    /// `own`, which it then does not read.
    pub fn bind(
        &self,
        input: &Endpoint,
        views: &Views,
        own: Option<&str>,
    ) -> Result<Binding, Diagnostic> {
        Ok(match self.resolve(input, views.claims(), |view| own == Some(view.name()))? {
            Target::Source(source) => Binding::Store(source.store),
            Target::View(view) => Binding::View(view),
        })
    }

    /// The store that an output is written to.
    pub fn store(&self, output: &Endpoint) -> Result<Arc<dyn Store>, Diagnostic> {
        Ok(self.source(output)?.store)
    }

    /// The view that claims a name which `transformation` could write, if any.
    pub fn claimant<'a>(
        &self,
        transformation: &Transformation,
        views: &'a Views,
    ) -> Option<&'a Arc<View>> {
        let Output::Store(output) = &transformation.output else { return None };
        let upstream = self.upstream_name(output.location.store_kind());
        let is_elsewhere =
            self.source(output).is_ok_and(|it| upstream.is_some_and(|name| *name != it.name));
        let claim = transformation.claim().filter(|_| !is_elsewhere)?;
        views.claims().overlapping(&claim).first().copied()
    }

    /// The store that a listener forwards the claimed names to once no view has them.
    pub fn upstream_store(&self, claim: &Claim) -> Option<Arc<dyn Store>> {
        Some(self.upstream(claim)?.store)
    }

    /// `is_reader` picks out the view that the input belongs to, which never reads itself.
    pub(super) fn resolve<V: Clone>(
        &self,
        input: &Endpoint,
        claims: &Claims<V>,
        is_reader: impl Fn(&V) -> bool,
    ) -> Result<Target<V>, Diagnostic> {
        let kind = input.location.store_kind();
        let mut views = match &input.location {
            _ if input
                .source
                .as_ref()
                .is_some_and(|name| Some(name) != self.upstream_name(kind)) =>
            {
                Vec::new()
            }
            Location::Redis(keys) if self.of_kind(kind).next().is_some() => {
                claims.redis_key(keys.database, &keys.prefix).into_iter().collect()
            }
            location => extent(location).map(|it| claims.overlapping(&it)).unwrap_or_default(),
        };
        views.retain(|view| !is_reader(view));
        match views.as_slice() {
            [] => self.source(input).map(Target::Source),
            [view] => Ok(Target::View((*view).clone())),
            _ => {
                let message = format!("{} spans several views", input.location);
                Err(Diagnostic::new(input.span, message).with_hint("pick one with `prefix`"))
            }
        }
    }

    /// The source that an engine call names, or the only one of its kind.
    pub(super) fn source(&self, endpoint: &Endpoint) -> Result<Source, Diagnostic> {
        let kind = endpoint.location.store_kind();
        let fault =
            |message: String, hint: String| Diagnostic::new(endpoint.span, message).with_hint(hint);
        let candidates: Vec<&Name> = self.of_kind(kind).collect();
        let choice = || match candidates.as_slice() {
            [] => format!("add a {kind} source to the configuration, as [sources.NAME]"),
            names => format!("set `source` to one of {}", quoted(names.iter().copied())),
        };
        let name = match (&endpoint.source, candidates.as_slice()) {
            (Some(name), _) | (None, &[name]) => name,
            (None, []) => {
                let message = format!("no {kind} source is configured for {}", endpoint.location);
                return Err(fault(message, choice()));
            }
            (None, _) => {
                return Err(fault(format!("several {kind} sources are configured"), choice()));
            }
        };
        match self.sources.get(name) {
            Some(store) if store.kind() == kind => {
                Ok(Source { name: name.clone(), store: store.clone() })
            }
            Some(store) => {
                let message = format!("`{name}` is a {} source, not a {kind} source", store.kind());
                Err(fault(message, choice()))
            }
            None => {
                let near = closest(name, candidates.iter().map(|name| name.as_str()));
                let hint = near.map_or_else(choice, |near| format!("did you mean `{near}`?"));
                Err(fault(format!("unknown source `{name}`"), hint))
            }
        }
    }

    /// Where physical data under this claim would be.
    pub(super) fn upstream(&self, claim: &Claim) -> Option<Source> {
        let name = self.upstream_name(claim.store_kind())?;
        Some(Source { name: name.clone(), store: self.sources.get(name)?.clone() })
    }

    pub(super) fn upstream_name(&self, kind: StoreKind) -> Option<&Name> {
        self.listeners.get(&kind)?.as_ref()
    }

    fn of_kind(&self, kind: StoreKind) -> impl Iterator<Item = &Name> {
        self.sources.iter().filter(move |(_, store)| store.kind() == kind).map(|(name, _)| name)
    }
}

/// The names on a listener that an input reaches.
pub(super) fn extent(location: &Location) -> Option<Claim> {
    match location {
        Location::MongoDb(namespace) => Some(Claim::MongoDb(namespace.clone())),
        Location::Redis(keys) => Some(Claim::Redis {
            database: keys.database,
            keys: RedisKeys::Prefix(keys.prefix.clone()),
        }),
        Location::HBase(table) => Some(Claim::HBase(table.name.clone())),
        Location::Postgres(_) | Location::Csv(_) | Location::Json(_) => None,
    }
}
