//! A second pass can only differ from the first if it reads what that wrote.

use crate::{Diagnostic, Diagnostics, Mapping, Output, Repeat, Script, Segment, Transformation};

pub fn check(script: &Script) -> Result<(), Diagnostics> {
    let faults = script.transformations().iter().filter_map(|each| fault(script, each));
    let faults = Vec::from_iter(faults);
    if faults.is_empty() { Ok(()) } else { Err(faults.into_iter().collect()) }
}

fn fault(script: &Script, transformation: &Transformation) -> Option<Diagnostic> {
    let (repeat, span) = transformation.repeat.as_ref()?;
    let reads_output = |input: usize| match &transformation.output {
        Output::Store(output) => script.inputs()[input].location.overlaps(&output.location),
        Output::Virtual => false,
    };
    if !script.inputs_of(transformation).into_iter().any(reads_output) {
        let fault = Diagnostic::new(*span, "`REPEAT` is for a transformation in place");
        return Some(fault.with_hint("give it an input that is also its output"));
    }
    let Repeat::UntilSettled { attribute, .. } = repeat else { return None };
    let may_write = |mapping: &Mapping| {
        mapping.is_computed() || mapping.target.last().and_then(Segment::name) == Some(attribute)
    };
    (!transformation.mappings.iter().any(may_write))
        .then(|| Diagnostic::new(*span, format!("no mapping writes `{attribute}`")))
}
