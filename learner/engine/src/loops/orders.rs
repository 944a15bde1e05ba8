//! What a node's agent is told about each pod.

mod briefing;

use super::{Loop, Outbox};
use crate::{
    change::{Change, Reason},
    cluster::Node,
    policy::Source,
    view::{ContainerView, PodView, View},
};
use std::time::Duration;
use trimtab_common::{
    units::{Bytes, MINUTE, Millicores, Resource},
    wire::{Briefing, ContainerOrder, Orders, Probe},
};

/// The kubelet lowers a limit only to above use with cache, so cache is first reclaimed to this share of it.
const MAKES_ROOM: f64 = 0.85;
/// Throttling a pod again as soon as it recovers would make it flap.
const SPARED_AFTER_UNREADY: Duration = Duration::from_secs(10 * MINUTE.as_secs());

#[derive(Debug, Default)]
pub struct NodeOrders;

impl Loop for NodeOrders {
    fn each_node(&mut self, node: &Node, view: &View, out: &mut Outbox) {
        let mut orders = Orders { retired: view.is_uninstalling, ..Orders::default() };
        let mut briefing = Briefing { protection: briefing::protection(view, node), ..Briefing::default() };
        for pod in view.pods_on(node) {
            orders.containers.extend(pod.containers.iter().filter_map(|container| order_for(&pod, container)));
            orders.probes.extend(probe(&pod));
            briefing::add(&mut briefing, &pod);
        }

        if let Some(model) = view.models.offload.as_ref().filter(|_| !briefing.offload.is_empty()) {
            briefing.offload_model = model.to_bytes();
        }

        if orders.containers.iter().any(|order| order.under_quota) {
            let quotas = view.quotas_of(node);
            (orders.cpu_quota, orders.memory_quota) = (quotas.cpu.map(Millicores), quotas.memory.map(Bytes));
            orders.ceiling = view.policies.node_rule(node).ceiling();
        }
        out.propose(Change::Orders { node: node.name.clone(), orders, briefing }, Reason::Policies);
    }
}

fn order_for(pod: &PodView<'_>, container: &ContainerView<'_>) -> Option<ContainerOrder> {
    // Squeezing the others to make room for a pod that is about to go would harm them for nothing.
    let under_quota = pod.governance.under_quota && !pod.terminating && !pod.view.is_being_replaced(pod);
    let (may_rescue, share) = (pod.may_rescue(container), pod.share(container));
    if !under_quota && !may_rescue && share.is_none() {
        return None;
    }

    let may_throttle = may_throttle(pod);
    let has_specialist = pod.view.workloads.specialist(&pod.workload).is_some();
    Some(ContainerOrder {
        pod_uid: pod.uid.clone(),
        name: container.name.clone(),
        id: container.running.as_ref().map(|run| run.id.clone()),
        under_quota,
        cpu_floor: (under_quota && may_throttle && !pod.is_high_priority()).then(|| cpu_floor(pod, container)),
        weight: match pod.priority {
            ..0 => 1,
            0 => 2,
            1.. => 4,
        },
        memory_limit: container.spec.memory_limit.min(container.in_force().memory_limit),
        rescue_ceiling: if may_rescue { pod.ceiling(container, Resource::Memory, false).map(Bytes) } else { None },
        resizing: pod.is_resizing() || !(pod.is_settled() || pod.resize_pending),
        workload: if has_specialist { pod.workload.to_string() } else { String::new() },
        cpu_cap: if may_throttle { share.and_then(|share| share.cpu_limit) } else { None },
        memory_cap: share.and_then(|share| memory_cap(container, share.memory_limit?)),
    })
}

fn may_throttle(pod: &PodView<'_>) -> bool {
    let was_unready = pod.lost_readiness_at().is_some_and(|at| pod.view.now.since(at) < SPARED_AFTER_UNREADY);
    pod.ready && !was_unready && !pod.is_measuring_latency()
}

/// The declared request at most: one that right-sizing raised or added would let the pod out of the quota.
fn cpu_floor(pod: &PodView<'_>, container: &ContainerView<'_>) -> Millicores {
    if pod.added(container).cpu_request.is_some() {
        return Millicores(0);
    }
    container.spec.cpu_request.min(container.declared.cpu_request).unwrap_or_default()
}

fn memory_cap(container: &ContainerView<'_>, share: Bytes) -> Option<Bytes> {
    match container.in_force().memory_limit {
        Some(limit) => (limit > share.times(1.02)).then(|| share.times(MAKES_ROOM)),
        None => Some(share),
    }
}

fn probe(pod: &PodView<'_>) -> Option<Probe> {
    let Some(Source::Probe { port, path }) = &pod.governance.latency().source else { return None };
    if !pod.ready || pod.governance.paused {
        return None;
    }
    Some(Probe { pod_uid: pod.uid.clone(), address: (pod.ip?, *port).into(), path: path.clone() })
}

#[cfg(test)]
mod tests;
