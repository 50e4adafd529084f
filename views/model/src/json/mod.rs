//! Values to and from Extended JSON.

mod read;
mod rewrite;
mod write;

pub use read::{JsonError, JsonFault, parse, parse_record};
pub use rewrite::rewrite;
pub use write::{write, write_text};
