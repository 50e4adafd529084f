//! From the path in a script to a file, within what the source allows.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, ErrorKind},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use cap_std::{ambient_authority, fs::Dir};

use super::{
    Fault,
    output::{Draft, Output},
};

/// The path of standard input and output.
pub const STANDARD: &str = "-";

pub enum Access {
    Beneath(PathBuf),
    Anywhere(Spools),
}

impl Access {
    pub fn anywhere() -> Self {
        Self::Anywhere(Spools::default())
    }

    /// A source's folder. The user's own paths have none.
    pub fn folder(&self) -> Result<Option<Dir>, Fault> {
        match self {
            Self::Beneath(root) => open_folder(root, ".").map(Some),
            Self::Anywhere(_) => Ok(None),
        }
    }

    /// A regular file with the path's content.
    pub fn open(&self, path: &str) -> Result<Arc<File>, Fault> {
        match self {
            Self::Beneath(root) => {
                let folder = open_folder(root, path)?;
                // Asked first, since opening a pipe waits for a writer.
                if !folder.metadata(path).map_err(explain_escape)?.is_file() {
                    return Err(not_a_file());
                }
                Ok(folder.open(path).map_err(explain_escape)?.into_std().into())
            }
            Self::Anywhere(spools) if path == STANDARD => {
                let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
                spools.copy_of(&input.metadata()?, || Ok(input))
            }
            Self::Anywhere(spools) => match fs::metadata(path)? {
                found if found.is_file() => Ok(File::open(path)?.into()),
                found if found.is_dir() => Err(not_a_file()),
                pipe => spools.copy_of(&pipe, || File::open(path)),
            },
        }
    }

    pub fn create(&self, path: &str) -> Result<(Output, Option<Draft>), Fault> {
        match self {
            Self::Beneath(root) => {
                let folder = open_folder(root, path)?;
                let target = resolve(path.as_ref(), |path| folder.canonicalize(path));
                Output::replacing(root.join(target.map_err(explain_escape)?))
            }
            Self::Anywhere(_) if [STANDARD, "/dev/stdout"].contains(&path) => {
                Ok((Output::Stream(Box::new(io::stdout())), None))
            }
            Self::Anywhere(_) => match fs::metadata(path) {
                Ok(found) if !found.is_file() => {
                    Ok((Output::Stream(Box::new(File::options().write(true).open(path)?)), None))
                }
                _ => Output::replacing(resolve(path.as_ref(), Path::canonicalize)?),
            },
        }
    }
}

fn open_folder(root: &Path, path: &str) -> Result<Dir, Fault> {
    if path == STANDARD {
        return Err(Fault::Refused("`-` is for `notaql execute` without a source".into()));
    }
    Dir::open_ambient_dir(root, ambient_authority())
        .map_err(|error| Fault::Refused(format!("the source's folder does not open: {error}")))
}

/// Follows the links in a path whose last part need not exist.
fn resolve(path: &Path, follow: impl Fn(&Path) -> io::Result<PathBuf>) -> io::Result<PathBuf> {
    match (follow(path), path.parent(), path.file_name()) {
        (Err(error), Some(parent), Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(follow(&Path::new(".").join(parent))?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

/// `cap_std` denies an escape with an error that does not come from the system.
fn explain_escape(error: io::Error) -> Fault {
    if error.kind() == ErrorKind::PermissionDenied && error.raw_os_error().is_none() {
        Fault::Refused(
            "a path, and any link on it, must be relative and stay in the source's folder".into(),
        )
    } else {
        error.into()
    }
}

pub fn not_a_file() -> Fault {
    Fault::Refused("it is not a regular file".into())
}

/// Copies of what can be read only once, by device and inode.
#[derive(Default)]
pub struct Spools(Mutex<HashMap<(u64, u64), Arc<Spool>>>);

/// A failure is kept too: a second try would find only the rest of the stream.
type Spool = OnceLock<Result<Arc<File>, String>>;

impl Spools {
    fn copy_of(
        &self,
        stream: &fs::Metadata,
        open: impl FnOnce() -> io::Result<File>,
    ) -> Result<Arc<File>, Fault> {
        let spool = {
            let mut spools = crate::lock(&self.0);
            spools.entry((stream.dev(), stream.ino())).or_default().clone()
        };
        let copy = || {
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut open()?, &mut copy).map(|_| Arc::new(copy))
        };
        let copied = spool.get_or_init(|| copy().map_err(|error| error.to_string()));
        copied.clone().map_err(Fault::Refused)
    }
}
