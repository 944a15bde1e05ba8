//! The status of each policy: what follows from the policies, and then how it fares in the cluster.

use super::{
    Reporter, declared_statuses, nodes,
    risks::{self, QuotaTrouble},
};
use crate::{
    cluster::Node,
    effect::{Effect, Operation},
    loops::admission,
    policy::{Head, Phase, PolicyStatus},
    resources::RESOURCES,
    view::{Replicas, View},
};
use std::collections::BTreeMap;

/// By UID.
type Statuses = BTreeMap<String, PolicyStatus>;

/// What was last written to each policy, graph and power plan.
#[derive(Debug, Default)]
pub struct PostedStatuses(Statuses);

impl PostedStatuses {
    /// Writes those that have changed.
    pub fn post(&mut self, report: &Reporter<'_>, effects: &mut Vec<Effect>) {
        let before = std::mem::take(&mut self.0);
        let mut post = |status: PolicyStatus, operation: fn(PolicyStatus) -> Operation| {
            if before.get(&status.uid) != Some(&status) {
                effects.push(Effect::Cluster(operation(status.clone())));
            }
            self.0.insert(status.uid.clone(), status);
        };
        for status in report.policy_statuses().into_values() {
            post(status, Operation::PolicyStatus);
        }
        for graph in report.graph_statuses() {
            post(graph.status, Operation::GraphStatus);
        }
        for plan in report.view.policies.power_plans() {
            post(report.plan_status(plan), Operation::PowerStatus);
        }
    }
}

impl Reporter<'_> {
    pub(super) fn policy_statuses(self) -> Statuses {
        let view = self.view;
        if view.policies.heads().next().is_none() {
            return Statuses::new();
        }
        let declared = declared_statuses(&view.policies, &view.cluster);
        let mut statuses = declared.into_iter().map(|status| (status.uid.clone(), status)).collect();
        for replicas in Replicas::among(view.pods().filter(|pod| pod.governance.is_governed())) {
            add_workload(&mut statuses, &replicas);
        }
        for node in view.cluster.nodes() {
            add_node(&mut statuses, view, node);
        }
        statuses
    }
}

fn status_of<'a>(statuses: &'a mut Statuses, head: Option<&Head>) -> Option<&'a mut PolicyStatus> {
    statuses.get_mut(&head?.uid)
}

/// Only a policy that is in force can be waiting, and a conflict outweighs a wait.
fn set_phase(status: &mut PolicyStatus, phase: Phase, reason: String) {
    if status.phase == Phase::Applied || (status.phase == Phase::Pending && phase == Phase::Conflicting) {
        (status.phase, status.reason) = (phase, reason);
    }
}

fn add_workload(statuses: &mut Statuses, replicas: &Replicas<'_>) {
    let (view, id, governance) = (replicas.view(), replicas.id(), replicas.first().governance);
    let trouble = risks::quota_trouble(replicas);
    for resource in RESOURCES {
        match (status_of(statuses, governance.quota[resource]), &trouble) {
            (Some(status), Some(QuotaTrouble::NotYet(why))) => set_phase(status, Phase::Pending, why.clone()),
            (Some(status), Some(QuotaTrouble::Unmet(why))) => _ = status.unmet.get_or_insert(format!("{id}: {why}")),
            _ => {}
        }
    }

    let author = governance.quota.cpu.or(governance.quota.memory).or(governance.policies().next());
    if let Some(status) = status_of(statuses, author) {
        if let Some(fight) = risks::fight(replicas) {
            set_phase(status, Phase::Conflicting, format!("{id}: {fight}"));
        }
        let resizes: usize = replicas.pods.iter().map(|pod| pod.spent(&pod.safeguards.reapplied)).sum();
        status.reapplied += (resizes + view.journal.rescalings(id, view.now)) as u64;
    }

    if let Some(status) = status_of(statuses, governance.policy)
        && status.waiting_for_restart.is_none()
    {
        status.waiting_for_restart =
            replicas.pods.iter().find_map(admission::waits_for_restart).map(|why| format!("{id}: {why}"));
    }
}

fn add_node(statuses: &mut Statuses, view: &View, node: &Node) {
    let (rule, quotas) = (view.policies.node_rule(node), view.quotas_of(node));
    for resource in RESOURCES {
        let Some(status) = status_of(statuses, rule.quota[resource].map(|policy| &policy.head)) else { continue };
        if quotas[resource].is_none() {
            set_phase(status, Phase::Pending, format!("measuring what node {} uses", node.name));
        }
        if status.unmet.is_none() {
            status.unmet = nodes::unmet_quota(view, node, resource).map(|why| format!("node {} {why}", node.name));
        }
    }
    if let Some(status) = status_of(statuses, rule.with_quota().next().map(|policy| &policy.head)) {
        status.reapplied += view.agents.get(&node.name).map_or(0, |agent| agent.reapplied_at.len() as u64);
    }
}
