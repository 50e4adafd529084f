//! The inputs that a target was last brought up to, as a log of their changes.
//!
//! Changes are logged before their effects are written. So after a crash, the log says all that the
//! target can hold, even of records that the sources have since lost.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use notaql_model::{Object, Ordered, Value, object};
use notaql_runtime::live::Entry;

use crate::{
    JobError,
    frames::{Frames, Reader, list, number, packed, unpacked},
    journal::replace,
};

const ENTRIES_PER_FRAME: usize = 1000;
/// It is compacted once it has grown by this much, and to twice its size.
const SLACK_BYTES: u64 = 16 << 20;

pub(crate) enum Event {
    Changes {
        input: usize,
        entries: Vec<Entry>,
        position: Option<String>,
    },
    /// The effects of the changes so far are about to be written.
    Writing,
    /// They are, but for those on these keys.
    Written {
        except: Vec<Value>,
    },
}

pub(crate) struct Tracked {
    path: PathBuf,
    signature: u64,
    frames: Frames,
    /// Its size when it was last compacted, or after its first load.
    settled_bytes: u64,
}

impl Tracked {
    /// Replays it if it has this signature. Says whether there was one with another.
    pub fn open(
        path: PathBuf,
        signature: u64,
        mut replay: impl FnMut(Event) -> Result<(), JobError>,
    ) -> Result<(Self, bool), JobError> {
        let mut reader = Frames::open(&path)?;
        let head = reader.next()?;
        if head.as_ref().and_then(|head| number(head, "signature")) != Some(signature) {
            let frames = begin(&path, signature)?;
            return Ok((Self { path, signature, frames, settled_bytes: 0 }, head.is_some()));
        }
        let mut settled_bytes = 0;
        while let Some(event) = next(&mut reader)? {
            if settled_bytes == 0 && matches!(event, Event::Written { .. }) {
                settled_bytes = reader.whole_bytes;
            }
            replay(event)?;
        }
        Ok((Self { path, signature, frames: reader.append()?, settled_bytes }, false))
    }

    pub fn has_written(path: &Path) -> Result<bool, JobError> {
        let mut reader = Frames::open(path)?;
        reader.next()?;
        while let Some(event) = next(&mut reader)? {
            if !matches!(event, Event::Changes { .. }) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes the next run a full one.
    pub fn discard(path: &Path) -> Result<(), JobError> {
        fs::remove_file(path).map_err(JobError::io(path))
    }

    pub fn changes(
        &mut self,
        input: usize,
        entries: &[Entry],
        position: Option<&str>,
    ) -> Result<(), JobError> {
        push_changes(&mut self.frames, input, entries, position)
    }

    pub fn writing(&mut self) -> Result<(), JobError> {
        self.frames.push(&object! { "writing" => true }).and_then(|()| self.sync())
    }

    pub fn sync(&self) -> Result<(), JobError> {
        self.frames.sync()
    }

    pub fn written(&mut self, except: Vec<Value>) -> Result<(), JobError> {
        let is_whole = except.is_empty();
        self.frames.push(&object! { "except" => except })?;
        if self.settled_bytes == 0 {
            self.settled_bytes = self.frames.bytes;
        }
        if is_whole && self.frames.bytes > 2 * self.settled_bytes + SLACK_BYTES {
            self.compact()
        } else {
            Ok(())
        }
    }

    /// Keeps the last of each key.
    fn compact(&mut self) -> Result<(), JobError> {
        let (mut reader, mut inputs) =
            (Frames::open(&self.path)?, BTreeMap::<_, (IndexMap<_, _>, _)>::new());
        reader.next()?;
        while let Some(event) = next(&mut reader)? {
            if let Event::Changes { input, entries, position } = event {
                let (records, last) = inputs.entry(input).or_default();
                records.extend(entries.into_iter().map(|(key, record)| (Ordered(key), record)));
                *last = position;
            }
        }
        let draft = self.path.with_extension("draft");
        let mut frames = begin(&draft, self.signature)?;
        for (input, (records, position)) in inputs {
            let entries = records
                .into_iter()
                .filter(|(_, record)| record.is_some())
                .map(|(key, record)| (key.0, record));
            push_changes(&mut frames, input, &Vec::from_iter(entries), position.as_deref())?;
        }
        frames.push(&object! { "except" => Vec::new() }).and_then(|()| frames.sync())?;
        replace(&self.path, &draft).map_err(JobError::io(&self.path))?;
        (self.settled_bytes, self.frames) = (frames.bytes, frames);
        Ok(())
    }
}

fn begin(path: &Path, signature: u64) -> Result<Frames, JobError> {
    let mut frames = Frames::create(path)?;
    frames.push(&object! { "signature" => signature.cast_signed() }).map(|()| frames)
}

/// Only the last frame has the position, since a crash may keep just some of them.
fn push_changes(
    frames: &mut Frames,
    input: usize,
    entries: &[Entry],
    position: Option<&str>,
) -> Result<(), JobError> {
    let entry = |(key, record): &Entry| {
        Value::from(vec![key.clone(), record.as_ref().map_or(Value::Null, packed)])
    };
    let count = entries.len().div_ceil(ENTRIES_PER_FRAME).max(1);
    let mut parts = entries.chunks(ENTRIES_PER_FRAME);
    (1..=count).try_for_each(|number| {
        frames.push(&object! {
            "input" => input as i64,
            "entries" => parts.next().unwrap_or_default().iter().map(entry).collect::<Value>(),
            "position" => position.filter(|_| number == count).map_or(Value::Null, Value::from),
        })
    })
}

fn next(reader: &mut Reader) -> Result<Option<Event>, JobError> {
    let entry = |entry: &Value| match entry.as_array()? {
        [key, record] => Some((key.detached(), unpacked(record).as_ref().map(Object::detached))),
        _ => None,
    };
    Ok(reader.next()?.map(|frame| match number(&frame, "input") {
        Some(input) => Event::Changes {
            input: input as usize,
            entries: list(&frame, "entries").iter().filter_map(entry).collect(),
            position: frame.get("position").and_then(Value::as_str).map(Into::into),
        },
        None if frame.get("writing").is_some() => Event::Writing,
        None => Event::Written { except: list(&frame, "except").into() },
    }))
}
