//! Stand-ins for a script's inputs that hold only their first records.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use notaql_language::{Endpoint, reread_served};
use notaql_model::{Location, Name, Object, Query};
use notaql_runtime::{Binding, Call, View};
use notaql_source::{Batches, Request, SourceError, SourceFault, Table};

pub const SAMPLE_RECORDS: usize = 1000;
const SAMPLE_BYTES: usize = 32 << 20;

/// It applies no filter, so that no read searches a whole source.
#[derive(Clone)]
pub struct Sample {
    binding: Binding,
    location: Location,
    is_cut: Arc<AtomicBool>,
}

impl Sample {
    pub fn of(input: &Endpoint, binding: &Binding) -> Self {
        Self { binding: binding.clone(), location: input.location.clone(), is_cut: Arc::default() }
    }

    /// Whether a read has found more records than it gave.
    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Ordering::Relaxed)
    }

    /// Records that show the input's attributes. Fails if the input does not exist.
    pub async fn specimens(&self) -> Result<Vec<Object>, SourceError> {
        self.check_exists().await?;
        match self.header().await? {
            Some(header) => Ok(vec![header]),
            None => self.records(Request::default()).await,
        }
    }

    /// A record with each of the input's columns, if it has fixed ones.
    pub async fn header(&self) -> Result<Option<Object>, SourceError> {
        let Some(table) = self.table().await? else { return Ok(None) };
        let Some(names) = table.columns().await? else { return Ok(None) };
        Ok(Some(Object::from_distinct(names.into_iter().map(|name| (name, true.into())).collect())))
    }

    /// Fails if the input does not exist.
    pub async fn check_exists(&self) -> Result<(), SourceError> {
        match &self.binding {
            Binding::Store(store) => store.check(&self.location).await,
            Binding::View(_) => Ok(()),
        }
    }

    pub fn is_of_same_input(&self, other: &Self) -> bool {
        self.location == other.location
            && match (&self.binding, &other.binding) {
                (Binding::Store(own), Binding::Store(other)) => Arc::ptr_eq(own, other),
                (Binding::View(own), Binding::View(other)) => Arc::ptr_eq(own, other),
                _ => false,
            }
    }

    /// Nothing for a view.
    pub async fn table(&self) -> Result<Option<Arc<dyn Table>>, SourceError> {
        let Binding::Store(store) = &self.binding else { return Ok(None) };
        store.open(&self.location).await.map(Some)
    }

    /// The parts of the input's unique key. There are none if it has no key.
    pub async fn key(&self) -> Result<Vec<Name>, SourceError> {
        if let Binding::View(view) = &self.binding {
            let key = &view.relation().transformation().key;
            return Ok(key.iter().map(|key| key.name.clone()).collect());
        }
        let key = self.table().await?.and_then(|table| table.unique_key());
        Ok(key.map(|key| key.parts).unwrap_or_default())
    }

    async fn records(&self, request: Request) -> Result<Vec<Object>, SourceError> {
        let (records, is_cut) = self.first(SAMPLE_RECORDS, request).await?;
        self.is_cut.fetch_or(is_cut, Ordering::Relaxed);
        Ok(records)
    }

    /// Also says whether there are more.
    pub async fn first(
        &self,
        count: usize,
        request: Request,
    ) -> Result<(Vec<Object>, bool), SourceError> {
        let mut batches =
            self.batches(Request { limit: Some(count as u64 + 1), ..request }).await?;
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            for record in batch {
                if records.len() == count || bytes > SAMPLE_BYTES {
                    return Ok((records, true));
                }
                bytes += record.footprint();
                records.push(record);
            }
        }
        Ok((records, false))
    }

    pub async fn batches(&self, request: Request) -> Result<Batches, SourceError> {
        let view = match &self.binding {
            Binding::Store(store) => {
                return store.open(&self.location).await?.sample(request).await;
            }
            Binding::View(view) => view.clone(),
        };
        let query = Query { limit: request.limit, ..Query::default() };
        let served = view.read(query, &Call::of_admin()).await.map_err(|it| of_view(&view, it))?;
        let location = self.location.clone();
        let reread = move |batch: Result<Vec<Object>, _>| {
            let records = batch.map_err(|error| of_view(&view, error))?.into_iter();
            let reread = |record| reread_served(record, view.location(), &location).transpose();
            records.filter_map(reread).collect::<Result<_, _>>().map_err(|it| of_view(&view, it))
        };
        Ok(served.map(reread).boxed())
    }
}

fn of_view(view: &View, error: impl ToString) -> SourceError {
    SourceFault::Refused(error.to_string()).of(&format!("view {}", view.name()).into())
}

#[async_trait]
impl Table for Sample {
    fn describe(&self, _: &Request) -> String {
        format!("a sample of {}", self.location)
    }

    async fn read(&self, request: Request) -> Result<Batches, SourceError> {
        let records = self.records(request).await?;
        Ok(stream::iter((!records.is_empty()).then_some(Ok(records))).boxed())
    }
}
