//! The status of each policy: what follows from the policies, and then how it fares in the cluster.

use super::Engine;
use crate::{
    cluster::Node,
    fight, journal,
    policy::{Head, Phase, PolicyStatus},
    remedy::{
        Group,
        workload::{self, Wait},
    },
    resolve,
    resources::{PerResource, RESOURCES, show},
    standing::Standing,
};
use std::collections::BTreeMap;
use trimtab_common::units::{Resource, Time};

impl Engine {
    /// Why a workload's own quota is not met.
    pub(super) fn quota_trouble(&self, group: &Group<'_>) -> Option<Wait> {
        let (case, none) = (group.first(), Standing::default());
        let standing = case.standing.unwrap_or(&none);
        let unplanned =
            standing.plan.is_none() && workload::goal(case) != PerResource::default() && !case.governance.held;
        let wait = unplanned.then(|| self.plan_for(group, standing).err()).flatten();
        wait.or_else(|| workload::shortfall(group).map(Wait::Unmet))
    }

    /// Who keeps undoing a change to this workload.
    pub(super) fn fight(&self, group: &Group<'_>) -> Option<String> {
        let (id, now) = (&group.first().pod.workload, group.first().now);
        let planned = group.first().plan().is_some_and(|plan| plan.replicas.is_some());
        let workload = self
            .cluster
            .workloads
            .get(id)
            .filter(|workload| workload.scaled.is_none_or(|note| workload.replicas != Some(note.to)));
        let over_replicas =
            workload.filter(|_| planned && journal::is_fight(self.journal.steps_of(id), now)).map(fight::over_replicas);
        let undone = group
            .cases
            .iter()
            .find(|case| journal::is_fight(case.journal, now) && journal::is_undone(case.journal, case.pod));
        over_replicas.or(undone.map(|case| fight::over_sizes(case.pod)))
    }

    /// For each quota that a node's pods exceed: by how much, and why nothing is done about it.
    pub(super) fn node_trouble(&self, node: &Node, now: Time) -> PerResource<Option<String>> {
        let quotas = self.quotas(node);
        PerResource::from_fn(|resource| {
            let quota = quotas[resource]?;
            let (leeway, why) = match resource {
                Resource::Cpu => (
                    1.1,
                    "a CPU quota of {}: requests, unready pods and workloads that it has harmed are never throttled",
                ),
                Resource::Memory => (1.0, "a memory quota of {}: only cache is reclaimed"),
            };
            let (most, of) = (quota as f64 * leeway, |reading| crate::means::used(resource, reading));
            // The whole report is quick to sum, and seldom too much.
            if self.agents.get(&node.name)?.current(now)?.containers.iter().filter_map(of).sum::<f64>() <= most {
                return None;
            }
            let used: f64 = self.under_quota(node, now).filter_map(of).sum();
            (used > most).then(|| {
                let (groups, crowding) = self.crowd(node, now);
                let obstacles =
                    crowding.and_then(|crowding| crowding.relief(&groups, |case| self.destination(case)).err());
                let obstacles =
                    obstacles.filter(|text| !text.is_empty()).map(|text| format!("; {text}")).unwrap_or_default();
                // Rounded, since each new text is a write to the policy's status.
                let percent = (used / quota as f64 * 10.0).round() * 10.0;
                format!("uses about {percent}% of {}{obstacles}", why.replace("{}", &show(resource, quota)))
            })
        })
    }

    pub(super) fn policy_statuses(&self, now: Time) -> BTreeMap<String, PolicyStatus> {
        if self.cluster.workload_policies.is_empty() && self.cluster.node_policies.is_empty() {
            return BTreeMap::new();
        }
        let statuses = resolve::statuses(&self.cluster, self.cluster.subjects());
        let mut statuses: BTreeMap<_, _> = statuses.into_iter().map(|status| (status.uid.clone(), status)).collect();
        let mut amend = |head: Option<&Head>, change: &dyn Fn(&mut PolicyStatus)| {
            head.and_then(|head| statuses.get_mut(&head.uid)).map(change)
        };
        let set_phase = |phase: Phase, reason: String| {
            move |status: &mut PolicyStatus| {
                if status.phase == Phase::Applied || (status.phase == Phase::Pending && phase == Phase::Conflicting) {
                    (status.phase, status.reason) = (phase, reason.clone());
                }
            }
        };

        for group in self.groups(self.all_cases(now).filter(|case| case.governance.policies().next().is_some())) {
            let (governance, id) = (group.first().governance, &group.first().pod.workload);
            let of_quota = governance.quota.cpu.or(governance.quota.memory);
            let trouble = self.quota_trouble(&group);
            for head in RESOURCES.map(|resource| governance.quota[resource]) {
                match trouble.clone() {
                    Some(Wait::Measuring(reason)) => amend(head, &set_phase(Phase::Pending, reason)),
                    Some(Wait::Unmet(why)) => {
                        amend(head, &|status| _ = status.unmet.get_or_insert(format!("{id}: {why}")))
                    }
                    None => None,
                };
            }
            let author = of_quota.or(governance.policy).or(governance.policies().next());
            self.fight(&group).map(|fight| amend(author, &set_phase(Phase::Conflicting, format!("{id}: {fight}"))));
            let entries = group.cases.iter().map(|case| case.journal).chain([self.journal.steps_of(id)]);
            let reapplied: usize = entries.map(|entries| journal::reapplied(entries, now)).sum();
            amend(author, &|status| status.reapplied += reapplied as u64);
            if let Some(why) = group.cases.iter().find_map(|case| self.waits_for_restart(case)) {
                amend(governance.policy, &|status| {
                    _ = status.waiting_for_restart.get_or_insert(format!("{id}: {why}"))
                });
            }
        }

        for node in self.cluster.nodes.values() {
            let (rule, trouble) = (self.cluster.node_rule(node), self.node_trouble(node, now));
            for resource in RESOURCES {
                let head = rule.quota[resource].map(|policy| &policy.head);
                if self.quotas(node)[resource].is_none() {
                    amend(head, &set_phase(Phase::Pending, format!("measuring what node {} uses", node.name)));
                }
                trouble[resource].as_ref().map(|why| {
                    amend(head, &|status| _ = status.unmet.get_or_insert(format!("node {} {why}", node.name)))
                });
            }
            let reapplied = self.agents.get(&node.name).map_or(0, |agent| agent.reapplied_at.len() as u64);
            amend(rule.with_quota().next().map(|policy| &policy.head), &|status| status.reapplied += reapplied);
        }
        statuses
    }
}
