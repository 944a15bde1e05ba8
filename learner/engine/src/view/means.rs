//! What a node's containers use when no quota restricts them: the measure of an `ofUsage` quota, and of need.

use crate::IndexMap;
use std::time::Duration;
use trimtab_common::{
    units::Resource,
    wire::{ContainerReport, Report},
};

/// In the resource's own unit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    pub used: f64,
    /// How much free running it rests on.
    pub over: Duration,
    restricted: bool,
}

/// By container ID.
#[derive(Debug, Default)]
pub struct Means(IndexMap<String, Mean>);

pub fn used(resource: Resource, container: &ContainerReport) -> Option<f64> {
    match resource {
        Resource::Cpu => container.cpu.map(|cpu| cpu.usage.0 as f64),
        Resource::Memory => container.memory.map(|memory| memory.working_set.0 as f64),
    }
}

impl Means {
    /// A mean stands still while its container is `restricted`: a share of what a quota leaves would ratchet to nothing.
    pub fn add(
        &mut self,
        resource: Resource,
        report: &Report,
        span: Duration,
        restricted: impl Fn(&ContainerReport) -> bool,
    ) {
        let (mut means, took) = (std::mem::take(&mut self.0), Duration::from_millis(report.span_ms.into()));
        for container in &report.containers {
            let mut mean = means.swap_remove(&container.id).unwrap_or_default();
            // The report that lifts a cap still covers some time under it.
            let was_restricted = std::mem::replace(&mut mean.restricted, restricted(container));
            if let Some(used) =
                used(resource, container).filter(|_| !was_restricted && !mean.restricted && !took.is_zero())
            {
                mean.over += took;
                mean.used += (used - mean.used) * took.div_duration_f64(mean.over.min(span)).min(1.0);
            }
            self.0.insert(container.id.clone(), mean);
        }
    }

    /// A container's mean, and whether it is held back.
    pub fn of(&self, id: &str) -> (Option<Mean>, bool) {
        let mean = self.0.get(id).copied().unwrap_or_default();
        ((!mean.over.is_zero()).then_some(mean), mean.restricted)
    }
}

/// The sum, once every container has a mean and one of them rests on `enough`.
pub fn settled_sum(means: impl Iterator<Item = Option<Mean>>, enough: Duration) -> Option<u64> {
    let means: Vec<_> = means.collect::<Option<_>>()?;
    means.iter().any(|mean| mean.over >= enough).then(|| means.iter().map(|mean| mean.used).sum::<f64>() as u64)
}
