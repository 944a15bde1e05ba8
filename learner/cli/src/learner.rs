//! Drives the learner's state machine against the database and the broker. `run` and `demo` both use it,
//! and differ only in the cluster and the clock.

use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use tokio::task::JoinHandle;
use trimtab_common::{
    forecast::Forecaster,
    topic::{Channel, ClusterName},
    units::{Resource, Time},
};
use trimtab_engine::{
    Engine, Settings,
    effect::{Candidate, Effect, Event, Failure, Operation},
};
use trimtab_history::{Reader, Writer};
use trimtab_link::{Address, Incoming, Link};
use trimtab_train::forecaster::{self, TrainError};
use trimtab_web::{AdviceList, EntryList, Question, Reply};

/// Far above the largest valid message, so that an oversized one is seen and counted.
const MAX_PACKET: u32 = 32 << 20;
/// Bounds on what one answer or one retraining holds in memory.
const MOST_ENTRIES: usize = 1000;
const MOST_SERIES_SERVED: usize = 1000;
const MOST_SERIES_TRAINED_ON: usize = 128;

pub struct Learner {
    pub engine: Engine,
    pub link: Link,
    pub writer: Writer,
    /// Its result must come back as [`Event::Retrained`].
    pub training: Option<JoinHandle<Option<Candidate>>>,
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
    pub login: Option<(String, String)>,
    pub cluster: ClusterName,
}

impl Learner {
    pub fn open(folder: &Path, settings: Settings, broker: Broker, now: Time) -> Result<Self> {
        let database = folder.join("trimtab.db");
        let restore = || -> Result<(Writer, Engine)> {
            std::fs::create_dir_all(folder)?;
            let writer = Writer::open(&database)?;
            let reader = Reader::open(&database)?;
            let mut engine = Engine::new(settings, reader.restore()?, trimtab_sizing::shipped_forecaster()?, now);
            reader.samples(|key, sample| engine.replay(key, sample))?;
            Ok((writer, engine))
        };
        let (writer, engine) = restore().with_context(|| format!("cannot open {}", database.display()))?;
        let link = Link::open(trimtab_link::Settings {
            broker: broker.address,
            // No node has an underscore in its name.
            client_id: broker.cluster.identity("_learner"),
            login: broker.login,
            subscriptions: vec![Channel::Reports.filter(), Channel::Presence.filter()],
            max_packet: MAX_PACKET,
            presence: None,
        });
        Ok(Self { engine, link, writer, training: None, database, cluster: broker.cluster })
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
        let effects = self.engine.handle(event, now);
        let is_resize = |effect: &Effect| matches!(effect, Effect::Cluster(Operation::Resize(_)));
        let unstored = self.store(&effects).inspect_err(|error| tracing::error!("{error:#}")).err();
        if unstored.is_none() || !effects.iter().any(is_resize) {
            return self.carry_out(effects);
        }
        // A change that is not in the journal is not made.
        let (resizes, others): (Vec<_>, Vec<_>) = effects.into_iter().partition(is_resize);
        for effect in resizes {
            if let Effect::Cluster(Operation::Resize(resize)) = effect {
                let result = Err(Failure::Refused("the journal cannot be written".into()));
                self.engine.handle(Event::Resized { entry: resize.entry, result }, now);
            }
        }
        self.carry_out(others)
    }

    fn store(&mut self, effects: &[Effect]) -> Result<()> {
        let records = effects.iter().filter_map(|effect| match effect {
            Effect::Persist(record) => Some(record),
            _ => None,
        });
        let mut records = records.peekable();
        if records.peek().is_some() {
            self.writer.store(records).with_context(|| format!("cannot write {}", self.database.display()))?;
        }
        Ok(())
    }

    fn carry_out(&mut self, effects: Vec<Effect>) -> Outcome {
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
                Effect::Retrain { current, seed } => {
                    let database = self.database.clone();
                    let job = move || {
                        let retrained = retrain(&database, &current, seed);
                        retrained.inspect_err(|error| tracing::warn!("retraining failed: {error:#}")).ok().flatten()
                    };
                    self.training.get_or_insert_with(|| tokio::task::spawn_blocking(job));
                }
            }
        }
        outcome
    }

    pub fn answer(&self, question: Question, now: Time) {
        match question {
            Question::Status(reply) => drop(reply.send(Ok(self.engine.status(now)))),
            Question::Advice(reply) => drop(reply.send(Ok(AdviceList { workloads: self.engine.advice(now) }))),
            Question::History(reply) => self.read(reply, |reader| reader.traces(MOST_SERIES_SERVED)),
            Question::Journal(workload, reply) => {
                self.read(reply, move |reader| Ok(EntryList { entries: reader.journal(&workload, MOST_ENTRIES)? }));
            }
        }
    }

    fn read<T: Send + 'static>(
        &self,
        reply: Reply<T>,
        query: impl FnOnce(&Reader) -> Result<T, trimtab_history::Error> + Send + 'static,
    ) {
        let database = self.database.clone();
        tokio::task::spawn_blocking(move || {
            let answer = Reader::open(&database).and_then(|reader| query(&reader));
            drop(reply.send(answer.map_err(|error| error.to_string())));
        });
    }
}

fn retrain(database: &Path, current: &Forecaster, seed: u64) -> Result<Option<Candidate>> {
    let traces = Reader::open(database)?.traces(MOST_SERIES_TRAINED_ON)?;
    match forecaster::retrain(&[(Resource::Cpu, traces.cpu), (Resource::Memory, traces.memory)], current, seed) {
        Ok(forecaster::Retrained { model, loss, current_loss }) => {
            tracing::info!(loss, current_loss, "retrained; the model with the lower loss on held-out history serves");
            Ok(Some(Candidate { model, loss, current_loss }))
        }
        Err(TrainError::TooLittleHistory) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
