//! From a syntax tree to a [`Script`]. It goes on after a fault, so that all are found at once.

mod arguments;
mod calls;
mod effort;
mod engines;
mod families;
mod links;
mod locations;
mod mappings;
mod paths;
mod repeats;
mod resolver;
mod shape;

use std::sync::Arc;

use notaql_model::{Name, Path};

use crate::{
    Diagnostic, Diagnostics, Endpoint, Functions, MAX_SCRIPT_BYTES, Output, Script, Span,
    Transformation,
    syntax::{self, tree},
};
use resolver::{Resolver, Root};

/// What is known about the whole script so far.
struct Analysis<'a> {
    text: &'a str,
    functions: &'a Functions,
    faults: Vec<Diagnostic>,
    inputs: Vec<Endpoint>,
    /// The `virtual` id that each transformation writes, if any.
    writers: Vec<Option<(Name, Span)>>,
    /// The `virtual` ids that are read.
    read_ids: Vec<Name>,
    mentions: Vec<(Path, Span)>,
    iteration_count: usize,
    input_count: usize,
    /// The bytes that the script stands for so far, beyond its text.
    expansion: usize,
    /// An output was not understood, so a `virtual` id that seems to have no writer may have one.
    has_unknown_output: bool,
}

pub fn compile(text: &str, functions: &Functions) -> Result<Script, Diagnostics> {
    let whole_script = |message| Err(Diagnostic::new(Span::default(), message).into());
    if text.len() > MAX_SCRIPT_BYTES {
        return whole_script(format!("a script may be at most {MAX_SCRIPT_BYTES} bytes long"));
    }
    let (trees, faults) = syntax::parse_script(text);
    if trees.is_empty() {
        return whole_script("the script is empty; it starts with `IN-ENGINE:`".into());
    }
    if trees.len() > links::MAX_TRANSFORMATIONS {
        let limit = links::MAX_TRANSFORMATIONS;
        return whole_script(format!("a script may have at most {limit} transformations"));
    }
    let mut analysis = Analysis {
        text,
        functions,
        faults,
        inputs: Vec::new(),
        writers: Vec::new(),
        read_ids: Vec::new(),
        mentions: Vec::new(),
        iteration_count: 0,
        input_count: 0,
        expansion: 0,
        has_unknown_output: false,
    };
    let outputs: Vec<_> = trees.iter().map(|tree| analysis.output(tree)).collect();
    analysis.has_unknown_output = outputs.iter().any(Option::is_none);
    let transformations: Vec<_> = (trees.iter().zip(outputs))
        .filter_map(|(tree, output)| analysis.transformation(tree, output).map(Arc::new))
        .collect();
    if transformations.len() == trees.len() {
        analysis.check_links(&trees, &transformations);
    }
    if !analysis.faults.is_empty() {
        return Err(analysis.faults.into_iter().collect());
    }
    let script = Script { text: text.into(), transformations, inputs: analysis.inputs };
    repeats::check(&script).map(|()| script)
}

impl Analysis<'_> {
    fn report(&mut self, fault: Diagnostic) {
        if !self.has_given_up() {
            self.faults.push(fault);
        }
    }

    /// Gives nothing only after a fault.
    fn transformation(
        &mut self,
        tree: &tree::Transformation,
        output: Option<Output>,
    ) -> Option<Transformation> {
        self.check_clauses(tree);
        let (input, shape) = tree.input.as_ref().and_then(|call| self.input(call)).unzip();
        let shape = shape.unwrap_or_default().refined_by(tree);
        let resolver = || Root::In(shape.clone());

        let in_filter = tree.in_filter.as_ref();
        let in_filter = in_filter.map(|filter| Resolver::new(self, resolver()).predicate(filter));
        let (key, mappings, families) =
            Resolver::new(self, resolver()).mappings(tree, input.as_ref(), output.as_ref());
        let mentions = std::mem::take(&mut self.mentions);
        let finished = Root::Out(shape::Shape::of_output(output.as_ref()));
        let out_filter = tree.out_filter.as_ref();
        let out_filter = out_filter.map(|filter| Resolver::new(self, finished).predicate(filter));
        let (input, output) = (input?, output?);
        Some(Transformation {
            input,
            output,
            repeat: tree.repeat.clone(),
            in_filter,
            out_filter,
            key,
            mappings,
            families,
            mentions,
            gives_edits: false,
        })
    }

    fn check_clauses(&mut self, tree: &tree::Transformation) {
        let required = [
            (tree.input.is_none(), "`IN-ENGINE`", "IN-ENGINE: csv(path <- 'people.csv'),"),
            (tree.output.is_none(), "`OUT-ENGINE`", "OUT-ENGINE: json(path <- '-'),"),
            (tree.mappings.is_empty(), "mapping", "OUT.name <- IN.name"),
        ];
        for (is_absent, part, example) in required {
            if is_absent && !tree.has_gaps {
                let fault =
                    Diagnostic::new(tree.span, format!("this transformation has no {part}"));
                self.report(fault.with_hint(format!("for example: {example}")));
            }
        }
    }
}

fn not_yet(span: Span, what: &str) -> Diagnostic {
    Diagnostic::new(span, format!("{what} not supported yet"))
}
