//! The requests of one read, each sent to the server that has its key.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures::future::join_all;
use notaql_connection::Address;
use notaql_source::SourceFault;
use redis::{Cmd, Value as Reply};

use super::{
    cluster::{self, Redirect, Share, Slots},
    deployment::{Deployment, Layout},
    node::{Channel, Node, Role, parse},
    replicas::Replicas,
};

/// How often a command may be sent on to another node.
const MAX_HOPS: usize = 16;

pub(super) struct Session {
    deployment: Arc<Deployment>,
    database: u32,
    open: fn(Arc<Node>, u32) -> Channel,
    layout: Option<Layout>,
    channels: HashMap<Address, Channel>,
    /// Set if the URL prefers them.
    replicas: Option<Replicas>,
    /// Its commands write, so none may be sent again once it could have arrived.
    writes: bool,
}

/// A command for a cluster, and how far it has come.
struct Errand {
    key: Bytes,
    command: Cmd,
    redirect: Option<Redirect>,
    reply: Option<Reply>,
}

impl Session {
    pub fn shared(deployment: Arc<Deployment>, database: u32) -> Self {
        let replicas = deployment.prefers_replicas().then(|| Replicas::new(deployment.clone()));
        let channels = HashMap::new();
        Self {
            deployment,
            database,
            open: Channel::shared,
            layout: None,
            channels,
            replicas,
            writes: false,
        }
    }

    /// With connections that no other read uses.
    pub fn own(deployment: Arc<Deployment>, database: u32) -> Self {
        Self { open: Channel::own, ..Self::shared(deployment, database) }
    }

    pub fn for_writes(deployment: Arc<Deployment>, database: u32) -> Self {
        Self { replicas: None, writes: true, ..Self::own(deployment, database) }
    }

    /// The server that is thought to have the key.
    pub async fn owner(&mut self, key: &[u8]) -> Result<Address, SourceFault> {
        match self.layout().await? {
            Layout::One(address, _) => Ok(address),
            Layout::Cluster(slots) => slots.owner(key).cloned(),
        }
    }

    /// The servers that a scan must cover, in a cluster each with its slots.
    pub async fn parts(&mut self) -> Result<Vec<(Address, Option<Share>)>, SourceFault> {
        let known = match self.layout().await? {
            Layout::One(address, _) => return Ok(vec![(address, None)]),
            Layout::Cluster(slots) => slots,
        };
        // No redirect tells a scan that the slots have moved since they were last asked for.
        let fresh = match known.primaries().next() {
            Some(primary) => self.ask_for_slots(primary).await.ok(),
            None => None,
        };
        let slots = match fresh {
            Some(slots) => slots,
            None => self.find_cluster().await?,
        };
        Ok(slots.shares()?.into_iter().map(|(node, share)| (node, Some(share))).collect())
    }

    /// One reply for each command, from one server. Any may be an error or a redirect.
    pub async fn send_to(
        &mut self,
        server: &Address,
        commands: Vec<Cmd>,
    ) -> Result<Vec<Reply>, SourceFault> {
        self.channel(server).send(commands).await.inspect_err(|_| self.deployment.forget())
    }

    /// The reply to a command about one key. It may be an error.
    pub async fn reply(&mut self, key: &Bytes, command: Cmd) -> Result<Reply, SourceFault> {
        Ok(self.send(vec![(key.clone(), command)]).await?.pop().unwrap_or_default())
    }

    /// One reply for each command, which reads the key beside it. Any may be an error.
    pub async fn send(&mut self, commands: Vec<(Bytes, Cmd)>) -> Result<Vec<Reply>, SourceFault> {
        let layout = self.layout().await?;
        let Some(replicas) = &mut self.replicas else {
            return self.send_to_primaries(layout, commands).await;
        };
        let (open, database) = (self.open, self.database);
        let hits = Box::pin(replicas.ask(&layout, &commands, move |it| open(it, database))).await;
        let missed = commands.into_iter().zip(&hits).filter(|(_, hit)| hit.is_none());
        let missed: Vec<_> = missed.map(|(command, _)| command).collect();
        let mut rest = Vec::new().into_iter();
        if !missed.is_empty() {
            rest = self.send_to_primaries(layout, missed).await?.into_iter();
        }
        Ok(hits.into_iter().filter_map(|hit| hit.or_else(|| rest.next())).collect())
    }

    async fn send_to_primaries(
        &mut self,
        layout: Layout,
        commands: Vec<(Bytes, Cmd)>,
    ) -> Result<Vec<Reply>, SourceFault> {
        match layout {
            Layout::One(server, _) => {
                self.send_to(&server, commands.into_iter().map(|(_, it)| it).collect()).await
            }
            Layout::Cluster(slots) => Box::pin(self.send_to_cluster(slots, commands)).await,
        }
    }

