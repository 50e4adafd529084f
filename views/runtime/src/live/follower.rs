//! Follows one input by the best means that its source offers, and starts again after any fault.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt};
use notaql_model::{Bound, Filter, Location, Name, Object, Path, Projection, Test, Value};
use notaql_source::{
    Batches, Bookmark, Capture, Change, Following, Grade, Opened, Request, SourceError,
    SourceFault, Store, Table,
};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::mpsc,
    time::{sleep, sleep_until},
};

use super::{
    Delta, MaxLag,
    mirror::{Entry, Mirror},
};
use crate::ReadError;

const AFTER_A_FAULT: Duration = Duration::from_millis(500);
const BETWEEN_TIMESTAMP_QUERIES: Duration = Duration::from_millis(100);
/// How soon it is noticed that a log has been turned on.
const BETWEEN_SURVEYS: Duration = Duration::from_secs(10);

/// How an input is followed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InputStatus {
    pub source: Name,
    pub location: String,
    pub capture: Capture,
    /// Why the capture is no better, or what would make it so.
    pub remedy: Option<String>,
    /// The log that the source keeps for it.
    pub held_back_bytes: Option<u64>,
}

/// What has become known of an input.
pub struct News {
    pub input: usize,
    pub entries: Vec<Entry>,
    /// Where its log can be taken up after these entries.
    pub position: Option<String>,
    pub(super) deltas: Vec<Delta>,
    /// Absent while it loads, or is cut off.
    pub(super) as_of: Option<Instant>,
    pub(super) status: InputStatus,
}

pub(super) type Message = Result<News, (usize, ReadError)>;

pub(super) struct Follower {
    pub input: usize,
    pub store: Arc<dyn Store>,
    pub location: Location,
    pub positions: BTreeSet<usize>,
    pub mirror: Mirror,
    pub max_lag: MaxLag,
    pub timestamp: Option<Path>,
    pub bookmark: Option<Bookmark>,
    pub progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    pub position: Option<String>,
    pub status: InputStatus,
    as_of: Option<Instant>,
    next_snapshot: Option<Instant>,
    /// The latest timestamp that has been seen.
    watermark: Arc<Mutex<Option<Value>>>,
}

impl Follower {
    pub async fn run(mut self, out: mpsc::Sender<Message>) {
        loop {
            let Err(error) = self.follow(&out).await;
            let is_outage = matches!(
                error,
                ReadError::Source(SourceError { fault: SourceFault::Unreachable(_), .. })
            );
            // An entry that cannot be read would only be met again.
            self.progress.position.take_if(|_| !is_outage);
            (self.progress.as_of, self.progress.next_snapshot) = (None, None);
            let is_final = matches!(error, ReadError::Memory { .. });
            if out.send(Err((self.input, error))).await.is_err() || is_final {
                return;
            }
            sleep(if is_outage {
                AFTER_A_FAULT
            } else {
                self.max_lag.between_snapshots().max(AFTER_A_FAULT)
            })
            .await;
        }
    }

