//! Decides which new and changed scripts enter service.
//!
//! All changes are tried together, so that edits which make sense only as a set, such as renaming
//! a view's output and its reader's input, pass. Each round turns away the changes that are at
//! fault and puts their last good versions back, until what is left passes every check. A version
//! that is in service is never turned away.

use std::{collections::BTreeMap, sync::Arc};

use notaql_language::Diagnostic;
use notaql_model::Name;

use super::{
    Claims, Environment, Problem, Settings,
    definition::{Accepted, Definition},
    environment::{Source, Target, extent},
    link::{Linked, Node, link},
    probe::{Objection, Probes, Question},
};

pub(super) type Definitions = BTreeMap<Name, Arc<Definition>>;
type Refusals = BTreeMap<Name, Problem>;

pub(super) struct Admission<'a> {
    pub environment: &'a Environment,
    pub probes: &'a mut Probes,
    pub settings: &'a BTreeMap<Name, Settings>,
    /// The last good versions.
    pub accepted: &'a BTreeMap<Name, Accepted>,
    /// The views now in service, which are reused where nothing changed.
    pub linked: &'a Linked,
    pub changes: Definitions,
}

pub(super) struct Admitted {
    pub accepted: BTreeMap<Name, Accepted>,
    pub linked: Linked,
    pub problems: Refusals,
}

/// The catalog as it would be with the changes that are still in the running.
struct Proposal {
    nodes: BTreeMap<Name, Node>,
    claims: Claims<Name>,
    /// Who lost a claim, and to whom.
    outbid: BTreeMap<Name, Name>,
}

