//! The wire format, with no I/O.

pub mod frame;
mod inline;
mod reply;
mod request;

pub use notaql_model::redis::integer;
pub use reply::{Protocol, Reply, double_text, encode_command};
pub use request::{Request, RequestReader};

use crate::error::Error;

pub fn integer_argument(text: &[u8]) -> Result<i64, Error> {
    integer(text).ok_or(Error::NotAnInteger)
}

pub fn database_number(text: &[u8]) -> Option<u32> {
    integer(text)?.try_into().ok()
}
