//! What the state machine asks of the world. Effects are carried out in order.

mod operation;
mod record;

pub use operation::{Failure, Mark, Operation, PodRef, Replace, Resize};
pub use record::{Baseline, Facts, Placed, Record, StoredModel};

use crate::{cluster::Pod, policy::Switch};
use trimtab_common::{
    forecast::Forecaster,
    offload::{OffloadModel, Outcome},
    remedy::{Lesson, Meta},
    wire::Message,
};
use trimtab_power::Problem;
use trimtab_scaling::{model::Algorithm, shadow::Simulation};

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
    RetrainOffload {
        current: Option<OffloadModel>,
        /// Oldest first.
        outcomes: Vec<Outcome>,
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

impl Effect {
    /// A Kubernetes Event about a pod.
    pub(crate) fn pod_event(pod: &Pod, reason: &'static str, note: String, warning: bool) -> Self {
        Self::Cluster(Operation::Event { pod: pod.into(), reason, note, warning })
    }
}
