use std::{future::ready, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use notaql_model::{
    Filter, Location, Object, Projection, SortKey, Value, location::Namespace, object,
};
use notaql_source::{
    Batches, Grade, Request, SourceError, SourceFault, Summarize, Summary, Table, Transfer,
    UniqueKey, pins,
};

use super::{
    ID, Nature, command, direct, filter,
    indexes::Indexes,
    key,
    server::Server,
    split::{self, Split},
    summary, transfer,
};

#[derive(Clone)]
pub(super) struct Collection {
    pub server: Arc<Server>,
    pub namespace: Namespace,
    pub nature: Nature,
    /// Nothing if they are not known.
    pub indexes: Option<Arc<Indexes>>,
}

impl Collection {
    fn find(&self, request: &Request) -> Object {
        command::find(&self.namespace.collection, self.nature, request)
    }

    /// The one command that would answer the request, were it not too large.
    fn command(&self, request: &Request) -> Object {
        let Some(summarize) = &request.summarize else { return self.find(request) };
        command::group(&self.namespace.collection, self.nature, request, summarize)
    }

    fn split(&self, mut request: Request) -> Split {
        if let Some(summarize) = request.summarize.take() {
            let attributes = summary::attributes(&summarize).cloned();
            request.projection = Projection::Only(attributes.collect());
        }
        Split::new(request, self.nature)
    }

    fn shown(&self, mut command: Object) -> String {
        command.insert("$db", self.namespace.db.as_str());
        command.to_string()
    }

    fn run(&self, command: Object) -> Batches {
        self.server.batches(&self.namespace.db, command)
    }

    /// Gives nothing if the driver should read it.
    async fn look_up(&self, request: &Request) -> Result<Option<Batches>, SourceError> {
        if request.summarize.is_some() || !pins(&request.filter, None) {
            return Ok(None);
        }
        match self.server.encoded(&self.find(request)) {
            Ok(command) if command.as_bytes().len() <= split::COMMAND_BYTES => {
                direct::find(&self.server, &self.namespace, command).await
            }
            _ => Ok(None),
        }
    }

    fn read_in_parts(&self, request: Request) -> Batches {
        let split = Arc::new(self.split(request));
        let (collection, parts) = (self.clone(), 0..split.part_count());
        let read_part = move |part| {
            let split = split.clone();
            collection.run(collection.find(&split.request(part))).map_ok(move |mut batch| {
                batch.retain(|document| split.belongs_to(part, document));
                batch
            })
        };
        let batches = stream::iter(parts).flat_map(read_part);
        // An error ends the stream, rather than let the next part begin.
        let next = async |mut batches: Batches| {
            Ok(batches.try_next().await?.map(|batch| (batch, batches)))
        };
        stream::try_unfold(batches.boxed(), next).boxed()
    }
}

#[async_trait]
impl Table for Collection {
    fn unique_key(&self) -> Option<UniqueKey> {
        (self.nature == Nature::Keyed)
            .then(|| UniqueKey { parts: vec![ID.into()], texts_differ: false })
    }

    fn grade(&self, conjunct: &Filter) -> Grade {
        match key::only_id(conjunct, self.nature) {
            Some(_) => Grade::Exact,
            None => filter::translate(conjunct, self.nature).grade(),
        }
    }

    fn sorts_by(&self, keys: &[SortKey]) -> bool {
        !keys.iter().any(|key| key.by_text) && command::can_sort(keys, self.nature)
    }

    fn summarizes(&self, summarize: &Summarize) -> bool {
        summary::is_possible(summarize, self.nature)
    }

    /// The checks of types that keep `$group` exact triple its time.
    fn summarizes_slowly(&self) -> bool {
        true
    }

    fn missing_index(&self, request: &Request) -> Option<String> {
        self.indexes.as_ref()?.creation(&self.namespace, &request.filter)
    }

    fn describe(&self, request: &Request) -> String {
        let command = self.command(request);
        if split::fits(&command) {
            return self.shown(command);
        }
        let split = self.split(request.clone());
        format!("{} (part 1 of {})", self.shown(self.find(&split.request(0))), split.part_count())
    }

    fn describe_count(&self, request: &Request) -> String {
        let count = command::count(&self.namespace.collection, self.nature, request);
        if split::fits(&count) { self.shown(count) } else { self.describe(request) }
    }

    async fn read(&self, request: Request) -> Result<Batches, SourceError> {
        if let Some(batches) = self.look_up(&request).await? {
            return Ok(batches);
        }
        let (command, summarize) = (self.command(&request), request.summarize.clone());
        let fits = split::fits(&command);
        let batches = if fits { self.run(command) } else { self.read_in_parts(request) };
        let batches = batches.try_filter(|batch| ready(!batch.is_empty())).boxed();
        let Some(summarize) = summarize else { return Ok(batches) };
        let malformed =
            SourceFault::BadData("a group is not of the form that was asked for".into())
                .of(&self.server.name);
        let summarized = move |batch: Vec<Object>| {
            let summaries = batch.iter().map(|document| match fits {
                true => summary::of_group(&summarize, document),
                false => Some(summary::of_document(&summarize, document)),
            });
            let records: Option<_> = summaries.map(|one| one.map(Summary::into_record)).collect();
            ready(records.ok_or_else(|| malformed.clone()))
        };
        Ok(batches.and_then(summarized).boxed())
    }

    async fn draw(&self, count: usize) -> Result<Option<(Batches, u64)>, SourceError> {
        let Namespace { db, collection } = &self.namespace;
        // With no filter, this command reads a counter.
        let reply = self.server.tell(db, &object! { "count" => collection.as_str() }).await?;
        let all = reply.get("n").and_then(Value::as_i64).and_then(|all| all.try_into().ok());
        let sample = object! { "$sample" => object! { "size" => count as i64 } };
        Ok(all.map(|all| (self.run(command::aggregate(collection, [sample])), all)))
    }

    async fn random_keys(&self, count: usize) -> Result<Option<Vec<Value>>, SourceError> {
        let stages = [
            object! { "$sample" => object! { "size" => count as i64 } },
            object! { "$project" => object! { ID => 1 } },
        ];
        let sample =
            self.run(command::aggregate(&self.namespace.collection, stages)).try_concat().await?;
        Ok(Some(sample.iter().filter_map(|document| document.get(ID).cloned()).collect()))
    }

    async fn transfer(&self, how: &Transfer, target: &Location) -> Result<bool, SourceError> {
        match target {
            Location::MongoDb(target) => transfer::run(self, how, target).await,
            _ => Ok(false),
        }
    }

    async fn count(&self, request: Request) -> Result<u64, SourceError> {
        let count = command::count(&self.namespace.collection, self.nature, &request);
        if !split::fits(&count) {
            let batches =
                self.read_in_parts(Request { projection: Projection::NOTHING, ..request });
            return crate::count_records(batches, request.limit).await;
        }
        let totals = self.run(count).try_concat().await?;
        let total = totals.first().and_then(|total| total.get("n")).and_then(Value::as_i64);
        Ok(total.map_or(0, i64::unsigned_abs))
    }
}