impl Admission<'_> {
    pub fn run(mut self) -> Admitted {
        let wanted = self.changes.clone();
        let mut problems = Refusals::new();
        loop {
            let proposal = self.propose();
            match self.check(&proposal) {
                Ok(mut linked) => {
                    self.reserve_claims(&wanted, &problems, &mut linked);
                    return self.admit(&proposal, linked, problems);
                }
                Err(mut refusals) => {
                    self.hold_back_readers(&proposal, &mut refusals);
                    self.changes.retain(|name, _| !refusals.contains_key(name));
                    problems.append(&mut refusals);
                }
            }
        }
    }

    fn propose(&self) -> Proposal {
        let unchanged = self.accepted.iter().filter(|(name, _)| !self.changes.contains_key(*name));
        let mut definitions: Vec<_> =
            unchanged.map(|(name, it)| (name, &it.definition)).chain(&self.changes).collect();
        // Whoever holds a claim goes before whoever wants it.
        definitions.sort_by_key(|(name, definition)| {
            (self.changes.contains_key(*name), !self.keeps_claim(name, definition))
        });

        let (mut claims, mut outbid) = (Claims::default(), BTreeMap::new());
        for &(name, definition) in &definitions {
            if let Err(rival) = claims.insert(&definition.claim, name.clone()) {
                outbid.insert(name.clone(), rival);
            }
        }
        let nodes = definitions.into_iter().map(|(name, definition)| {
            (name.clone(), self.resolve_inputs(name, definition, &claims))
        });
        Proposal { nodes: nodes.collect(), claims, outbid }
    }

    fn resolve_inputs(
        &self,
        name: &Name,
        definition: &Arc<Definition>,
        claims: &Claims<Name>,
    ) -> Node {
        let targets = definition.script.inputs().iter().enumerate().map(|(position, input)| {
            let target = self.environment.resolve(input, claims, |view| view == name);
            match (target, self.used_to_read(name, position)) {
                (Ok(Target::Source(_)) | Err(_), Some(view)) => {
                    let message = format!("view `{view}` no longer serves {}", input.location);
                    let hint = "put that view back, or define this one again with --replace";
                    Err(Diagnostic::new(input.span, message).with_hint(hint))
                }
                (target, _) => target,
            }
        });
        let own = self.settings.get(name).cloned().unwrap_or_default();
        let settings = Settings { limits: own.limits.or(self.environment.limits), ..own };
        Node { definition: definition.clone(), targets: targets.collect(), settings }
    }

    /// The view that an input of an unchanged script read when it last worked.
    fn used_to_read(&self, name: &Name, position: usize) -> Option<&Name> {
        let accepted = self.accepted.get(name).filter(|_| !self.changes.contains_key(name))?;
        accepted.reads.get(position)?.as_ref()
    }

    fn keeps_claim(&self, name: &Name, definition: &Definition) -> bool {
        self.accepted.get(name).is_some_and(|old| old.definition.claim == definition.claim)
    }

    /// What needs no source comes first, except that a change wins a claim from another change
    /// only once its sources have vouched for it.
    fn check(&mut self, proposal: &Proposal) -> Result<Linked, Refusals> {
        self.refuse(proposal, |name, _| {
            let rival = proposal.outbid.get(name)?;
            overlap(proposal, name, rival).filter(|_| !self.changes.contains_key(rival))
        })?;
        self.refuse(proposal, |_, node| self.unbound(node))?;
        self.refuse(proposal, |name, node| cycle(proposal, name, node))?;
        self.ask_sources(proposal)?;
        self.refuse(proposal, |name, _| overlap(proposal, name, proposal.outbid.get(name)?))?;
        self.protect_readers(proposal)?;

        let entitled =
            proposal.nodes.iter().filter(|(name, _)| !proposal.outbid.contains_key(*name));
        let linked = link(entitled.collect(), self.linked, self.environment.pushdown);
        self.refuse(proposal, |name, _| linked.faults.get(name).cloned())?;
        Ok(linked)
    }

    /// Turns away each change in which `find` finds a fault.
    fn refuse(
        &self,
        proposal: &Proposal,
        find: impl Fn(&Name, &Node) -> Option<String>,
    ) -> Result<(), Refusals> {
        let changed = proposal.nodes.iter().filter(|(name, _)| self.changes.contains_key(*name));
        let faults = changed
            .filter_map(|(name, node)| Some((name.clone(), Problem::Broken(find(name, node)?))));
        unless_empty(faults.collect())
    }

    fn unbound(&self, node: &Node) -> Option<String> {
        let inputs = node.targets.iter().filter_map(|target| target.as_ref().err().cloned());
        let outputs = (node.definition.script.outputs())
            .filter(|output| output.source.is_some())
            .filter_map(|output| self.environment.source(output).err());
        node.definition.render_all(inputs.chain(outputs).collect())
    }

    fn ask_sources(&mut self, proposal: &Proposal) -> Result<(), Refusals> {
        let mut refusals = Refusals::new();
        for (name, node) in &proposal.nodes {
            if self.changes.contains_key(name)
                && let Some(problem) = self.probe(proposal, name, node)
            {
                refusals.insert(name.clone(), problem);
            }
        }
        unless_empty(refusals)
    }

    fn probe(&mut self, proposal: &Proposal, name: &Name, node: &Node) -> Option<Problem> {
        let Node { definition, targets, .. } = node;
        let mut questions = Vec::new();
        for (input, target) in definition.script.inputs().iter().zip(targets) {
            if let Ok(Target::Source(source)) = target {
                let question = Question::Exists(input.location.clone());
                questions.push((source.clone(), question, input.span, None));
            }
        }
        // A view keeps the claim that it has, even over data that appeared behind its back.
        if !self.keeps_claim(name, definition) {
            let upstream = self.environment.upstream(&definition.claim).map(|it| (it, None));
            let diverted =
                self.diverted_readers(proposal, name).into_iter().map(|(reader, source)| {
                    let hint = format!(
                        "view `{reader}` reads that data, and would read this view instead; \
                     first add source <- '{}' to its input",
                        source.name
                    );
                    (source, Some(hint))
                });
            for (source, hint) in upstream.into_iter().chain(diverted) {
                let question = Question::IsFree(definition.claim.clone());
                questions.push((source, question, definition.output_span(), hint));
            }
        }

        let (mut faults, mut unanswered, mut only_outages) = (Vec::new(), false, true);
        for (source, question, span, hint) in questions {
            match self.probes.ask(name, source, question) {
                None => unanswered = true,
                Some(Ok(())) => {}
                Some(Err(objection)) => {
                    only_outages &= objection.is_outage();
                    let fault = Diagnostic::new(span, objection.to_string());
                    let hint = hint.filter(|_| matches!(objection, Objection::PhysicalData { .. }));
                    faults.push(hint.into_iter().fold(fault, Diagnostic::with_hint));
                }
            }
        }
        if unanswered {
            return Some(Problem::Checking);
        }
        let outage = faults.first()?.message.clone();
        let report = definition.render_all(faults)?;
        Some(if only_outages {
            Problem::Waiting { outage, report }
        } else {
            Problem::Broken(report)
        })
    }

    /// The unchanged views that read a source, other than the upstream, and would now read `view`.
    fn diverted_readers<'p>(&self, proposal: &'p Proposal, view: &Name) -> Vec<(&'p Name, Source)> {
        let mut diverted = Vec::new();
        let unchanged = proposal.nodes.iter().filter(|(it, _)| !self.changes.contains_key(*it));
        for (reader, node) in unchanged {
            let inputs = node.definition.script.inputs().iter().zip(&node.targets);
            for (position, (input, target)) in inputs.enumerate() {
                if matches!(target, Ok(Target::View(read)) if read == view)
                    && self.used_to_read(reader, position).is_none()
                    && let Ok(source) = self.environment.source(input)
                    && self.environment.upstream_name(source.store.kind()) != Some(&source.name)
                {
                    diverted.push((reader, source));
                }
            }
        }
        diverted
    }

    /// Turns away the changes that would take an input from an unchanged view.
    fn protect_readers(&self, proposal: &Proposal) -> Result<(), Refusals> {
        let mut refusals = Refusals::new();
        for (reader, node) in &proposal.nodes {
            let inputs = node.definition.script.inputs().iter().zip(&node.targets).enumerate();
            for (position, (input, _)) in inputs.filter(|(_, (_, target))| target.is_err()) {
                // No change is to blame for a reader that fails already.
                let Some(read) = self.used_to_read(reader, position) else { continue };
                if self.linked.faults.contains_key(reader) {
                    continue;
                }
                let nearby = extent(&input.location).map(|it| proposal.claims.overlapping(&it));
                for suspect in nearby.into_iter().flatten().chain([read]) {
                    if let Some(change) = self.changes.get(suspect)
                        && !self.keeps_claim(suspect, change)
                    {
                        let message = format!(
                            "view `{reader}` reads {} from view `{read}`, and could not any more",
                            input.location
                        );
                        let hint = format!("change or drop `{reader}` first");
                        let fault = change.render(change.at_output(message).with_hint(hint));
                        refusals.insert(suspect.clone(), Problem::Broken(fault));
                    }
                }
            }
        }
        unless_empty(refusals)
    }

    /// A change that reads an undecided claim waits too. Otherwise it would be taken to read a
    /// source, and might enter service with nothing in it.
    fn hold_back_readers(&self, proposal: &Proposal, refusals: &mut Refusals) {
        let mut undecided: Vec<Name> = refusals.keys().cloned().collect();
        while let Some(name) = undecided.pop() {
            let problem = match refusals.get(&name) {
                _ if self.changes.get(&name).is_some_and(|it| self.keeps_claim(&name, it)) => {
                    continue;
                }
                Some(Problem::Checking) => Problem::Checking,
                Some(Problem::Waiting { outage, .. }) => Problem::Waiting {
                    outage: outage.clone(),
                    report: format!("it reads view `{name}`, which waits: {outage}"),
                },
                Some(Problem::Broken(_)) | None => continue,
            };
            for reader in self.changes.keys() {
                let reads = |node: &Node| node.views().any(|view| *view == name);
                if !refusals.contains_key(reader) && proposal.nodes.get(reader).is_some_and(reads) {
                    refusals.insert(reader.clone(), problem.clone());
                    undecided.push(reader.clone());
                }
            }
        }
    }

    fn reserve_claims(&self, wanted: &Definitions, problems: &Refusals, linked: &mut Linked) {
        for (name, definition) in wanted {
            let outage = match problems.get(name) {
                Some(Problem::Waiting { outage, .. }) => Some(outage.as_str()),
                Some(Problem::Checking) => None,
                Some(Problem::Broken(_)) | None => continue,
            };
            linked.reserve(name, definition, outage, self.linked);
        }
    }

    fn admit(&self, proposal: &Proposal, linked: Linked, mut problems: Refusals) -> Admitted {
        let mut accepted = BTreeMap::new();
        for (name, Node { definition, targets, .. }) in &proposal.nodes {
            let reads = targets.iter().enumerate().map(|(position, target)| match target {
                Ok(Target::View(view)) => Some(view.clone()),
                _ => self.used_to_read(name, position).cloned(),
            });
            let reads = reads.collect();
            accepted.insert(name.clone(), Accepted { definition: definition.clone(), reads });

            let lost = proposal.outbid.get(name).and_then(|rival| overlap(proposal, name, rival));
            if let Some(fault) = lost.or_else(|| linked.faults.get(name).cloned()) {
                problems.entry(name.clone()).or_insert(Problem::Broken(fault));
            }
        }
        Admitted { accepted, linked, problems }
    }
}

fn unless_empty(refusals: Refusals) -> Result<(), Refusals> {
    if refusals.is_empty() { Ok(()) } else { Err(refusals) }
}

fn overlap(proposal: &Proposal, name: &Name, rival: &Name) -> Option<String> {
    let ours = &proposal.nodes.get(name)?.definition;
    let theirs = &proposal.nodes.get(rival)?.definition.claim;
    let message = format!("{} overlaps view `{rival}`, which claims {theirs}", ours.claim);
    Some(ours.render(ours.at_output(message)))
}

fn cycle(proposal: &Proposal, name: &Name, node: &Node) -> Option<String> {
    let reads = |view| proposal.nodes.get(view).into_iter().flat_map(Node::views);
    let mut inputs = node.definition.script.inputs().iter().zip(&node.targets);
    let fault = inputs.find_map(|(input, target)| match target {
        Ok(Target::View(view)) => super::cycle(input.span, view, name, reads),
        _ => None,
    });
    fault.map(|fault| node.definition.render(fault))
}
