//! What goes into the state machine, and what it asks of the world. Effects are carried out in order.

use crate::{
    cluster::{Object, Pod, Scaled, WorkloadId},
    graph::Metric,
    history::{Memo, Sample, SeriesKey},
    journal::Entry,
    policy::PolicyStatus,
    power::{Note, Switch, rhythm::Rhythm},
    resources::{PerResource, Sizes},
    sites::Placed,
    standing::Standing,
    view::Trend,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use trimtab_common::{
    forecast::Forecaster,
    remedy::{Lesson, Meta},
    topic::Channel,
    units::Time,
    wire::Message,
};
use trimtab_placement::model::Model;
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

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The pod changed between our look and our write.
    Outdated,
    Refused(String),
    /// No answer: the change may or may not have been made.
    Unknown,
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

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Resize(Resize),
    /// Sets a pod's note of its original sizes, and nothing else.
    Annotate {
        pod: PodRef,
        originals: Sizes,
    },
    Event {
        pod: PodRef,
        reason: &'static str,
        note: String,
        warning: bool,
    },
    PolicyStatus(PolicyStatus),
    GraphStatus(PolicyStatus),
    PowerStatus(PolicyStatus),
    Mark(Mark),
    /// Sets the workload's note and its replicas, if it still has this version.
    Scale {
        entry: Option<u64>,
        workload: WorkloadId,
        version: String,
        replicas: u32,
        note: Option<Scaled>,
    },
    Replace(Replace),
    /// Honours disruption budgets. If it succeeds, the `heir` is adopted at once.
    Evict {
        entry: u64,
        pod: PodRef,
        heir: Option<PodRef>,
    },
    /// Hands a replacement to its ReplicaSet.
    Adopt(PodRef),
    /// Deletes a replacement.
    Discard(PodRef),
    /// Touches a Pending pod, so that the scheduler looks at it again.
    Retry(PodRef),
    /// Whether new pods are to be sent to the webhook.
    Webhook(bool),
}

impl Operation {
    /// The journal entry that it carries out, and under which [`Event::Answered`] comes.
    pub fn entry(&self) -> Option<u64> {
        match self {
            Self::Resize(Resize { entry, .. }) | Self::Replace(Replace { entry, .. }) | Self::Evict { entry, .. } => {
                Some(*entry)
            }
            Self::Scale { entry, .. } | Self::Mark(Mark { entry, .. }) => *entry,
            _ => None,
        }
    }
}

/// Cordons a node and notes why, or with no note uncordons it, if it still has this version.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub entry: Option<u64>,
    pub node: String,
    pub version: String,
    pub note: Option<Note>,
    /// For its event.
    pub why: String,
    pub warning: bool,
}

/// Starts a pod like `pod` that its ReplicaSet does not count yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Replace {
    pub entry: u64,
    pub pod: PodRef,
    pub node: Option<String>,
    /// Over those of the template. With none, the webhook sizes it.
    pub sizes: Sizes,
    pub originals: Sizes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub entry: u64,
    pub pod: PodRef,
    /// To be on the pod before it is resized.
    pub originals: Sizes,
    pub containers: Sizes,
    pub sidecars: Sizes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
}

impl From<&Pod> for PodRef {
    fn from(pod: &Pod) -> Self {
        let Pod { name, uid, version, workload, .. } = pod;
        Self { namespace: workload.namespace.clone(), name: name.clone(), uid: uid.clone(), version: version.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// Where a step has a sample already, the higher amounts stay.
    Samples(Vec<(SeriesKey, Sample)>),
    /// Of the quarter of an hour that ends at this time.
    Trends(Time, Vec<(SeriesKey, Trend)>),
    /// `None` forgets the node.
    Node(String, Option<Facts>),
    Memo(SeriesKey, Memo),
    /// New, or replacing the entry with its ID.
    Entry(Entry),
    Baselines(Vec<Baseline>),
    Model(StoredModel),
    Meta(Box<Meta>),
    PlacementModel(Box<Model>),
    Placed(Box<Placed>),
    /// `None` deletes it.
    Rhythm(WorkloadId, Option<Rhythm>),
    /// With the graph's key. `None` deletes it.
    GraphModel(String, Option<GraphModel>),
    /// An empty one is deleted.
    Standing(WorkloadId, Box<Standing>),
    /// Samples from before this time, and these series whole, are no longer needed.
    Expiry {
        before: Time,
        series: Vec<SeriesKey>,
    },
}

/// What is kept of a node's agent across restarts. It changes rarely.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub version: Option<String>,
    pub board: Option<String>,
    /// Its last report, while no more come.
    pub silent_since: Option<Time>,
    /// Its power switch, which must outlast its `PowerPlan`.
    pub switch: Option<Switch>,
}

/// What a node's managed pods used before a policy with an `ofUsage` quota acted, in the resource's own unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub policy_uid: String,
    pub node: String,
    pub usage: PerResource<Option<u64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredModel {
    pub model: Forecaster,
    /// When it was installed, or last tested against a retrained one.
    pub checked: Time,
}
