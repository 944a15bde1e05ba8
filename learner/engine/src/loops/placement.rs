//! Answers the scheduler: which nodes a pod must not get, and which it should.

use super::{Loop, Outbox};
use crate::{
    cluster::{Node, Pod},
    effect::{Placed, Record},
    view::{ExpectedPod, Observation, PodView, Update, View},
};
use std::collections::BTreeMap;
use trimtab_common::units::MINUTE;
use trimtab_placement::{fleet, options::Refusal};

const MOST_EXPECTED: usize = 10_000;

#[derive(Debug, Default)]
pub struct Placement;

impl Loop for Placement {
    fn observe(&mut self, observation: &Observation, view: &View, out: &mut Outbox) {
        let Observation::Pod { before, pod } = observation else { return };
        if before.is_none()
            && view.is_synced
            && let Some(fault) = view.fault_in_hints(pod)
        {
            out.warn(pod, "BadIntent", format!("{fault}; the pod is scheduled as usual"));
        }
        if view.expected.contains_key(&pod.uid)
            && let Some(node) = view.cluster.node(&pod.node)
        {
            out.update(Update::Expected(pod.uid.clone(), None));
            record_placement(pod, node, view, out);
        }
    }

    /// The scheduler cannot know that a latency has changed, and would wait five minutes.
    fn each_tick(&mut self, view: &View, out: &mut Outbox) {
        for (uid, ExpectedPod { at, refused, .. }) in &view.expected {
            let Some(pod) = view.cluster.pod_on("", uid) else {
                if view.now.since(*at) >= MINUTE {
                    out.update(Update::Expected(uid.clone(), None));
                }
                continue;
            };
            if !refused.is_empty()
                && (!has_a_say(view, pod, refused) || refusals(view, pod, refused).len() < refused.len())
            {
                out.update(Update::Expected(uid.clone(), None));
                out.retry_scheduling(pod);
            }
        }
    }
}

/// Those of the `nodes` that the pod must not get, each with the reason.
pub fn filter(view: &View, pod: &Pod, nodes: &[String], out: &mut Outbox) -> BTreeMap<String, String> {
    if !has_a_say(view, pod, nodes) {
        return if may_steer(view, pod) { dedicated_to_others(view, pod, nodes) } else { BTreeMap::new() };
    }
    let refused = refusals(view, pod, nodes);
    // The scheduler asks for no scores if a single node is left.
    match nodes.iter().filter(|name| !refused.contains_key(*name)).collect::<Vec<_>>()[..] {
        [] => expect(view, pod, None, nodes, out),
        [only] => expect(view, pod, Some(only), &[], out),
        _ => expect(view, pod, None, &[], out),
    }
    refused
}

/// From 0 to 10. A node that is left out has 0.
pub fn scores(view: &View, pod: &Pod, names: &[String], out: &mut Outbox) -> BTreeMap<String, u8> {
    let nodes: Vec<_> = names.iter().filter_map(|name| view.cluster.node(name)).collect();
    if !has_a_say(view, pod, names) {
        return away_from_unneeded(view, pod, &nodes);
    }
    let arrivals = view.with_expected_pods(view.arrivals(view.journal.pending_moves()), &pod.uid);
    let Ok(best) = view.best_place(pod, view.intent_of(pod), &nodes, &arrivals) else {
        return away_from_unneeded(view, pod, &nodes);
    };

    // Pods of unknown size would all be packed onto one node, until it ran out of memory.
    let chosen = (pod.demand().memory.0 > 0).then_some(best.node);
    expect(view, pod, chosen, &[], out);
    let score = |node: &Node| match node {
        _ if Some(node.name.as_str()) == chosen => 10,
        _ if view.is_last_resort(node) => 0,
        _ if view.site_of(node) == best.site => 5,
        _ => 2,
    };
    nodes.iter().map(|node| (node.name.clone(), score(node))).collect()
}

/// Any pod keeps off the nodes that are to be switched off. Among the others, its ranking is left alone.
fn away_from_unneeded(view: &View, pod: &Pod, nodes: &[&Node]) -> BTreeMap<String, u8> {
    if !nodes.iter().any(|node| view.is_unneeded(node)) || view.policies.pauses().covers_pod(&pod.workload, &pod.node) {
        return BTreeMap::new();
    }
    nodes.iter().filter(|node| !view.is_unneeded(node)).map(|node| (node.name.clone(), 1)).collect()
}

fn may_steer(view: &View, pod: &Pod) -> bool {
    let is_paused = view.policies.pauses().covers_pod(&pod.workload, &pod.node);
    view.is_synced && !is_paused && !pod.ignored && !pod.belongs_to_node() && view.fault_in_hints(pod).is_none()
}

