//! The traits that a store implements.

mod error;
mod follow;
mod keeper;
mod one_table;
mod request;
mod summary;
mod target;
mod translate;

use std::{any::Any, collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use futures::{TryStreamExt, stream::BoxStream};
use notaql_model::{Claim, Filter, Location, Name, Object, SortKey, StoreKind, Value};

pub use error::{SourceError, SourceFault};
pub use follow::{Bookmark, Capture, Change, Feed, Following, Opened, Survey, Update};
pub use keeper::{Fetched, Keeper, Kept};
pub use one_table::OneTable;
pub use request::{Grade, JoinRequest, Request, pins};
pub use summary::{Measure, Summarize, Summary};
pub use target::{Fetch, Held, Operand, Outcome, Swap, Target, Transfer};
pub use translate::{Clause, Leaf, Side, Translation};

/// Records in batches. An error ends the stream; dropping the stream cancels the read.
pub type Batches = BoxStream<'static, Result<Vec<Object>, SourceError>>;

/// The most that [`Store::locations`] gives.
pub const MAX_LOCATIONS: usize = 1000;

/// A configured source: a server or a folder. It connects when first used, and again after a fault.
#[async_trait]
pub trait Store: Send + Sync {
    fn kind(&self) -> StoreKind;

    /// What the configuration calls it.
    fn name(&self) -> Name {
        self.kind().to_string().into()
    }

    /// Says that work which pays only over many reads, such as building an index, is worth doing.
    fn expect_many_reads(&self) {}

    /// Fails unless the store answers now, and accepts its login.
    async fn greet(&self) -> Result<(), SourceError> {
        Ok(())
    }

    /// What there is to read, for a person to choose from. It is quick, and need not be complete.
    async fn locations(&self) -> Result<Vec<Location>, SourceError> {
        Ok(Vec::new())
    }

    /// Finds what a script reads. Every query calls this, so it should rarely do I/O. While it gives
    /// the very same table, the plans of lookups are kept.
    async fn open(&self, location: &Location) -> Result<Arc<dyn Table>, SourceError>;

    /// Fails unless the store answers now and holds `location`. `define` calls this.
    async fn check(&self, location: &Location) -> Result<(), SourceError>;

    /// Whether physical data exists under a name that a view would claim.
    async fn holds(&self, claim: &Claim) -> Result<bool, SourceError>;

    /// Fails if the store is known to be of a kind that a listener cannot forward to. One that is
    /// down passes, since it may start after the gateway.
    async fn check_as_upstream(&self) -> Result<(), SourceError> {
        Ok(())
    }

    /// Set if the store can hold a shared catalog.
    fn keeper(&self) -> Option<Arc<dyn Keeper>> {
        None
    }

    /// What two sources have in common if they lead to the same data. Nothing if it does not say.
    async fn identity(&self) -> Result<Option<String>, SourceError> {
        Ok(None)
    }

    /// `location`, and where else its records lie: under a view of the store's own, or in partitions.
    async fn underlying(&self, location: &Location) -> Result<Vec<Location>, SourceError> {
        Ok(vec![location.clone()])
    }

    /// Takes a request or two, and reads no records.
    async fn survey(&self, _location: &Location) -> Result<Survey, SourceError> {
        Ok(Survey::default())
    }

    /// Opens the log that [`Store::survey`] has named.
    async fn follow(&self, location: &Location, _how: Following) -> Result<Opened, SourceError> {
        Err(SourceFault::Refused(format!("{location} has no log")).of(&self.name()))
    }

    /// Lets go of the log that is kept for a [`Bookmark`] of this name, if any.
    async fn forget(&self, _bookmark: &str) -> Result<(), SourceError> {
        Ok(())
    }

    /// Where records are merged by key.
    async fn target(&self, location: &Location) -> Result<Arc<dyn Target>, SourceError> {
        Err(SourceFault::Refused(format!("{location} has no keys to merge by")).of(&self.name()))
    }

    /// Starts writing a file whole, or adding to a table that has no key.
    async fn create(&self, location: &Location) -> Result<Box<dyn Sink>, SourceError> {
        let cause = format!("{location} takes records by key alone");
        Err(SourceFault::Refused(cause).of(&self.name()))
    }
}

/// Where a script's records go. Dropping it unfinished leaves a file or table as it was.
#[async_trait]
pub trait Sink: Send {
    async fn write(&mut self, records: Vec<Object>) -> Result<(), SourceError>;

    /// Whether nobody reads on, as after `| head`. That is no error, but the caller should stop.
    fn is_closed(&self) -> bool {
        false
    }

    async fn finish(self: Box<Self>) -> Result<(), SourceError>;
}

/// Attributes that every record has, never as an array, and whose values no two records share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UniqueKey {
    pub parts: Vec<Name>,
    /// Different values of a part have different texts, which `42` and `'42'` do not.
    pub texts_differ: bool,
}

