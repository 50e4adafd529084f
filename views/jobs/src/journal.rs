//! What a run leaves for the next run of its script: a folder with a page of files for each step.
//! `docs/execute.md` describes the format.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind::NotFound, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use notaql_model::Name;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::{NamedTempFile, TempDir};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Counts, JobError, tracked::Tracked};

/// Of journals and of the history.
pub(crate) const FORMAT: u32 = 1;
const COVER: &str = "job.json";
/// The files that an unfinished run needs, and the one that lasts from run to run.
const OF_A_RUN: [&str; 3] = ["state", "plan", "log"];
pub(crate) const TRACKED: &str = "tracked";

pub struct Journal {
    folder: PathBuf,
    _lock: File,
    _temporary: Option<TempDir>,
}

/// What is said of a journal as a whole.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Cover {
    format: u32,
    script: String,
    saved: Option<Saved>,
}

/// The file that a script has come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Saved {
    /// With its links resolved.
    pub path: String,
    /// A hash of its text, which `--into` does not change.
    pub edition: String,
}

/// A journal, as `notaql runs` lists it.
#[derive(Debug, Serialize)]
pub struct Kept {
    pub job: String,
    pub script: String,
    #[serde(skip)]
    pub saved: Option<Saved>,
    pub is_unfinished: bool,
    /// The sources that keep their log for it, each with its bookmark.
    pub bookmarks: Vec<(Name, String)>,
}

/// The files of one step.
#[derive(Clone)]
pub struct Page(PathBuf);

/// How far a step has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub phase: Phase,
    /// Those that are finished, and what they did.
    pub passes: u64,
    pub counts: Counts,
    /// Running the step again would not leave its target as it is.
    pub is_cumulative: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    #[default]
    Reading,
    /// The plan is whole, with this many batches and records.
    Writing(u64, u64),
    Committing,
    Done,
}

impl Journal {
    /// Names the journal of whatever `identity` stands for.
    pub fn job(identity: &str) -> String {
        format!("{:012x}", xxh3_64(identity.as_bytes()) >> 16)
    }

    /// Keeps other runs of the job out until it is dropped. `script` is for people to read.
    pub fn open(runs: &Path, job: &str, script: &str) -> Result<Self, JobError> {
        let folder = runs.join(job);
        // It holds records.
        let made = fs::create_dir_all(runs)
            .and_then(|()| DirBuilder::new().recursive(true).mode(0o700).create(&folder));
        let lock = made.and_then(|()| File::open(&folder)).map_err(JobError::io(&folder))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(JobError::Running),
            locked => locked.map_err(|error| JobError::io(&folder)(error.into()))?,
        }
        let cover = folder.join(COVER);
        match load::<Cover>(&cover)?.format {
            0 => store(&cover, &Cover { format: FORMAT, script: script.into(), saved: None })?,
            found if found > FORMAT => return Err(JobError::NewerFormat { path: folder, found }),
            _ => {}
        }
        Ok(Self { folder, _lock: lock, _temporary: None })
    }

    /// Notes the file that the script has come from, so that an edit of it is noticed.
    pub fn set_saved(&self, saved: &Saved) -> Result<(), JobError> {
        let (file, saved) = (self.folder.join(COVER), Some(saved.clone()));
        store(&file, &Cover { saved, ..load(&file)? })
    }

    /// For a run that leaves nothing to resume.
    pub fn temporary() -> Result<Self, JobError> {
        let folder = TempDir::new().map_err(JobError::io(&std::env::temp_dir()))?;
        let lock = File::open(folder.path()).map_err(JobError::io(folder.path()))?;
        Ok(Self { folder: folder.path().into(), _lock: lock, _temporary: Some(folder) })
    }

    pub fn all(runs: &Path) -> Result<Vec<Kept>, JobError> {
        let folders = entries(runs)?.into_iter().filter(|path| path.is_dir());
        folders.map(|folder| Kept::of(&folder)).collect()
    }

    pub fn kept(&self) -> Result<Kept, JobError> {
        Kept::of(&self.folder)
    }

    pub fn page(&self, step: usize) -> Page {
        Page(self.folder.join(step.to_string()))
    }

    /// Whether it holds the inputs that a target was brought up to.
    pub fn is_tracking(&self) -> Result<bool, JobError> {
        Ok(!files(&self.folder, &[TRACKED])?.is_empty())
    }

    /// Whether this run has done anything that must not be done again.
    pub fn is_cumulative(&self) -> Result<bool, JobError> {
        let mut states = files(&self.folder, &["state"])?.into_iter().map(|it| load::<State>(&it));
        states.try_fold(false, |any, state| Ok(any || state?.is_cumulative))
    }

    /// Forgets how far the steps have come.
    pub fn end_run(&self) -> Result<(), JobError> {
        // The plans go last, so that no state is left without its own.
        OF_A_RUN.iter().try_for_each(|kind| self.remove(&[kind]))
    }

    /// Forgets that, and what the targets were last brought up to. Let go of the bookmarks first.
    pub fn clear(&self) -> Result<(), JobError> {
        self.end_run().and_then(|()| self.remove(&[TRACKED, "bookmarks"]))
    }

    fn remove(&self, kinds: &[&str]) -> Result<(), JobError> {
        files(&self.folder, kinds)?
            .iter()
            .try_for_each(|file| fs::remove_file(file).map_err(JobError::io(file)))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if files(&self.folder, &["state", TRACKED, "bookmarks"]).is_ok_and(|files| files.is_empty())
        {
            fs::remove_dir_all(&self.folder).ok();
        }
    }
}

