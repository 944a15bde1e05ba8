//! One look at a node's cgroups. `None` always means unknown, never zero.

use serde::{Deserialize, Serialize};
use trimtab_common::{
    units::{Bytes, Millicores},
    wire::{Lack, Sensors},
};

/// A cgroup limit. `Max` is the kernel's word for none, and orders above every amount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit<T> {
    At(T),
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
    pub cpu_usage: Option<Millicores>,
    pub memory_total: Bytes,
    pub memory_available: Bytes,
    pub lacks: Vec<Lack>,
    /// False where a brake could stall for ever, or while no watchdog would clear it.
    pub may_brake: bool,
    pub disk_refuses: bool,
    pub cannot_renew: bool,
    pub sensors: Sensors,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub id: String,
    pub pod_uid: String,
    pub name: Option<String>,
    pub cpu: Option<CpuStat>,
    pub bandwidth: Option<Bandwidth>,
    pub memory: Option<Memory>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub current: Bytes,
    pub working_set: Bytes,
    /// Anonymous, shared and unreclaimable kernel memory; never cache.
    pub held: Bytes,
    pub oom_kills: u64,
    pub max: Limit<Bytes>,
    /// The pod's limit. This and `high` are read only for containers that the agent may write to.
    pub pod_max: Option<Limit<Bytes>>,
    pub high: Option<Limit<Bytes>>,
}
