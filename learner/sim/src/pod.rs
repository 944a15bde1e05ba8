//! One pod as a kubelet runs it: starts, kills, restarts and resizes in place.

use crate::{Cgroup, Demand, Latency, Load, Moment, cgroup::Growth};
use std::time::Duration;
use trimtab_agent_core::{CpuWeight, Limit, Reading, Write};
use trimtab_common::units::{Bytes, Millicores, Resource, Time};
use trimtab_engine::{
    cluster::{self, Kill, Run},
    resources::PerResource,
};

const RESTART_AFTER: Duration = Duration::from_secs(10);

/// What happened to containers. Times are in container-seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// At a container's limit, and for want of memory on its node.
    pub oom_kills: u64,
    pub node_oom_kills: u64,
    pub evictions: u64,
    pub resizes: u64,
    pub scalings: u64,
    pub boots: u64,
    pub running: u64,
    pub above_request: PerResource<u64>,
    pub throttled: u64,
    /// Of the power of a node that had not shut down.
    pub unclean_cuts: u64,
}

pub struct Pod {
    /// As the API server has it.
    pub object: cluster::Pod,
    pub pod_max: Limit<Bytes>,
    /// Its `cpu.shares`, if an agent has written them since the kubelet did.
    written_shares: Option<u64>,
    /// Its readiness probe fails, whatever its containers do.
    pub failing: bool,
    /// When the kubelet will act on a changed spec.
    pub(crate) resize_at: Option<Time>,
    /// What a probe of it took in the last step.
    pub latency: Option<Duration>,
    /// The CPU that it got in the last step.
    pub cores: f64,
    pub(crate) replicas: u32,
    slots: Vec<Slot>,
}

struct Slot {
    load: Load,
    demand: Demand,
    cgroup: Option<Cgroup>,
    limit_at_start: Option<Bytes>,
    start_at: Time,
}

/// A pod has a limit only if every container has.
fn limit_of(pod: &cluster::Pod) -> Limit<Bytes> {
    pod.containers.iter().map(|c| c.spec.memory_limit).sum::<Option<Bytes>>().map_or(Limit::Max, Limit::At)
}

impl Pod {
    /// One load for each container.
    pub fn new(object: cluster::Pod, loads: Vec<Load>) -> Self {
        let slot = |load| Slot {
            load,
            demand: Demand::default(),
            cgroup: None,
            limit_at_start: None,
            start_at: Time(i64::MIN),
        };
        let slots = loads.into_iter().map(slot).collect();
        Self {
            pod_max: limit_of(&object),
            object,
            written_shares: None,
            failing: false,
            resize_at: None,
            latency: None,
            cores: 0.0,
            replicas: 1,
            slots,
        }
    }

    /// Another pod with the same loads, not yet started.
    pub(crate) fn replica(&self, mut object: cluster::Pod) -> Self {
        object.ready = false;
        object.containers.iter_mut().for_each(|container| (container.running, container.applied) = (None, None));
        Self::new(object, self.slots.iter().map(|slot| slot.load.clone()).collect())
    }

    /// The cgroup of the container at this place in the pod, while it runs.
    pub fn cgroup(&mut self, container: usize) -> Option<&mut Cgroup> {
        self.slots.get_mut(container)?.cgroup.as_mut()
    }

    /// Ends a container as a crash would. It starts again like any other.
    pub fn stop(&mut self, index: usize, now: Time) -> Option<Run> {
        let (slot, container) = (&mut self.slots[index], &mut self.object.containers[index]);
        (slot.cgroup, slot.start_at) = (None, now + RESTART_AFTER);
        container.restarts += 1;
        container.running.take()
    }

    pub(crate) fn kill(&mut self, index: usize, now: Time) {
        self.object.containers[index].last_kill = self.stop(index, now).map(|run| Kill { run, at: now });
    }

    /// Starts what is due, and asks each load what it wants. Returns the cores that its limits let it ask for.
    pub(crate) fn want(&mut self, now: Time) -> f64 {
        let mut wanted = 0.0;
        for (slot, container) in self.slots.iter_mut().zip(&mut self.object.containers) {
            if slot.cgroup.is_none() && now >= slot.start_at {
                (slot.cgroup, slot.limit_at_start) = (Some(Cgroup::new(container.spec)), container.spec.memory_limit);
                let id = format!("{}-{}-{}", self.object.uid, container.name, container.restarts);
                (container.running, container.applied) = (Some(Run { id, since: now }), Some(container.spec));
            }
            let Some((cgroup, run)) = slot.cgroup.as_mut().zip(container.running.as_ref()) else { continue };
            let (age, worked) = (now.since(run.since), Duration::from_micros(cgroup.cpu.usage_usec));
            slot.demand =
                (slot.load)(Moment { now, age, limit_at_start: slot.limit_at_start, worked, replicas: self.replicas });
            wanted += cgroup.allowed(&slot.demand);
        }
        wanted
    }

