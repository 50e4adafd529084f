//! Writes a script that serves some attributes of an input.

use std::collections::HashSet;

use notaql_language::spelling;
use notaql_model::{Location, Name, Value};
use serde::Deserialize;

use super::{Browsed, Steps, profile::expression};

/// Where none are picked.
const DEFAULT_ATTRIBUTES: usize = 20;
/// They mean something of their own in one output or another.
const RESERVED: [&str; 5] = ["_", "_id", "_k", "_v", "_r"];

/// The listener that a draft is for.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    MongoDb,
    Redis,
    HBase,
}

/// A name that fits the catalog and every listener.
pub fn view_name(location: &Location) -> String {
    let own = match location {
        Location::MongoDb(namespace) => namespace.collection.to_string(),
        Location::Redis(keys) => String::from_utf8_lossy(&keys.prefix).into(),
        Location::HBase(table) => table.name.to_string(),
        Location::Postgres(table) => table.table.name.to_string(),
        file => file
            .path()
            .and_then(|it| std::path::Path::new(it).file_stem()?.to_str())
            .unwrap_or_default()
            .into(),
    };
    let words = own.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words.take(4).chain(["view"])).join("_").to_lowercase()
}

impl Browsed {
    pub fn draft(&self, picked: &[Steps], protocol: Protocol) -> String {
        let name = view_name(&self.location);
        let (parts, comment) = self.key_parts(picked, protocol);
        let key = Vec::from_iter(parts.iter().map(|it| expression(it))).join(" + ':' + ");
        let (engine, key_name, key) = match protocol {
            Protocol::MongoDb => {
                let db = if let Location::MongoDb(it) = &self.location { &it.db } else { "views" };
                let (db, collection) = (spelling::text(db), spelling::text(&name));
                (format!("mongodb(db <- {db}, collection <- {collection})"), "_id", key)
            }
            Protocol::Redis => ("redis(database <- 0)".into(), "_k", format!("'{name}:' + {key}")),
            Protocol::HBase => (format!("hbase(table <- '{name}', family <- 'd')"), "_r", key),
        };
        let mut mappings = Vec::from_iter(parts.first().map(|_| (key_name.to_owned(), key)));
        let mut taken = HashSet::from(RESERVED.map(String::from));
        let all = if picked.is_empty() { &self.plain_attributes() } else { picked };
        // A Redis or HBase record needs something beside its key.
        for path in all.iter().filter(|&path| all.len() == 1 || parts != [path.clone()]) {
            mappings.push((spelling::name(&target(path, &mut taken)), expression(path)));
        }
        let width = mappings.iter().map(|(target, _)| target.chars().count()).max().unwrap_or(0);
        let lines =
            mappings.iter().map(|(target, value)| format!(",\nOUT.{target:width$} <- {value}"));
        format!(
            "{comment}IN-ENGINE:  {},\nOUT-ENGINE: {engine}{}\n",
            self.engine,
            String::from_iter(lines)
        )
    }

    /// With a comment if they are a guess. A MongoDB view can do without any.
    fn key_parts(&self, picked: &[Steps], protocol: Protocol) -> (Vec<Steps>, &'static str) {
        if !self.key.is_empty() {
            return (self.key.iter().map(|name| vec![Some(name.clone())]).collect(), "");
        }
        let plain = self.plain_attributes();
        match plain.iter().find(|path| self.is_unique(path)) {
            Some(path) => {
                (vec![path.clone()], "# The key is a guess: no two sampled records share it.\n")
            }
            None if protocol == Protocol::MongoDb => (Vec::new(), ""),
            None => {
                let first = picked.first().or(plain.first()).cloned();
                (
                    Vec::from_iter(first),
                    "# Records share this key. Pick another, or use aggregates such as COUNT().\n",
                )
            }
        }
    }

    fn is_unique(&self, path: &[Option<Name>]) -> bool {
        let [Some(name)] = path else { return false };
        let is_name = |it: &&Value| {
            it.as_str().is_some() || it.as_i64().is_some() || matches!(it, Value::ObjectId(_))
        };
        let texts =
            self.sample.records.iter().filter_map(|it| it.get(name).filter(is_name)?.text());
        HashSet::<_>::from_iter(texts).len() == self.sample.records.len()
    }

    /// Those that hold no object, and are in no array.
    fn plain_attributes(&self) -> Vec<Steps> {
        let plain = self
            .attributes
            .iter()
            .filter(|it| !it.types.contains_key("object") && !it.path.contains(&None));
        plain.map(|attribute| attribute.path.clone()).take(DEFAULT_ATTRIBUTES).collect()
    }
}

/// The last name of the path or, if that is taken, all of them.
fn target(path: &[Option<Name>], taken: &mut HashSet<String>) -> String {
    // MongoDB's clients cannot ask for a name that has a dot or a `$`, and HBase reads `:` as a family's end.
    let names = Vec::from_iter(path.iter().flatten().map(|name| match name.as_str() {
        "_v" | "" => "value".into(),
        "_k" | "_r" => "key".into(),
        "_id" => "id".into(),
        name => name.replace(|c: char| ".$:".contains(c) || c.is_control(), "_"),
    }));
    let (last, whole) = (names.last().cloned().unwrap_or_default(), names.join("_"));
    let numbered = (2..).map(|number| format!("{whole}_{number}"));
    [last, whole.clone()]
        .into_iter()
        .chain(numbered)
        .find(|name| taken.insert(name.clone()))
        .unwrap_or_default()
}
