//! What is known of each node's agent: its last report, and what it was sent.

use crate::{
    cluster::{Container, Node, Pod},
    effect::Facts,
    lessons::THROTTLED,
    means::Means,
    outlook::Outlook,
    resources::{PerResource, RESOURCES},
    system::SystemUse,
};
use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};
use trimtab_common::{
    units::{Bytes, DAY, MINUTE, Millicores, Resource, Time},
    wire::{ContainerReport, Details, Names, Orders, Report, Services},
};

/// Agents report at least every minute.
const SILENT_AFTER: Duration = Duration::from_secs(150);
/// How far a rate can be off because its counter and its clock are not read at one moment.
const MEASURING_ERROR: f64 = 1.25;
const EVENT_EVERY: Duration = Duration::from_secs(10 * MINUTE.as_secs());

#[derive(Debug, Default)]
pub struct Agent {
    pub online: bool,
    pub facts: Facts,
    pub stored: Facts,
    /// How many have come since the learner started.
    pub reports: u64,
    /// Up to when its history is whole, and since when a backfill is awaited.
    pub recorded: Option<Time>,
    pub recalled: Option<Time>,
    pub candidate_sent: Option<Time>,
    pub report: Option<(Time, Report)>,
    pub names: Names,
    /// `None` until it has sent some.
    pub details: Option<Details>,
    pub system: SystemUse,
    /// `None` until this learner has issued some.
    pub orders: Option<Orders>,
    pub orders_sent: Option<Time>,
    pub model_sent: Option<Time>,
    /// With the ID of what was sent.
    pub specialists_sent: Option<(Time, u32)>,
    pub declared_cpu_sent: Option<(Time, u32)>,
    pub means: PerResource<Means>,
    pub outlook: Outlook,
    /// The least that its board has drawn.
    pub least_watts: Option<f32>,
    /// The reports of the last day in which it had reapplied something.
    pub reapplied_at: VecDeque<Time>,
    reapplied_before: u64,
    /// Since when its pods have wanted more than a quota.
    pub over_since: Option<Time>,
    /// Since when it has been full, with nothing tried against that.
    pub full_since: Option<Time>,
    /// See [`crate::case::Case::cpu_share`].
    pub cpu_share: Option<f64>,
    /// When each container last had an event with each reason.
    events: BTreeMap<(String, &'static str), Time>,
}

/// Something that the agent did to a container, which `kubectl` cannot see.
pub struct Deed {
    pub pod_uid: String,
    pub reason: &'static str,
    pub note: String,
    pub warning: bool,
}

impl Agent {
    pub fn known_by(facts: Facts) -> Self {
        Self { stored: facts.clone(), facts, ..Self::default() }
    }

    /// The last report, unless the agent has gone silent.
    pub fn current(&self, now: Time) -> Option<&Report> {
        self.report.as_ref().filter(|(at, _)| self.online && now.since(*at) < SILENT_AFTER).map(|(_, report)| report)
    }

    pub fn services(&self) -> Services {
        self.details.as_ref().and_then(|details| details.services).unwrap_or_default()
    }

