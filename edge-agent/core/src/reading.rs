//! One look at a node's cgroups. `None` always means unknown, never zero.

use serde::{Deserialize, Serialize};
use trimtab_common::{
    units::{Bytes, Millicores},
    wire::{MissingFeature, NoOffload, Sensors, Services, Zram},
};

/// A cgroup limit. `Max` is the kernel's word for none, and orders above every amount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit<T> {
    At(T),
    #[default]
    Max,
}

impl<T> Limit<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Limit<U> {
        self.finite().map(convert).map_or(Limit::Max, Limit::At)
    }

    pub fn finite(self) -> Option<T> {
        match self {
            Self::At(amount) => Some(amount),
            Self::Max => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeReading {
    pub cores: Option<u32>,
    pub cpu_usage: Option<Millicores>,
    pub memory_total: Bytes,
    pub memory_available: Bytes,
    pub services: Option<Services>,
    pub lacks: Vec<MissingFeature>,
    /// False where a brake could stall for ever, or while no watchdog would clear it.
    pub may_brake: bool,
    pub disk_refuses: bool,
    pub cannot_renew: bool,
    pub sensors: Sensors,
    pub zram: Option<Result<Zram, NoOffload>>,
    /// The kernel tells which memory is idle.
    pub measures_idle: bool,
    pub has_clock_alarm: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub id: String,
    pub pod_uid: String,
    pub name: Option<String>,
    pub cpu: Option<CpuStat>,
    pub bandwidth: Option<Bandwidth>,
    pub pod_cpu_weight: Option<CpuWeight>,
    pub memory: Option<Memory>,
    /// One of its processes is a Java virtual machine.
    pub jvm: bool,
    /// The `some avg10` figures, in thousandths.
    pub cpu_pressure: Option<u16>,
    pub memory_pressure: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuStat {
    pub usage_usec: u64,
    pub nr_periods: u64,
    pub nr_throttled: u64,
    pub throttled_usec: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bandwidth {
    pub quota_usec: Limit<u64>,
    pub period_usec: u64,
    pub burst_usec: u64,
}

impl Bandwidth {
    pub fn cores(&self) -> Option<f64> {
        self.quota_usec.finite().map(|quota| quota as f64 / self.period_usec.max(1) as f64)
    }
}

/// A cgroup's share of contended CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CpuWeight {
    /// `cpu.shares` of cgroup v1.
    Shares(u64),
    /// `cpu.weight` of cgroup v2.
    Weight(u64),
}

impl CpuWeight {
    /// What the kubelet writes for a pod with this request, on the same scale as `self`.
    pub fn of_request(self, request: Millicores) -> Self {
        let shares = (request.0.saturating_mul(1024) / 1000).clamp(2, 262_143);
        match self {
            Self::Shares(_) => Self::Shares(shares),
            Self::Weight(_) => Self::Weight(1 + (shares - 2) * 9999 / 262_142),
        }
    }

    pub(crate) fn plus_one(self) -> Self {
        match self {
            Self::Shares(shares) => Self::Shares(shares + 1),
            Self::Weight(weight) => Self::Weight(weight + 1),
        }
    }
}

/// Counters of page cache, since the container started. Where a kernel lacks one, it stays at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheStat {
    /// Read again after the kernel had taken it.
    pub refaulted: Bytes,
    /// Moved from the active list to the inactive one, from which the kernel takes.
    pub deactivated: Bytes,
}

/// Of cgroup v2. On v1 all of it is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Swap {
    /// What could go out, and what is out.
    pub anonymous: Bytes,
    pub out: Bytes,
    /// Back in memory, but with a place in swap still. That counts against `max`.
    pub cached: Bytes,
    /// All that has come back, since the container started.
    pub returned: Bytes,
    /// Read like `pod_max`.
    pub max: Option<Limit<Bytes>>,
}

/// What is swapped out still belongs to the container, so `current`, `working_set` and `held` include it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub current: Bytes,
    pub working_set: Bytes,
    /// Anonymous, shared and unreclaimable kernel memory; never cache.
    pub held: Bytes,
    /// Its mapped files, which are mostly its programs.
    pub code: Bytes,
    /// Cache that waits for the disk.
    pub unwritten: Bytes,
    pub cache: CacheStat,
    pub oom_kills: u64,
    pub max: Limit<Bytes>,
    /// The pod's limit. This and `high` are read only for containers that the agent may write to.
    pub pod_max: Option<Limit<Bytes>>,
    pub high: Option<Limit<Bytes>>,
    pub swap: Swap,
}

impl Memory {
    /// As the kernel counts it against a brake or a floor.
    pub fn resident(self) -> Self {
        let out = self.swap.out;
        Self { current: self.current - out, working_set: self.working_set - out, held: self.held - out, ..self }
    }
}
