//! Files of BSON documents, each followed by its checksum, that are only ever added to.

use std::{
    fs::File,
    io::{self, BufReader, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use notaql_model::{Object, Value, bson};
use xxhash_rust::xxh3::xxh3_64;

use crate::JobError;

const CHECKSUM_BYTES: usize = 8;

pub(crate) struct Frames {
    file: File,
    path: PathBuf,
    pub bytes: u64,
}

/// It ends where a crash has torn the file.
pub(crate) struct Reader {
    file: BufReader<File>,
    path: PathBuf,
    pub whole_bytes: u64,
}

impl Frames {
    pub fn create(path: &Path) -> Result<Self, JobError> {
        Self::open(path)?.append()
    }

    /// An absent file is an empty one.
    pub fn open(path: &Path) -> Result<Reader, JobError> {
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
        Ok(Reader {
            file: BufReader::new(file.map_err(JobError::io(path))?),
            path: path.into(),
            whole_bytes: 0,
        })
    }

    pub fn push(&mut self, frame: &Object) -> Result<(), JobError> {
        let mut bytes = Vec::new();
        bson::encode(frame, &mut bytes)
            .map_err(io::Error::other)
            .map_err(JobError::io(&self.path))?;
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        self.bytes += bytes.len() as u64;
        self.file.write_all(&bytes).map_err(JobError::io(&self.path))
    }

    pub fn sync(&self) -> Result<(), JobError> {
        self.file.sync_data().map_err(JobError::io(&self.path))
    }
}

impl Reader {
    pub fn next(&mut self) -> Result<Option<Object>, JobError> {
        self.read().map_err(JobError::io(&self.path))
    }

    fn read(&mut self) -> io::Result<Option<Object>> {
        let mut bytes = Vec::new();
        (&mut self.file).take(4).read_to_end(&mut bytes)?;
        let Some(length) = bytes.first_chunk().map(|it| u64::from(u32::from_le_bytes(*it))) else {
            return Ok(None);
        };
        (&mut self.file).take(length + CHECKSUM_BYTES as u64 - 4).read_to_end(&mut bytes)?;
        let checksum = bytes.split_off(bytes.len().saturating_sub(CHECKSUM_BYTES));
        if checksum != xxh3_64(&bytes).to_le_bytes() {
            return Ok(None);
        }
        self.whole_bytes += (bytes.len() + CHECKSUM_BYTES) as u64;
        bson::decode(bytes.into()).map(Some).map_err(io::Error::other)
    }

    /// Goes on after the last frame that was read.
    pub fn append(self) -> Result<Frames, JobError> {
        let file = self.file.into_inner();
        file.set_len(self.whole_bytes).map_err(JobError::io(&self.path))?;
        Ok(Frames { file, path: self.path, bytes: self.whole_bytes })
    }
}

/// A record with its aliases.
pub(crate) fn packed(record: &Object) -> Value {
    vec![record.clone().into(), record.alias_tree().into()].into()
}

pub(crate) fn unpacked(value: &Value) -> Option<Object> {
    let [Value::Object(record), Value::Object(aliases)] = value.as_array()? else { return None };
    Some(record.clone().with_alias_tree(aliases))
}

pub(crate) fn list<'a>(frame: &'a Object, name: &str) -> &'a [Value] {
    frame.get(name).and_then(Value::as_array).unwrap_or_default()
}

pub(crate) fn number(frame: &Object, name: &str) -> Option<u64> {
    frame.get(name)?.as_i64().map(i64::cast_unsigned)
}
