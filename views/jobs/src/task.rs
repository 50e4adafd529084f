//! What is to become of one record of a target.

use notaql_model::{Object, Value, object};

use crate::frames::{number, packed, unpacked};

/// A batch ends with the first of these.
const BATCH_TASKS: usize = 500;
const BATCH_BYTES: usize = 2 << 20;

/// The records are the script's, with their [notes](notaql_language::Edit).
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub key: Value,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    /// Takes out what `old` wrote and `new` does not, and merges `new`. It is harmless to repeat.
    Merge { old: Option<Object>, new: Option<Object> },
    /// Merges the record if the target's has this [`crate::fingerprint`], or with none is absent.
    Guarded { record: Object, expected: Option<u64> },
    /// Runs the script on the target's record as it is then. It must not be repeated.
    Migrate,
    /// The script's record has no key that the target could use.
    Reject(String),
}

impl Task {
    pub fn footprint(&self) -> usize {
        let records = match &self.action {
            Action::Merge { old, new } => old.iter().chain(new).map(Object::footprint).sum(),
            Action::Guarded { record, .. } => record.footprint(),
            Action::Migrate | Action::Reject(_) => 0,
        };
        self.key.footprint() + records
    }

    /// A merge's `old` is left out, as no plan has one.
    pub fn to_value(&self) -> Value {
        let mut stored = object! { "key" => self.key.clone() };
        match &self.action {
            Action::Merge { new, .. } => {
                stored.insert("merge", new.as_ref().map_or(Value::Null, packed))
            }
            Action::Guarded { record, expected } => {
                stored.insert("guarded", packed(record));
                stored
                    .insert("expected", expected.map_or(Value::Null, |it| it.cast_signed().into()));
            }
            Action::Migrate => {}
            Action::Reject(cause) => stored.insert("reject", cause.as_str()),
        }
        stored.into()
    }

    pub fn from_value(stored: &Value) -> Option<Self> {
        let stored = stored.as_object()?;
        let action = match stored.entries().get(1).map(|(name, value)| (name.as_str(), value)) {
            Some(("merge", record)) => Action::Merge { old: None, new: unpacked(record) },
            Some(("guarded", record)) => {
                Action::Guarded { record: unpacked(record)?, expected: number(stored, "expected") }
            }
            Some((_, cause)) => Action::Reject(cause.as_str()?.into()),
            None => Action::Migrate,
        };
        Some(Self { key: stored.get("key")?.clone(), action })
    }
}

/// Cuts tasks into batches.
#[derive(Default)]
pub(crate) struct Batcher {
    tasks: Vec<Task>,
    bytes: usize,
}

impl Batcher {
    /// Gives the batches that these fill.
    pub fn extend(&mut self, tasks: impl IntoIterator<Item = Task>) -> Vec<Vec<Task>> {
        let mut full = Vec::new();
        for task in tasks {
            self.bytes += self.tasks.push_mut(task).footprint();
            if self.tasks.len() >= BATCH_TASKS || self.bytes >= BATCH_BYTES {
                full.push(std::mem::take(self).tasks);
            }
        }
        full
    }

    pub fn rest(self) -> Option<Vec<Task>> {
        Some(self.tasks).filter(|tasks| !tasks.is_empty())
    }
}
