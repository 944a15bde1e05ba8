//! Drives the learner's state machine against the database and the broker. `run` and `demo` both use it,
//! and differ only in the cluster and the clock.

mod answers;
mod backups;
mod graphs;
mod pages;
mod placement;
pub mod power;
mod storage;

use crate::notifier::Notifier;
use anyhow::{Context, Result};
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use storage::Storage;
use tokio::{sync::Notify, task::JoinSet};
use trimtab_common::{
    forecast::Forecaster,
    topic::{Channel, ClusterName},
    units::{Resource, Time},
};
use trimtab_engine::{
    Engine, Settings, Shipped,
    effect::{Effect, Failure, Operation},
    event::{Candidate, Event},
};
use trimtab_history::{Reader, Writer};
use trimtab_link::{Address, Incoming, Link, tls};
use trimtab_train::{Retrained, TrainError, forecaster, meta};

/// Far above the largest valid message, so that an oversized one is seen and counted.
const MAX_PACKET: u32 = 32 << 20;
/// Bounds what a retraining holds in memory.
const MOST_SERIES_TRAINED_ON: usize = 128;

pub struct Learner {
    pub engine: Engine,
    pub link: Link,
    pub storage: Storage,
    /// Each result of these two must be handled. Jobs are the short ones.
    pub jobs: JoinSet<Option<Event>>,
    pub training: JoinSet<Option<Event>>,
    /// With the learner's namespace. The demo has none.
    pub client: Option<(trimtab_cluster::Client, String)>,
    /// A backup is staged, and takes effect at the next start.
    pub restored: Arc<Notify>,
    pub notifier: Option<Notifier>,
    /// What the dashboard has changed in a demo. The caller handles them.
    pub changes: Vec<Event>,
    alive: Arc<()>,
    database: PathBuf,
    cluster: ClusterName,
}

/// What is left of a step for the caller.
#[derive(Default)]
pub struct Outcome {
    pub operations: Vec<Operation>,
    /// The node that each published message went to.
    pub published: Vec<String>,
}

pub struct Broker {
    pub address: Address,
    pub tls: Option<tls::Client>,
    pub login: Option<(String, String)>,
    pub cluster: ClusterName,
}

pub fn database_in(folder: &Path) -> PathBuf {
    folder.join("trimtab.db")
}

impl Learner {
    pub fn open(folder: &Path, settings: Settings, broker: Broker, now: Time) -> Result<Self> {
        let database = database_in(folder);
        let restore = || -> Result<(Writer, Engine)> {
            std::fs::create_dir_all(folder)?;
            let writer = Writer::open(&database)?;
            let reader = Reader::open(&database)?;
            let mut engine = Engine::new(settings, reader.restore()?, Shipped::load()?, now);
            reader.replay(now, |key, sample| engine.replay(key, sample))?;
            Ok((writer, engine))
        };
        let (writer, engine) = restore().with_context(|| format!("cannot open {}", database.display()))?;
        let link = Link::open(trimtab_link::Settings {
            broker: broker.address,
            tls: broker.tls,
            client_id: broker.cluster.learner(),
            login: broker.login,
            subscriptions: Channel::UP.map(Channel::filter).into(),
            max_packet: MAX_PACKET,
            presence: None,
        });
        Ok(Self {
            engine,
            link,
            storage: Storage::new(writer),
            training: JoinSet::new(),
            jobs: JoinSet::new(),
            client: None,
            restored: Arc::default(),
            notifier: None,
            changes: Vec::new(),
            alive: Arc::default(),
            database,
            cluster: broker.cluster,
        })
    }

    /// `None` for a message of another cluster on the same broker.
    pub fn event_of(&self, incoming: Incoming) -> Option<Event> {
        Some(match incoming {
            Incoming::Connected => Event::Connected,
            Incoming::Disconnected => Event::Disconnected,
            Incoming::Message { topic, payload } => {
                let (node, channel) = self.cluster.parse_topic(&topic)?;
                Event::Message { node: node.to_owned(), channel, payload }
            }
        })
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Outcome {
        let mut effects = self.engine.handle(event, now);
        self.notifier.iter_mut().for_each(|notifier| notifier.tell(&effects, now));
        if self.storage.store(&effects).is_err() {
            for entry in storage::withhold_changes(&mut effects) {
                let result = Err(Failure::Refused("the journal cannot be written".into()));
                self.engine.handle(Event::Answered { entry, result }, now);
            }
        }
        self.carry_out(effects, now)
    }

    fn store(&mut self, effects: &[Effect]) -> Result<()> {
        self.storage.store(effects).with_context(|| format!("cannot write {}", self.database.display()))
    }

    fn carry_out(&mut self, effects: Vec<Effect>, now: Time) -> Outcome {
        let mut outcome = Outcome::default();
        for effect in effects {
            match effect {
                Effect::Persist(_) => {}
                Effect::Cluster(operation) => outcome.operations.push(operation),
                Effect::Publish { node, message } => {
                    let channel = message.channel();
                    if self.link.publish(self.cluster.topic(&node, channel), message.encode(), channel.is_retained()) {
                        outcome.published.push(node);
                    }
                }
                // Training is slow on a small board; another round on top would only be slower.
                Effect::Retrain { .. } | Effect::RetrainMeta { .. } if self.training.len() >= 2 => {}
                Effect::Retrain { current, seed } => {
                    let database = self.database.clone();
                    self.training.spawn_blocking(move || {
                        Some(Event::Retrained(candidate("forecaster", retrain(&database, &current, seed, now))))
                    });
                }
                Effect::PlanPower(problem) => self.plan_power(*problem),
                Effect::Switch { node, switch, on } => self.switch(node, switch, on),
                Effect::TrainGraph { key, simulation, seed } => self.train_graph(key, *simulation, seed),
                Effect::TrainGraphInJob { key, algorithm, seed } => self.start_job(key, algorithm, seed),
                Effect::RetrainMeta { current, lessons, seed } => {
                    let job = move || meta::retrain(&lessons, &current, seed).map_err(Into::into);
                    self.training.spawn_blocking(move || Some(Event::MetaRetrained(candidate("meta model", job()))));
                }
            }
        }
        outcome
    }
}

fn retrain(database: &Path, current: &Forecaster, seed: u64, now: Time) -> Result<Retrained<Forecaster>> {
    let reader = Reader::open(database)?;
    let traces = reader.traces(&reader.keys()?, MOST_SERIES_TRAINED_ON, now)?;
    Ok(forecaster::retrain(&[(Resource::Cpu, traces.cpu), (Resource::Memory, traces.memory)], current, seed)?)
}

fn candidate<M>(name: &str, retrained: Result<Retrained<M>>) -> Option<Candidate<M>> {
    match retrained {
        Ok(Retrained { model, loss, current_loss }) => {
            tracing::info!(
                loss,
                current_loss,
                "retrained the {name}; the one with the lower loss on held-out data serves"
            );
            Some(Candidate { model, loss, current_loss })
        }
        Err(error) if matches!(error.downcast_ref(), Some(TrainError::TooLittleHistory)) => None,
        Err(error) => {
            tracing::warn!("retraining the {name} failed: {error:#}");
            None
        }
    }
}
