//! Carries out tasks: it reads the target's records, merges here, and writes each back only if it
//! has not changed meanwhile. So every store merges alike, and no one else's write is overwritten.

use std::{collections::HashSet, ops::AddAssign, sync::Arc, time::Duration};

use notaql_language::{Edit, Repeat};
use notaql_model::{Key, Name, Object, Value, json};
use notaql_runtime::Relation;
use notaql_source::{Outcome, Swap, Target};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{
    JobError,
    task::{Action, Task},
};

/// How many batches are under way at once.
pub(crate) const LANES: usize = 4;
/// How often a record that others keep changing is tried.
const ATTEMPTS: u64 = 40;
const SAMPLES: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// All that were dealt with. A file, or a merge inside its server, tells no more than this.
    pub records: u64,
    pub created: u64,
    pub changed: u64,
    pub unchanged: u64,
    pub deleted: u64,
    pub rejected: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    /// As JSON.
    pub key: String,
    pub cause: String,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub before: Option<Object>,
    pub after: Option<Object>,
}

#[derive(Debug, Default)]
pub struct Written {
    pub counts: Counts,
    /// Of a dry run.
    pub samples: Vec<Sample>,
    pub is_in_server: bool,
    pub passes: u64,
    /// Whether `REPEAT` has cause to go on.
    pub has_moved: bool,
    /// Of one batch, with their keys.
    pub rejections: Vec<(Value, Rejection)>,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.records += more.records;
        self.created += more.created;
        self.changed += more.changed;
        self.unchanged += more.unchanged;
        self.deleted += more.deleted;
        self.rejected += more.rejected;
    }
}

impl Written {
    pub fn of(counts: Counts) -> Self {
        Self { counts, ..Self::default() }
    }

    /// Leaves out the rejections, which are reported as they come.
    pub(crate) fn add(&mut self, more: Self) {
        self.counts += more.counts;
        self.has_moved |= more.has_moved;
        more.samples.into_iter().for_each(|sample| self.sample(sample));
    }

    /// Keeps the first few.
    pub fn sample(&mut self, sample: Sample) {
        self.samples.extend((self.samples.len() < SAMPLES).then_some(sample));
    }

    fn reject(&mut self, key: &Value, cause: String) {
        let mut text = Vec::new();
        json::write(key, &mut text);
        self.counts.rejected += 1;
        self.rejections
            .push((key.clone(), Rejection { key: String::from_utf8_lossy(&text).into(), cause }));
    }
}

#[derive(Clone)]
pub(crate) struct Writer {
    pub target: Arc<dyn Target>,
    pub key: Vec<Name>,
    pub relation: Arc<Relation>,
    /// Reads the target as a migration's input does, if that is another way.
    pub as_input: Option<Arc<dyn Target>>,
    /// The target has just been created, so a record is not looked for before it is written.
    pub is_new: bool,
    pub is_dry: bool,
    /// The target is the application's now, so what that has changed or deleted stays so.
    pub gives_way: bool,
}

/// Is told of migrations before they are written, as tasks that are harmless to repeat.
pub(crate) type Intend<'a> = &'a (dyn Fn(&[Task]) -> Result<(), JobError> + Sync);

impl Writer {
    /// The script's record as an edit, with its key under the target's names.
    pub fn edit(&self, record: Object) -> Edit {
        let transformation = self.relation.transformation();
        let mut edit = Edit::of(record, transformation.redis_output().is_some());
        let name = transformation
            .key
            .as_ref()
            .map(|key| &key.name)
            .filter(|name| !self.key.contains(name));
        match (name.and_then(|name| edit.record.remove(name)), &self.key[..]) {
            (Some(key), [only]) => edit.record.insert(only.clone(), key),
            (Some(Value::Object(parts)), _) => {
                parts.iter().for_each(|(name, part)| edit.record.insert(name.clone(), part.clone()))
            }
            _ => {}
        }
        edit
    }

    pub fn key_of(&self, record: &Object) -> Option<Value> {
        let is_named_alike = self
            .relation
            .transformation()
            .key
            .as_ref()
            .is_none_or(|key| self.key.contains(&key.name));
        if is_named_alike {
            record.key(&self.key)
        } else {
            self.edit(record.clone()).record.key(&self.key)
        }
    }

