//! CSV files. A first pass settles the type of each column that is needed; a second builds records.

mod column;
mod layout;
mod number;
mod records;
mod rows;
mod schema;
mod totals;
mod write;

pub use records::{Records, can_apply};
pub use schema::{Schema, Schemas};
pub use write::Writer;
