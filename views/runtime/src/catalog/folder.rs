//! The catalog on disk. `docs/catalog.md` describes the format.

use std::{
    fs::{self, File},
    io::{self, ErrorKind::NotFound, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use notaql_language::MAX_SCRIPT_BYTES;
use notaql_model::Name;

use super::{
    CatalogError, Settings,
    listing::{Content, Listing},
    shelf::{Change, Contents, FORMAT, Lock, Shelf},
};

/// The folder, within a catalog's, of all that people do not edit.
pub const HIDDEN: &str = ".state";
const MAX_SETTINGS_BYTES: usize = 64 << 10;
/// Time for an editor to finish a save that takes several steps, such as a rename and a write.
const SAVE_TIME: Duration = Duration::from_millis(50);

pub(super) struct Folder {
    /// What people write.
    scripts: Listing,
    settings: Listing,
    /// What passed the checks.
    records: Listing,
    hidden: PathBuf,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        let hidden = path.join(HIDDEN);
        Self {
            scripts: Listing::new(path.clone(), ".notaql", MAX_SCRIPT_BYTES),
            settings: Listing::new(path, ".toml", MAX_SETTINGS_BYTES),
            // JSON spends at most six bytes on one, and the names of the inputs come on top.
            records: Listing::new(hidden.join("accepted"), ".json", 16 * MAX_SCRIPT_BYTES),
            hidden,
        }
    }

    /// Says whether a script or its settings changed.
    fn refresh_files(&mut self) -> Result<bool, CatalogError> {
        match self.scripts.entries() {
            Ok(entries) => Ok(self.scripts.refresh(&entries) | self.settings.refresh(&entries)),
            // A catalog that was never written is empty. One that vanishes is out of reach.
            Err(error) if error.kind() == NotFound && self.scripts.is_empty() => Ok(false),
            Err(error) => Err(CatalogError::io("read the catalog", self.scripts.folder())(error)),
        }
    }

    fn refresh_records(&mut self) -> Result<(), CatalogError> {
        self.check_format()?;
        match self.records.entries() {
            Ok(entries) => _ = self.records.refresh(&entries),
            Err(error) if error.kind() == NotFound => self.records.clear(),
            Err(error) => return Err(CatalogError::io("read", self.records.folder())(error)),
        }
        Ok(())
    }

    /// Says whether the catalog states its format at all.
    fn check_format(&self) -> Result<bool, CatalogError> {
        let path = self.hidden.join("format");
        let number = |text: String| text.trim().parse::<u32>().map_err(io::Error::other);
        match fs::read_to_string(&path).and_then(number) {
            Ok(found) if found > FORMAT => {
                let place = self.scripts.folder().display().to_string();
                Err(CatalogError::NewerFormat { place, found, known: FORMAT })
            }
            Ok(_) => Ok(true),
            Err(error) if error.kind() == NotFound => Ok(false),
            Err(error) => Err(CatalogError::io("read the catalog's format in", &path)(error)),
        }
    }

    /// The file's listing, and its new text if it stays.
    fn file_of(&self, change: Change) -> io::Result<(&Listing, Option<String>)> {
        Ok(match change {
            Change::Script(text) => (&self.scripts, text),
            Change::Settings(settings) => {
                let text = settings.as_ref().map(toml::to_string).transpose();
                (&self.settings, text.map_err(io::Error::other)?)
            }
            Change::Record(record) => {
                (&self.records, record.as_ref().map(serde_json::to_string).transpose()?)
            }
        })
    }
}

impl Shelf for Folder {
    fn serve(&mut self) {
        let folder = self.scripts.folder();
        if !folder.exists() {
            let folder = folder.display();
            tracing::warn!("the catalog {folder} does not exist yet, so there are no views");
        }
    }

    fn poll(&mut self) -> Result<bool, CatalogError> {
        let changed = self.refresh_files()?;
        if changed {
            thread::sleep(SAVE_TIME);
        }
        Ok(changed)
    }

    fn read(&mut self) -> Result<Contents, CatalogError> {
        self.refresh_records()?;
        self.refresh_files()?;
        let settings = self.settings.iter().map(|(name, content)| {
            let file = self.settings.path(name).display().to_string();
            (name.clone(), content.clone().and_then(|text| Settings::parse(&file, &text)))
        });
        // Without its record, a file just passes the checks again.
        let record = |(name, content): (&Name, &Content)| {
            Some((name.clone(), serde_json::from_str(content.as_ref().ok()?).ok()?))
        };
        Ok(Contents {
            scripts: self.scripts.iter().map(|(name, it)| (name.clone(), it.clone())).collect(),
            settings: settings.collect(),
            records: self.records.iter().filter_map(record).collect(),
        })
    }

    /// Waits for other writers, and makes the folders if need be.
    fn lock(&self) -> Result<Lock, CatalogError> {
        let take = || {
            fs::create_dir_all(self.records.folder())?;
            let file = File::options().create(true).append(true).open(self.hidden.join("lock"))?;
            file.lock()?;
            Ok(Lock { _file: Some(file) })
        };
        let lock =
            take().map_err(CatalogError::io("write to the catalog", self.scripts.folder()))?;
        if !self.check_format()? {
            lock.write(&self.hidden.join(".gitignore"), "*\n")?;
            lock.write(&self.hidden.join("format"), &format!("{FORMAT}\n"))?;
            lock.sync(&self.hidden)?;
            lock.sync(self.scripts.folder())?;
        }
        Ok(lock)
    }

    /// After a crash before its record is written, a script is checked like one added by hand.
    fn write(&mut self, lock: &Lock, changes: Vec<(Name, Change)>) -> Result<bool, CatalogError> {
        for (name, change) in changes {
            let is_record = matches!(change, Change::Record(_));
            let failed = CatalogError::io("write to the catalog", self.scripts.folder());
            let (listing, text) = self.file_of(change).map_err(failed)?;
            match text {
                Some(text) => lock.write(&listing.path(&name), &text)?,
                None => lock.remove(&listing.path(&name))?,
            }
            // Records can be many, and their order does not matter.
            if !is_record {
                lock.sync(listing.folder())?;
            }
        }
        lock.sync(self.records.folder()).map(|()| true)
    }

    fn script_name(&self, view: &str) -> String {
        self.scripts.path(view).display().to_string()
    }
}

impl Lock {
    /// A reader sees the old file or the new one. The new one is durable once its folder is synced.
    fn write(&self, path: &Path, text: &str) -> Result<(), CatalogError> {
        // One name is enough under the lock, and a crash then leaves at most one stray file.
        let draft = path.with_file_name(".draft");
        self.remove(&draft)?;
        let write = || {
            let mut file = File::create_new(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, path)
        };
        write().map_err(CatalogError::io("write", path))
    }

    fn remove(&self, path: &Path) -> Result<(), CatalogError> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == NotFound => Ok(()),
            result => result.map_err(CatalogError::io("remove", path)),
        }
    }

    fn sync(&self, folder: &Path) -> Result<(), CatalogError> {
        let synced = File::open(folder).and_then(|folder| folder.sync_all());
        synced.map_err(CatalogError::io("sync", folder))
    }
}
