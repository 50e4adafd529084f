//! The commands that set a gateway up, and that manage and inspect its views. [`crate::job`] has
//! those that run a script once.

pub mod advise;
pub mod explain;
pub mod init;
pub mod list;
pub mod manage;
pub mod query;
pub mod user;
