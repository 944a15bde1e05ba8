//! Moves a pod off a node that its pods have outgrown. Packed, right-sized pods have no other way to grow.

use super::{Engine, destinations::Errand};
use crate::{
    case::Case,
    cluster::Node,
    journal::{Cause, Entry, Outcome, Step},
    remedy::need_of,
    resources::{PerResource, RESOURCES},
};
use std::{cmp::Reverse, time::Duration};
use trimtab_common::{
    units::{MINUTE, Resource, Time},
    wire::NodeReport,
};

/// The shares in use at which a node is full. Running out of memory kills, so that has more margin.
const FULL: PerResource<f64> = PerResource { cpu: 0.97, memory: 0.9 };
/// How long it must be full, before the first move and after each.
const LASTING: Duration = MINUTE;

fn lacks(node: &Node, report: &NodeReport) -> Option<Resource> {
    let used = PerResource {
        cpu: report.cpu_usage.map_or(0.0, |used| used.cores() / node.capacity.cpu.cores()),
        memory: 1.0 - report.memory_available.0 as f64 / report.memory_total.0 as f64,
    };
    RESOURCES.into_iter().rfind(|resource| used[*resource] >= FULL[*resource])
}

/// How far a pod is above its request. For want of CPU, only such a pod goes short.
fn excess(case: &Case<'_>, resource: Resource) -> Option<i64> {
    let now = case.parts.iter().filter_map(|part| crate::means::used(resource, part.reading?)).sum::<f64>();
    let excess = now.max(need_of(case, resource)) as i64 - case.pod.requests()[resource].cast_signed();
    (excess > 0 || resource == Resource::Memory).then_some(excess)
}

impl Engine {
    pub(super) fn make_room(&mut self, node: &Node, now: Time) {
        let Some(agent) = self.agents.get_mut(&node.name) else { return };
        let lacking = agent.current(now).and_then(|report| lacks(node, &report.node));
        agent.full_since = lacking.map(|_| agent.full_since.unwrap_or(now));
        let Some((resource, since)) = lacking.zip(agent.full_since) else { return };
        if now.since(since) < LASTING {
            return;
        }
        agent.full_since = Some(now);
        let is_leaving = |entry: &Entry| {
            entry.outcome == Outcome::Pending
                && matches!(&entry.step, Some(Step::Move { from, .. }) if *from == node.name)
        };
        if self.journal.steps().any(is_leaving) || self.cluster.pods_on(&node.name).any(|pod| pod.terminating) {
            return;
        }
        let movable = self.cases(node, now).filter(|case| case.pod.ready && case.governance.may_replace(Cause::Sizing));
        let mut ranked: Vec<_> = movable.filter_map(|case| Some((excess(&case, resource)?, case))).collect();
        ranked.sort_by_key(|(excess, _)| Reverse(*excess));
        let next = ranked.iter().find_map(|(_, case)| {
            let (to, reason) =
                (self.destination_for(case, Errand::Room), format!("{} has run out of {resource}", node.name));
            Some(self.replacement(case, Some(to.ok()?), Cause::Sizing, reason))
        });
        next.into_iter().for_each(|(entry, operation)| self.carry(entry, operation));
    }
}
