use std::{fs::Metadata, os::unix::fs::MetadataExt, time::SystemTime};

/// What changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    size: u64,
    modified: Option<SystemTime>,
    /// The inode and its change time, which tools that preserve timestamps cannot set.
    inode: (u64, i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}
