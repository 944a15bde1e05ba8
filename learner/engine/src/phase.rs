//! The phase of each policy, with its reason.

use crate::{
    cluster::{Cluster, Node},
    governance::{NodeRule, covers, workload_policy},
    policy::{Head, NodePolicy, Phase, PolicyStatus, Reference, WorkloadPolicy},
};
use std::collections::BTreeSet;

fn status(cluster: &Cluster, head: &Head, matched: usize, standing: (Phase, String)) -> PolicyStatus {
    let paused = cluster.holds.values().any(|hold| hold.scope == Reference::default());
    let (phase, reason) = match (&head.fault, standing) {
        (Some(fault), _) => (Phase::Pending, fault.clone()),
        (_, (Phase::Applied, _)) if !head.enforce => (Phase::Advising, "advice only; set mode: Enforce to act".into()),
        (_, (Phase::Applied, _)) if paused => (Phase::Pending, "Trimtab is paused".into()),
        (_, standing) => standing,
    };
    let Head { namespace, name, generation, .. } = head.clone();
    PolicyStatus { namespace, name, generation, phase, reason, matched }
}

pub fn of_workload_policy(cluster: &Cluster, policy: &WorkloadPolicy) -> PolicyStatus {
    let (mut won, mut lost) = (BTreeSet::new(), None);
    for pod in cluster.pods().filter(|pod| covers(cluster, policy, pod)) {
        match workload_policy(cluster, pod).filter(|winner| winner.head.uid != policy.head.uid) {
            Some(winner) => lost = Some(format!("policy {} governs {}", winner.head.name, pod.workload)),
            None => drop(won.insert(&pod.workload)),
        }
    }
    let standing = match lost {
        _ if !won.is_empty() => (Phase::Applied, "right-sizing and rescuing its workloads".into()),
        Some(lost) => (Phase::Disabled, lost),
        None => (Phase::Pending, "it matches no running pod that it may manage".into()),
    };
    status(cluster, &policy.head, won.len(), standing)
}

/// `measuring` tells whether a node still lacks the baseline of an `ofUsage` quota.
pub fn of_node_policy(cluster: &Cluster, policy: &NodePolicy, measuring: impl Fn(&Node) -> bool) -> PolicyStatus {
    let (mut won, mut lost) = (Vec::new(), None);
    for node in cluster.nodes.values().filter(|node| policy.selector.matches(&[&node.labels])) {
        let rule = NodeRule::of(cluster, node);
        let mut winners = rule.with_quota().chain(rule.plain).peekable();
        let first = winners.peek().map(|winner| winner.head.name.clone()).unwrap_or_default();
        if !policy.head.is_enforced() || winners.any(|winner| winner.head.uid == policy.head.uid) {
            won.push(node);
        } else {
            lost = Some(format!("policy {first} governs node {}", node.name));
        }
    }
    let standing = match (won.iter().find(|node| policy.head.enforce && measuring(node)), lost) {
        (Some(node), _) => (Phase::Pending, format!("measuring what node {} uses", node.name)),
        _ if !won.is_empty() => (Phase::Applied, "in force on its nodes".into()),
        (_, Some(lost)) => (Phase::Disabled, lost),
        _ => (Phase::Pending, "it matches no node".into()),
    };
    status(cluster, &policy.head, won.len(), standing)
}
