//! CSV and JSON files.
//!
//! A read takes a [`Snapshot`] of the file, decodes it through a [`window::Window`], and cuts
//! records from that with a format's [`Reader`]. All of this blocks, so [`stream`] runs it off the
//! async threads, a batch at a time. For a lookup, the window shows only the records that an
//! [`index`] selects.

mod access;
mod csv;
mod fault;
mod index;
mod json;
mod listing;
mod output;
mod snapshot;
mod stream;
#[cfg(test)]
mod tests;
mod window;

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use cap_std::fs::Dir;
use notaql_model::{
    Claim, Filter, Location, Name, Projection, StoreKind,
    location::{CsvFile, JsonFile},
};
use notaql_source::{Batches, Grade, Request, Sink, SourceError, SourceFault, Store, Table};

use self::{
    access::Access,
    fault::Fault,
    index::{Indexes, Lookup},
    output::{Encoder, FileSink},
    snapshot::{Interest, Snapshot},
    stream::Reader,
    window::Selection,
};
pub use self::{access::STANDARD as STANDARD_STREAM, listing::data_file};

/// The files that scripts may name.
pub struct Folder(Arc<Shared>);

struct Shared {
    name: Name,
    access: Access,
    schemas: csv::Schemas,
    /// Only a folder that is read many times has them.
    indexes: OnceLock<Indexes>,
}

impl Folder {
    /// The source that the errors of [`Folder::unconfined`] name.
    pub const UNCONFINED: &str = "your files";

    /// The files beneath `root`. No path or link leads out of it.
    pub fn new(name: Name, root: PathBuf) -> Self {
        Self::with_access(name, Access::Beneath(root))
    }

    /// Any path of the user's, with `-` for the standard streams. A pipe is read once and
    /// remembered, so all the inputs of a script should share one of these.
    pub fn unconfined() -> Self {
        Self::with_access(Self::UNCONFINED.into(), Access::anywhere())
    }

    fn with_access(name: Name, access: Access) -> Self {
        Self(Arc::new(Shared {
            name,
            access,
            schemas: csv::Schemas::default(),
            indexes: OnceLock::new(),
        }))
    }

    async fn in_folder<T: Send + 'static>(
        &self,
        look: fn(&Dir) -> T,
    ) -> Result<Option<T>, SourceError> {
        let shared = self.0.clone();
        let found = off_thread(move || Ok(shared.access.folder()?.as_ref().map(look))).await;
        found.map_err(|fault| SourceFault::Refused(fault.to_string()).of(&self.0.name))
    }

    fn file(&self, location: &Location) -> Result<DataFile, SourceError> {
        let format = match location {
            Location::Csv(options) => Format::Csv(options.clone()),
            Location::Json(options) => Format::Json(options.clone()),
            other => return Err(SourceFault::NotFound(other.to_string()).of(&self.0.name)),
        };
        Ok(DataFile { folder: self.0.clone(), format: format.into(), is_sample: false })
    }
}

#[async_trait]
impl Store for Folder {
    fn kind(&self) -> StoreKind {
        StoreKind::Files
    }

    fn name(&self) -> Name {
        self.0.name.clone()
    }

    fn expect_many_reads(&self) {
        self.0.indexes.get_or_init(Indexes::default);
    }

    async fn greet(&self) -> Result<(), SourceError> {
        self.in_folder(|_| ()).await.map(drop)
    }

    async fn locations(&self) -> Result<Vec<Location>, SourceError> {
        Ok(self.in_folder(listing::data_files).await?.unwrap_or_default())
    }

    async fn open(&self, location: &Location) -> Result<Arc<dyn Table>, SourceError> {
        Ok(Arc::new(self.file(location)?))
    }

    async fn check(&self, location: &Location) -> Result<(), SourceError> {
        let first_record =
            Request { projection: Projection::NOTHING, limit: Some(1), ..Request::default() };
        self.file(location)?.count(first_record).await.map(drop)
    }

    async fn holds(&self, _claim: &Claim) -> Result<bool, SourceError> {
        Ok(false)
    }

    async fn create(&self, location: &Location) -> Result<Box<dyn Sink>, SourceError> {
        Ok(Box::new(FileSink::create(self.file(location)?).await?))
    }
}

