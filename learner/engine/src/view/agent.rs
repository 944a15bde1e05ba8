//! What is known of each node's agent.

mod events;

pub use events::{CAPPED, RESCUED};

use super::{THROTTLED, means::Means, memory_trend::MemoryTrend, system::SystemUse};
use crate::{
    cluster::{Container, Node, Pod},
    effect::Facts,
    resources::{PerResource, RESOURCES},
};
use events::{AgentEvent, Events};
use std::{collections::VecDeque, time::Duration};
use trimtab_common::{
    units::{Bytes, DAY, Millicores, Resource, Time},
    wire::{ContainerReport, Details, Intervention, Names, Orders, Report, Services},
};

/// Agents report at least every minute.
const SILENT_AFTER: Duration = Duration::from_secs(150);
/// How far a rate can be off because its counter and its clock are not read at one moment.
const MEASURING_ERROR: f64 = 1.25;

#[derive(Debug, Default)]
pub struct Agent {
    pub online: bool,
    pub facts: Facts,
    pub(super) stored_facts: Facts,
    /// How many have come since the learner started.
    pub reports: u64,
    /// Up to when its history is whole, and since when a backfill is awaited.
    pub(super) recorded: Option<Time>,
    pub(super) recalled: Option<Time>,
    pub report: Option<(Time, Report)>,
    pub(super) names: Names,
    /// `None` until it has sent some.
    pub details: Option<Details>,
    pub(super) system: SystemUse,
    /// `None` until this learner has issued some.
    pub orders: Option<Orders>,
    /// The ID of the briefing that it should have.
    pub briefing: u32,
    /// The last that it sent and the journal has. It sends them again if it misses the answer.
    pub(super) interventions: Vec<Intervention>,
    pub(super) means: PerResource<Means>,
    pub memory_trend: MemoryTrend,
    /// The least that its board has drawn.
    pub least_watts: Option<f32>,
    /// The reports of the last day in which it had reapplied something.
    pub reapplied_at: VecDeque<Time>,
    /// While its CPU quota is to be met by resizing: the share of their need that it leaves the pods.
    pub cpu_share: Option<f64>,
    events: Events,
}

impl Agent {
    pub fn known_by(facts: Facts) -> Self {
        Self { stored_facts: facts.clone(), facts, ..Self::default() }
    }

    /// The last report, unless the agent has gone silent.
    pub fn current(&self, now: Time) -> Option<&Report> {
        self.report.as_ref().filter(|(at, _)| self.online && now.since(*at) < SILENT_AFTER).map(|(_, report)| report)
    }

    /// An agent of an earlier release sends no details, and takes no briefing.
    pub fn is_briefed(&self) -> bool {
        self.details.as_ref().is_none_or(|details| details.briefing == self.briefing)
    }

    pub fn services(&self) -> Services {
        self.details.as_ref().and_then(|details| details.services).unwrap_or_default()
    }

    /// Takes a report, and returns what it shows the agent to have done since the last.
    /// `is_cut` tells whether Trimtab has lowered a container's limit on a resource.
    pub(super) fn take(
        &mut self,
        report: Report,
        now: Time,
        mean_over: Duration,
        is_cut: impl Fn(&ContainerReport, Resource) -> bool,
    ) -> Vec<AgentEvent> {
        let earlier = self.report.take().map(|(_, report)| report).unwrap_or_default();
        for resource in RESOURCES {
            let restricted = |container: &ContainerReport| is_restricted(resource, container, &earlier, &is_cut);
            self.means[resource].add(resource, &report, mean_over, restricted);
        }

        if let Some(watts) = report.node.sensors.watts
            && (0.0..1e6).contains(&watts)
        {
            self.least_watts = Some(self.least_watts.map_or(watts, |least| least.min(watts)));
        }
        self.memory_trend.add(now, report.node.memory_available - self.services().code);
        if report.node.reapplied > earlier.node.reapplied {
            self.reapplied_at.push_back(now);
        }
        self.reapplied_at.retain(|at| now.since(*at) <= DAY);

        let events = self.events.between(&earlier, &report, now);
        (self.report, self.online, self.facts.silent_since) = (Some((now, report)), true, None);
        self.reports += 1;
        events
    }
}

fn is_restricted(
    resource: Resource,
    container: &ContainerReport,
    earlier: &Report,
    is_cut: impl Fn(&ContainerReport, Resource) -> bool,
) -> bool {
    match (resource, container.cpu, container.memory) {
        (Resource::Cpu, Some(cpu), _) => {
            cpu.throttled > THROTTLED && (cpu.cap.is_some() || is_cut(container, resource))
        }
        (Resource::Memory, _, Some(memory)) => {
            let before = earlier.containers.iter().find(|before| before.id == container.id).and_then(|it| it.memory);
            let has_lost_cache = before.is_some_and(|before| before.reclaimed < memory.reclaimed);
            has_lost_cache || (memory.pressure > Some(THROTTLED) && is_cut(container, resource))
        }
        _ => false,
    }
}

/// A container can use no more than its node has, and its demand counts up to as much again.
pub fn is_possible_demand(demand: Millicores, node: &Node) -> bool {
    demand <= node.capacity.cpu.times(2.0 * MEASURING_ERROR)
}

/// A node that is itself a container may have less than its host, and nothing that holds it to that.
pub fn most_memory(node: &Node, report: Option<&Report>) -> Bytes {
    node.capacity.memory.max(report.map(|report| report.node.memory_total).unwrap_or_default())
}

/// Makes unknown what the node cannot have measured, as when a counter has leapt.
pub fn drop_impossible(report: &mut Report, node: &Node, zram: Bytes) {
    let most = most_memory(node, Some(report)) + zram;
    for container in &mut report.containers {
        container.cpu.take_if(|cpu| {
            cpu.usage > node.capacity.cpu.times(MEASURING_ERROR) || !is_possible_demand(cpu.demand, node)
        });
        container.memory.take_if(|memory| memory.usage.max(memory.held_peak).max(memory.held) > most);
    }
}

pub fn drop_impossible_offload(details: &mut Details) {
    for container in &mut details.containers {
        container.offload.take_if(|it| it.out > it.anonymous || !(0.0..=1.0).contains(&it.compression));
    }
}

/// The part of a report that is about this container. While one run replaces another, the current one.
pub fn reading<'a>(report: &'a Report, pod: &Pod, container: &Container) -> Option<&'a ContainerReport> {
    let of_pod = || report.containers.iter().filter(|reading| reading.pod_uid == pod.uid);
    let by_id = container.running.as_ref().and_then(|run| of_pod().find(|reading| reading.id == run.id));
    by_id.or_else(|| of_pod().find(|reading| reading.name.as_ref() == Some(&container.name)))
}
