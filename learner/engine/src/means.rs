//! What a node's containers use when nothing holds them back: the measure of an `ofUsage` quota.

use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    units::{Resource, Time},
    wire::{ContainerReport, Report},
};

/// By container ID: since when it is measured, and a running mean in the resource's own unit.
#[derive(Debug, Default)]
pub struct Means(BTreeMap<String, (Time, f64)>);

impl Means {
    /// Starts over while a quota is at work: a share of what that leaves would ratchet to nothing.
    pub fn add(&mut self, resource: Resource, earlier: &[ContainerReport], report: &Report, now: Time, over: Duration) {
        let mut means = std::mem::take(&mut self.0);
        let reclaimed = |container: &ContainerReport| container.memory.map(|memory| memory.reclaimed);
        let held_back = |container: &ContainerReport| match resource {
            Resource::Cpu => container.cpu.is_some_and(|cpu| cpu.cap.is_some()),
            Resource::Memory => {
                earlier.iter().any(|old| old.id == container.id && reclaimed(old) < reclaimed(container))
            }
        };
        if report.containers.iter().any(held_back) {
            return;
        }
        for container in &report.containers {
            let used = match resource {
                Resource::Cpu => container.cpu.map(|cpu| cpu.usage.0 as f64),
                Resource::Memory => container.memory.map(|memory| memory.working_set.0 as f64),
            };
            let Some(used) = used else { continue };
            let (since, mean) = means.remove(&container.id).unwrap_or((now, used));
            let weight = f64::from(report.span_ms) / 1000.0 / now.since(since).min(over).as_secs_f64().max(1.0);
            self.0.insert(container.id.clone(), (since, mean + (used - mean) * weight.min(1.0)));
        }
    }

    /// The sum over some containers, once one of them has been measured from `settled` on.
    pub fn total<'a>(&self, ids: impl Iterator<Item = &'a str>, settled: Time) -> Option<u64> {
        let (since, total) = ids.filter_map(|id| self.0.get(id).copied()).reduce(|a, b| (a.0.min(b.0), a.1 + b.1))?;
        (since <= settled).then_some(total as u64)
    }
}
