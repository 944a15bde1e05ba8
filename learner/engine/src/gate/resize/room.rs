//! How much more a pod may request of its node.

use crate::{
    change::Limitation,
    cluster::{Container, Node, Pod},
    resources::{PerResource, RESOURCES},
    view::{Cause, PodView, View},
};
use trimtab_common::units::Resource;

const UNLIMITED: PerResource<u64> = PerResource { cpu: u64::MAX, memory: u64::MAX };

/// In each resource's own unit.
pub struct Room {
    /// As the kubelet counts.
    allocatable: PerResource<u64>,
    /// Of that, what the node's system really leaves.
    beside_system: PerResource<u64>,
    in_quota: PerResource<u64>,
}

impl Room {
    pub fn for_running_pod(pod: &PodView<'_>) -> Self {
        let reserved = pod.view.cluster.pods_on(&pod.node.name).map(|other| reserved(pod.view, other)).sum();
        Self {
            allocatable: PerResource::from(pod.node.allocatable) - reserved,
            beside_system: PerResource::from(pod.node.room()) - reserved,
            in_quota: if pod.governance.under_quota { left_of_quotas(pod.view, pod.node) } else { UNLIMITED },
        }
    }

    /// It is not counted yet, and may go to any of several nodes. `pod.node` is the one that has the most room.
    pub fn for_new_pod(pod: &PodView<'_>) -> Self {
        let (view, requests) = (pod.view, pod.requests());
        // Replicas are created together, and each is admitted before the others show.
        let present = view.cluster.pods_of(&pod.workload).filter(|other| !other.terminating).count() as u64;
        let missing = u64::from(view.cluster.replicas_of(&pod.workload).unwrap_or(1)).saturating_sub(present).max(1);

        let (mut free, mut in_quota) = (view.cluster.free_on(pod.node), UNLIMITED);
        for node in view.cluster.nodes().filter(|node| pod.may_get(node)) {
            // Its volume or device may be on any of them.
            if pod.placement.pinned.is_some() {
                free = least(free, view.cluster.free_on(node));
            }
            let has_quota = view.quotas_of(node) != PerResource::default();
            if has_quota && PodView::new(view, pod, node, &view.policies.node_rule(node)).governance.under_quota {
                let waiting = view.cluster.unscheduled_pods().filter(|other| other.placement.admits(node));
                in_quota = least(in_quota, left_of_quotas(view, node) - waiting.map(Pod::requests).sum());
            }
        }

        // A pod takes the memory that it needs, whatever it requests. A smaller request would only send it to a node
        // that then runs out.
        let in_quota = PerResource { cpu: in_quota.cpu / missing, ..UNLIMITED } - requests;
        free.memory = free.memory.max(view.memory_once_woken(pod));
        Self { allocatable: free - requests, beside_system: free - requests, in_quota }
    }

    /// With what sets that bound. `to_declared` is how far the request is below its declared amount.
    pub fn available(&self, resource: Resource, cause: Cause, to_declared: u64) -> (u64, Limitation) {
        if cause.is_urgent() {
            return (self.allocatable[resource], Limitation::NodeRoom);
        }
        // Going back to what was declared takes nothing from the system that an unmanaged pod would not.
        let on_node = self.allocatable[resource].min(self.beside_system[resource].max(to_declared));
        if self.in_quota[resource] < on_node {
            return (self.in_quota[resource], Limitation::NodeQuota);
        }
        (on_node, Limitation::NodeRoom)
    }

    pub fn take(&mut self, resource: Resource, amount: u64) {
        for left in [&mut self.allocatable, &mut self.beside_system, &mut self.in_quota] {
            left[resource] = left[resource].saturating_sub(amount);
        }
    }
}

fn least(one: PerResource<u64>, other: PerResource<u64>) -> PerResource<u64> {
    PerResource::from_fn(|resource| one[resource].min(other[resource]))
}

/// Like the kubelet, counts each container at the largest of what it has, is to get, and was just given.
fn reserved(view: &View, pod: &Pod) -> PerResource<u64> {
    let just_given = view.journal.resizes_of(&pod.uid).last().filter(|_| view.resizes.contains_key(&pod.uid));
    PerResource::from_fn(|resource| {
        pod.reserves(resource, |container: &Container| {
            let given = just_given.and_then(|entry| entry.to.get(&container.name)).map_or(0, |to| to.request(resource));
            given.max(container.spec.request(resource)).max(container.in_force().request(resource))
        })
    })
}

fn left_of_quotas(view: &View, node: &Node) -> PerResource<u64> {
    let (quotas, mut left) = (view.quotas_of(node), UNLIMITED);
    let taken: PerResource<u64> = view.pods_under_quota(node).map(|pod| reserved(view, &pod)).sum();
    for resource in RESOURCES {
        if let Some(quota) = quotas[resource] {
            left[resource] = quota.saturating_sub(taken[resource]);
        }
    }
    left
}
