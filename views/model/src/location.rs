//! Where records live in a store: a script's engine call, with its arguments checked.

use std::fmt;

use bytes::Bytes;

use crate::{CellTypes, Name, hbase, redis::RedisType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StoreKind {
    MongoDb,
    Redis,
    HBase,
    Postgres,
    /// A folder of CSV and JSON files.
    Files,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    MongoDb(Namespace),
    Redis(Keyspace),
    HBase(hbase::Table),
    Postgres(TableName),
    Csv(CsvFile),
    Json(JsonFile),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Namespace {
    pub db: Name,
    pub collection: Name,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keyspace {
    pub database: u32,
    /// On input it selects keys and is taken off `_k`; on output it is put in front.
    pub prefix: Bytes,
    /// On input it selects keys of this type; on output it is the type that values take.
    pub value_type: Option<RedisType>,
    /// By hash field, or `_v` for the other types' values.
    pub types: CellTypes,
}

/// A table's name as SQL spells it: `name` or `schema.name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TableName {
    pub schema: Option<Identifier>,
    pub table: Identifier,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identifier {
    pub name: Name,
    /// It was written in double quotes, so its case is its own.
    pub is_quoted: bool,
}

impl TableName {
    pub fn parse(text: &str) -> Option<Self> {
        let (first, rest) = Identifier::parse(text)?;
        if rest.is_empty() {
            return Some(Self { schema: None, table: first });
        }
        let (table, rest) = Identifier::parse(rest.strip_prefix('.')?)?;
        rest.is_empty().then_some(Self { schema: Some(first), table })
    }
}

impl Identifier {
    /// Reads the identifier that `text` starts with, and gives what follows it.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let (name, rest, is_quoted) = match text.trim_start().strip_prefix('"') {
            Some(inside) => {
                // A doubled quote stands for one.
                let end = inside.replace("\"\"", "  ").find('"')?;
                (inside.get(..end)?.replace("\"\"", "\""), inside.get(end + 1..)?, true)
            }
            None => {
                let (name, rest) = text.split_at(text.find(['.', '"']).unwrap_or(text.len()));
                (name.trim().into(), rest, false)
            }
        };
        let is_valid = !name.is_empty() && !name.contains('\0');
        is_valid.then(|| (Self { name: name.into(), is_quoted }, rest.trim_start()))
    }
}

/// Each option that is `None` is worked out from the file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CsvFile {
    /// `-` is standard input or output.
    pub path: String,
    pub delimiter: Option<u8>,
    pub header: Option<Header>,
    pub types: CellTypes,
    /// The word that stands for a missing value in any column.
    pub missing: Option<String>,
    /// The decimal separator, `.` or `,`.
    pub decimal: Option<u8>,
    pub encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    /// `header <- false`
    Absent,
    /// `header <- true`
    Present,
    /// `header <- 3`: on this line, counted from 1. What is above it is skipped.
    Line(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct JsonFile {
    /// `-` is standard input or output.
    pub path: String,
}

impl Location {
    /// The path, if it is a file.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Csv(CsvFile { path, .. }) | Self::Json(JsonFile { path }) => Some(path),
            _ => None,
        }
    }

    /// Whether the two could name the same records, if they are in the same store.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::MongoDb(left), Self::MongoDb(right)) => left == right,
            (Self::HBase(left), Self::HBase(right)) => left.name == right.name,
            (Self::Redis(left), Self::Redis(right)) => {
                left.database == right.database
                    && (left.prefix.starts_with(&right.prefix)
                        || right.prefix.starts_with(&left.prefix))
            }
            (Self::Postgres(left), Self::Postgres(right)) => {
                let same = |a: &Identifier, b: &Identifier| a.name.eq_ignore_ascii_case(&b.name);
                let schemas = left.schema.as_ref().zip(right.schema.as_ref());
                same(&left.table, &right.table) && schemas.is_none_or(|(a, b)| same(a, b))
            }
            _ => self.path().is_some() && self.path() == other.path(),
        }
    }

    pub fn store_kind(&self) -> StoreKind {
        match self {
            Self::MongoDb(_) => StoreKind::MongoDb,
            Self::Redis(_) => StoreKind::Redis,
            Self::HBase(_) => StoreKind::HBase,
            Self::Postgres(_) => StoreKind::Postgres,
            Self::Csv(_) | Self::Json(_) => StoreKind::Files,
        }
    }
}

impl fmt::Display for StoreKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::MongoDb => "MongoDB",
            Self::Redis => "Redis",
            Self::HBase => "HBase",
            Self::Postgres => "PostgreSQL",
            Self::Files => "file",
        })
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.db, self.collection)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.schema.iter().chain([&self.table]).map(|part| match part.is_quoted {
            true => format!("\"{}\"", part.name.replace('"', "\"\"")),
            false => part.name.to_string(),
        });
        formatter.write_str(&parts.collect::<Vec<_>>().join("."))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MongoDb(namespace) => write!(formatter, "mongodb {namespace}"),
            Self::Redis(Keyspace { database, prefix, .. }) => {
                write!(formatter, "redis {database} {}*", String::from_utf8_lossy(prefix))
            }
            Self::HBase(table) => write!(formatter, "hbase {}", table.name),
            Self::Postgres(table) => write!(formatter, "postgres {table}"),
            Self::Csv(file) => write!(formatter, "csv {}", file.path),
            Self::Json(file) => write!(formatter, "json {}", file.path),
        }
    }
}
