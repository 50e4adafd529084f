//! The listener's open cursors. Any of its connections may go on with one.

mod batch;
mod cursor;
mod watch;

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use notaql_listener::{Current, Limits};
use notaql_model::{Name, Rejection, Value, location::Namespace};
use notaql_mongodb_query::code::{self, reject};
use tokio::time::{Instant, sleep};

pub use self::{
    batch::Batch,
    cursor::{Allowance, Cursor, Idle},
    watch::Watch,
};
use crate::access::Resource;

/// A drain does not wait for a cursor that has been idle for this long.
const ABANDONED: Duration = Duration::from_secs(2);
const DRAIN_POLL: Duration = Duration::from_millis(50);
/// A cursor with `noCursorTimeout` still ends with its session.
pub const SESSION_IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Cursors {
    slots: Mutex<HashMap<i64, Slot>>,
    limits: Current<Limits>,
}

/// Who opened a cursor, and on what.
pub struct Origin {
    pub namespace: Namespace,
    /// The `lsid`.
    pub session: Option<Value>,
    pub user: Option<Name>,
    pub reads: Vec<Resource>,
    /// Set by `noCursorTimeout`.
    pub outlasts_idling: bool,
    /// A change stream, which a drain does not wait for.
    pub is_endless: bool,
}

struct Slot {
    origin: Arc<Origin>,
    /// Absent while a request has it.
    idle: Option<(Idle, Instant)>,
}

/// The right to put a cursor back. Dropping it closes the cursor.
pub struct Lease<'a> {
    cursors: &'a Cursors,
    id: i64,
}

impl Cursors {
    pub fn new(limits: Current<Limits>) -> Self {
        Self { slots: Mutex::default(), limits }
    }

    pub fn holds(&self, id: i64) -> bool {
        self.slots().contains_key(&id)
    }

    /// Keeps a cursor, under an id that cannot be guessed and is all but sure not to be the upstream's.
    pub fn open(&self, origin: Origin, cursor: Idle) -> Result<i64, Rejection> {
        let (mut slots, limit) = (self.slots(), self.limits.get().cursors);
        if slots.len() >= limit {
            let message =
                format!("{limit} cursors are open on views, which is the listener's `cursors`");
            return reject(code::OPERATION_FAILED, message);
        }
        let id = loop {
            let id = (RandomState::new().hash_one(()) >> 1).cast_signed();
            if id != 0 && !slots.contains_key(&id) {
                break id;
            }
        };
        slots.insert(id, Slot { origin: origin.into(), idle: Some((cursor, Instant::now())) });
        Ok(id)
    }

    pub fn origin(&self, id: i64) -> Option<Arc<Origin>> {
        self.slots().get(&id).map(|slot| slot.origin.clone())
    }

    /// Takes a cursor out for a `getMore`, if its origin passes the `check`.
    pub fn lease(
        &self,
        id: i64,
        check: impl FnOnce(&Origin) -> Result<(), Rejection>,
    ) -> Result<(Idle, Lease<'_>), Rejection> {
        let mut slots = self.slots();
        let Some(slot) = slots.get_mut(&id) else {
            return reject(code::CURSOR_NOT_FOUND, format!("cursor id {id} not found"));
        };
        check(&slot.origin)?;
        match slot.idle.take() {
            Some((cursor, _)) => Ok((cursor, Lease { cursors: self, id })),
            None => reject(code::CURSOR_IN_USE, format!("cursor id {id} is already in use")),
        }
    }

    /// Forgets a cursor, and gives it unless a request has it.
    pub fn kill(&self, id: i64) -> Option<Idle> {
        self.slots().remove(&id)?.idle.map(|(cursor, _)| cursor)
    }

    pub fn expire(&self, now: Instant) {
        let usual = self.limits.get().cursor_idle();
        self.slots().retain(|_, slot| {
            let limit =
                if slot.origin.outlasts_idling { usual.max(SESSION_IDLE_LIMIT) } else { usual };
            slot.is_used_within(limit, now)
        });
    }

    /// Waits until the cursors that are open now are closed or abandoned.
    pub async fn read_out(&self) {
        let open = Vec::from_iter(
            self.slots().iter().filter(|(_, it)| !it.origin.is_endless).map(|(id, _)| *id),
        );
        let is_read = |id| {
            self.slots().get(id).is_some_and(|it| it.is_used_within(ABANDONED, Instant::now()))
        };
        while open.iter().any(is_read) {
            sleep(DRAIN_POLL).await;
        }
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<i64, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Slot {
    fn is_used_within(&self, time: Duration, now: Instant) -> bool {
        self.idle.as_ref().is_none_or(|(_, since)| now < *since + time)
    }
}

impl Lease<'_> {
    /// Puts the cursor back, unless it was killed meanwhile.
    pub fn release(self, cursor: Idle) -> Result<i64, Rejection> {
        let id = self.id;
        match self.cursors.slots().get_mut(&id) {
            Some(slot) => slot.idle = Some((cursor, Instant::now())),
            None => return reject(code::CURSOR_KILLED, format!("cursor id {id} was killed")),
        }
        std::mem::forget(self);
        Ok(id)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.cursors.kill(self.id);
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};

    use super::*;
    use crate::physical::Errands;

    const IDLE_LIMIT: Duration = Duration::from_secs(600);

    fn cursors() -> Cursors {
        Cursors::new(Current::new(Limits::of(crate::LIMITS)))
    }

    fn open(cursors: &Cursors) -> i64 {
        let namespace = Namespace { db: "a".into(), collection: "b".into() };
        let origin = Origin {
            namespace,
            session: None,
            user: None,
            reads: Vec::new(),
            outlasts_idling: false,
            is_endless: false,
        };
        let cursor =
            Cursor::new(stream::pending().boxed(), Allowance::default(), Errands::default());
        cursors.open(origin, cursor.rest()).unwrap()
    }

    #[test]
    fn idle_cursors_expire_but_not_one_in_use() {
        let cursors = cursors();
        let (idle, busy) = (open(&cursors), open(&cursors));
        let (cursor, lease) = cursors.lease(busy, |_| Ok(())).unwrap();
        assert_eq!(cursors.lease(busy, |_| Ok(())).err().unwrap().code, code::CURSOR_IN_USE);
        cursors.expire(Instant::now() + IDLE_LIMIT / 2);
        assert!(cursors.holds(idle));
        cursors.expire(Instant::now() + IDLE_LIMIT);
        assert!(!cursors.holds(idle));
        assert_eq!(lease.release(cursor), Ok(busy));
        assert!(cursors.holds(busy));
    }

    #[test]
    fn a_cursor_that_is_killed_or_abandoned_while_in_use_is_gone() {
        let cursors = cursors();
        let (killed, abandoned) = (open(&cursors), open(&cursors));
        let (cursor, lease) = cursors.lease(killed, |_| Ok(())).unwrap();
        assert!(cursors.kill(killed).is_none());
        assert_eq!(lease.release(cursor).unwrap_err().code, code::CURSOR_KILLED);
        drop(cursors.lease(abandoned, |_| Ok(())));
        assert!(!cursors.holds(killed) && !cursors.holds(abandoned));
    }
}
