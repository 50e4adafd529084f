//! The source answers only when a test tells it to, so nothing here depends on time.

use std::pin::Pin;

use async_trait::async_trait;
use futures::{FutureExt, poll};
use notaql_language::{Functions, Script};
use notaql_model::{Filter, Path, Rules, Test, object};
use notaql_source::{Batches, Grade, OneTable, Request, Table, UniqueKey};
use tokio::{sync::mpsc, time::Instant};

use super::*;
use crate::{Binding, Limits};

const RENAMED: &str = "OUT._id <- IN._id, OUT.v <- IN.v";

/// A request that has reached the source.
struct Sent {
    filter: Filter,
    reply: oneshot::Sender<Result<Vec<Object>, SourceFault>>,
}

impl Sent {
    fn answer(self, data: &[Object]) {
        let matching = data.iter().filter(|record| self.filter.matches(&(*record).clone().into()));
        self.reply.send(Ok(matching.cloned().collect())).unwrap();
    }

    fn keys(&self) -> Vec<i64> {
        let Filter::Is(condition) = &self.filter else { panic!("{}", self.filter) };
        let Test::In(keys) = &condition.test else { panic!("{}", self.filter) };
        keys.iter().map(|key| key.as_i64().unwrap()).collect()
    }
}

struct Source(mpsc::UnboundedSender<Sent>);

#[async_trait]
impl Table for Source {
    fn unique_key(&self) -> Option<UniqueKey> {
        Some(UniqueKey { parts: vec!["_id".into()], texts_differ: false })
    }

    fn grade(&self, _: &Filter) -> Grade {
        Grade::Exact
    }

    fn describe(&self, request: &Request) -> String {
        request.filter.to_string()
    }

    async fn read(&self, Request { filter, .. }: Request) -> Result<Batches, SourceError> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Sent { filter, reply }).unwrap();
        let records = answer.await.unwrap().map_err(|fault| fault.of(&"source".into()))?;
        Ok(Found::Whole(records).into_records().map(|batch| Ok(batch.unwrap())).boxed())
    }
}

type Asking = Pin<Box<dyn Future<Output = Answer>>>;

struct Rig {
    merger: Arc<Merger>,
    requests: mpsc::UnboundedReceiver<Sent>,
}

impl Rig {
    fn new(mappings: &str, patience: Duration) -> Self {
        let script = format!(
            "IN-ENGINE: mongodb(db <- 'a', collection <- 'in'),
             OUT-ENGINE: mongodb(db <- 'a', collection <- 'out'), {mappings}"
        );
        let script = Arc::new(Script::compile(&script, &Functions::default()).unwrap());
        let result = script.only_result().unwrap().0.clone();
        let (source, requests) = mpsc::unbounded_channel();
        let bindings = vec![Binding::Store(OneTable::store(Source(source)))];
        let relation = Relation::new("view".into(), script, result, bindings, true).unwrap();
        let guard = Guard::new(&relation.name, Limits::default(), &[]).into();
        Self { merger: Merger { patience, ..Merger::new(relation.into(), guard) }.into(), requests }
    }

    fn patient() -> Self {
        Self::new(RENAMED, Duration::MAX)
    }

    async fn ask(&self, key: impl Into<Value>) -> Asking {
        self.ask_in(key, Call::default()).await
    }

    /// Returns once the lookup has been sent, or has joined a batch.
    async fn ask_in(&self, key: impl Into<Value>, call: Call) -> Asking {
        let test = Test::equals(key.into());
        let filter = Filter::condition(Path::attribute("_id"), Rules::MongoDb, test);
        let merger = self.merger.clone();
        let read = async move {
            merger.read(Query::matching(filter), &call).await?.into_records().try_concat().await
        };
        let mut asking = tokio::task::unconstrained(read).boxed_local();
        assert!(poll!(&mut asking).is_pending());
        asking
    }

    /// Takes all lanes, until the result is dropped.
    async fn occupy(&mut self) -> Vec<(Asking, Sent)> {
        let mut lone = Vec::new();
        for _ in 0..LANES {
            // It is at the source at its first poll: a lone lookup waits for nobody.
            lone.push((self.ask(0).await, self.requests.try_recv().unwrap()));
        }
        lone
    }

    /// The lookups of these keys, and the first request for them.
    async fn merged(&mut self, keys: &[Value]) -> (Vec<Asking>, Sent) {
        let (lone, mut askers) = (self.occupy().await, Vec::new());
        for key in keys {
            askers.push(self.ask(key.clone()).await);
        }
        assert!(self.requests.is_empty());
        drop(lone);
        (askers, self.next().await)
    }

    async fn next(&mut self) -> Sent {
        timeout(Duration::from_secs(60), self.requests.recv()).await.unwrap().unwrap()
    }

    /// Answers the one further request that a lookup must make.
    async fn alone(&mut self, asking: Asking, data: &[Object]) -> Answer {
        let source = async {
            let sent = self.next().await;
            assert_eq!(sent.keys().len(), 1);
            sent.answer(data);
        };
        tokio::join!(asking, source).0
    }
}

fn record(key: impl Into<Value>, value: impl Into<Value>) -> Object {
    object! { "_id" => key.into(), "v" => value.into() }
}

