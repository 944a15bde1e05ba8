//! When a node may be switched off. Waking and uncordoning one are never refused.

use super::replace;
use crate::{
    change::{PowerStep, Refusal},
    cluster::{Node, Pod, PowerState},
    policy::{PowerPlan, Terms},
    view::{Outcome, PodView, Step, View},
};
use std::{cmp::Reverse, time::Duration};
use trimtab_common::units::{DAY, HOUR, MINUTE};

/// After a drain that was undone.
const RESTS: Duration = HOUR;
/// A host that cannot be shut down would be drained in vain, again and again.
const RESTS_IF_IT_STAYED_UP: Duration = Duration::from_secs(7 * DAY.as_secs());
const RESTS_AFTER_FAILED_WRITE: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// Parts of the names of storage systems that keep their replicas in a DaemonSet. The others' pods cannot move anyway.
const STORAGE: [&str; 6] = ["linstor-satellite", "io-engine", "glusterfs", "portworx", "seaweedfs-volume", "minio"];
/// On each pod of k3s's load balancer, which makes its node's address that of a Service.
const SERVICE_LB: &str = "svccontroller.k3s.cattle.io/svcname";

pub fn check(view: &View, node: &Node, step: PowerStep) -> Result<(), Refusal> {
    match step {
        PowerStep::Enter(PowerState::Draining) => {
            let is_switching =
                |other: &Node| other.power.is_some_and(|it| !matches!(it.state, PowerState::Off | PowerState::Failed));
            if node.power.is_some() || view.cluster.nodes().any(is_switching) {
                return Err(Refusal::UnderWay);
            }
            may_drain(view, node)
        }
        PowerStep::Enter(PowerState::Stopping) | PowerStep::ShutDown => {
            if view.policies.pauses().covers_node(&node.name) {
                return Err(Refusal::Paused);
            }
            if node.cordoned && is_empty(view, node) { Ok(()) } else { Err(Refusal::StillInUse) }
        }
        PowerStep::Switch { on: false } if node.ready || !node.is_asleep() => Err(Refusal::StillInUse),
        _ => Ok(()),
    }
}

pub fn is_empty(view: &View, node: &Node) -> bool {
    view.cluster.pods_on(&node.name).all(Pod::belongs_to_node)
}

/// The plan rests on a forecast, and on a cluster that has changed since. This looks at what is there now.
pub fn may_drain(view: &View, node: &Node) -> Result<(), Refusal> {
    let plan = view.policies.enforced_power_plan().ok_or(Refusal::NotManaged)?;
    let unneeded_for = view.schedule.unneeded.get(&node.name).map(|since| view.now.since(*since));
    if unneeded_for < Some(plan.terms.quiet_for) {
        return Err(Refusal::JustUnneeded);
    }
    if view.policies.pauses().covers_all() {
        return Err(Refusal::AllPaused);
    }
    if node.closed {
        return Err(Refusal::NodeClosed);
    }
    if is_newly_on(view, &plan.terms, node) {
        return Err(Refusal::JustOn);
    }
    can_be_off(view, node)?;
    can_be_switched(view, plan, node)?;
    has_room_elsewhere(view, node)
}

/// Whatever the demand.
pub fn can_be_off(view: &View, node: &Node) -> Result<(), Refusal> {
    let has_label = |prefix: &str| node.labels.keys().any(|key| key.starts_with(prefix));
    if ["control-plane", "master", "etcd"].iter().any(|role| has_label(&format!("node-role.kubernetes.io/{role}"))) {
        return Err(Refusal::ControlPlane);
    }
    if let Some(tenant) = node.dedicated_to() {
        return Err(Refusal::Dedicated(tenant.into()));
    }
    if node.is_virtual() {
        return Err(Refusal::VirtualNode);
    }
    if view.settings.hosts.iter().any(|host| *host == node.name || node.addresses.contains(host)) {
        return Err(Refusal::RunsTrimtab);
    }
    if has_label("trimtab.dev/storage") {
        return Err(Refusal::HoldsStorage);
    }
    for pod in view.cluster.pods_on(&node.name) {
        is_no_service_of_the_node(pod)?;
    }
    if view.policies.pauses().singles_out(&node.name) {
        return Err(Refusal::Paused);
    }

    for pod in leaving(view, node) {
        if let Err(refusal) = replace::may_drain(&pod) {
            return Err(Refusal::PodCannotMove { pod: pod.full_name(), refusal: refusal.into() });
        }
    }
    Ok(())
}