impl Kept {
    fn of(folder: &Path) -> Result<Self, JobError> {
        let bookmarks =
            files(folder, &["bookmarks"])?.into_iter().map(|file| load::<Vec<_>>(&file));
        let Cover { script, saved, .. } = load(&folder.join(COVER))?;
        Ok(Self {
            job: folder.file_name().unwrap_or_default().to_string_lossy().into(),
            script,
            saved,
            is_unfinished: !files(folder, &["state"])?.is_empty(),
            bookmarks: bookmarks.collect::<Result<Vec<_>, _>>()?.concat(),
        })
    }
}

impl Page {
    pub(crate) fn file(&self, kind: &str) -> PathBuf {
        self.0.with_extension(kind)
    }

    pub(crate) fn state(&self) -> Result<State, JobError> {
        load(&self.file("state"))
    }

    pub(crate) fn set_state(&self, state: &State) -> Result<(), JobError> {
        store(&self.file("state"), state)
    }

    /// Whether an earlier run has begun to write.
    pub fn has_written(&self) -> Result<bool, JobError> {
        let tracked = self.file(TRACKED);
        Ok(self.file("state").exists() || tracked.exists() && Tracked::has_written(&tracked)?)
    }

    /// Makes [`Self::has_written`] hold from now on.
    pub fn begin(&self) -> Result<(), JobError> {
        self.set_state(&self.state()?)
    }

    /// What the step did, if an earlier run has finished it.
    pub fn finished(&self) -> Result<Option<Counts>, JobError> {
        self.state().map(|state| (state.phase == Phase::Done).then_some(state.counts))
    }

    pub fn finish(&self, counts: Counts) -> Result<(), JobError> {
        self.set_state(&State { phase: Phase::Done, counts, ..self.state()? })
    }

    /// A name for an input of this step that no other journal has, on this machine or another.
    pub(crate) fn bookmark(&self, input: usize, source: Name) -> Result<String, JobError> {
        let (file, suffix) = (self.file("bookmarks"), format!("_{input}"));
        let mut all: Vec<(Name, String)> = load(&file)?;
        if let Some((_, name)) =
            all.iter().find(|(own, name)| *own == source && name.ends_with(&suffix))
        {
            return Ok(name.clone());
        }
        let name = format!("notaql_job_{:012x}{suffix}", fastrand::u64(..) >> 16);
        all.push((source, name.clone()));
        store(&file, &all).map(|()| name)
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, JobError> {
    let paths = fs::read_dir(folder)
        .and_then(|all| all.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    match paths {
        Err(error) if error.kind() == NotFound => Ok(Vec::new()),
        paths => paths.map_err(JobError::io(folder)),
    }
}

fn files(folder: &Path, kinds: &[&str]) -> Result<Vec<PathBuf>, JobError> {
    let is_wanted =
        |path: &PathBuf| path.extension().is_some_and(|it| kinds.iter().any(|kind| it == *kind));
    Ok(entries(folder)?.into_iter().filter(is_wanted).collect())
}

fn load<T: DeserializeOwned + Default>(path: &Path) -> Result<T, JobError> {
    match fs::read(path).and_then(|text| Ok(serde_json::from_slice(&text)?)) {
        Err(error) if error.kind() == NotFound => Ok(T::default()),
        loaded => loaded.map_err(JobError::io(path)),
    }
}

fn store(path: &Path, value: &impl Serialize) -> Result<(), JobError> {
    let write = || {
        let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        draft.write_all(&serde_json::to_vec(value)?)?;
        draft.as_file().sync_all()?;
        replace(path, &draft.into_temp_path().keep()?)
    };
    write().map_err(JobError::io(path))
}

/// After a crash, `path` is the old file or the draft, which must have been synced.
pub(crate) fn replace(path: &Path, draft: &Path) -> io::Result<()> {
    fs::rename(draft, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
