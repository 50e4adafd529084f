//! Gives a script another output.

use super::{
    lexer::{Token, tokenize},
    parse_script,
    tree::Step,
};
use crate::{Diagnostic, Diagnostics, Span};

const KEYS: [(&str, &str); 3] = [("mongodb", "_id"), ("redis", "_k"), ("hbase", "_r")];

/// The script with `engine` in place of its one output, and its key under that engine's name for it.
pub fn redirect(text: &str, engine: &str) -> Result<String, Diagnostics> {
    let (trees, faults) = parse_script(text);
    if !faults.is_empty() {
        return Err(faults.into_iter().collect());
    }
    let outputs =
        trees.iter().enumerate().filter_map(|(at, tree)| Some((at, tree.output.as_ref()?)));
    let outputs =
        Vec::from_iter(outputs.filter(|(_, call)| !call.name.text.eq_ignore_ascii_case("virtual")));
    let [(at, call)] = outputs[..] else {
        let span = outputs.get(1).map(|(_, call)| call.span).unwrap_or_default();
        return Err(Diagnostic::new(
            span,
            "only a script with exactly one output can be given another",
        )
        .into());
    };
    let mut edits = vec![(call.span, engine)];
    let old = trees[at].mappings.iter().find_map(|mapping| match mapping.target.first()? {
        Step::Word(name) => KEYS
            .into_iter()
            .map(|(_, key)| key)
            .find(|key| name == key && is_key(&call.name.text, key)),
        _ => None,
    });
    let name = engine.split('(').next().unwrap_or_default().trim();
    if let Some((old, new)) = old.zip(key_of(name)) {
        let end = trees.get(at + 1).map_or(text.len(), |next| next.span.start);
        let tokens = tokenize(&text[call.span.end..end], call.span.end);
        let word = |span: Span| &text[span.start..span.end];
        edits.extend(tokens.windows(3).filter_map(|tokens| match *tokens {
            [(Token::Word, root), (Token::Dot, _), (Token::Word, key)] => {
                (word(root).eq_ignore_ascii_case("out") && word(key) == old).then_some((key, new))
            }
            _ => None,
        }));
    }
    let mut text = text.to_owned();
    edits.into_iter().rev().for_each(|(span, new)| text.replace_range(span.start..span.end, new));
    Ok(text)
}

fn key_of(engine: &str) -> Option<&'static str> {
    KEYS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(engine)).map(|(_, key)| key)
}

/// An engine without a name for its key takes any.
fn is_key(engine: &str, name: &str) -> bool {
    key_of(engine).is_none_or(|key| key == name)
}
