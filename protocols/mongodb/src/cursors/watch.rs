//! A change stream of a live view's records.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use bson::{RawBson, Timestamp};
use futures::TryStreamExt;
use notaql_model::{Object, Rejection, Value, location::Namespace, object};
use notaql_mongodb_query::{
    Collections, Pipeline,
    code::{self, reject, rejection, unsupported},
};
use notaql_runtime::{
    Call,
    live::{Event, Live, Mark, WatchError},
    operators,
};

use crate::reply::{Reply, read_failure};

const MAX_EVENTS: u64 = 1000;
const MAX_BYTES: usize = 4 << 20;
/// The token of the event that ends a stream.
const END: &str = "00";

pub struct Watch {
    live: Arc<Live>,
    namespace: Namespace,
    /// Those after `$changeStream`, each of which takes one event at a time.
    stages: Vec<Value>,
    variables: Option<Object>,
    /// Absent once the stream has ended.
    mark: Option<Mark>,
}

impl Watch {
    pub async fn open(
        live: Arc<Live>,
        namespace: Namespace,
        pipeline: &[Value],
        variables: Option<&Object>,
    ) -> Result<Self, Rejection> {
        let options =
            pipeline.first().and_then(|stage| stage.as_object()?.get("$changeStream")?.as_object());
        let Some(options) = options else {
            return reject(code::TYPE_MISMATCH, "$changeStream takes an object");
        };
        let mut from = None;
        for (name, value) in options.iter().filter(|(_, value)| !value.is_null()) {
            match (name.as_str(), value) {
                ("startAfter", token) if *token == token_of(None) => {}
                ("resumeAfter" | "startAfter", token) => from = Some(mark_of(token)?),
                // Every event has the whole record.
                ("fullDocument", _)
                | ("showExpandedEvents" | "allChangesForCluster", Value::Bool(false)) => {}
                ("fullDocumentBeforeChange", value) if value.as_str() == Some("off") => {}
                _ => {
                    return unsupported(
                        code::OPTION_NOT_SUPPORTED_ON_VIEW,
                        format_args!("the option {name} of $changeStream"),
                    );
                }
            }
        }
        let end = live.mark().await.map_err(failure)?;
        let (stages, variables) = (pipeline[1..].into(), variables.cloned());
        Ok(Self { live, namespace, stages, variables, mark: from.or(Some(end)) })
    }

    pub fn has_ended(&self) -> bool {
        self.mark.is_none()
    }

    /// Waits this long for a first event.
    pub async fn next_batch(
        &mut self,
        size: u64,
        wait: Duration,
    ) -> Result<Vec<Object>, Rejection> {
        let Some(mark) = self.mark else { return Ok(Vec::new()) };
        let mut events = match self.live.events(mark, size.min(MAX_EVENTS) as usize, wait).await {
            Err(WatchError::Retired) => {
                self.mark = None;
                return Ok(vec![
                    object! { "_id" => token_of(None), "operationType" => "invalidate" },
                ]);
            }
            events => events.map_err(failure)?.into_iter(),
        };
        let (mut documents, mut bytes) = (Vec::new(), 0);
        while let Some(event) = events.next().filter(|it| {
            bytes == 0 || bytes + it.record.as_ref().map_or(0, Object::footprint) < MAX_BYTES
        }) {
            self.mark = Some(event.mark);
            bytes += documents.push_mut(self.document(event)).footprint();
        }
        let (pipeline, documents) = (
            Pipeline::aggregate(&self.stages, self.variables.as_ref())?,
            documents.into_iter().map(Ok),
        );
        let shaped =
            pipeline.run_over(operators::batches(documents), &Collections::new(), &Call::default());
        shaped.try_concat().await.map_err(read_failure)
    }

    fn document(&self, Event { mark, key, is_new, record, time }: Event) -> Object {
        let operation = match (&record, is_new) {
            (None, _) => "delete",
            (_, true) => "insert",
            (_, false) => "replace",
        };
        let time = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let ordinal = Timestamp { time: time.as_secs() as u32, increment: mark.events as u32 };
        let mut document = object! {
            "_id" => token_of(Some(mark)),
            "operationType" => operation,
            "clusterTime" => Value::Other(RawBson::Timestamp(ordinal).into()),
            "wallTime" => Value::Date(time.as_millis() as i64),
            "ns" => object! {
                "db" => self.namespace.db.as_str(),
                "coll" => self.namespace.collection.as_str(),
            },
            "documentKey" => object! { "_id" => key },
        };
        record.into_iter().for_each(|record| document.insert("fullDocument", record));
        document
    }

    /// Gives the reply with this batch, once the cursor's id is known.
    pub fn reply(
        &self,
        field: &'static str,
        batch: Vec<Object>,
    ) -> impl FnOnce(i64) -> Result<Reply, Rejection> + use<> {
        let (token, namespace) = (token_of(self.mark), self.namespace.to_string());
        move |id| {
            let batch: Value = batch.into_iter().map(Value::from).collect();
            Reply::ok(object! { "cursor" => object! {
                field => batch, "postBatchResumeToken" => token, "id" => id, "ns" => namespace,
            } })
        }
    }
}

fn token_of(mark: Option<Mark>) -> Value {
    let data =
        mark.map_or(END.into(), |Mark { epoch, events }| format!("{epoch:016X}{events:016X}"));
    object! { "_data" => data }.into()
}

fn mark_of(token: &Value) -> Result<Mark, Rejection> {
    let data = token
        .as_object()
        .and_then(|token| token.get("_data")?.as_str())
        .filter(|data| data.len() == 32);
    let number = data.and_then(|data| u128::from_str_radix(data, 16).ok());
    let mark = number.map(|number| Mark { epoch: (number >> 64) as u64, events: number as u64 });
    mark.ok_or_else(|| {
        rejection(code::INVALID_RESUME_TOKEN, "this is no token that a live view can resume after")
    })
}

fn failure(error: WatchError) -> Rejection {
    let code = if error == WatchError::HistoryLost {
        code::CHANGE_STREAM_HISTORY_LOST
    } else {
        code::OPERATION_FAILED
    };
    rejection(code, format!("the change stream cannot go on: {error}"))
}
