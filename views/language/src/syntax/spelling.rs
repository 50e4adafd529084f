//! Writes the parts of a script, so that any text and any name stay what they are.

use notaql_model::Location;

/// A string literal.
pub fn text(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\\' | '\'' => format!("\\{character}"),
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("'{}'", String::from_iter(escaped))
}

/// An attribute's name, as it follows a dot.
pub fn name(name: &str) -> String {
    let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    if !name.is_empty() && name.chars().all(is_word) {
        name.into()
    } else if name.is_empty() || name.contains(char::is_control) {
        format!("$({})", text(name))
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

/// The call that names a place, with each option at its default.
pub fn engine(source: Option<&str>, location: &Location) -> String {
    let (engine, arguments) = match location {
        Location::MongoDb(it) => {
            ("mongodb", format!("db <- {}, collection <- {}", text(&it.db), text(&it.collection)))
        }
        Location::Redis(it) if it.prefix.is_empty() => {
            ("redis", format!("database <- {}", it.database))
        }
        Location::Redis(it) => {
            let prefix = text(&String::from_utf8_lossy(&it.prefix));
            ("redis", format!("database <- {}, prefix <- {prefix}", it.database))
        }
        Location::HBase(it) => ("hbase", format!("table <- {}", text(&it.name.to_string()))),
        Location::Postgres(it) => ("postgres", format!("table <- {}", text(&it.to_string()))),
        Location::Csv(it) => ("csv", format!("path <- {}", text(&it.path))),
        Location::Json(it) => ("json", format!("path <- {}", text(&it.path))),
    };
    let source = source.map(|name| format!("source <- {}, ", text(name))).unwrap_or_default();
    format!("{engine}({source}{arguments})")
}
