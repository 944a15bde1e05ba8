//! What goes into the state machine, and what it asks of the world. Effects are carried out in order.

use crate::{
    cluster::{Object, Pod},
    history::{Memo, Sample, SeriesKey},
    journal::Entry,
    policy::PolicyStatus,
    resources::{PerResource, Sizes},
};
use serde::{Deserialize, Serialize};
use trimtab_common::{forecast::Forecaster, topic::Channel, units::Time, wire::Message};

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
    Resized {
        entry: u64,
        result: Result<(), Failure>,
    },
    /// `None` if there was too little history to train and test on.
    Retrained(Option<Candidate>),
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
pub struct Candidate {
    pub model: Forecaster,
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
    Retrain {
        current: Forecaster,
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
}

/// Answered by [`Event::Resized`].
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
    Samples(Vec<(SeriesKey, Sample)>),
    Memo(SeriesKey, Memo),
    /// New, or replacing the entry with its ID.
    Entry(Entry),
    Baselines(Vec<Baseline>),
    Model(StoredModel),
    /// Samples from before this time, and these series whole, are no longer needed.
    Expiry {
        before: Time,
        series: Vec<SeriesKey>,
    },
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
