//! What a task makes of the record that the target holds.

use notaql_language::{Edit, Mapping, expr::Expr, interpret};
use notaql_model::{
    Object,
    redis::{self, RedisType},
};
use notaql_source::{Fetch, Held, Swap};

use crate::{
    fingerprint,
    task::{Action, Task},
    writer::Writer,
};

impl Writer {
    /// Gives nothing if the record is as it should be.
    pub fn decide(
        &self,
        task: &Task,
        old: Option<Held>,
        input: Fetch,
        intents: &mut Vec<Task>,
    ) -> Result<Option<Swap>, String> {
        let print = || old.as_ref().map(|old| fingerprint(&old.record.clone().into()));
        let (retracted, record) = match &task.action {
            Action::Reject(cause) => return Err(cause.clone()),
            Action::Merge { old, new } => (old.clone(), new.clone()),
            Action::Guarded { record, .. } => (None, Some(record.clone())),
            Action::Migrate => (None, self.migrated(input?.filter(|_| old.is_some()))?),
        };
        let (held, edit) =
            (old.as_ref().map(|old| &old.record), record.clone().map(|it| self.edit(it)));
        if self.gives_way && !self.is_as_written(old.as_ref(), retracted.clone())? {
            return Ok(None);
        }
        if let (Some(held), Some(edit), None) = (held, &edit, &retracted) {
            self.check_fields(task, held, edit)?;
        }
        let new = self.merged(held, retracted.map(|it| self.edit(it)), edit);
        let differs = match &new {
            Some(new) => self.target.differs(old.as_ref(), new)?,
            None => old.is_some(),
        };
        match (&task.action, record) {
            _ if !differs => return Ok(None),
            (Action::Guarded { expected, .. }, _) if *expected != print() => {
                return Err("conflict: someone else has changed it since the script read it, so it must be set by hand".into());
            }
            (Action::Migrate, Some(record)) => {
                intents.push(Task {
                    key: task.key.clone(),
                    action: Action::Guarded { record, expected: print() },
                });
            }
            _ => {}
        }
        Ok(Some(Swap { key: task.key.clone(), old, new }))
    }

    /// Whether the target still holds what the script last wrote under a key.
    fn is_as_written(&self, held: Option<&Held>, written: Option<Object>) -> Result<bool, String> {
        let (Some(held), Some(written)) = (held, written.clone()) else {
            return Ok(held.is_none() && written.is_none());
        };
        let again = self.merged(Some(&held.record), None, Some(self.edit(written)));
        Ok(!self.target.differs(Some(held), &again.unwrap_or_default())?)
    }

    /// Fields cannot be merged into a Redis string, list or set. A migration may move it into one.
    fn check_fields(&self, task: &Task, held: &Object, edit: &Edit) -> Result<(), String> {
        fn reads_value(expr: &Expr) -> bool {
            let inner = || expr.children().into_iter().any(reads_value);
            expr.as_path().map_or_else(inner, |path| path.is(redis::VALUE))
        }
        let transformation = self.relation.transformation();
        let has_fields = transformation.redis_output().is_some_and(|keyspace| {
            matches!(keyspace.value_type, None | Some(RedisType::Hash | RedisType::Json))
        });
        let is_moved = || {
            !matches!(task.action, Action::Merge { .. })
                && transformation.mappings.iter().flat_map(Mapping::expressions).any(reads_value)
        };
        if has_fields && edit.displaces_value(held) && !is_moved() {
            return Err("it holds a value without fields, which the script's would replace".into());
        }
        Ok(())
    }

    fn merged(
        &self,
        held: Option<&Object>,
        retracted: Option<Edit>,
        edit: Option<Edit>,
    ) -> Option<Object> {
        let Some(held) = held else { return edit.map(|edit| edit.record) };
        let mut merged = held.clone();
        if let Some(mut retracted) = retracted {
            retracted.record.retain(|name, _| !self.key.contains(name));
            retracted.retract(&mut merged, edit.as_ref());
            if edit.is_none() && self.target.is_vacant(&merged) {
                return None;
            }
        }
        let mut merged = edit.map_or(merged.clone(), |edit| edit.apply(&merged));
        // The target's spelling of its key stays, be it `1` for `1.0`.
        for (name, part) in self.key.iter().filter_map(|name| Some((name, held.get(name)?))) {
            merged.insert(name.clone(), part.clone());
        }
        Some(merged)
    }

    /// What the script makes of one record, which it may no longer select.
    fn migrated(&self, input: Option<Held>) -> Result<Option<Object>, String> {
        let (script, input) =
            (self.relation.script(), Vec::from_iter(input.map(|held| held.record)));
        let outputs =
            interpret(script, self.relation.transformation(), &vec![input; script.inputs().len()]);
        let mut outputs = outputs.map_err(|fault| fault.to_string())?;
        if outputs.len() > 1 {
            Err("the script makes several records of it".into())
        } else {
            Ok(outputs.pop())
        }
    }
}
