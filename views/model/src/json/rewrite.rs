//! Changing a part of a JSON text. Reading rounds numbers and respells `$date` and its like, so the
//! other parts are copied as text.

use std::collections::HashMap;

use jiter::{Jiter, JiterResult, Peek};

use super::{parse, write as write_exactly};
use crate::{Key, Value};

/// [`super::write`] or [`super::write_text`].
type Write = fn(&Value, &mut Vec<u8>);

/// Appends `new`, with the text of `old` for each part that `old` has too.
pub fn rewrite(old: &[u8], new: &Value, write: Write, out: &mut Vec<u8>) {
    match (parse(old), new) {
        (Ok(read), _) if read.is_identical(new) => out.extend_from_slice(old),
        (Ok(Value::Object(_)), Value::Object(new)) => {
            let texts = attributes(old).unwrap_or_default();
            out.push(b'{');
            for (place, (name, value)) in new.iter().enumerate() {
                out.extend((place > 0).then_some(b','));
                write_exactly(&name.as_str().into(), out);
                out.push(b':');
                rewrite(texts.get(name.as_str()).unwrap_or(&&[][..]), value, write, out);
            }
            out.push(b'}');
        }
        (Ok(Value::Array(read)), Value::Array(new)) => {
            let texts = elements(old).unwrap_or_default();
            let places: HashMap<_, _> = read.iter().cloned().map(Key).zip(0..).collect();
            out.push(b'[');
            for (place, value) in new.iter().enumerate() {
                let has_stayed = read.get(place).is_some_and(|it| it.is_identical(value));
                let moved_from = places.get(&Key(value.clone())).filter(|_| !has_stayed);
                out.extend((place > 0).then_some(b','));
                let text = texts.get(*moved_from.unwrap_or(&place));
                rewrite(text.unwrap_or(&&[][..]), value, write, out);
            }
            out.push(b']');
        }
        _ => write(new, out),
    }
}

fn attributes(object: &[u8]) -> JiterResult<HashMap<String, &[u8]>> {
    let (mut reader, mut texts) = (Jiter::new(object).with_allow_inf_nan(), HashMap::new());
    let mut next = reader.next_object()?.map(String::from);
    while let Some(name) = next {
        let first = reader.peek()?;
        texts.insert(name, text(&mut reader, first)?);
        next = reader.next_key()?.map(String::from);
    }
    Ok(texts)
}

fn elements(array: &[u8]) -> JiterResult<Vec<&[u8]>> {
    let (mut reader, mut texts) = (Jiter::new(array).with_allow_inf_nan(), Vec::new());
    let mut next = reader.next_array()?;
    while let Some(first) = next {
        texts.push(text(&mut reader, first)?);
        next = reader.array_step()?;
    }
    Ok(texts)
}

fn text<'a>(reader: &mut Jiter<'a>, first: Peek) -> JiterResult<&'a [u8]> {
    let start = reader.current_index();
    reader.known_skip(first).map(|()| reader.slice_to_current(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_differs_is_written_anew() {
        let cases = [
            (r#"{"a": 0.10000000000000000001, "n": 1}"#, r#"{"a":0.10000000000000000001,"n":2}"#),
            (r#"{"a": {"b": 1.50, "gone": NaN}}"#, r#"{"a":{"b":1.50,"new":[]}}"#),
            ("[1.10, 12345678901234567890123]", "[0,1.10,12345678901234567890123]"),
            (r#"[{"a": 1e2, "n": 1}, 1.10, 1.1]"#, r#"[{"a":1e2,"n":2},1.10,1.1]"#),
            (r#"{"a": {"$numberLong": "1"}}"#, r#"{"a":{"$numberLong": "1"},"n":2}"#),
            (r#"{"a": [1]}"#, r#"{"a":{"0":1}}"#),
            ("not JSON", "[1]"),
        ];
        for (old, new) in cases {
            let mut text = Vec::new();
            rewrite(old.as_bytes(), &parse(new.as_bytes()).unwrap(), write_exactly, &mut text);
            assert_eq!(String::from_utf8(text).unwrap(), new);
        }
    }
}
