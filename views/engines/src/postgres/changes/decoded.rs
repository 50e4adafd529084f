//! The lines of `test_decoding`. Unlike `pgoutput`, that plugin needs no publication, so following
//! a table creates nothing but a slot.

#[derive(Debug, PartialEq)]
pub(super) enum Line {
    /// With the transaction's id.
    Begin(String),
    Commit,
    /// An insert has no old key, nor has an update that keeps the key. A delete has no new row.
    Change {
        old: Option<Tuple>,
        new: Option<Tuple>,
    },
    /// It changes the table, but does not say how.
    Opaque,
    Unrelated,
}

pub(super) type Tuple = Vec<(String, Datum)>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Datum {
    Null,
    /// A large value that an update has left alone is not in the log.
    Unchanged,
    Text(String),
}

impl Line {
    /// `table` is quoted as need be, and has its schema.
    pub fn parse(line: &str, table: &str) -> Self {
        if let Some(id) = line.strip_prefix("BEGIN ") {
            return Self::Begin(id.into());
        }
        let Some(rest) = line.strip_prefix("table ") else {
            return if line.starts_with("COMMIT") { Self::Commit } else { Self::Unrelated };
        };
        match rest.strip_prefix(table).and_then(|rest| rest.strip_prefix(": ")) {
            Some(change) => Self::change(change).unwrap_or(Self::Opaque),
            None if truncates(rest, table) => Self::Opaque,
            None => Self::Unrelated,
        }
    }

    fn change(text: &str) -> Option<Self> {
        let (old, new) = match text.split_once(':')? {
            ("DELETE", old) => (Some(tuple(old)?.0), None),
            ("INSERT" | "UPDATE", rest) => match rest.strip_prefix(" old-key:") {
                Some(rest) => {
                    let (old, rest) = tuple(rest)?;
                    (Some(old), Some(tuple(rest)?.0))
                }
                None => (None, Some(tuple(rest)?.0)),
            },
            _ => return None,
        };
        Some(Self::Change { old, new })
    }
}

/// One statement can empty several tables.
fn truncates(line: &str, table: &str) -> bool {
    line.rsplit_once(": TRUNCATE:").is_some_and(|(tables, _)| tables.contains(table))
}

/// Reads ` name[type]:value` again and again. Also gives what follows ` new-tuple:`.
fn tuple(mut text: &str) -> Option<(Tuple, &str)> {
    let mut columns = Vec::new();
    while !text.is_empty() {
        if let Some(rest) = text.strip_prefix(" new-tuple:") {
            return Some((columns, rest));
        }
        let (name, rest) = token(text.strip_prefix(' ')?, '"', '[')?;
        let value = rest.split_once("]:")?.1;
        let value = value.strip_prefix('B').filter(|bits| bits.starts_with('\'')).unwrap_or(value);
        let (content, rest) = token(value, '\'', ' ')?;
        let datum = match content.as_str() {
            "null" if !value.starts_with('\'') => Datum::Null,
            "unchanged-toast-datum" if !value.starts_with('\'') => Datum::Unchanged,
            _ => Datum::Text(content),
        };
        columns.push((name, datum));
        text = rest;
    }
    Some((columns, text))
}

/// Reads what is in quotes, where a doubled one stands for one, or else up to `end`.
fn token(text: &str, quote: char, end: char) -> Option<(String, &str)> {
    let Some(mut rest) = text.strip_prefix(quote) else {
        let (token, rest) = text.split_at(text.find(end).unwrap_or(text.len()));
        return Some((token.into(), rest));
    };
    let mut token = String::new();
    loop {
        let (part, after) = rest.split_once(quote)?;
        token += part;
        match after.strip_prefix(quote) {
            Some(more) => {
                token.push(quote);
                rest = more;
            }
            None => return Some((token, after)),
        }
    }
}
