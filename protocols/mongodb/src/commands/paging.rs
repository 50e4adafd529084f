//! A cursor's first batch, `getMore` and `killCursors`.

use notaql_model::{Rejection, Value, object};
use notaql_mongodb_query::code::{self, reject, rejection};

use super::{Arguments, Context, Outcome};
use crate::{
    access::FIND,
    cursors::{Cursor, Idle, Origin},
    reply::{Reply, is_success},
};

impl Context<'_, '_> {
    pub(super) async fn first_batch(
        &mut self,
        mut cursor: Cursor,
        origin: Origin,
        size: u64,
        is_last: bool,
    ) -> Outcome {
        let namespace = origin.namespace.clone();
        let batch = cursor.first_batch(size, self.link.as_deref_mut()).await;
        // A batch of none asks for a cursor and nothing else.
        let id = if batch.is_err() || is_last || size > 0 && cursor.is_exhausted() {
            cursor.close(self.link.as_deref_mut()).await;
            None
        } else {
            // Many clients want no more than this, so nothing is read ahead yet.
            Some(self.cursors.open(origin, cursor.rest())?)
        };
        Ok(batch?.into_reply(id, &namespace))
    }

    pub(super) async fn page(&mut self) -> Outcome {
        match self.request.name {
            "getMore" => self.get_more().await,
            _ => self.kill_cursors().await,
        }
    }

    async fn get_more(&mut self) -> Outcome {
        let arguments = Arguments::limited_to(&["collection", "batchSize"], self.request)?;
        let id = arguments.required("getMore", "a long", cursor_id)?;
        let collection = arguments.required("collection", "a string", Value::as_str)?;
        let size = arguments.count("batchSize")?.filter(|size| *size > 0).unwrap_or(u64::MAX);
        let asker = self.origin(collection, &arguments);
        let (idle, lease) =
            self.cursors.lease(id, |origin| self.check_sequel(id, origin, &asker))?;
        let mut cursor = match idle {
            Idle::Watching(watch) => {
                return super::watch::get_more(watch, lease, size, &arguments).await;
            }
            Idle::Resting(cursor) => *cursor,
            Idle::ReadingAhead(task) => {
                task.await.map_err(|_| rejection(code::CURSOR_KILLED, "the read was abandoned"))?
            }
        };
        let batch = cursor.next_batch(size, self.link.as_deref_mut()).await;
        let id = match &batch {
            Ok(batch) if !cursor.is_exhausted() => {
                Some(lease.release(cursor.read_ahead(batch, size))?)
            }
            _ => {
                cursor.close(self.link.as_deref_mut()).await;
                None
            }
        };
        Ok(batch?.into_reply(id, &asker.namespace))
    }

    /// A cursor goes on for the user and session that opened it, while their rights last.
    fn check_sequel(&self, id: i64, origin: &Origin, asker: &Origin) -> Result<(), Rejection> {
        let (code, fault) = if origin.user != asker.user {
            (code::UNAUTHORIZED, "was not created by the authenticated user")
        } else if origin.namespace != asker.namespace {
            (code::UNAUTHORIZED, "belongs to another namespace")
        } else if origin.session != asker.session {
            let code = match (&origin.session, &asker.session) {
                (None, _) => 50736,
                (_, None) => 50737,
                _ => 50738,
            };
            (code, "was not created in this session")
        } else {
            return origin.reads.iter().try_for_each(|it| self.require_any(&[FIND], it));
        };
        reject(code, format!("cursor id {id} {fault}"))
    }

    async fn kill_cursors(&mut self) -> Outcome {
        let arguments = Arguments::of(self.request)?;
        let ids: Vec<_> = arguments.required("cursors", "an array of longs", |ids| {
            ids.as_array()?.iter().map(cursor_id).collect()
        })?;
        let may_kill = |origin: &Origin| {
            origin.user.as_ref() == self.rights.user()
                || self.rights.allow_killing_others_cursors(&origin.namespace)
        };
        if !ids.iter().filter_map(|id| self.cursors.origin(*id)).all(|origin| may_kill(&origin)) {
            return self.deny();
        }
        let (ours, others): (Vec<_>, _) = ids.into_iter().partition(|id| self.cursors.holds(*id));
        for cursor in ours.iter().filter_map(|id| self.cursors.kill(*id)) {
            cursor.close(self.link.as_deref_mut()).await;
        }

        let list = |ids: Vec<i64>| ids.into_iter().map(Value::from).collect::<Value>();
        let mut reply = match &mut self.link {
            Some(link) if !others.is_empty() => {
                let Arguments(mut command) = arguments;
                command.insert("cursors", list(others));
                link.ask(&command, &[]).await?
            }
            _ => object! {
                "cursorsKilled" => Vec::new(), "cursorsNotFound" => list(others),
                "cursorsAlive" => Vec::new(), "cursorsUnknown" => Vec::new(), "ok" => 1.0,
            },
        };
        if is_success(&reply) {
            let theirs = reply.get("cursorsKilled").and_then(Value::as_array).unwrap_or_default();
            let killed = ours.into_iter().chain(theirs.iter().filter_map(cursor_id)).collect();
            reply.insert("cursorsKilled", list(killed));
        }
        Reply::of(&reply)
    }
}

fn cursor_id(value: &Value) -> Option<i64> {
    match value {
        Value::Int64(id) => Some(*id),
        _ => None,
    }
}