/// One collection, keyspace, table or file. Only its `async` methods do I/O.
#[async_trait]
pub trait Table: Any + Send + Sync {
    fn unique_key(&self) -> Option<UniqueKey> {
        None
    }

    /// How well [`Table::read`] applies one conjunct of a filter.
    fn grade(&self, _conjunct: &Filter) -> Grade {
        Grade::Unsupported
    }

    /// Whether [`Table::read`] sorts exactly as [`SortKey`] says.
    fn sorts_by(&self, _keys: &[SortKey]) -> bool {
        false
    }

    /// Whether [`Table::read`] can send these summaries, and that is quicker than the records.
    fn summarizes(&self, _summarize: &Summarize) -> bool {
        false
    }

    /// Whether summaries take the store longer than sending the records would. They then pay only
    /// by being far fewer.
    fn summarizes_slowly(&self) -> bool {
        false
    }

    /// A table of `{left, right}` pairs, if `right` is in the same store and the store compares these
    /// attributes exactly as NotaQL's `=` does. Its requests hold at most a limit.
    fn join(&self, _right: &dyn Table, _join: JoinRequest) -> Option<Arc<dyn Table>> {
        None
    }

    /// The command that would create an index, if the request's filter makes the store scan for want of one.
    fn missing_index(&self, _request: &Request) -> Option<String> {
        None
    }

    /// The native query that [`Table::read`] sends, for people to read. It holds no secret.
    fn describe(&self, request: &Request) -> String;

    /// The same for [`Table::count`].
    fn describe_count(&self, request: &Request) -> String {
        self.describe(request)
    }

    /// Yields, once each, at least the records that match the filter. They hold at least the
    /// projected attributes, and projection never changes which records arrive.
    async fn read(&self, request: Request) -> Result<Batches, SourceError>;

    /// As [`Table::read`], for a preview: it may work out types from the records within the limit.
    async fn sample(&self, request: Request) -> Result<Batches, SourceError> {
        self.read(request).await
    }

    /// Every name that a record can have, where the table declares them and they hold no objects.
    async fn columns(&self) -> Result<Option<BTreeSet<Name>>, SourceError> {
        Ok(None)
    }

    /// About `count` records that the store draws at random, and how many it has in all.
    async fn draw(&self, _count: usize) -> Result<Option<(Batches, u64)>, SourceError> {
        Ok(None)
    }

    /// About `count` values of the unique key's first part, drawn at random, if that is cheap.
    async fn random_keys(&self, _count: usize) -> Result<Option<Vec<Value>>, SourceError> {
        Ok(None)
    }

    /// Merges its records into `target` inside the store. Says no if it cannot, or if a record was
    /// refused: any of the others may have been written by then.
    async fn transfer(&self, _how: &Transfer, _target: &Location) -> Result<bool, SourceError> {
        Ok(false)
    }

    /// The column families of an HBase table.
    async fn families(&self) -> Result<BTreeSet<Name>, SourceError> {
        Ok(BTreeSet::new())
    }

    /// How many records [`Table::read`] would yield. Called only with an exact filter.
    async fn count(&self, request: Request) -> Result<u64, SourceError> {
        let batches = self.read(request).await?;
        batches.try_fold(0, async |count, batch| Ok(count + batch.len() as u64)).await
    }
}
