//! What a transformation means. Each input record gives emissions (`emit`), emissions with one key
//! form a group, and a group is finished into a record (`group`).

mod direct;
mod draft;
mod edit;
mod emit;
mod expression;
mod group;
mod member;
pub(crate) mod operators;
mod outcome;
mod partial;
mod rows;
mod tally;

pub use direct::{Direct, Mapped};
pub use edit::Edit;
pub use emit::Emission;
pub use group::Group;
pub use member::Member;
pub use tally::Tally;
