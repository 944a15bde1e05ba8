//! One running container, as cgroup v2 treats it.

use crate::Demand;
use std::time::Duration;
use trimtab_agent_core::{Bandwidth, CacheStat, CpuStat, Limit, Memory, Swap, Write};
use trimtab_common::units::Bytes;
use trimtab_engine::resources::Resources;

const PERIOD_USEC: u64 = 100_000;
/// A process that keeps growing gets through the brake after this long.
const BRAKE_LASTS: Duration = Duration::from_secs(26);

#[derive(Clone, Debug)]
pub struct Cgroup {
    pub cpu: CpuStat,
    pub bandwidth: Bandwidth,
    pub max: Limit<Bytes>,
    pub high: Limit<Bytes>,
    pub held: Bytes,
    pub cache: Bytes,
    cache_stat: CacheStat,
    /// `held` includes what is out.
    pub swap: Swap,
    /// How long the brake has stalled it, in all.
    pub stalled: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Growth {
    Done,
    Braked,
    Killed,
}

impl Cgroup {
    pub(crate) fn new(size: Resources) -> Self {
        let mut cgroup = Self {
            cpu: CpuStat::default(),
            bandwidth: Bandwidth { quota_usec: Limit::Max, period_usec: PERIOD_USEC, burst_usec: 0 },
            max: Limit::Max,
            high: Limit::Max,
            held: Bytes(0),
            cache: Bytes(0),
            cache_stat: CacheStat::default(),
            swap: Swap::default(),
            stalled: Duration::ZERO,
        };
        cgroup.set_limits(size);
        cgroup
    }

    /// What a kubelet writes at a start and at every resize. It leaves the brake as it is.
    pub(crate) fn set_limits(&mut self, size: Resources) {
        self.bandwidth.quota_usec = size.cpu_limit.map_or(Limit::Max, |limit| Limit::At(limit.0 * PERIOD_USEC / 1000));
        self.max = size.memory_limit.map_or(Limit::Max, Limit::At);
        self.swap.max = Some(Limit::At(Bytes(0)));
    }

    pub(crate) fn allowed(&self, demand: &Demand) -> f64 {
        (demand.cores + demand.burst.as_secs_f64()).min(self.bandwidth.cores().unwrap_or(f64::INFINITY))
    }

    /// Returns the cores that it got, which is the `share` that its node can spare of what its limit allows.
    pub(crate) fn spend(&mut self, demand: &Demand, share: f64, span: Duration) -> f64 {
        let cap = self.bandwidth.cores().unwrap_or(f64::INFINITY);
        let wanted = demand.cores + demand.burst.as_secs_f64();
        let (usec, periods) = (span.as_micros() as f64, span.as_micros() as u64 / PERIOD_USEC);
        let got = self.allowed(demand) * share;
        self.cpu.usage_usec += (got * usec) as u64;
        self.cpu.nr_periods += periods;
        self.cache_stat.refaulted = self.cache_stat.refaulted + demand.refaults.times(span.as_secs_f64());
        self.cache_stat.deactivated = self.cache_stat.deactivated + demand.deactivations.times(span.as_secs_f64());
        if wanted > cap {
            self.cpu.nr_throttled += periods;
            self.cpu.throttled_usec += ((wanted - cap) * usec) as u64;
        } else if let Limit::At(quota) = self.bandwidth.quota_usec {
            let waits = (demand.burst.as_micros() as u64).saturating_sub(1) / quota * span.as_secs();
            self.cpu.nr_throttled += waits;
            self.cpu.throttled_usec += waits * PERIOD_USEC.saturating_sub(quota);
        }
        got
    }

    /// `pod_room` is what the pod's own limit leaves for this container.
    pub(crate) fn grow(&mut self, demand: &Demand, pod_room: Limit<Bytes>) -> Growth {
        let max = self.max.min(pod_room);
        let brake = self.high.finite().filter(|high| demand.held > *high && self.stalled < BRAKE_LASTS);
        self.held = brake.map_or(demand.held, |high| high.max(self.held.min(demand.held)));
        self.cache = demand.cache.min(max.min(self.high).finite().map_or(demand.cache, |room| room - self.held));
        let out = self.swap.out.min(demand.idle);
        self.swap =
            Swap { anonymous: self.held, out, returned: self.swap.returned + (self.swap.out - out), ..self.swap };
        match brake {
            _ if Limit::At(self.held) > max => Growth::Killed,
            Some(_) => Growth::Braked,
            None => Growth::Done,
        }
    }

    pub(crate) fn memory(&self, pod_max: Limit<Bytes>) -> Memory {
        let current = self.held + self.cache;
        let (pod_max, high) = (Some(pod_max), Some(self.high));
        Memory {
            current,
            working_set: current,
            held: self.held,
            cache: self.cache_stat,
            swap: self.swap,
            max: self.max,
            pod_max,
            high,
            ..Memory::default()
        }
    }

    /// Like the kernel, it refuses a quota below the burst.
    pub(crate) fn write(&mut self, write: Write, pod_max: &mut Limit<Bytes>) {
        match write {
            Write::CpuQuota { quota_usec, .. } if quota_usec < Limit::At(self.bandwidth.burst_usec) => {}
            Write::CpuBurst(usec) if self.bandwidth.quota_usec < Limit::At(usec) => {}
            Write::CpuQuota { quota_usec, .. } => self.bandwidth.quota_usec = quota_usec,
            Write::CpuBurst(usec) => self.bandwidth.burst_usec = usec,
            Write::PodCpuWeight(_) | Write::LiftPodCpuQuota => {}
            Write::MemoryMax(limit) => self.max = Limit::At(limit),
            Write::PodMemoryMax(limit) => *pod_max = Limit::At(limit),
            Write::MemoryHigh { to, .. } => self.high = to,
            Write::Reclaim(amount) => self.cache = self.cache - amount,
            Write::SwapMax(limit) => self.swap.max = Some(Limit::At(limit)),
            Write::Offload { amount, swap_max } => {
                let [during, after] = swap_max.map_or([self.swap.max; 2], |both| both.map(|it| Some(Limit::At(it))));
                let most = during.and_then(Limit::finite).unwrap_or(self.held).min(self.held);
                (self.swap.out, self.swap.max) = ((self.swap.out + amount).min(most).max(self.swap.out), after);
            }
        }
    }
}