    async fn send_to_cluster(
        &mut self,
        mut slots: Arc<Slots>,
        commands: Vec<(Bytes, Cmd)>,
    ) -> Result<Vec<Reply>, SourceFault> {
        let errand = |(key, command)| Errand { key, command, redirect: None, reply: None };
        let mut errands: Vec<_> = commands.into_iter().map(errand).collect();
        for _ in 0..MAX_HOPS {
            if let Err(fault) = self.hop(&slots, &mut errands).await {
                if self.writes {
                    self.deployment.forget();
                    return Err(fault);
                }
                // Another node may have taken over.
                slots = self.find_cluster().await.ok().filter(|new| *new != slots).ok_or(fault)?;
                errands.iter_mut().for_each(|errand| errand.redirect = None);
            } else if errands.iter().all(|errand| errand.reply.is_some()) {
                return Ok(errands.into_iter().filter_map(|errand| errand.reply).collect());
            }
            let mut redirects = errands.iter().filter_map(|errand| errand.redirect.as_ref());
            if let Some(moved) = redirects.find(|redirect| !redirect.is_ask) {
                // This only spares later reads the detour, so it may fail.
                slots = self.ask_for_slots(&moved.to).await.unwrap_or(slots);
            }
        }
        Err(SourceFault::Unreachable("the cluster's nodes keep redirecting a key".into()))
    }

    /// Sends the errands that have no reply yet: one pipeline to each node, all at the same time.
    async fn hop(&mut self, slots: &Slots, errands: &mut [Errand]) -> Result<(), SourceFault> {
        let mut by_node = HashMap::<Address, Vec<_>>::new();
        for errand in errands.iter_mut().filter(|errand| errand.reply.is_none()) {
            let node = match &errand.redirect {
                Some(redirect) => &redirect.to,
                None => slots.owner(&errand.key)?,
            };
            self.channel(node);
            by_node.entry(node.clone()).or_default().push(errand);
        }
        let mut trips = Vec::new();
        for (node, channel) in &mut self.channels {
            trips.extend(by_node.remove(node).map(|errands| trip(node, channel, errands)));
        }
        join_all(trips).await.into_iter().collect()
    }

    async fn layout(&mut self) -> Result<Layout, SourceFault> {
        if let Some(layout) = &self.layout {
            return Ok(layout.clone());
        }
        let layout = self.deployment.layout().await?;
        if matches!(layout, Layout::Cluster(_)) && self.database != 0 {
            let cause = format!("a Redis Cluster has only database 0, not {}", self.database);
            return Err(SourceFault::Refused(cause));
        }
        Ok(self.layout.insert(layout).clone())
    }

    async fn find_cluster(&mut self) -> Result<Arc<Slots>, SourceFault> {
        self.deployment.forget();
        let Layout::Cluster(slots) = self.deployment.layout().await? else {
            return Err(SourceFault::Unreachable("it is no longer a cluster".into()));
        };
        self.layout = Some(Layout::Cluster(slots.clone()));
        Ok(slots)
    }

    async fn ask_for_slots(&mut self, node: &Address) -> Result<Arc<Slots>, SourceFault> {
        let reply = self.channel(node).reply(Slots::command()).await?;
        let slots = Arc::new(Slots::parse(reply, node)?);
        self.deployment.remember(self.layout.insert(Layout::Cluster(slots.clone())).clone());
        Ok(slots)
    }

    fn channel(&mut self, server: &Address) -> &mut Channel {
        let role = match self.layout {
            Some(Layout::One(_, role)) => role,
            _ => Role::ClusterNode,
        };
        let open = || (self.open)(self.deployment.node(server, role), self.database);
        self.channels.entry(server.clone()).or_insert_with(open)
    }
}

async fn trip(
    node: &Address,
    channel: &mut Channel,
    errands: Vec<&mut Errand>,
) -> Result<(), SourceFault> {
    let is_ask = |errand: &Errand| errand.redirect.as_ref().is_some_and(|it| it.is_ask);
    let mut commands = Vec::new();
    for errand in &errands {
        commands.extend(is_ask(errand).then(|| redis::cmd("ASKING")));
        commands.push(errand.command.clone());
    }
    let mut replies = channel.send(commands).await?.into_iter();
    for errand in errands {
        if is_ask(errand) {
            parse::<()>(replies.next().unwrap_or_default())?;
        }
        let reply = replies.next().unwrap_or_default();
        if matches!(&reply, Reply::ServerError(error) if error.code() == "CLUSTERDOWN") {
            return Err(cluster::down(node));
        }
        errand.redirect = Redirect::of(&reply, node);
        errand.reply = errand.redirect.is_none().then_some(reply);
    }
    Ok(())
}
