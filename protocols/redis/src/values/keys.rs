//! The commands that read a key of any type.

use bytes::Bytes;
use notaql_model::redis::{Stored, is_intset};

use super::{Entry, Operands, Reader};
use crate::{
    error::Error,
    resp::{Reply, integer},
};

// The sizes up to which Redis, by default, keeps a value in its compact encoding.
const EMBEDDED_KEY_AND_STRING_BYTES: usize = 41;
const LISTPACK_HASH_FIELDS: usize = 512;
const LISTPACK_MEMBERS: usize = 128;
const LISTPACK_CELL_BYTES: usize = 64;
const LISTPACK_LIST_BYTES: usize = 8 * 1024;

pub fn reader(command: &str) -> Option<Reader> {
    Some(match command {
        "exists" | "touch" => |all| Ok(Reply::count(all.entries.iter().flatten().count())),
        "type" => |key| Ok(Reply::Status(key.value().map_or("none", Stored::type_name))),
        "ttl" | "pttl" | "expiretime" | "pexpiretime" => {
            |key| Ok(Reply::Integer(if key.value().is_some() { -1 } else { -2 }))
        }
        "object|encoding" => |key| Ok(key.entry().map(encoding).map(Reply::text).into()),
        "object|refcount" => |key| Ok(key.entry().map(|_| Reply::Integer(1)).into()),
        // Redis has one or the other, by its eviction policy. An error would stop `--hotkeys`.
        "object|idletime" | "object|freq" => {
            |key| Ok(key.entry().map(|_| Reply::Integer(0)).into())
        }
        "memory|usage" => memory_usage,
        _ => return None,
    })
}

fn encoding(entry: &Entry) -> &'static str {
    let is_short = |cell: &Bytes| cell.len() <= LISTPACK_CELL_BYTES;
    let packed_or = |is_packed, other| if is_packed { "listpack" } else { other };
    match &entry.value {
        Stored::String(text) if integer(text).is_some() => "int",
        Stored::String(text) if entry.key.len() + text.len() <= EMBEDDED_KEY_AND_STRING_BYTES => {
            "embstr"
        }
        Stored::String(_) => "raw",
        Stored::Hash(fields) => {
            let are_short = fields.iter().all(|(name, value)| is_short(name) && is_short(value));
            packed_or(fields.len() <= LISTPACK_HASH_FIELDS && are_short, "hashtable")
        }
        Stored::List(cells) => packed_or(bytes(cells) <= LISTPACK_LIST_BYTES, "quicklist"),
        Stored::Set(members) if is_intset(members) => "intset",
        Stored::Set(members) => packed_or(
            members.len() <= LISTPACK_MEMBERS && members.iter().all(is_short),
            "hashtable",
        ),
        Stored::SortedSet(members) => {
            let are_short = members.iter().all(|(member, _)| is_short(member));
            packed_or(members.len() <= LISTPACK_MEMBERS && are_short, "skiplist")
        }
    }
}

/// The bytes of the key and its value. A view takes no memory, but tools rank keys by this.
fn memory_usage(key: &Operands<'_>) -> Result<Reply, Error> {
    let mut words = key.words_from(0);
    while let Some(option) = words.option() {
        if option != b"samples" || words.integer()? < 0 {
            return Err(Error::Syntax);
        }
    }
    let Some(entry) = key.entry() else { return Ok(Reply::Null) };
    let value_bytes = match &entry.value {
        Stored::String(text) => text.len(),
        Stored::Hash(fields) => fields.iter().map(|(name, value)| name.len() + value.len()).sum(),
        Stored::List(cells) | Stored::Set(cells) => bytes(cells),
        Stored::SortedSet(members) => {
            members.iter().map(|(it, _)| it.len() + size_of::<f64>()).sum()
        }
    };
    Ok(Reply::count(entry.key.len() + value_bytes))
}

fn bytes(cells: &[Bytes]) -> usize {
    cells.iter().map(Bytes::len).sum()
}
