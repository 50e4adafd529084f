//! From text to a syntax tree.

mod clauses;
mod expressions;
mod lexer;
mod parser;
mod redirect;
pub mod spelling;
pub mod tree;

pub use parser::{parse_expression, parse_script};
pub use redirect::redirect;
