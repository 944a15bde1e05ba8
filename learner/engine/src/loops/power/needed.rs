//! Why a node that is cordoned or off should be on.

use crate::{
    change::{PowerReason, Refusal},
    cluster::{Node, PowerNote, PowerState},
    gate,
    policy::Revert,
    view::View,
};
use std::collections::{BTreeMap, BTreeSet};

pub fn is_reverted(view: &View, node: &Node, note: PowerNote) -> bool {
    view.policies
        .pauses()
        .of_node(&node.name)
        .filter_map(|pause| pause.revert)
        .any(|revert| revert <= Revert::Since(note.since))
}

/// Pending pods apart.
pub fn why_needed(view: &View, node: &Node, note: PowerNote) -> Option<PowerReason> {
    let Some(plan) = view.policies.enforced_power_plan().filter(|plan| plan.switches.contains_key(&node.name)) else {
        return Some(PowerReason::NotCovered);
    };
    if is_reverted(view, node, note) {
        return Some(PowerReason::Reverted);
    }

    let is_paused = view.policies.pauses().covers_node(&node.name);
    match note.state {
        PowerState::Draining | PowerState::Stopping if is_paused => Some(PowerReason::Refused(Refusal::AllPaused)),
        PowerState::Draining => {
            gate::power::can_be_off(view, node).err().map(PowerReason::Refused).or_else(|| by_plan(view, node))
        }
        // With no cordon, a pod that tolerates a node which is not Ready can be bound to it.
        PowerState::Off if !gate::power::is_empty(view, node) && !node.cordoned => {
            Some(PowerReason::Refused(Refusal::StillInUse))
        }
        _ if !is_paused && node.dedicated_to().is_some() => {
            node.dedicated_to().map(|tenant| PowerReason::Refused(Refusal::Dedicated(tenant.into())))
        }
        _ if is_paused || view.now.since(note.since) < plan.terms.min_off => None,
        _ => by_plan(view, node),
    }
}

fn by_plan(view: &View, node: &Node) -> Option<PowerReason> {
    let solution = view.schedule.solution.as_ref()?;
    let index = solution.index_of(&node.name)?;
    if solution.outlook.problem.nodes[index].forced == Some(false) {
        return None;
    }
    match &solution.plan {
        Ok(plan) => plan.steps[0].on[index].then_some(PowerReason::Forecast),
        Err(error) => Some(PowerReason::NoSolution(error.to_string())),
    }
}

/// By Pending pod, the nodes that have been woken for it.
///
/// The scheduler knows reasons that Trimtab does not, such as where a volume is. So a pod tries one node after
/// another, but each only once.
#[derive(Debug, Default)]
pub struct PendingPods(BTreeMap<String, BTreeSet<String>>);

impl PendingPods {
    /// By node, a Pending pod that it should be on for. This waits for no plan.
    pub fn wanted_nodes(&mut self, view: &View) -> BTreeMap<String, PowerReason> {
        self.0.retain(|uid, _| view.cluster.pod_on("", uid).is_some());
        let mut wanted = BTreeMap::new();
        let pods = view
            .cluster
            .unscheduled_pods()
            .filter(|pod| pod.unschedulable && !pod.belongs_to_node() && pod.replaces.is_none());
        if pods.clone().next().is_none() {
            return wanted;
        }

        let soonest_first = [PowerState::Waking, PowerState::Draining, PowerState::Off, PowerState::Stopping];
        let cordoned = view.cluster.nodes().filter(|node| soonest_first.iter().any(|state| node.is_in(*state)));
        let mut nodes: Vec<_> = cordoned.map(|node| (node.awake(), view.cluster.free_on(node))).collect();
        nodes.sort_by_key(|(node, _)| {
            let soonness = soonest_first.iter().position(|state| node.is_in(*state));
            (soonness, by_plan(view, node).is_none(), node.power.map(|note| note.since))
        });

        for pod in pods {
            let (suits, tried) = (view.suits(pod), self.0.entry(pod.uid.clone()).or_default());
            let is_untried = |node: &Node| node.is_in(PowerState::Waking) || !tried.contains(&node.name);
            let found =
                nodes.iter_mut().find(|(node, room)| is_untried(node) && suits(node) && pod.requests().fits_in(*room));
            let Some((node, room)) = found else { continue };

            *room = *room - pod.requests();
            if node.is_in(PowerState::Waking) || node.is_in(PowerState::Draining) {
                tried.insert(node.name.clone());
            }
            wanted.entry(node.name.clone()).or_insert_with(|| PowerReason::PodIsPending { pod: pod.full_name() });
        }
        wanted
    }
}
