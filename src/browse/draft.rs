//! Writes a script that serves some attributes of an input.

use std::collections::HashSet;

use notaql_language::{Functions, Script, spelling};
use notaql_model::{Location, Name, Value};
use notaql_runtime::Views;
use serde::{Deserialize, Serialize};

use super::{Attribute, Browsed, Steps, profile::expression};
use crate::job::Extent;

/// Where none are picked.
const DEFAULT_ATTRIBUTES: usize = 20;
/// Of the part of a view's name that comes from its input.
const NAME_CHARACTERS: usize = 28;
/// One view may claim all that any name would give.
const NAMES_TRIED: usize = 100;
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

#[derive(Serialize)]
pub struct Draft {
    pub name: String,
    pub script: String,
}

/// A name that fits the catalog and every listener.
fn view_name(location: &Location) -> String {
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
    let own = String::from_iter(own.to_lowercase().chars().take(NAME_CHARACTERS));
    let words = own.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    Vec::from_iter(words.take(4).chain(["view"])).join("_")
}

impl Browsed {
    /// Its name is none of the `taken`, and its claim none of the `views`'.
    pub fn draft(
        &self,
        picked: &[Steps],
        protocol: Protocol,
        taken: &[String],
        views: &Views,
    ) -> Draft {
        let first = view_name(&self.location);
        let draft = |name: String| Draft { script: self.script(&name, picked, protocol), name };
        let is_claimed = |draft: &Draft| {
            let claim =
                Script::compile(&draft.script, &Functions::default()).and_then(|it| it.claim());
            claim.is_ok_and(|claim| views.all().any(|view| view.claim().overlaps(&claim)))
        };
        let numbered = (2..=NAMES_TRIED).map(|number| format!("{first}_{number}"));
        let names = [first.clone()].into_iter().chain(numbered);
        let free = names.filter(|name| taken.iter().all(|it| it.to_lowercase() != *name));
        let found = free.map(draft).find(|it| !is_claimed(it));
        found.unwrap_or_else(|| draft(first.clone()))
    }

    fn script(&self, name: &str, picked: &[Steps], protocol: Protocol) -> String {
        let plain = self.plain_attributes();
        let (parts, comment) = self.key_parts(picked, &plain, protocol);
        let mut comments = Vec::from_iter(comment.map(String::from));
        let all = match picked {
            [] if plain.len() > DEFAULT_ATTRIBUTES => {
                let count = plain.len();
                comments.push(format!(
                    "These are the first {DEFAULT_ATTRIBUTES} of {count} attributes."
                ));
                &plain[..DEFAULT_ATTRIBUTES]
            }
            [] => &plain,
            picked => picked,
        };
        if parts.is_empty() && all.iter().any(|path| path.contains(&None)) {
            comments
                .push("Each element of [*] gives a record, and an empty array gives none.".into());
        }
        let (engine, key_name, key) = self.output(name, self.key(&parts, protocol), protocol);
        let mut mappings = Vec::from_iter(parts.first().map(|_| (key_name.to_owned(), key)));
        let mut taken = HashSet::from(RESERVED.map(String::from));
        // A Redis or HBase record needs something beside its key.
        for path in all.iter().filter(|&path| all.len() == 1 || parts != [path.clone()]) {
            mappings.push((spelling::name(&target(path, &mut taken)), expression(path)));
        }
        let width = mappings.iter().map(|(target, _)| target.chars().count()).max().unwrap_or(0);
        let lines =
            mappings.iter().map(|(target, value)| format!(",\nOUT.{target:width$} <- {value}"));
        format!(
            "{}IN-ENGINE:  {},\nOUT-ENGINE: {engine}{}\n",
            String::from_iter(comments.iter().map(|comment| format!("# {comment}\n"))),
            self.engine,
            String::from_iter(lines)
        )
    }

    /// The engine, and the name and value of its key. It stays in the input's database.
    fn output(
        &self,
        name: &str,
        key: String,
        protocol: Protocol,
    ) -> (String, &'static str, String) {
        match protocol {
            Protocol::MongoDb => {
                let db = if let Location::MongoDb(it) = &self.location { &it.db } else { "views" };
                let (db, collection) = (spelling::text(db), spelling::text(name));
                (format!("mongodb(db <- {db}, collection <- {collection})"), "_id", key)
            }
            Protocol::Redis => {
                let database =
                    if let Location::Redis(it) = &self.location { it.database } else { 0 };
                (format!("redis(database <- {database})"), "_k", format!("'{name}:' + {key}"))
            }
            Protocol::HBase => (format!("hbase(table <- '{name}', family <- 'd')"), "_r", key),
        }
    }

    /// Different parts give different keys. Two texts with a `:` between them would not.
    fn key(&self, parts: &[Steps], protocol: Protocol) -> String {
        let is_integer = |path: &Steps| {
            let is_it = |it: &Attribute| it.path == *path && it.types.keys().eq(&["integer"]);
            self.attributes.iter().any(is_it)
        };
        let texts = parts.iter().filter(|path| !is_integer(path)).count();
        if parts.len() < 2 || protocol != Protocol::MongoDb && texts < 2 {
            return Vec::from_iter(parts.iter().map(|it| expression(it))).join(" + ':' + ");
        }
        let mut taken = HashSet::new();
        let named = parts.iter().map(|path| {
            format!("{} <- {}", spelling::name(&target(path, &mut taken)), expression(path))
        });
        let object = format!("OBJECT({})", Vec::from_iter(named).join(", "));
        if protocol == Protocol::MongoDb { object } else { format!("toJson({object})") }
    }

    /// With a comment unless they are the source's own. A MongoDB view can do without any.
    fn key_parts(
        &self,
        picked: &[Steps],
        plain: &[Steps],
        protocol: Protocol,
    ) -> (Vec<Steps>, Option<&'static str>) {
        if !self.sample.key.is_empty() {
            return (self.sample.key.iter().map(|name| vec![Some(name.clone())]).collect(), None);
        }
        let rank = |path: &&Steps| match &path[..] {
            [Some(name)] if name == "_id" => 0,
            [Some(name)] if name.eq_ignore_ascii_case("id") => 1,
            _ => 2,
        };
        let unique = plain.iter().filter(|path| self.is_unique(path)).min_by_key(rank);
        let (key, comment) = match unique {
            Some(_) if self.sample.extent == Extent::Whole => {
                (unique, "The key is a guess: no two records share it so far.")
            }
            _ if protocol == Protocol::MongoDb => {
                (None, "No attribute is known to be unique, so the records have no _id.")
            }
            Some(_) => (
                unique,
                "The key is a guess from a sample. Records that share it are merged, and any that lack it are left out.",
            ),
            None => (
                picked.first().or(plain.first()),
                "Records share this key, and any that lack it are left out. Pick another, or use aggregates such as COUNT().",
            ),
        };
        (Vec::from_iter(key.cloned()), Some(comment))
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

    /// Together they hold all values. What is always an object, or null, gives way to its attributes.
    fn plain_attributes(&self) -> Vec<Steps> {
        let mut plain = Vec::<Steps>::new();
        for (at, Attribute { path, types, .. }) in self.attributes.iter().enumerate() {
            let opens = types.keys().all(|it| ["object", "null"].contains(it))
                && self.attributes.get(at + 1).is_some_and(|next| next.path.starts_with(path));
            if !opens && plain.last().is_none_or(|last| !path.starts_with(last)) {
                plain.push(path.clone());
            }
        }
        plain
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