/// Whether Trimtab has a say in where this pod goes. A node's policy counts if it covers one of the `nodes`.
fn has_a_say(view: &View, pod: &Pod, nodes: &[String]) -> bool {
    if !may_steer(view, pod) {
        return false;
    }
    let is_governed_on = |node| PodView::new(view, pod, node, &view.policies.node_rule(node)).governance.is_governed();
    view.intent_of(pod).is_given()
        || (view.policies.is_any_enforced()
            && nodes.iter().filter_map(|name| view.cluster.node(name)).any(is_governed_on))
}

fn refusals(view: &View, pod: &Pod, nodes: &[String]) -> BTreeMap<String, String> {
    let mut refused = too_far(view, pod, nodes);
    refused.extend(dedicated_to_others(view, pod, nodes));
    let near = nodes.iter().filter(|name| !refused.contains_key(*name)).filter_map(|name| view.cluster.node(name));
    for node in too_full(view, pod, near.collect()) {
        refused.insert(node.name.clone(), "node(s) need the rest of their memory for their system".into());
    }
    refused
}

fn dedicated_to_others(view: &View, pod: &Pod, nodes: &[String]) -> BTreeMap<String, String> {
    let closed = nodes.iter().filter(|name| view.cluster.node(name).is_some_and(|node| pod.is_shut_out_of(node)));
    closed.map(|name| (name.clone(), "node(s) are dedicated to another tenant".into())).collect()
}

/// The scheduler fills a node up to `allocatable`. That is let pass only if the pod has nowhere else to go.
fn too_full<'a>(view: &View, pod: &Pod, nodes: Vec<&'a Node>) -> Vec<&'a Node> {
    let needed = pod.requests().memory;
    let (roomy, mut full): (Vec<_>, _) =
        nodes.into_iter().partition(|node| view.cluster.free_on(node).memory >= needed);
    if roomy.is_empty() && view.memory_once_woken(pod) < needed {
        return Vec::new();
    }

    // The scheduler asks about a node that is full to its own count only to preempt there, which makes room.
    let booked = |node: &Node| view.cluster.pods_on(&node.name).map(|other| other.requests().memory).sum::<u64>();
    full.retain(|node: &&Node| booked(node) + needed <= node.allocatable.memory.0);
    full
}

fn too_far(view: &View, pod: &Pod, nodes: &[String]) -> BTreeMap<String, String> {
    let intent = view.intent_of(pod);
    let Some(hard) = intent.hard else { return BTreeMap::new() };
    let latencies = view.latencies(pod.hints.user.as_deref());
    let why = match latencies.values().min() {
        None => format!(
            "{}; name a trimtab.dev/user, or annotate nodes with trimtab.dev/latency",
            Refusal::Unmeasured(hard)
        ),
        Some(&nearest) if nearest > hard => Refusal::TooFar { hard, nearest }.to_string(),
        Some(_) => format!("node(s) are not within its hard latency limit of {hard:.1?}"),
    };
    let latency = |name: &str| latencies.get(view.site_of(view.cluster.node(name)?)).copied();
    nodes.iter().filter(|name| !intent.allows(latency(name))).map(|name| (name.clone(), why.clone())).collect()
}

fn expect(view: &View, pod: &Pod, node: Option<&str>, refused: &[String], out: &mut Outbox) {
    // A replacement is counted as the arrival of its move.
    if pod.replaces.is_none() && (view.expected.len() < MOST_EXPECTED || view.expected.contains_key(&pod.uid)) {
        let expected =
            ExpectedPod { at: view.now, demand: pod.demand(), node: node.map(Into::into), refused: refused.into() };
        out.update(Update::Expected(pod.uid.clone(), Some(expected)));
    }
}

fn record_placement(pod: &Pod, node: &Node, view: &View, out: &mut Outbox) {
    let (site, intent) = (view.site_of(node), view.intent_of(pod));
    let latency = view.latencies(pod.hints.user.as_deref()).get(site).copied();
    if let Some(latency) = latency
        && intent.is_given()
    {
        out.tell(pod, "Placed", format!("on {} in site {site:?}, {latency:.1?} from its user", node.name));
    }
    out.store(Record::Placed(Box::new(Placed {
        at: view.now,
        workload: pod.workload.clone(),
        pod: pod.name.clone(),
        node: node.name.clone(),
        site: site.into(),
        latency,
        asked: fleet::Pod { demand: pod.demand(), intent },
    })));
}

#[cfg(test)]
mod tests;