    async fn follow(&mut self, out: &mpsc::Sender<Message>) -> Result<Infallible, ReadError> {
        loop {
            let (survey, started) = (self.store.survey(&self.location).await?, Instant::now());
            let status = &mut self.progress.status;
            (status.capture, status.remedy, status.held_back_bytes) =
                (survey.capture, survey.remedy, None);
            if survey.capture != Capture::Snapshots {
                let (position, bookmark) = (self.progress.position.clone(), self.bookmark.clone());
                let how =
                    Following { projection: self.mirror.projection.clone(), position, bookmark };
                match self.store.follow(&self.location, how).await {
                    Ok(opened) => {
                        self.tail(opened, started, out).await?;
                        (self.progress.position, self.progress.as_of) = (None, None);
                        self.tell(Vec::new(), out).await?;
                        continue;
                    }
                    Err(SourceError { fault: SourceFault::Refused(cause), .. }) => {
                        self.progress.status.remedy =
                            Some(format!("it refused {}: {cause}", survey.capture));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
            self.progress.position = None;
            self.poll(out).await?;
        }
    }

    /// Ends when changes have been lost.
    async fn tail(
        &mut self,
        Opened { key, start, mut feed }: Opened,
        started: Instant,
        out: &mpsc::Sender<Message>,
    ) -> Result<(), ReadError> {
        let is_complete = self.progress.status.capture.is_complete();
        if let Some(all) = start {
            self.progress.position = None;
            let entries = self.mirror.compare(&key, all).await?;
            self.note_snapshot(started);
            // A log must first bring what happened during the reading.
            self.progress.as_of.take_if(|_| is_complete);
            self.tell(entries, out).await?;
        }
        while let Some(update) = feed.next().await? {
            let progress = &mut self.progress;
            progress.as_of = update.as_of.or(progress.as_of);
            progress.position = update.position.or(progress.position.take());
            progress.status.held_back_bytes = update.held_back.or(progress.status.held_back_bytes);
            let entries = self.mirror.net(&key, update.changes);
            self.tell(entries, out).await?;
            if !is_complete && self.is_snapshot_due() {
                let table = self.store.open(&self.location).await?;
                self.take_snapshot(&*table, out).await?;
            }
        }
        Ok(())
    }

    /// Does without a log for a while.
    async fn poll(&mut self, out: &mpsc::Sender<Message>) -> Result<(), ReadError> {
        let until = Instant::now() + BETWEEN_SURVEYS;
        while Instant::now() < until {
            let table = self.store.open(&self.location).await?;
            let recent = self.recent(&*table);
            self.progress.status.capture =
                if recent.is_some() { Capture::Timestamp } else { Capture::Snapshots };
            if let Some(index) = recent.as_ref().and_then(|request| table.missing_index(request)) {
                self.progress.status.remedy =
                    Some(format!("each query by the timestamp scans; run {index}"));
            }
            match recent {
                _ if self.is_snapshot_due() => self.take_snapshot(&*table, out).await?,
                None => {
                    sleep_until(self.progress.next_snapshot.unwrap_or(until).min(until).into())
                        .await
                }
                Some(request) => {
                    let started = Instant::now();
                    let records = self.read(&*table, request).await?.try_concat().await?;
                    let entries = self
                        .mirror
                        .net(&key_of(&*table), records.into_iter().map(Change::Put).collect());
                    self.tell(entries, out).await?;
                    sleep(BETWEEN_TIMESTAMP_QUERIES.max(started.elapsed())).await;
                }
            }
        }
        Ok(())
    }

    /// Asks for the records from the latest timestamp on, if the table can pick them out.
    fn recent(&self, table: &dyn Table) -> Option<Request> {
        let latest = crate::lock(&self.progress.watermark).clone()?;
        let filter = Filter::strict(self.timestamp.clone()?, Test::Compare(Bound::AtLeast, latest));
        let is_useful = table.unique_key().is_some() && table.grade(&filter) != Grade::Unsupported;
        is_useful.then(|| Request { filter, ..Request::default() })
    }

    async fn read(&self, table: &dyn Table, request: Request) -> Result<Batches, SourceError> {
        let (timestamp, watermark) = (self.timestamp.clone(), self.progress.watermark.clone());
        let key = Projection::Only(key_of(table).into_iter().collect());
        let projection =
            timestamp.iter().map(Projection::of).chain([key, self.mirror.projection.clone()]).sum();
        let request = Request {
            projection,
            positions: self.positions.clone(),
            is_read_whole: true,
            ..request
        };
        let note = move |batch: &Vec<Object>| {
            let Some(timestamp) = &timestamp else { return };
            let times = batch
                .iter()
                .filter_map(|it| timestamp.follow(&it.clone().into()).map(Value::detached));
            let mut latest = crate::lock(&watermark);
            *latest =
                times.filter(|time| !time.is_null()).chain(latest.take()).max_by(Value::order);
        };
        Ok(table.read(request).await?.inspect_ok(note).boxed())
    }

    fn is_snapshot_due(&self) -> bool {
        self.progress.next_snapshot.is_none_or(|due| due <= Instant::now())
    }

    async fn take_snapshot(
        &mut self,
        table: &dyn Table,
        out: &mpsc::Sender<Message>,
    ) -> Result<(), ReadError> {
        let started = Instant::now();
        *crate::lock(&self.progress.watermark) = None;
        let all = self.read(table, Request::default()).await?;
        let entries = self.mirror.compare(&key_of(table), all).await?;
        self.note_snapshot(started);
        self.tell(entries, out).await
    }

    /// The source gets as long a rest as the reading took.
    fn note_snapshot(&mut self, started: Instant) {
        self.progress.as_of = Some(started);
        self.progress.next_snapshot =
            Some(started + self.max_lag.between_snapshots().max(2 * started.elapsed()));
    }

    async fn tell(
        &mut self,
        entries: Vec<Entry>,
        out: &mpsc::Sender<Message>,
    ) -> Result<(), ReadError> {
        let deltas = self.mirror.apply(&entries)?;
        let Progress { position, status, as_of, .. } = &self.progress;
        let (position, status) = (position.clone(), status.clone());
        // Whoever has stopped listening cancels this task.
        out.send(Ok(News { input: self.input, entries, position, deltas, as_of: *as_of, status }))
            .await
            .ok();
        Ok(())
    }
}

fn key_of(table: &dyn Table) -> Vec<Name> {
    table.unique_key().map(|key| key.parts).unwrap_or_default()
}
