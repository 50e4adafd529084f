//! The commands that the gateway answers itself.

mod arguments;
mod authorize;
mod bulk_write;
mod explain;
mod hoist;
mod inputs;
mod list;
mod operators;
mod output;
mod paging;
mod parse;
mod read;
mod refuse;
mod standalone;
mod statistics;
mod transaction;
mod watch;

use notaql_model::Rejection;
use notaql_mongodb_query::code::{self, reject};
use notaql_runtime::Views;

use self::arguments::Arguments;
use crate::{
    access::{Login, Rights},
    cursors::Cursors,
    link::Link,
    reply::Reply,
    route::Task,
    wire::Request,
};

type Outcome = Result<Reply, Rejection>;

/// One request, and all that its answer may draw on.
pub struct Context<'a, 'session> {
    pub request: &'a Request<'a>,
    pub views: &'a Views,
    pub cursors: &'a Cursors,
    /// The listener's limit.
    pub message_bytes: usize,
    pub rights: Rights,
    pub login: &'a mut Login<'session>,
    pub link: Option<&'a mut Link<'session>>,
}

impl Context<'_, '_> {
    /// Without a task, answers in place of an upstream. `None` hands the request to the upstream.
    ///
    /// A future is as large as its largest branch, and is copied as it starts. So whatever a lookup
    /// does not need is boxed, here and below.
    pub async fn answer(&mut self, task: Option<&Task<'_>>) -> Result<Option<Reply>, Rejection> {
        let Some(task) = task else {
            return Box::pin(self.standalone()).await.map(Some);
        };
        // As in MongoDB, a denial leaves a transaction as it was.
        self.authorize(task)?;
        let is_in_transaction = self.request.is_in_transaction();
        let outcome = match task {
            Task::List | Task::DatabaseStatistics if is_in_transaction && self.link.is_some() => {
                return Ok(None);
            }
            Task::Read(_) | Task::Explain(_) | Task::Describe(_) | Task::Cursor
                if is_in_transaction =>
            {
                reject(
                    code::NOT_SUPPORTED_IN_TRANSACTION,
                    "a NotaQL view cannot be read in a transaction, since it would not see its snapshot",
                )
            }
            Task::Read(_) => self.read().await,
            Task::Explain(_) => Box::pin(self.explain()).await,
            Task::Describe(mention) => Box::pin(self.describe(mention)).await,
            Task::DatabaseStatistics => Box::pin(self.database_statistics()).await,
            Task::Cursor => Box::pin(self.page()).await,
            Task::List => Box::pin(self.list()).await,
            Task::BulkWrite => Box::pin(self.bulk_write()).await,
            Task::Refuse(mention) => refuse::reply(self.request, mention),
        };
        if is_in_transaction {
            Box::pin(self.account_for_refusal()).await?;
        }
        outcome.map(Some)
    }
}