fn is_no_service_of_the_node(pod: &Pod) -> Result<(), Refusal> {
    if !pod.belongs_to_node() && pod.labels.get("app.kubernetes.io/part-of").is_some_and(|part| part == "trimtab") {
        return Err(Refusal::RunsTrimtab);
    }
    if pod.belongs_to_node() && STORAGE.iter().any(|name| pod.workload.name.contains(name)) {
        return Err(Refusal::HoldsStorage);
    }
    if pod.workload.kind == "Node" && pod.workload.namespace != "kube-system" {
        return Err(Refusal::StaticPod);
    }
    if pod.labels.contains_key(SERVICE_LB) {
        return Err(Refusal::ServesLoadBalancer);
    }
    Ok(())
}

/// For now, under this plan.
pub fn can_be_switched(view: &View, plan: &PowerPlan, node: &Node) -> Result<(), Refusal> {
    if !plan.switches.contains_key(&node.name) {
        return Err(Refusal::NoSwitch);
    }
    if node.power.is_some() {
        return Ok(());
    }
    if view.report_of(&node.name).is_none() {
        return Err(Refusal::AgentSilent);
    }

    if let Some(undone) = &node.drains.undone {
        let is_mended = node.ready_since.max(Some(plan.head.created)) > Some(undone.at);
        let rests = if undone.stayed_up && !is_mended { RESTS_IF_IT_STAYED_UP } else { RESTS };
        if undone.at <= view.now && view.now.since(undone.at) < rests {
            return Err(Refusal::LastDrainUndone(undone.reason.clone()));
        }
    }
    // A cordon that the API server refused has left no note on the node.
    if let Some(last) = view.journal.steps_of(&node.id()).last()
        && let Outcome::Failed(why) = &last.outcome
        && view.now.since(last.at) < RESTS_AFTER_FAILED_WRITE
    {
        return Err(Refusal::LastDrainUndone(why.clone()));
    }
    if node.drains.begun.spent(view.now).count() >= plan.terms.switches_per_day as usize {
        return Err(Refusal::SwitchedTooOften);
    }
    Ok(())
}

/// Whether it has been on for less than the least time.
pub fn is_newly_on(view: &View, terms: &Terms, node: &Node) -> bool {
    if node.power.is_some() {
        return node.is_in(PowerState::Waking);
    }
    let woken = view.journal.steps_of(&node.id()).iter().rfind(|entry| entry.step == Some(Step::Power { on: true }));
    node.ready_since.max(woken.map(|entry| entry.at)).is_some_and(|since| view.now.since(since) < terms.min_on)
}

fn leaving<'a>(view: &'a View, node: &'a Node) -> impl Iterator<Item = PodView<'a>> {
    view.pods_on(node).filter(|pod| !pod.belongs_to_node() && !pod.terminating)
}

/// Packs its pods onto the nodes that stay on, the largest first, and each where the plan has it if it fits there.
fn has_room_elsewhere(view: &View, node: &Node) -> Result<(), Refusal> {
    let staying = view.cluster.nodes().filter(|other| !other.closed && !view.is_unneeded(other));
    let mut staying: Vec<_> = staying.map(|other| (other, view.unused_on(other))).collect();

    let mut pods: Vec<_> = leaving(view, node).collect();
    pods.sort_by_cached_key(|pod| Reverse((pod.footprint().memory, pod.footprint().cpu)));
    for pod in &pods {
        let (suits, planned) = (view.suits(pod), view.schedule.node_for(pod));
        let fitting = staying.iter_mut().filter(|(other, room)| suits(other) && pod.footprint_on(other).fits_in(*room));
        let Some((other, room)) = fitting.min_by_key(|(other, _)| Some(other.name.as_str()) != planned) else {
            return Err(Refusal::NoRoomElsewhere { pod: pod.name.clone() });
        };
        *room = *room - pod.footprint_on(other);
    }
    Ok(())
}

#[cfg(test)]
mod tests;
