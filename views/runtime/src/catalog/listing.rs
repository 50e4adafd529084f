//! Follows the files of one folder, cheaply enough to poll.

use std::{
    collections::BTreeMap,
    fs::{self, DirEntry, File, Metadata},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use notaql_model::Name;

use super::{
    Stamp,
    text::{TextError, read_text},
};

/// Two edits this close together may leave the same timestamp on the coarsest file systems.
const TIMESTAMP_GRAIN: Duration = Duration::from_secs(2);

/// A file's text, or a sentence that says why it has none.
pub(super) type Content = Result<Arc<str>, String>;

pub(super) struct Listing {
    folder: PathBuf,
    suffix: &'static str,
    size_limit: usize,
    files: BTreeMap<Name, Seen>,
}

struct Seen {
    content: Content,
    stamp: Option<Stamp>,
    stamp_first_seen: Instant,
    /// Whether it was read late enough that any further edit must change the stamp.
    settled: bool,
}

impl Listing {
    pub fn new(folder: PathBuf, suffix: &'static str, size_limit: usize) -> Self {
        Self { folder, suffix, size_limit, files: BTreeMap::new() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}{}", self.suffix))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Content)> {
        self.files.iter().map(|(name, seen)| (name, &seen.content))
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn clear(&mut self) {
        self.files.clear();
    }

    /// All in its folder, which other listings may share.
    pub fn entries(&self) -> io::Result<Vec<DirEntry>> {
        fs::read_dir(&self.folder)?.collect()
    }

    /// Says whether any file came, went or was written.
    pub fn refresh(&mut self, entries: &[DirEntry]) -> bool {
        let named = |entry: &DirEntry| self.name_of(&entry.file_name().to_string_lossy());
        let found = Vec::from_iter(entries.iter().filter_map(|it| Some((named(it)?, it))));
        if found.len() == self.files.len() && found.iter().all(|it| self.is_untouched(it)) {
            return false;
        }
        let mut before = std::mem::take(&mut self.files);
        let mut changed = false;
        for (name, entry) in found {
            let (seen, written) = self.look_at(&entry.path(), before.remove(&name));
            changed |= written;
            self.files.insert(name, seen);
        }
        changed || !before.is_empty()
    }

    fn is_untouched(&self, (name, entry): &(Name, &DirEntry)) -> bool {
        // An entry's own metadata needs no walk along its path, but is not that of a link's target.
        let metadata = || match entry.file_type()?.is_symlink() {
            true => fs::metadata(entry.path()),
            false => entry.metadata(),
        };
        let stamp = || metadata().ok().as_ref().map(Stamp::of);
        self.files.get(name).is_some_and(|seen| seen.settled && seen.stamp == stamp())
    }

    /// Editors keep their drafts and locks under another suffix, or start them with `.`, `#` or `~`.
    fn name_of(&self, file_name: &str) -> Option<Name> {
        let name = file_name.strip_suffix(self.suffix)?;
        (!file_name.starts_with(['.', '#', '~'])).then(|| name.into())
    }

    fn look_at(&self, path: &Path, before: Option<Seen>) -> (Seen, bool) {
        let now = Instant::now();
        let metadata = fs::metadata(path);
        let stamp = metadata.as_ref().ok().map(Stamp::of);
        let before = match before.filter(|before| before.stamp == stamp) {
            Some(before) if before.settled => return (before, false),
            same_stamp => same_stamp,
        };
        let content = self.read(path, metadata).map(Arc::from);
        let stamp_first_seen = before.as_ref().map_or(now, |before| before.stamp_first_seen);
        let passing_fault = matches!(content, Err(TextError::Unreadable(_)));
        let settled = !passing_fault && now - stamp_first_seen > TIMESTAMP_GRAIN;
        let content = content.map_err(|error| format!("{} {error}", path.display()));
        let written = before.is_none_or(|before| before.content != content);
        (Seen { content, stamp, stamp_first_seen, settled }, written)
    }

    fn read(&self, path: &Path, metadata: io::Result<Metadata>) -> Result<String, TextError> {
        // Opening a pipe would wait for a writer.
        if !metadata?.is_file() {
            return Err(io::Error::other("it is not a regular file").into());
        }
        read_text(File::open(path)?, self.size_limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_that_leaves_the_stamp_alone_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let mut listing = Listing::new(folder.path().to_owned(), ".notaql", 100);
        fs::write(listing.path("a"), "one").unwrap();
        assert!(listing.refresh(&listing.entries().unwrap()));
        assert!(!listing.refresh(&listing.entries().unwrap()));

        fs::write(listing.path("a"), "two").unwrap();
        // As on a file system whose timestamps did not move.
        let stamp = Stamp::of(&fs::metadata(listing.path("a")).unwrap());
        listing.files.get_mut("a").unwrap().stamp = Some(stamp);
        assert!(listing.refresh(&listing.entries().unwrap()));
        assert_eq!(listing.files["a"].content, Ok("two".into()));
    }
}
