//! The commands that read values, as pure functions.
//!
//! Each checks its arguments and its keys' types in the order that Redis does, since that decides
//! which error a client gets.

mod arguments;
mod bits;
mod combine;
mod hashes;
mod json;
mod keys;
mod lcs;
mod lists;
mod operands;
mod random;
mod ranges;
mod scan;
mod sets;
mod sort;
mod sorted_sets;
mod strings;

use std::ops::Range;

pub use notaql_model::redis::Entry;
pub use operands::Operands;
pub use scan::{ScanOptions, scan_cursor};

use crate::{
    error::Error,
    resp::{Reply, integer_argument},
};

pub type Reader = fn(&Operands<'_>) -> Result<Reply, Error>;

/// Nothing for a command that views do not answer.
pub fn reader(command: &str, words: &[&[u8]]) -> Option<Reader> {
    Some(match command {
        "bitcount" => bits::count,
        "bitfield_ro" => bits::fields,
        "bitpos" => bits::position,
        "getbit" => bits::get,
        "lcs" => lcs::lcs,
        "hrandfield" | "srandmember" | "zrandmember" => random::pick,
        "hscan" | "sscan" | "zscan" => scan::scan,
        "zdiff" | "zinter" | "zintercard" | "zunion" => combine::combine,
        "sort" | "sort_ro" if sort::needs_no_other_key(words) => sort::sort,
        _ => {
            let types = [
                strings::reader,
                hashes::reader,
                keys::reader,
                lists::reader,
                sets::reader,
                sorted_sets::reader,
                json::reader,
            ];
            return types.into_iter().find_map(|reader| reader(command));
        }
    })
}

/// Where the keys of a command that has a [`reader`] are among its words.
pub fn key_positions(command: &str, words: &[&[u8]]) -> Result<Range<usize>, Error> {
    let count = || integer_argument(words.get(1).ok_or(Error::Syntax)?);
    let counted = |count: i64| {
        let end = usize::try_from(count).ok()?.checked_add(2)?;
        (end <= words.len()).then_some(2..end)
    };
    Ok(match command {
        "exists" | "mget" | "sdiff" | "sinter" | "sunion" | "touch" => 1..words.len(),
        "json.mget" => 1..words.len().saturating_sub(1),
        "lcs" => 1..3,
        "sintercard" => match count() {
            Ok(count @ 1..) => counted(count).ok_or_else(|| {
                Error::plain("Number of keys can't be greater than number of args")
            })?,
            _ => return Err(Error::plain("numkeys should be greater than 0")),
        },
        "zdiff" | "zinter" | "zintercard" | "zunion" => match count()? {
            count @ 1.. => counted(count).ok_or(Error::Syntax)?,
            _ => {
                let message = format!("at least 1 input key is needed for '{command}' command");
                return Err(Error::plain(message));
            }
        },
        _ if command.contains('|') => 2..3,
        _ => 1..2,
    })
}