    /// Takes a report, and returns what it shows the agent to have done since the last.
    /// `is_cut` tells whether Trimtab has lowered a container's limit on a resource.
    pub fn take(
        &mut self,
        report: Report,
        now: Time,
        mean_over: Duration,
        is_cut: impl Fn(&ContainerReport, Resource) -> bool,
    ) -> Vec<Deed> {
        let earlier = self.report.take().map(|(_, report)| report.containers).unwrap_or_default();
        let held_back = |resource, container: &ContainerReport| match resource {
            Resource::Cpu => container
                .cpu
                .is_some_and(|cpu| cpu.throttled > THROTTLED && (cpu.cap.is_some() || is_cut(container, resource))),
            Resource::Memory => container.memory.is_some_and(|memory| {
                let before = earlier.iter().find(|before| before.id == container.id).and_then(|before| before.memory);
                before.is_some_and(|before| before.reclaimed < memory.reclaimed)
                    || (memory.pressure > Some(THROTTLED) && is_cut(container, resource))
            }),
        };
        for resource in RESOURCES {
            self.means[resource].add(resource, &report, mean_over, |container| held_back(resource, container));
        }
        self.least_watts = report
            .node
            .sensors
            .watts
            .filter(|it| (0.0..1e6).contains(it))
            .into_iter()
            .chain(self.least_watts)
            .reduce(f32::min);
        self.outlook.add(now, report.node.memory_available - self.services().code);
        if std::mem::replace(&mut self.reapplied_before, report.node.reapplied) < report.node.reapplied {
            self.reapplied_at.push_back(now);
        }
        while self.reapplied_at.pop_front_if(|at| now.since(*at) > DAY).is_some() {}
        let mut done = Vec::new();
        for container in &report.containers {
            let before = earlier.iter().find(|before| before.id == container.id);
            for deed in deeds(before.unwrap_or(&ContainerReport::default()), container) {
                let last = self.events.get(&(container.id.clone(), deed.reason));
                if deed.reason == "MemoryRescued" || last.is_none_or(|last| now.since(*last) >= EVENT_EVERY) {
                    self.events.insert((container.id.clone(), deed.reason), now);
                    done.push(deed);
                }
            }
        }
        self.events.retain(|(id, _), _| report.containers.iter().any(|container| container.id == *id));
        (self.report, self.online, self.facts.silent_since) = (Some((now, report)), true, None);
        self.reports += 1;
        done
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
pub fn drop_impossible(report: &mut Report, node: &Node) {
    let most = most_memory(node, Some(report));
    for container in &mut report.containers {
        container.cpu.take_if(|cpu| {
            cpu.usage > node.capacity.cpu.times(MEASURING_ERROR) || !is_possible_demand(cpu.demand, node)
        });
        container.memory.take_if(|memory| memory.usage.max(memory.held_peak).max(memory.held) > most);
    }
}

/// The part of a report that is about this container. While one run replaces another, the current one.
pub fn reading<'a>(report: &'a Report, pod: &Pod, container: &Container) -> Option<&'a ContainerReport> {
    let of_pod = || report.containers.iter().filter(|reading| reading.pod_uid == pod.uid);
    let by_id = container.running.as_ref().and_then(|run| of_pod().find(|reading| reading.id == run.id));
    by_id.or_else(|| of_pod().find(|reading| reading.name.as_ref() == Some(&container.name)))
}

fn deeds(before: &ContainerReport, after: &ContainerReport) -> Vec<Deed> {
    let name = after.name.as_ref().unwrap_or(&after.id);
    let mut deeds = Vec::new();
    let mut add = |reason, warning, note: String| {
        deeds.push(Deed { pod_uid: after.pod_uid.clone(), reason, note: format!("{name}: {note}"), warning });
    };
    match (before.cpu.and_then(|cpu| cpu.cap), after.cpu.map(|cpu| cpu.cap)) {
        (None, Some(Some(cap))) => add("CPUCapped", false, format!("capped at {cap} for a CPU quota")),
        (Some(_), Some(None)) => add("CPUReleased", false, "no longer capped for a CPU quota".into()),
        _ => {}
    }
    if let Some(after) = after.memory {
        let before = before.memory.unwrap_or_default();
        if after.braked && !before.braked {
            add("MemoryBrakeSet", false, "memory.high is set just under the limit, to buy time for a rescue".into());
        }
        if let Some(limit) = after.rescued.filter(|_| after.rescued > before.rescued) {
            add("MemoryRescued", true, format!("holds {}; the agent raised its memory limit to {limit}", after.held));
        }
        if let Some(obstacle) = after.obstacle.filter(|_| after.obstacle != before.obstacle) {
            add("MemoryRescueStopped", true, format!("holds {}; {obstacle}", after.held));
        }
        if after.reclaimed > before.reclaimed {
            add("CacheReclaimed", false, format!("{} of cache taken for a memory quota", after.reclaimed));
        }
    }
    deeds
}
