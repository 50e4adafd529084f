//! Builds views from their definitions, each after the views that it reads.

use std::{collections::BTreeMap, sync::Arc};

use notaql_language::{Diagnostic, Diagnostics};
use notaql_model::Name;

use super::{Settings, definition::Definition, environment::Target};
use crate::{Binding, View, Views};

/// The `state` in the errors of a paused view.
pub const PAUSED: &str = "is paused";

/// A definition, and what each of its inputs reads.
pub(super) struct Node {
    pub definition: Arc<Definition>,
    pub targets: Vec<Result<Target<Name>, Diagnostic>>,
    pub settings: Settings,
}

impl Node {
    pub fn views(&self) -> impl Iterator<Item = &Name> {
        self.targets.iter().filter_map(|target| match target {
            Ok(Target::View(view)) => Some(view),
            _ => None,
        })
    }
}

#[derive(Default)]
pub(super) struct Linked {
    pub views: Arc<Views>,
    /// Why a view answers with an error.
    pub faults: BTreeMap<Name, String>,
    /// The files that have a stand-in, and what it says.
    reserved: BTreeMap<Name, String>,
    /// What each sound view was built from.
    parts: BTreeMap<Name, (Arc<Definition>, Settings, Vec<Binding>)>,
}

/// A view whose inputs cannot be bound keeps its claim and fails every read.
pub(super) fn link(mut waiting: Vec<(&Name, &Node)>, before: &Linked, pushdown: bool) -> Linked {
    let mut views = Views::default();
    let mut linked = Linked::default();
    while !waiting.is_empty() {
        let ready = |node: &Node| node.views().all(|view| views.named(view).is_some());
        let mut layer: Vec<_> = waiting.extract_if(.., |(_, node)| ready(node)).collect();
        if layer.is_empty() {
            // Accepted views can come to form a cycle when the configuration changes.
            layer.append(&mut waiting);
        }
        for (name, node) in layer {
            let Node { definition, settings, .. } = node;
            let sound = bindings(node, &views).and_then(|bindings| {
                let view = match before.unchanged(name, node, &bindings) {
                    Some(view) => view.clone(),
                    None => {
                        let script = definition.script.clone();
                        let view = View::new(name.clone(), script, bindings.clone(), pushdown)?;
                        let paused = settings.paused.then(|| stand_in(name, definition, PAUSED));
                        paused.flatten().unwrap_or_else(|| in_service(view, settings))
                    }
                };
                linked.parts.insert(name.clone(), (definition.clone(), settings.clone(), bindings));
                Ok(view)
            });
            let view = sound.map(Some).unwrap_or_else(|faults: Diagnostics| {
                let view = stand_in(name, definition, &format!("is broken: {faults}"));
                linked.faults.insert(name.clone(), definition.render(faults));
                view
            });
            if let Some(view) = view {
                views.insert(view, definition.sha256.clone());
            }
        }
    }
    Linked { views: Arc::new(views), ..linked }
}

fn in_service(
    view: View,
    Settings { mode, max_lag, timestamp, limits, .. }: &Settings,
) -> Arc<View> {
    view.with_limits(*limits)
        .with_mode(*mode, max_lag.unwrap_or_default(), timestamp.clone())
        .into()
}

fn bindings(node: &Node, views: &Views) -> Result<Vec<Binding>, Diagnostics> {
    if let Some(lapse) = &node.definition.lapse {
        return Err(lapse.clone());
    }
    let inputs = node.definition.script.inputs().iter().zip(&node.targets);
    let bindings = inputs.map(|(input, target)| match target {
        Ok(Target::Source(source)) => Ok(Binding::Store(source.store.clone())),
        Ok(Target::View(name)) => match views.named(name) {
            Some(view) => Ok(Binding::View(view.clone())),
            None => {
                let message = format!("view `{name}` cannot be read, as views form a cycle");
                Err(Diagnostic::new(input.span, message))
            }
        },
        Err(fault) => Err(fault.clone()),
    });
    bindings.collect::<Result<_, _>>().map_err(Diagnostics::from)
}

impl Linked {
    /// Whether a stand-in answers for this view.
    pub fn fails(&self, name: &str) -> bool {
        self.faults.contains_key(name) || self.reserved.contains_key(name)
    }

    /// Answers for a file that waits for a source with that outage, where the upstream would
    /// answer with nothing. Without a new `outage`, the one from `before` stands.
    pub fn reserve(
        &mut self,
        name: &Name,
        definition: &Definition,
        outage: Option<&str>,
        before: &Self,
    ) {
        if let Some(outage) = outage.or(before.reserved.get(name).map(String::as_str))
            && let Some(view) =
                stand_in(name, definition, &format!("is not in service yet: {outage}"))
            && Arc::make_mut(&mut self.views).reserve(view)
        {
            self.reserved.insert(name.clone(), outage.into());
        }
    }

    fn unchanged(&self, name: &Name, node: &Node, bindings: &[Binding]) -> Option<&Arc<View>> {
        let (old_definition, old_settings, old_bindings) = self.parts.get(name)?;
        let same = |pair: (&Binding, &Binding)| match pair {
            (Binding::Store(old), Binding::Store(new)) => Arc::ptr_eq(old, new),
            (Binding::View(old), Binding::View(new)) => Arc::ptr_eq(old, new),
            _ => false,
        };
        let unchanged = Arc::ptr_eq(old_definition, &node.definition)
            && *old_settings == node.settings
            && old_bindings.iter().zip(bindings).all(same);
        self.views.named(name).filter(|_| unchanged)
    }
}

/// A view that fails every read. `state` continues a sentence that starts with its name.
fn stand_in(name: &Name, definition: &Definition, state: &str) -> Option<Arc<View>> {
    View::unavailable(name.clone(), definition.script.clone(), state.into()).ok().map(Arc::new)
}
