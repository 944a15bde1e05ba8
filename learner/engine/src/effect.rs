//! What goes into the state machine, and what it asks of the world. Effects are carried out in order.

mod operation;
mod record;

pub use operation::{Failure, Mark, Operation, PodRef, Replace, Resize};
pub use record::{Baseline, Facts, Record, StoredModel};

use crate::{
    cluster::{Object, WorkloadId},
    graph::Metric,
    power::Switch,
};
use std::collections::BTreeSet;
use trimtab_common::{
    forecast::Forecaster,
    remedy::{Lesson, Meta},
    topic::Channel,
    wire::Message,
};
use trimtab_power::{Plan, PlanError, Problem};
use trimtab_scaling::{
    model::Algorithm,
    shadow::{GraphModel, Simulation},
};

#[derive(Debug)]
pub enum Event {
    Put(Object),
    Removed(Object),
    /// Every watch has listed its objects. Nothing is decided before.
    Synced,
    Tick,
    /// Connected to the broker, which may have lost what it retained.
    Connected,
    Disconnected,
    /// The node is the one in the topic, so that it can speak only for itself.
    Message {
        node: String,
        channel: Channel,
        payload: Vec<u8>,
    },
    /// Of an operation with a journal entry.
    Answered {
        entry: u64,
        result: Result<(), Failure>,
    },
    /// `None` if there was too little history to train and test on.
    Retrained(Option<Candidate<Forecaster>>),
    MetaRetrained(Option<Candidate<Meta>>),
    /// All the nodes whose certificates are revoked. They are not listened to, whatever the broker lets through.
    Revoked(BTreeSet<String>),
    /// The answer to one of [`crate::Engine::latency_queries`], in seconds.
    Latency(WorkloadId, Result<f64, String>),
    /// The answer to one of [`crate::Engine::graph_queries`].
    Metric(Metric, Result<f64, String>),
    /// With the graph's key.
    GraphTrained(String, Result<GraphModel, String>),
    PowerPlanned(Result<Plan, PlanError>),
    Switched {
        node: String,
        on: bool,
        result: Result<(), String>,
    },
}

/// A retrained model, and both models' losses on history that neither was trained on.
#[derive(Debug)]
pub struct Candidate<M> {
    pub model: M,
    pub loss: f64,
    pub current_loss: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Must be durable before any later effect starts.
    Persist(Record),
    Publish {
        node: String,
        message: Message,
    },
    Cluster(Operation),
    PlanPower(Box<Problem>),
    Switch {
        node: String,
        switch: Switch,
        on: bool,
    },
    Retrain {
        current: Forecaster,
        seed: u64,
    },
    RetrainMeta {
        current: Box<Meta>,
        /// Oldest first.
        lessons: Vec<Lesson>,
        seed: u64,
    },
    TrainGraph {
        key: String,
        simulation: Box<Simulation>,
        seed: u64,
    },
    /// The Kubernetes Job fetches the simulation itself.
    TrainGraphInJob {
        key: String,
        algorithm: Algorithm,
        seed: u64,
    },
}
