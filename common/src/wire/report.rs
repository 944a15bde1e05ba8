//! What a node tells the learner. Reports carry state, not edges, so a lost one hides nothing the agent did.

use super::Dropped;
use crate::units::{Bytes, Millicores};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The sequence number of the newest orders taken. The readings are younger than those orders.
    pub orders: u64,
    /// `trimtab-agent release` dropped those orders.
    pub released: bool,
    /// The ID of the forecaster in use.
    pub model: Option<u32>,
    /// [`super::Specialists::id`] of those in use.
    pub specialists: Option<u32>,
    /// How long the means and peaks cover, in milliseconds.
    pub span_ms: u32,
    pub node: NodeReport,
    pub containers: Vec<ContainerReport>,
    pub latencies: Vec<Latency>,
    pub trial: Option<TrialScore>,
}

/// How a candidate forecaster has done on this node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialScore {
    pub model: u32,
    pub forecasts: u32,
    /// Sums over those forecasts, for the candidate and for the model in use.
    pub loss: f64,
    pub current_loss: f64,
}

/// `None` where the board has no such sensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sensors {
    pub celsius: Option<f32>,
    /// The firmware or the kernel is slowing the CPU.
    pub throttled: Option<bool>,
    pub undervoltage: Option<bool>,
    /// From 0 to 1.
    pub gpu_load: Option<f32>,
    pub watts: Option<f32>,
}

/// The mean time of a pod's probes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub pod_uid: String,
    pub micros: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeReport {
    pub cpu_usage: Option<Millicores>,
    pub memory_total: Bytes,
    pub memory_available: Bytes,
    pub lacks: Vec<MissingFeature>,
    /// How often another writer undid a quota or a rescue, since the agent started.
    pub reapplied: u64,
    pub dropped: Dropped,
    pub sensors: Sensors,
    /// The CPU quota that a ceiling calls for now.
    pub ceiling_quota: Option<Millicores>,
    /// The agent cannot write its state.
    pub disk_refuses: bool,
    /// Its last attempt to enrol or renew failed.
    pub cannot_renew: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContainerReport {
    pub id: String,
    pub pod_uid: String,
    pub name: Option<String>,
    pub cpu: Option<CpuReport>,
    pub memory: Option<MemoryReport>,
}

impl ContainerReport {
    /// How many times longer its work takes for throttling and pressure. Throttling shows at most a doubling.
    pub fn slowdown(&self) -> f64 {
        let stalled = |thousandths: Option<u16>| 1.0 / (1.0 - f64::from(thousandths.unwrap_or(0).min(900)) / 1000.0);
        let by_cpu =
            self.cpu.map_or(1.0, |cpu| (cpu.demand.0 as f64 / cpu.usage.0.max(1) as f64).max(stalled(cpu.pressure)));
        by_cpu * stalled(self.memory.and_then(|memory| memory.pressure))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CpuReport {
    pub usage: Millicores,
    /// Usage plus what throttling withheld, up to as much again: a wait is not all work.
    pub demand: Millicores,
    /// Periods that were throttled, in thousandths.
    pub throttled: u16,
    /// A quota's cap, while it is below the container's own limit.
    pub cap: Option<Millicores>,
    /// Time spent waiting for a CPU over the last 10 s, in thousandths.
    pub pressure: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryReport {
    /// With all of its cache. Like the next three, it includes what is swapped out.
    pub usage: Bytes,
    pub working_set: Bytes,
    /// Anonymous, shared and unreclaimable kernel memory; never cache.
    pub held: Bytes,
    pub held_peak: Bytes,
    /// The limit in the cgroup, which a rescue makes higher than the one in the spec.
    pub limit: Option<Bytes>,
    pub oom_kills: u64,
    /// The agent's brake is set, a little under the limit.
    pub braked: bool,
    /// The raised limit, until it is in the pod's spec.
    pub rescued: Option<Bytes>,
    /// Why a container that is near its limit gets no more.
    pub obstacle: Option<Obstacle>,
    /// Cache taken back for a memory quota since the agent started.
    pub reclaimed: Bytes,
    /// Time spent waiting for memory over the last 10 s, in thousandths.
    pub pressure: Option<u16>,
}

impl MemoryReport {
    /// What goes into history: held memory, and some of the active cache.
    pub fn need(&self) -> Bytes {
        self.held_peak.max(self.held) + self.cache_in_need()
    }

    /// The active cache up to a quarter of held memory, since cache grows to fill any limit.
    pub fn cache_in_need(&self) -> Bytes {
        (self.working_set - self.held).min(self.held.times(0.25))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    Ceiling,
    NodeMemory,
    NodeQuota,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ceiling => "memory keeps growing and the rescue has reached its bound: a leak, or a bound too low",
            Self::NodeMemory => "it is near its memory limit and the node has no memory to spare",
            Self::NodeQuota => "it is near its memory limit and the node's memory quota is used up",
        })
    }
}

/// A kernel feature that a node does without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MissingFeature {
    MemoryController,
    CpuBandwidth,
    Pressure,
    Brake,
    Reclaim,
}

impl MissingFeature {
    pub fn consequence(self) -> &'static str {
        match self {
            Self::MemoryController => "no memory controller, so memory is not measured",
            Self::CpuBandwidth => "no cpu.max, so CPU quotas are not held",
            Self::Pressure => "no pressure figures, so harm shows only as throttling, and a stall only as refaults",
            Self::Brake => {
                "no memory brake, so a fast-growing pod may outrun its rescue, and a leak is not slowed before it is ended"
            }
            Self::Reclaim => "no memory.reclaim, so no cache is taken for a memory quota",
        }
    }
}

impl fmt::Display for MissingFeature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fix = match self {
            Self::MemoryController => "add `cgroup_enable=memory` to the kernel command line and reboot",
            Self::CpuBandwidth => "use a kernel with CONFIG_CFS_BANDWIDTH=y",
            Self::Pressure => "use cgroup v2, add `psi=1` to the kernel command line and reboot",
            Self::Brake => "use cgroup v2 on Linux 5.9+",
            Self::Reclaim => "use cgroup v2 on Linux 5.19+",
        };
        write!(f, "{}: {fix}", self.consequence())
    }
}