#[tokio::test]
async fn each_asker_gets_its_own_record_whatever_the_width_of_its_key() {
    let mut rig = Rig::patient();
    let keys = [Value::Int32(1), Value::Double(2.0), Value::Int64(1), Value::Int32(3)];
    let (askers, sent) = rig.merged(&keys).await;
    assert_eq!(sent.keys(), [1, 2, 3]);
    let [one, two] = [record(1.0, "a"), record(2_i64, "b")];
    sent.answer(&[two.clone(), one.clone()]);
    let answers = futures::future::try_join_all(askers).await.unwrap();
    assert_eq!(answers, [vec![one.clone()], vec![two], vec![one], vec![]]);
    assert!(rig.requests.is_empty());
    assert_eq!(rig.merger.lanes.available_permits(), LANES);
}

#[tokio::test]
async fn a_lookup_never_joins_a_request_that_was_sent_before_it() {
    let mut rig = Rig::patient();
    let (_early, sent) = rig.merged(&[1.into(), 2.into()]).await;
    let late = rig.ask(1).await;
    sent.answer(&[record(1, "old")]);
    assert_eq!(rig.alone(late, &[record(1, "new")]).await, Ok(vec![record(1, "new")]));
}

#[tokio::test]
async fn a_bad_record_fails_its_own_lookup_alone() {
    let mut rig = Rig::new("OUT._id <- IN._id, OUT.$(IN.v) <- 5", Duration::MAX);
    let data = [record(1, "v"), record(2, Value::binary(0, vec![0xff].into()))];
    let (mut askers, sent) = rig.merged(&[1.into(), 2.into()]).await;
    sent.answer(&data);
    assert_eq!(rig.alone(askers.remove(0), &data).await, Ok(vec![record(1, 5)]));
    assert!(matches!(rig.alone(askers.remove(0), &data).await, Err(ReadError::View { .. })));
}

#[tokio::test]
async fn large_records_are_read_alone_and_so_are_the_next() {
    let mut rig = Rig::patient();
    let data = [record(1, "x".repeat(MAX_BYTES)), record(2, "small")];
    let (askers, sent) = rig.merged(&[1.into(), 2.into()]).await;
    sent.answer(&data);
    for (asking, expected) in askers.into_iter().zip(&data) {
        assert!(rig.alone(asking, &data).await.unwrap() == std::slice::from_ref(expected));
    }
    let _more = (rig.occupy().await, rig.occupy().await);
}

#[tokio::test]
async fn a_source_that_is_gone_is_not_waited_for_twice() {
    let mut rig = Rig::patient();
    let (askers, sent) = rig.merged(&[1.into(), 2.into()]).await;
    let gone = SourceFault::Unreachable("gone".into());
    sent.reply.send(Err(gone.clone())).unwrap();
    for asking in askers {
        assert_eq!(asking.await, Err(gone.clone().of(&"source".into()).into()));
    }
}

#[tokio::test]
async fn a_request_goes_on_until_its_last_asker_leaves() {
    let mut rig = Rig::patient();
    let (mut askers, sent) = rig.merged(&[1.into(), 2.into()]).await;
    drop(askers.remove(0));
    tokio::task::yield_now().await;
    sent.answer(&[record(2, "b")]);
    assert_eq!(askers.remove(0).await, Ok(vec![record(2, "b")]));

    let (askers, mut sent) = rig.merged(&[1.into(), 2.into()]).await;
    drop(askers);
    sent.reply.closed().await;
}

#[tokio::test]
async fn a_deadline_ends_its_own_lookup_alone() {
    let mut rig = Rig::patient();
    let lone = rig.occupy().await;
    let other = rig.ask(2).await;
    let filter = Filter::strict(Path::attribute("_id"), Test::equals(1.into()));
    let call = Call { deadline: Some(Instant::now() + PATIENCE), ..Call::default() };
    let late = rig.merger.read(Query::matching(filter), &call).await;
    assert_eq!(late.err(), Some(ReadError::Deadline));
    drop(lone);
    assert_eq!(rig.alone(other, &[record(2, "b")]).await, Ok(vec![record(2, "b")]));
}

#[tokio::test]
async fn a_stalled_request_holds_up_no_other() {
    let mut rig = Rig::new(RENAMED, PATIENCE);
    let _stalled = rig.occupy().await;
    let asking = rig.ask(1).await;
    assert_eq!(rig.alone(asking, &[record(1, "a")]).await, Ok(vec![record(1, "a")]));
}

#[tokio::test]
async fn a_batch_has_a_largest_size() {
    let mut rig = Rig::patient();
    let keys: Vec<_> = (0..=MAX_KEYS as i64).map(Value::from).collect();
    let (_askers, sent) = rig.merged(&keys).await;
    assert_eq!(sent.keys().len(), MAX_KEYS);
    sent.answer(&[]);
    assert_eq!(rig.next().await.keys(), [MAX_KEYS as i64]);
}

#[tokio::test]
async fn groups_are_not_merged_as_one_may_be_huge() {
    let mut rig = Rig::new("OUT._id <- IN.v, OUT.n <- COUNT()", Duration::MAX);
    let _all_sent = (rig.occupy().await, rig.occupy().await);
}
