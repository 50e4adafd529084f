//! Carries a query's deadline to the users' functions that it calls.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    time::Instant,
};

use futures::{FutureExt, future::RemoteHandle};
use notaql_language::deadline;

/// Does part of a query in a task of its own. Dropping the handle cancels it.
pub fn spawned<T: Send>(work: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (work, handle) = under_current_deadline(work).remote_handle();
    tokio::spawn(work);
    handle
}

pub(super) fn under_current_deadline<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let due = deadline::current();
    async move { with_deadline(due, pin!(work)).await }
}

/// The users' functions that `work` calls fail once it is `due`.
pub fn with_deadline<F: Future>(
    due: Option<Instant>,
    mut work: Pin<&mut F>,
) -> impl Future<Output = F::Output> {
    poll_fn(move |context| deadline::within(due, || work.as_mut().poll(context)))
}
