//! What the learner tells one node.

use crate::units::{Bytes, Millicores};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

/// The whole of what a node may do. A container that is not listed is only measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// Grows with every change. An agent ignores orders that are not newer than its own.
    pub sequence: u64,
    pub cpu_quota: Option<Millicores>,
    pub memory_quota: Option<Bytes>,
    pub containers: Vec<ContainerOrder>,
    pub probes: Vec<Probe>,
    pub ceiling: Ceiling,
    /// Trimtab is being removed, so the agent is to leave nothing on disk.
    pub retired: bool,
}

/// What the agent holds the board under, by tightening the CPU quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    pub celsius: Option<f32>,
    pub watts: Option<f32>,
}

impl Ceiling {
    pub fn is_set(&self) -> bool {
        self.celsius.or(self.watts).is_some()
    }
}

/// An HTTP request to time every second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub pod_uid: String,
    pub address: SocketAddr,
    pub path: String,
}

/// Model files: the meta model, and the specialists of the workloads on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Specialists {
    pub meta: Vec<u8>,
    pub by_workload: Vec<(String, Vec<u8>)>,
}

impl Specialists {
    /// From the checksums that end the files.
    pub fn id(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        let named = self.by_workload.iter().map(|(name, file)| (name.as_str(), file));
        for (name, file) in named.chain([("", &self.meta)]) {
            hasher.update(name.as_bytes());
            hasher.update(file.last_chunk::<4>().unwrap_or(&[0; 4]));
        }
        hasher.finalize()
    }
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
    /// The name of its specialist, or empty.
    pub workload: String,
    /// Its own share of its workload's CPU quota.
    pub cpu_cap: Option<Millicores>,
    /// Cache above this is reclaimed.
    pub memory_cap: Option<Bytes>,
}