    pub fn task(&self, record: Object, action: impl FnOnce(Object) -> Action) -> Task {
        match self.key_of(&record) {
            Some(key) => Task { key, action: action(record) },
            None => {
                let cause = format!("it lacks a part of the key, which is {}", self.key.join(", "));
                Task { key: record.into(), action: Action::Reject(cause) }
            }
        }
    }

    pub async fn write(
        &self,
        mut tasks: Vec<Task>,
        intend: Intend<'_>,
    ) -> Result<Written, JobError> {
        let mut written = Written::of(Counts { records: tasks.len() as u64, ..Counts::default() });
        while !tasks.is_empty() {
            // A script without a key mapping can give a table's key twice.
            let mut seen = HashSet::new();
            let mut round =
                Vec::from_iter(tasks.extract_if(.., |task| seen.insert(Key(task.key.clone()))));
            for attempt in 0..ATTEMPTS {
                round =
                    self.attempt(round, attempt == 0 && self.is_new, &mut written, intend).await?;
                if round.is_empty() {
                    break;
                }
                sleep(Duration::from_micros(fastrand::u64(..=attempt * 1000))).await;
            }
            let cause =
                format!("conflict: someone else changed it during each of {ATTEMPTS} attempts");
            round.iter().for_each(|task| written.reject(&task.key, cause.clone()));
        }
        Ok(written)
    }

    /// Gives the tasks that met a conflict.
    async fn attempt(
        &self,
        tasks: Vec<Task>,
        is_blind: bool,
        written: &mut Written,
        intend: Intend<'_>,
    ) -> Result<Vec<Task>, JobError> {
        let keys = Vec::from_iter(tasks.iter().map(|task| task.key.clone()));
        let is_blind = is_blind
            && tasks.iter().all(|task| matches!(task.action, Action::Merge { old: None, .. }));
        let held =
            if is_blind { vec![Ok(None); keys.len()] } else { self.target.fetch(&keys).await? };
        // Read second, so that an unchanged version vouches for it too.
        let inputs = match &self.as_input {
            Some(input) => input.fetch(&keys).await?,
            None => held.clone(),
        };
        let (mut sent, mut swaps, mut intents) = (Vec::new(), Vec::new(), Vec::new());
        for ((task, held), input) in tasks.into_iter().zip(held).zip(inputs) {
            match held.and_then(|held| self.decide(&task, held, input, &mut intents)) {
                Err(cause) => written.reject(&task.key, cause),
                Ok(None) => written.counts.unchanged += 1,
                Ok(Some(swap)) => {
                    swaps.push(swap);
                    sent.push(task);
                }
            }
        }
        let outcomes = if self.is_dry || swaps.is_empty() {
            vec![Outcome::Done; swaps.len()]
        } else {
            intend(&intents)?;
            self.target.swap(&swaps).await?
        };
        let mut conflicts = Vec::new();
        for ((task, swap), outcome) in sent.into_iter().zip(swaps).zip(outcomes) {
            match outcome {
                Outcome::Done => self.count(swap, written),
                Outcome::Conflict => conflicts.push(task),
                Outcome::Rejected(cause) => written.reject(&task.key, cause),
            }
        }
        Ok(conflicts)
    }

    fn count(&self, Swap { old, new, .. }: Swap, written: &mut Written) {
        let before = old.map(|old| old.record);
        *match (&before, &new) {
            (None, _) => &mut written.counts.created,
            (_, None) => &mut written.counts.deleted,
            _ => &mut written.counts.changed,
        } += 1;
        if let Some((repeat, _)) = &self.relation.transformation().repeat {
            written.has_moved |= has_moved(repeat, before.as_ref(), new.as_ref());
        }
        if self.is_dry {
            written.sample(Sample { before, after: new });
        }
    }
}

/// Whether this change of a record calls for another pass.
pub fn has_moved(repeat: &Repeat, before: Option<&Object>, after: Option<&Object>) -> bool {
    let Repeat::UntilSettled { attribute, percent } = repeat else { return true };
    // It may be a hash's field, a family's column, or a part of an object.
    fn find<'a>(record: &'a Object, name: &str) -> Option<&'a Value> {
        record
            .get(name)
            .or_else(|| record.iter().find_map(|(_, inner)| find(inner.as_object()?, name)))
    }
    let [before, after] = [before, after].map(|record| find(record?, attribute));
    match [before, after].map(|value| Some(value?.as_number()?.to_f64())) {
        [Some(before), Some(after)] => (after - before).abs() > before.abs() * percent / 100.0,
        _ => before != after,
    }
}
