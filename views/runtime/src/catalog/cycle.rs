use std::collections::BTreeSet;

use notaql_language::{Diagnostic, Span};
use notaql_model::Name;

/// The fault of an `input` by which the view `reader` reads `view`, if that leads back to it.
/// `reads` gives the views that one reads itself.
pub fn cycle<'a, Reads: IntoIterator<Item = &'a Name>>(
    input: Span,
    view: &'a Name,
    reader: &str,
    reads: impl Fn(&'a Name) -> Reads,
) -> Option<Diagnostic> {
    let (mut seen, mut ahead) = (BTreeSet::new(), vec![view]);
    while let Some(next) = ahead.pop() {
        if seen.insert(next.as_str()) {
            ahead.extend(reads(next));
        }
    }
    seen.contains(reader).then(|| {
        Diagnostic::new(
            input,
            format!("views may not form a cycle: `{view}` depends on `{reader}`"),
        )
    })
}
