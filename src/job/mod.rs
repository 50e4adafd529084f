//! The commands that run a script outside the catalog, and what they share.

mod attributes;
mod background;
mod check;
mod draw;
mod estimate;
mod execute;
mod file_output;
mod marks;
mod materialize;
mod order;
mod preview;
mod remark;
mod resumption;
mod runs;
mod sample;
mod script_file;
mod spark;
mod summary;
mod terminal;

use std::{
    collections::BTreeSet,
    path::{self, Component, Path},
    sync::Arc,
};

use notaql_engines::files::{Folder, STANDARD_STREAM};
use notaql_language::{Diagnostic, Diagnostics, Endpoint, Script, Transformation};
use notaql_model::{Location, Name, StoreKind};
use notaql_runtime::{Binding, ReadError, Relation, Views, catalog::Environment};
use notaql_source::{SourceError, SourceFault, Store};
use tokio::runtime::Handle;

use self::script_file::Origin;
pub use self::{
    background::{JobState, Jobs},
    check::check,
    draw::{Bounds, Drawn, Draws, Extent},
    execute::execute,
    materialize::materialize,
    preview::{Checked, Previewer},
    runs::{Runs, forget, list_runs},
    script_file::ScriptFile,
    spark::work_for_spark,
};
use crate::{config::Config, error::Error};

/// A script with all that it reads and writes looked up.
struct Job {
    name: Name,
    script: Arc<Script>,
    /// One for each of [`Script::inputs`].
    bindings: Vec<Binding>,
    steps: Vec<Step>,
    pushdown: bool,
}

/// One of [`Script::results`].
struct Step {
    transformation: Arc<Transformation>,
    output: Endpoint,
    /// A view's output needs none.
    store: Option<Arc<dyn Store>>,
    /// Indexes into [`Script::inputs`].
    inputs: BTreeSet<usize>,
}

impl Job {
    /// Reads the catalog only if an input or an output could be a view.
    fn views(script: &Script, config: &Config, tokio: &Handle) -> Result<Arc<Views>, Error> {
        if script.inputs().iter().chain(script.outputs()).all(|it| it.location.path().is_some()) {
            return Ok(Arc::default());
        }
        Ok(config.catalog(tokio).views()?)
    }

    /// Asks no source.
    fn bind(
        file: &ScriptFile,
        script: Script,
        environment: &Environment,
        views: &Views,
    ) -> Result<Self, Diagnostics> {
        let own_files = OwnFiles::new(file, &script, environment);
        let mut faults = Vec::new();
        let mut bindings = Vec::new();
        for input in script.inputs() {
            if file.origin == Origin::StandardInput
                && input.location.path().is_some_and(is_standard_input)
            {
                let message = "the script and its data cannot both come from standard input";
                faults.push(Diagnostic::new(input.span, message).with_hint("save one in a file"));
            }
            let own = own_files.store(input).map(Binding::Store);
            match own.map_or_else(|| environment.bind(input, views, file.replaces()), Ok) {
                Ok(binding) => bindings.push(binding),
                Err(fault) => faults.push(fault),
            }
        }
        let mut steps = Vec::new();
        for (transformation, output) in script.results() {
            let store = own_files.store(output).map_or_else(|| environment.store(output), Ok);
            let store =
                store.map_err(|fault| faults.extend(output.location.path().map(|_| fault))).ok();
            let inputs = script.inputs_of(transformation);
            let (transformation, output) = (transformation.clone(), output.clone());
            steps.push(Step { transformation, output, store, inputs });
        }
        let (name, pushdown) = (file.name.as_str().into(), environment.pushdown);
        let job = Self { name, script: script.into(), bindings, steps, pushdown };
        if faults.is_empty() {
            faults = job.clashes();
        }
        if faults.is_empty() { Ok(job) } else { Err(faults.into_iter().collect()) }
    }

    fn relation(&self, step: &Step, bindings: Vec<Binding>) -> Result<Relation, Diagnostics> {
        let (name, script) = (self.name.clone(), self.script.clone());
        Relation::new(name, script, step.transformation.clone(), bindings, self.pushdown)
    }

    fn inputs(&self) -> impl Iterator<Item = (&Endpoint, &Binding)> {
        self.script.inputs().iter().zip(&self.bindings)
    }

