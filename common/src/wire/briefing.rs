//! What an agent must know of its pods to look after them with no learner.

use super::OffloadOrder;
use crate::units::{Bytes, Millicores};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The priority of `system-node-critical`.
pub const NODE_CRITICAL: i32 = 2_000_001_000;
/// A smaller rise of latency is the noise of any probe.
pub const LATENCY_NOISE: Duration = Duration::from_millis(2);

/// It is sent whenever [`super::Details`] show that the agent has another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Briefing {
    pub declared_cpu: DeclaredCpu,
    pub protection: Option<Protection>,
    /// Every pod of a node that is protected, and otherwise those under a memory quota.
    pub memory: Vec<PodMemory>,
    pub guarded: Vec<GuardedPod>,
    pub offload: Vec<OffloadOrder>,
    /// Its file, or nothing while the rule is the better.
    pub offload_model: Vec<u8>,
}

impl Briefing {
    /// Tells one from another. That of an empty one is 0.
    pub fn id(&self) -> u32 {
        if *self == Self::default() {
            return 0;
        }
        crc32fast::hash(&postcard::to_stdvec(self).expect("wire types have known lengths"))
    }
}

/// The CPU that a node's containers request in their manifests, where that was cut. They get as much while they start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeclaredCpu(pub Vec<DeclaredRequest>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredRequest {
    pub pod_uid: String,
    pub name: String,
    pub request: Millicores,
}

impl DeclaredCpu {
    pub fn of_container(&self, pod_uid: &str, name: &str) -> Option<Millicores> {
        self.0.iter().find(|it| it.pod_uid == pod_uid && it.name == name).map(|it| it.request)
    }

    pub fn of_pod(&self, pod_uid: &str) -> Option<Millicores> {
        self.0.iter().filter(|it| it.pod_uid == pod_uid).map(|it| it.request).reduce(|sum, request| sum + request)
    }
}

/// The agent is to keep its node from running out of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Protection {
    /// Otherwise it only says what it would do.
    pub enforce: bool,
    /// What the host's services keep. `None` has it measured.
    pub reserve: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodMemory {
    pub pod_uid: String,
    pub priority: i32,
    pub is_system: bool,
    /// It is paused, ignored or excluded, so `protect` never slows or ends it.
    pub is_spared: bool,
    /// A replacement is starting, so it may stay slowed until that is ready.
    pub is_leaving: bool,
    pub containers: Vec<(String, ContainerMemory)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerMemory {
    /// Up to here no neighbour may take its pages.
    pub floor: Bytes,
    /// At most the declared one: a request that right-sizing has raised follows a leak.
    pub request: Bytes,
    /// By its history. Zero without one.
    pub usual: Bytes,
}

/// A pod under a cut, which the agent lifts if it does harm while no learner answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GuardedPod {
    pub pod_uid: String,
    /// Of its probe.
    pub usual_latency: Option<Duration>,
    /// The share by which it may slow.
    pub tolerated: f64,
    /// Throttling alone counts as harm. Under a node's quota it does not, since that is what the quota is for.
    pub minds_throttling: bool,
    /// By container, the declared CPU limit where the spec has a lower one. `None` is no limit.
    pub cpu_limits: Vec<(String, Option<Millicores>)>,
}