#[derive(PartialEq)]
enum Format {
    Csv(CsvFile),
    Json(JsonFile),
}

/// One file, in the format that a script gave it.
#[derive(Clone)]
struct DataFile {
    folder: Arc<Shared>,
    format: Arc<Format>,
    /// Column types come from the rows within the request's limit, not from all.
    is_sample: bool,
}

impl DataFile {
    fn path(&self) -> &str {
        match &*self.format {
            Format::Csv(CsvFile { path, .. }) | Format::Json(JsonFile { path }) => path,
        }
    }

    /// What an index could find of this filter.
    fn lookup(&self, filter: &Filter) -> Option<Lookup> {
        self.folder.indexes.get().and_then(|_| Lookup::of(filter))
    }

    /// Reads the selected records, or else all.
    fn reader(
        &self,
        snapshot: &Snapshot,
        request: &Request,
        selection: Option<Selection>,
    ) -> Result<Box<dyn Reader>, Fault> {
        Ok(match &*self.format {
            Format::Csv(options) => {
                let schema =
                    match request.limit.filter(|_| self.is_sample && request.filter.is_true()) {
                        Some(rows) => csv::Schema::of_first(rows, snapshot, options)?.into(),
                        None => self.folder.schemas.of(snapshot, options)?,
                    };
                Box::new(csv::Records::new(snapshot, &schema, request, selection)?)
            }
            Format::Json(_) => Box::new(json::Records::new(snapshot, request, selection)?),
        })
    }

    fn encoder(&self) -> Result<Box<dyn Encoder>, Fault> {
        Ok(match &*self.format {
            Format::Csv(options) => Box::new(csv::Writer::new(options)?),
            Format::Json(_) => Box::new(json::Writer::default()),
        })
    }

    fn read_error(&self, fault: Fault) -> SourceError {
        fault.in_reading(input_name(self.path())).of(&self.folder.name)
    }

    fn write_error(&self, fault: Fault) -> SourceError {
        let name = if self.path() == access::STANDARD { "standard output" } else { self.path() };
        SourceFault::Refused(format!("cannot write {name}: {fault}")).of(&self.folder.name)
    }
}

#[async_trait]
impl Table for DataFile {
    fn grade(&self, conjunct: &Filter) -> Grade {
        match &*self.format {
            Format::Csv(options) if csv::can_apply(conjunct, options) => Grade::Exact,
            Format::Json(_) if self.lookup(conjunct).is_some() => Grade::Exact,
            _ => Grade::Unsupported,
        }
    }

    fn describe(&self, request: &Request) -> String {
        let mut text = match self.lookup(&request.filter) {
            Some(lookup) => format!("look up {} by its index on {lookup}", self.path()),
            None => format!("scan {}", self.path()),
        };
        if let Projection::Only(names) = &request.projection {
            text += &format!(" for [{}]", Vec::from_iter(names.iter().cloned()).join(", "));
        }
        if !request.filter.is_true() {
            text += &format!(" where {}", request.filter);
        }
        if let Some(limit) = request.limit {
            text += &format!(" limit {limit}");
        }
        text
    }

    async fn read(&self, request: Request) -> Result<Batches, SourceError> {
        stream::read(self.clone(), request).await
    }

    async fn sample(&self, request: Request) -> Result<Batches, SourceError> {
        stream::read(Self { is_sample: true, ..self.clone() }, request).await
    }

    async fn columns(&self) -> Result<Option<BTreeSet<Name>>, SourceError> {
        let file = self.clone();
        let columns = off_thread(move || {
            let Format::Csv(options) = &*file.format else { return Ok(None) };
            let interest = Arc::new(Interest);
            let opened = file.folder.access.open(file.path())?;
            let snapshot = Snapshot::take(opened, Arc::downgrade(&interest))?;
            Ok(Some(file.folder.schemas.of(&snapshot, options)?.names()))
        });
        columns.await.map_err(|fault| self.read_error(fault))
    }
}

/// What messages call a path that is read.
fn input_name(path: &str) -> &str {
    if path == access::STANDARD { "standard input" } else { path }
}

/// Starts `work` now, on a thread that may block.
fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> impl Future<Output = Result<T, Fault>> {
    let task = tokio::task::spawn_blocking(work);
    async { task.await.unwrap_or(Err(Fault::Cancelled)) }
}
