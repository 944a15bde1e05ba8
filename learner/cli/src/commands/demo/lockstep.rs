//! Moves simulated time on only when every message has come through the broker, so that a run can be repeated.

use super::broker;
use anyhow::{Context, Result, bail};
use std::{
    collections::{BTreeMap, VecDeque},
    path::Path,
    time::Duration,
};
use trimtab_common::{
    topic::{Channel, ClusterName},
    units::MINUTE,
    wire,
};
use trimtab_daemon::{Broker, Learner};
use trimtab_engine::{
    Settings,
    event::{Event, Object},
};
use trimtab_link::{Incoming, Link};
use trimtab_sim::{
    World,
    hooks::{self, Score},
};

pub struct Lockstep {
    pub world: World,
    pub learner: Learner,
    /// People are watching: replicas follow their Deployments, and time does not wait for training.
    pub is_live: bool,
    cluster: ClusterName,
    /// Each agent's own connection.
    links: BTreeMap<String, Link>,
}

async fn connected(link: &mut Link) -> Result<()> {
    tokio::time::timeout(MINUTE, async { while link.next().await != Incoming::Connected {} })
        .await
        .context("cannot connect to the embedded broker")
}

async fn message(link: &mut Link) -> Result<(String, Vec<u8>)> {
    // The broker holds a small packet back until its last is acknowledged, which TCP delays unless there is a reply.
    link.publish("demo/nudge".into(), Vec::new(), false);
    match tokio::time::timeout(MINUTE, link.next()).await.context("the embedded broker does not answer")? {
        Incoming::Message { topic, payload } => Ok((topic, payload)),
        Incoming::Connected | Incoming::Disconnected => bail!("lost the connection to the embedded broker"),
    }
}

impl Lockstep {
    pub async fn start(mut world: World, policies: Vec<Object>, settings: Settings, folder: &Path) -> Result<Self> {
        let (address, cluster) = (broker::start(world.nodes.len())?, "demo".parse::<ClusterName>()?);
        let broker = Broker { address: address.clone(), tls: None, login: None, cluster: cluster.clone() };
        let mut learner = Learner::open(folder, settings, broker, world.now)?;
        connected(&mut learner.link).await?;
        let mut links = BTreeMap::new();
        for (name, node) in &mut world.nodes {
            node.start_agent(MINUTE);
            let mut link = Link::open(trimtab_link::Settings {
                broker: address.clone(),
                client_id: cluster.identity(name),
                tls: None,
                login: None,
                subscriptions: Channel::DOWN.map(|channel| cluster.topic(name, channel)).into(),
                max_packet: 2 * wire::MAX_BYTES as u32,
                presence: None,
            });
            connected(&mut link).await?;
            links.insert(name.clone(), link);
        }
        let listed = world.list().into_iter().chain(policies.into_iter().map(Event::Put));
        let events = listed.chain([Event::Synced, Event::Connected]).collect();
        let mut demo = Self { world, learner, is_live: false, cluster, links };
        demo.settle(events).await?;
        Ok(demo)
    }

    pub async fn step(&mut self, span: Duration) -> Result<()> {
        self.take_changes().await?;
        if self.is_live {
            self.world.control(&mut hooks::Learner {
                engine: &mut self.learner.engine,
                score: Score::MostMemory,
                has_extender: false,
            });
            self.world.events.clear();
        }
        let mut sent = 0;
        for (node, message) in self.world.step(span) {
            let (topic, retain) = (self.cluster.topic(&node, message.channel()), message.channel().is_retained());
            sent += usize::from(self.links[&node].publish(topic, message.encode(), retain));
        }
        let mut arrived = Vec::new();
        while arrived.len() < sent {
            arrived.push(message(&mut self.learner.link).await?);
        }
        arrived.sort_by(|a, b| a.0.cmp(&b.0));
        let reports = arrived.into_iter().map(|(topic, payload)| Incoming::Message { topic, payload });
        let reports = reports.filter_map(|incoming| self.learner.event_of(incoming));
        let events = self.world.watch().into_iter().chain([Event::Tick]).chain(reports).collect();
        self.settle(events).await
    }

    pub async fn take_changes(&mut self) -> Result<()> {
        let changes = std::mem::take(&mut self.learner.changes);
        self.settle(changes.into()).await
    }

    /// Handles the events, and all that follow from them.
    async fn settle(&mut self, mut events: VecDeque<Event>) -> Result<()> {
        loop {
            let outcome = if let Some(written) = self.learner.storage.written().await {
                self.learner.handle_written(written, self.world.now)
            } else if let Some(event) = self.next_finished_job().await?.or_else(|| events.pop_front()) {
                self.learner.handle(event, self.world.now)
            } else {
                return Ok(());
            };

            for operation in outcome.operations {
                events.extend(self.world.operate(operation, &mut Score::MostMemory));
            }
            for name in outcome.published {
                let (link, node) = self.links.get_mut(&name).zip(self.world.nodes.get_mut(&name)).context("no node")?;
                let (topic, payload) = message(link).await?;
                node.deliver(self.cluster.parse_topic(&topic).context("a foreign topic")?.1, &payload);
            }
        }
    }

    async fn next_finished_job(&mut self) -> Result<Option<Event>> {
        for jobs in [&mut self.learner.training, &mut self.learner.jobs] {
            while let Some(done) = if self.is_live { jobs.try_join_next() } else { jobs.join_next().await } {
                if let Some(event) = done? {
                    return Ok(Some(event));
                }
            }
        }
        Ok(None)
    }
}
