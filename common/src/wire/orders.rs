//! What the learner tells one node.

use crate::units::{Bytes, Millicores};
use serde::{Deserialize, Serialize};

/// The whole of what a node may do. A container that is not listed is only measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// Grows with every change. An agent ignores orders that are not newer than its own.
    pub sequence: u64,
    pub cpu_quota: Option<Millicores>,
    pub memory_quota: Option<Bytes>,
    pub containers: Vec<ContainerOrder>,
}

/// Named by pod and container, not by container ID, so that it holds through a restart while offline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContainerOrder {
    pub pod_uid: String,
    pub name: String,
    /// The running container's ID, for nodes whose log links are out of the agent's sight.
    pub id: Option<String>,
    /// Whether the container counts against the node's quotas.
    pub under_quota: bool,
    /// The least CPU that the quota leaves it. `None` means that it is not throttled at all.
    pub cpu_floor: Option<Millicores>,
    /// Its share of contended CPU, relative to the others.
    pub weight: u16,
    /// The memory limit that the kubelet has applied. A rescue up to here is permanent.
    pub memory_limit: Option<Bytes>,
    /// How far a rescue may raise the memory limit. `None` forbids rescues.
    pub rescue_ceiling: Option<Bytes>,
    /// A resize is on its way and would reset a limit raised now, so the brake should hold for a moment.
    pub resizing: bool,
}
