//! A result that follows its sources, for a live view and for `notaql execute --follow` alike.

use std::{sync::Arc, time::Instant};

use futures::future::RemoteHandle;
use notaql_language::expr::Expr;
use notaql_model::{Location, Name, Path};
use notaql_planner::{Node, Source};
use notaql_source::{Bookmark, Store};
use tokio::sync::mpsc;

use super::{
    Delta, Entry, InputStatus, MaxLag, News, Room,
    dataflow::Dataflow,
    follower::{Follower, Message, Progress},
    mirror::Mirror,
};
use crate::{ReadError, Relation, operators::aside};

#[derive(Clone, Debug, PartialEq)]
pub struct Tracking {
    pub max_lag: MaxLag,
    /// An attribute that each write sets, for the inputs that have no log.
    pub timestamp: Option<Name>,
    /// In bytes.
    pub memory: usize,
}

pub struct Tracker {
    dataflow: Dataflow,
    /// Until they are started.
    followers: Vec<Follower>,
    tasks: Vec<RemoteHandle<()>>,
    messages: (mpsc::Sender<Message>, mpsc::Receiver<Message>),
    inputs: Vec<Input>,
    room: Room,
}

#[derive(Default)]
struct Input {
    status: InputStatus,
    as_of: Option<Instant>,
    trouble: Option<ReadError>,
}

impl Tracker {
    /// It reads nothing before the first call of [`Tracker::next`].
    pub async fn new(relation: &Relation, tracking: &Tracking) -> Result<Self, ReadError> {
        let (tree, room, stores) =
            (relation.tree().await?, Room::new(tracking.memory), relation.stores());
        let mut followers = Vec::new();
        for ((source, filter), projection) in
            sources(&tree, None).into_iter().zip(tree.projections())
        {
            let Some(store) = stores.get(&source.origin.name) else { continue };
            let (input, mut progress) = (followers.len(), Progress::default());
            (progress.status.source, progress.status.location) =
                (store.name(), source.location.to_string());
            followers.push(Follower {
                input,
                store: store.clone(),
                location: source.location.clone(),
                positions: source.positions.clone(),
                mirror: Mirror::new(input, projection, filter.cloned(), room.clone()),
                max_lag: tracking.max_lag,
                timestamp: tracking.timestamp.as_deref().map(Path::dotted),
                bookmark: None,
                progress,
            });
        }
        let input =
            |it: &Follower| Input { status: it.progress.status.clone(), ..Input::default() };
        Ok(Self {
            dataflow: Dataflow::new(&tree, followers.len(), room.clone()),
            inputs: followers.iter().map(input).collect(),
            followers,
            tasks: Vec::new(),
            messages: mpsc::channel(1),
            room,
        })
    }

    /// Of each input, until it has started.
    pub fn sources(&self) -> Vec<(Arc<dyn Store>, Location)> {
        self.followers
            .iter()
            .map(|follower| (follower.store.clone(), follower.location.clone()))
            .collect()
    }

    /// Before it starts: takes in entries that an earlier run has stored.
    pub fn restore(&mut self, input: usize, entries: &[Entry]) -> Result<Vec<Delta>, ReadError> {
        let Some(follower) = self.followers.get_mut(input) else { return Ok(Vec::new()) };
        self.dataflow.apply(input, follower.mirror.apply(entries)?)
    }

    /// Before it starts: says where to take up an input's log.
    pub fn resume(&mut self, input: usize, position: Option<String>, bookmark: Option<Bookmark>) {
        if let Some(follower) = self.followers.get_mut(input) {
            (follower.progress.position, follower.bookmark) = (position, bookmark);
        }
    }

    /// Waits for news of an input, and gives that and the changes of the output. There is none if
    /// the input has [trouble](Tracker::trouble). Only a lack of memory is an error.
    pub async fn next(&mut self) -> Result<Option<(News, Vec<Delta>)>, ReadError> {
        let start = |follower: Follower| aside::spawn(follower.run(self.messages.0.clone()));
        self.tasks.extend(self.followers.drain(..).map(start));
        match self.messages.1.recv().await {
            Some(Ok(mut news)) => {
                self.inputs[news.input] =
                    Input { status: news.status.clone(), as_of: news.as_of, trouble: None };
                let deltas = self.dataflow.apply(news.input, std::mem::take(&mut news.deltas))?;
                Ok(Some((news, deltas)))
            }
            Some(Err((_, error @ ReadError::Memory { .. }))) => Err(error),
            Some(Err((input, error))) => {
                (self.inputs[input].as_of, self.inputs[input].trouble) = (None, Some(error));
                Ok(None)
            }
            None => Ok(None),
        }
    }

    /// The output has every change from before this. There is none while an input loads.
    pub fn as_of(&self) -> Option<Instant> {
        self.inputs.iter().map(|input| input.as_of).min().flatten()
    }

    /// Why an input is cut off. It is tried again.
    pub fn trouble(&self) -> Option<&ReadError> {
        self.inputs.iter().find_map(|input| input.trouble.as_ref())
    }

    /// Why the script gives no whole answer for the data as it is.
    pub fn fault(&self) -> Option<&ReadError> {
        self.dataflow.fault()
    }

    pub fn inputs(&self) -> Vec<InputStatus> {
        self.inputs.iter().map(|input| input.status.clone()).collect()
    }

    pub fn room(&self) -> &Room {
        &self.room
    }
}

/// From left to right, each with the `IN-FILTER` that applies to its records as they are.
fn sources<'a>(node: &'a Node, filter: Option<&'a Expr>) -> Vec<(&'a Source, Option<&'a Expr>)> {
    match node {
        Node::Source(source) => vec![(source, filter)],
        Node::Transform(node) => sources(&node.input, node.transformation.in_filter.as_ref()),
        Node::Union(branches) => {
            branches.iter().flat_map(|branch| sources(branch, filter)).collect()
        }
        Node::Join(join) => [sources(&join.left, None), sources(&join.right, None)].concat(),
        Node::Reread(reread) => sources(&reread.input, None),
    }
}
