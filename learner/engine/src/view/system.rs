//! What a node's own system takes: the kernel, k3s, and whatever else runs outside its pods.
//!
//! k3s reserves nothing for that, so a node's `allocatable` is all that it has, and says nothing of its room.

use crate::{
    cluster::Node,
    resources::{PerResource, RESOURCES},
};
use std::time::Duration;
use trimtab_common::{
    units::{Bytes, MINUTE, Millicores, Size},
    wire::{Details, Report},
};

const MEAN_OVER: Duration = Duration::from_secs(15 * MINUTE.as_secs());
/// A boot takes far more CPU than running does, and is not to be taken for the usual.
const CPU_KNOWN_AFTER: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// Over the mean, for the swings of garbage collection.
const MARGIN: f64 = 1.1;
/// A reserve moves only by more than the margin and more than this, since each change is stored.
const LEAST_STEP: PerResource<u64> = PerResource { cpu: 100, memory: Bytes::mib(32).0 };

/// In each resource's own unit.
#[derive(Debug, Default)]
pub struct SystemUse {
    mean: PerResource<f64>,
    over: Duration,
}

/// By a report that still has all of the node's containers. `gpu_buffers` is what its GPU pods request beyond what
/// their cgroups hold: the node's figures include their buffers, which are not to be counted twice.
pub fn outside_pods(node: &Node, report: &Report, details: Option<&Details>, gpu_buffers: Bytes) -> PerResource<f64> {
    let services = details.and_then(|details| details.services).unwrap_or_default();
    let (mut cpu, mut memory) = (0.0, Bytes(0));
    // A node that is itself a container reports the figures of its host.
    let is_whole_host = report.node.memory_total.0.abs_diff(node.capacity.memory.0) < node.capacity.memory.0 / 20;
    if is_whole_host {
        let used: Millicores = report.containers.iter().filter_map(|it| Some(it.cpu?.usage)).sum();
        let held: Bytes = report.containers.iter().filter_map(|it| Some(it.memory?.held)).sum();
        // What its pages take in zram stays with a pod, whose request covers that.
        let held = held - details.iter().flat_map(|it| &it.containers).filter_map(|it| Some(it.offload?.freed())).sum();
        // It may be negative: the two are not read at one moment, and their errors must cancel.
        cpu = report.node.cpu_usage.map_or(0.0, |all| all.min(node.capacity.cpu).0 as f64 - used.0 as f64);
        memory = report.node.memory_total - report.node.memory_available - held - gpu_buffers;
    }
    PerResource { cpu, memory: (memory.max(services.held) + services.code).min(node.capacity.memory).0 as f64 }
}

impl SystemUse {
    pub fn add(&mut self, used: PerResource<f64>, span: Duration) {
        if span.is_zero() {
            return;
        }
        self.over += span;
        let weight = span.div_duration_f64(self.over.min(MEAN_OVER)).min(1.0);
        for resource in RESOURCES {
            self.mean[resource] += (used[resource] - self.mean[resource]) * weight;
        }
    }

    /// What to keep for the system, given what was kept so far.
    pub fn reserve(&self, standing: Size) -> Size {
        let next = PerResource::from_fn(|resource| {
            let (standing, wanted) = (standing.get(resource), (self.mean[resource] * MARGIN) as u64);
            let is_worth_it = standing.abs_diff(wanted) > (standing / 10).max(LEAST_STEP[resource]);
            if is_worth_it { wanted } else { standing }
        });
        let cpu = if self.over >= CPU_KNOWN_AFTER { Millicores(next.cpu) } else { standing.cpu };
        Size { cpu, memory: Bytes(next.memory).ceil_to(Bytes::mib(1)) }
    }
}
