//! What a loop may propose, why, and why the gate may refuse it. Decisions read these values, and people their words.

mod limitation;
mod power_reason;
mod reason;
mod refusal;
mod start_reason;

pub use limitation::{Limitation, Note};
pub use power_reason::PowerReason;
pub use reason::{Ranking, Reason, Use, WaitsForRestart};
pub use refusal::{Fight, Refusal};
pub use start_reason::StartReason;

use crate::{
    cluster::{PowerState, Scaled, Threshold, WorkloadId},
    resources::Sizes,
    view::Plan,
};
use trimtab_common::wire::{Briefing, Orders};

#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub change: Change,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// With only the fields to change.
    Resize {
        pod_uid: String,
        sizes: Sizes,
    },
    /// The note tells what to go back to.
    Scale {
        workload: WorkloadId,
        replicas: u32,
        note: Option<Scaled>,
    },
    /// With all of the autoscaler's thresholds.
    Retarget {
        workload: WorkloadId,
        autoscaler: String,
        thresholds: Vec<Threshold>,
    },
    StartJob {
        uid: String,
    },
    /// With no node to go to, it is a restart: the webhook sizes the new pod, and the scheduler places it.
    Replace {
        pod_uid: String,
        to: Option<String>,
    },
    /// How a workload's quota is met. `None` lifts it.
    Quota {
        workload: WorkloadId,
        plan: Option<Box<Plan>>,
    },
    Power {
        node: String,
        step: PowerStep,
    },
    /// Their sequence number is set when they are sent.
    Orders {
        node: String,
        orders: Orders,
        briefing: Briefing,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerStep {
    /// Cordons the node, if it is not yet, and notes this state on it.
    Enter(PowerState),
    Uncordon,
    /// Asks its agent to shut the host down.
    ShutDown,
    Switch {
        on: bool,
    },
}