    /// Spends this `share` of what it asked for. Returns the cores used.
    pub(crate) fn run(&mut self, share: f64, span: Duration, tally: &mut Tally) -> f64 {
        let mut used = 0.0;
        for (slot, container) in self.slots.iter_mut().zip(&self.object.containers) {
            let Some(cgroup) = slot.cgroup.as_mut() else { continue };
            let throttled_before = cgroup.cpu.nr_throttled;
            let got = cgroup.spend(&slot.demand, share, span);
            used += got;
            self.latency = slot.demand.latency.and_then(|Latency { seconds, sensitivity }| {
                Duration::try_from_secs_f64(seconds * (slot.demand.cores / got).max(1.0).powf(sensitivity)).ok()
            });

            let seconds_if = |happened: bool| span.as_secs() * u64::from(happened);
            let request = |resource: Resource| container.in_force().request(resource);
            tally.running += span.as_secs();
            tally.throttled += seconds_if(cgroup.cpu.nr_throttled > throttled_before);
            tally.above_request.cpu += seconds_if(slot.demand.cores * 1000.0 > request(Resource::Cpu) as f64);
            tally.above_request.memory += seconds_if(slot.demand.held.0 > request(Resource::Memory));
        }
        self.cores = used;
        used
    }

    /// Lets memory follow demand, with `waited` more at the brake. Returns whether a brake stalls any container.
    pub(crate) fn grow(&mut self, now: Time, waited: Duration, tally: &mut Tally) -> bool {
        let mut braked = false;
        for index in 0..self.slots.len() {
            let all = self.held();
            let Slot { cgroup: Some(cgroup), demand, .. } = &mut self.slots[index] else { continue };
            match cgroup.grow(demand, self.pod_max.map(|limit| limit - (all - cgroup.held))) {
                Growth::Done => {}
                Growth::Braked => (braked, cgroup.stalled) = (true, cgroup.stalled + waited),
                Growth::Killed => {
                    tally.oom_kills += 1;
                    self.kill(index, now);
                }
            }
        }
        self.object.ready =
            !self.failing && self.slots.iter().all(|slot| slot.cgroup.is_some() && !slot.demand.starting);
        braked
    }

    /// Writes the spec over every cgroup, also where it did not change. A cut below use, cache included, has to wait.
    pub(crate) fn land_resize(&mut self) {
        let cut_too_far = |(slot, container): (&Slot, &cluster::Container)| {
            let limit = container.spec.memory_limit;
            limit < container.in_force().memory_limit
                && slot.cgroup.as_ref().map(|cgroup| cgroup.held + cgroup.cache) > limit
        };
        if self.slots.iter().zip(&self.object.containers).any(cut_too_far) {
            return;
        }
        for (slot, container) in self.slots.iter_mut().zip(&mut self.object.containers) {
            slot.cgroup.iter_mut().for_each(|cgroup| cgroup.set_limits(container.spec));
            container.applied = Some(container.spec);
        }
        (self.pod_max, self.written_shares, self.resize_at) = (limit_of(&self.object), None, None);
    }

    /// Its weight among the pods that want CPU.
    pub fn cpu_shares(&self) -> u64 {
        self.written_shares.unwrap_or_else(|| {
            let request = Millicores(crate::kernel::requested(self, Resource::Cpu));
            let (CpuWeight::Shares(shares) | CpuWeight::Weight(shares)) = CpuWeight::Shares(0).of_request(request);
            shares
        })
    }

    /// The limit in its first container's cgroup, which a rescue makes higher than the one in the spec.
    pub fn memory_max(&self) -> Option<Bytes> {
        self.slots.first()?.cgroup.as_ref()?.max.finite()
    }

    pub fn held(&self) -> Bytes {
        self.slots.iter().filter_map(|slot| Some(slot.cgroup.as_ref()?.held)).sum()
    }

    /// The part of that which is in zram.
    pub fn out(&self) -> Bytes {
        self.slots.iter().filter_map(|slot| Some(slot.cgroup.as_ref()?.swap.out)).sum()
    }

    pub(crate) fn readings(&self) -> impl Iterator<Item = Reading> {
        self.slots.iter().zip(&self.object.containers).filter_map(|(slot, container)| {
            let (cgroup, run) = slot.cgroup.as_ref().zip(container.running.as_ref())?;
            Some(Reading {
                id: run.id.clone(),
                pod_uid: self.object.uid.clone(),
                name: Some(container.name.clone()),
                cpu: Some(cgroup.cpu),
                bandwidth: Some(cgroup.bandwidth),
                pod_cpu_weight: Some(CpuWeight::Shares(self.cpu_shares())),
                memory: Some(cgroup.memory(self.pod_max)),
                jvm: slot.demand.jvm,
                ..Reading::default()
            })
        })
    }

    /// Does nothing unless the container is in this pod.
    pub(crate) fn write(&mut self, id: &str, write: Write) {
        let index = self.object.containers.iter().position(|c| c.running.as_ref().is_some_and(|run| run.id == id));
        if let Some(cgroup) = index.and_then(|index| self.slots[index].cgroup.as_mut()) {
            cgroup.write(write, &mut self.pod_max);
            if let Write::PodCpuWeight(CpuWeight::Shares(shares)) = write {
                self.written_shares = Some(shares);
            }
        }
    }
}