    /// Whether `step` writes what this one of [`Script::inputs`] names.
    fn overwrites(&self, step: &Step, input: usize) -> bool {
        let Some((input, Binding::Store(store))) = self.inputs().nth(input) else { return false };
        step.writes(input, store)
    }

    /// Whether a step writes this input before any step reads it, so that what it holds now says nothing.
    fn is_yet_to_be_written(&self, input: usize) -> bool {
        let mut earlier = self.steps.iter().take_while(|step| !step.inputs.contains(&input));
        earlier.any(|step| self.overwrites(step, input))
    }

    /// The places where one step would undo another, with no sign of it in the output.
    fn clashes(&self) -> Vec<Diagnostic> {
        let mut faults = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let (later, written) = (&self.steps[index + 1..], &step.output);
            let mut is_read = false;
            for next in later {
                for &input in next.inputs.iter().filter(|&&input| self.overwrites(step, input)) {
                    is_read = true;
                    let span = self.script.inputs()[input].span;
                    if span < written.span {
                        let message = "this is replaced before the `virtual` output is read";
                        let hint = "`virtual` stores nothing: replace it in the last step";
                        faults.push(Diagnostic::new(span, message).with_hint(hint));
                    }
                }
                if next.is_file()
                    && next.store.as_ref().is_some_and(|store| step.writes(&next.output, store))
                {
                    if !is_read {
                        let message = "this replaces the file that an earlier step writes";
                        let hint = "to collect both, write them to one `virtual` id and read that";
                        faults.push(Diagnostic::new(next.output.span, message).with_hint(hint));
                    }
                    break;
                }
            }
        }
        faults
    }

    /// The cause of a failed read, without the names that the user never gave.
    fn explain(&self, error: impl Into<ReadError>) -> String {
        match error.into() {
            ReadError::View { view, fault } if view == self.name => fault.to_string(),
            ReadError::Source(SourceError { name, fault }) if name == Folder::UNCONFINED => {
                match fault {
                    SourceFault::NotFound(file) => format!("there is no {file}"),
                    SourceFault::Refused(cause) | SourceFault::BadData(cause) => cause,
                    other => other.of(&name).to_string(),
                }
            }
            other => other.to_string(),
        }
    }
}

impl Step {
    fn is_file(&self) -> bool {
        self.output.location.path().is_some()
    }

    /// The part of its output that it can write.
    fn reach(&self) -> Location {
        notaql_jobs::reach(&self.transformation, &self.output.location)
    }

    fn is_standard_output(&self) -> bool {
        matches!(self.output.location.path(), Some(STANDARD_STREAM | "/dev/stdout"))
    }

    fn writes(&self, file: &Endpoint, store: &Arc<dyn Store>) -> bool {
        let full = |endpoint: &Endpoint| path::absolute(endpoint.location.path()?).ok();
        let is_device = |path: &Path| path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let is_same = match full(&self.output) {
            Some(path) => {
                !self.is_standard_output() && !is_device(&path) && Some(path) == full(file)
            }
            None => self.reach().overlaps(&file.location),
        };
        is_same && self.store.as_ref().is_some_and(|own| Arc::ptr_eq(own, store))
    }
}

fn is_standard_input(path: &str) -> bool {
    matches!(path, STANDARD_STREAM | "/dev/stdin")
}

/// The paths that belong to the user and not to a source.
struct OwnFiles {
    /// Someone who has sent a script over the network has none.
    folder: Option<Arc<dyn Store>>,
    has_file_source: bool,
    is_view: bool,
}

impl OwnFiles {
    fn new(file: &ScriptFile, script: &Script, environment: &Environment) -> Self {
        Self {
            folder: (file.origin != Origin::Api).then(|| Arc::new(Folder::unconfined()) as _),
            has_file_source: environment.sources.values().any(|it| it.kind() == StoreKind::Files),
            is_view: script.claim().is_ok(),
        }
    }

    /// Beside a file source, a plain name means what it means in a view.
    fn store(&self, endpoint: &Endpoint) -> Option<Arc<dyn Store>> {
        let path = endpoint.location.path().filter(|_| endpoint.source.is_none())?;
        let is_plain = matches!(Path::new(path).components().next(), Some(Component::Normal(_)))
            && path != STANDARD_STREAM;
        let is_the_sources = self.has_file_source && (is_plain || self.is_view);
        self.folder.clone().filter(|_| !is_the_sources)
    }
}
