//! Relieves nodes that are over their quota.

use super::Engine;
use crate::{
    case::Case,
    cluster::Node,
    journal::{Cause, Entry, Outcome, Step},
    remedy::{
        FIRST_LOOK, Group,
        node::{Crowding, How, Relief, firm_need},
    },
    resources::{PerResource, RESOURCES},
    standing::{Goal, Plan},
};
use trimtab_common::units::Time;

/// Replicas that were given up return only if that leaves this share of the quota unused, so that they stay.
const SPARE: f64 = 0.1;

pub fn node_goal(case: &Case<'_>) -> Goal {
    let quota = PerResource::from_fn(|resource| case.governance.node_quota[resource]?.quota[resource]);
    Goal::Node { name: case.node.name.clone(), quota }
}

fn cases<'a>(groups: &'a [Group<'a>]) -> impl Iterator<Item = &'a Case<'a>> {
    groups.iter().flat_map(|group| &group.cases)
}

impl Engine {
    pub(super) fn crowd<'a>(&'a self, node: &'a Node, now: Time) -> (Vec<Group<'a>>, Option<Crowding>) {
        let groups = self.groups(self.cases(node, now).filter(|case| case.governance.under_quota));
        let crowding = Crowding::of(&groups, self.quotas(node));
        (groups, crowding)
    }

    /// One action at a time, each after the last has shown its effect.
    pub(super) fn relieve(&mut self, node: &Node, now: Time) {
        let is_over = self.quotas(node) != PerResource::default() && self.crowd(node, now).1.is_some();
        let Some(agent) = self.agents.get_mut(&node.name) else { return };
        agent.over_since = is_over.then(|| agent.over_since.unwrap_or(now));
        agent.cpu_share = agent.cpu_share.filter(|_| is_over);
        let Some(since) = agent.over_since else { return };
        let (groups, Some(crowding)) = self.crowd(node, now) else { return };
        if !self.is_lasting(node, &groups, &crowding, since, now) || self.is_changing(node, &groups, now) {
            return;
        }
        match crowding.relief(&groups, |case| self.destination(case)) {
            Ok(Relief { case, how: How::Move(to), reason, .. }) => {
                let (entry, operation) = self.replacement(case, Some(to), Cause::Quota, reason);
                self.carry(entry, operation);
            }
            Ok(Relief { case, how: How::Replicas(replicas), reason, trial }) => {
                let plan = Plan {
                    goal: node_goal(case),
                    at: now,
                    squeeze: trial.squeeze,
                    action: trial.action,
                    reason,
                    replicas: Some(replicas),
                    sizes: Default::default(),
                    in_force: true,
                };
                let id = case.pod.workload.clone();
                self.amend(&id, |standing| (standing.plan, standing.trial) = (Some(plan), Some(trial)));
            }
            Err(_) => {
                let share = crowding.excess.cpu.map(|_| crowding.shares.cpu);
                self.agents.entry(node.name.clone()).or_default().cpu_share = share;
            }
        }
    }

    fn is_lasting(&self, node: &Node, groups: &[Group<'_>], crowding: &Crowding, since: Time, now: Time) -> bool {
        let settled = |case: &Case<'_>| {
            let mut runs = case.parts.iter().filter_map(|part| part.container.running.as_ref());
            runs.all(|run| now.since(run.since) >= self.settings.settle())
        };
        // A mean is lasting by itself; demand under a throttle may be a burst.
        let by_means = RESOURCES.into_iter().any(|resource| {
            let means = cases(groups).flat_map(|case| &case.parts).filter_map(|part| part.means[resource]);
            let lasting = means.filter(|mean| mean.over >= self.settings.warm_up).map(|mean| mean.used).sum::<f64>();
            crowding.excess[resource].is_some() && Some(lasting as u64) > self.quotas(node)[resource]
        });
        by_means
            || now.since(since) >= self.settings.settle()
            || cases(groups).any(|case| case.harm().is_some() && settled(case))
    }

    /// Whether an action has yet to show its effect, or a latency to be measured.
    fn is_changing(&self, node: &Node, groups: &[Group<'_>], now: Time) -> bool {
        let steps = groups.iter().flat_map(|group| self.journal.steps_of(&group.first().pod.workload).last());
        let left = |entry: &&Entry| matches!(&entry.step, Some(Step::Move { from, .. }) if *from == node.name);
        let mut steps = steps.chain(self.journal.steps().filter(left));
        steps.any(|entry| entry.outcome == Outcome::Pending || now.since(entry.at) < FIRST_LOOK)
            || cases(groups).any(|case| self.is_measuring_latency(case))
            || self.cluster.pods_on(&node.name).any(|pod| pod.terminating)
    }

    /// Whether the replicas that a workload gave up for its node's quota would fit it now.
    pub(super) fn has_room_again(&self, plan: &Plan, group: &Group<'_>) -> bool {
        let (Goal::Node { name, .. }, now) = (&plan.goal, group.first().now) else { return false };
        let Some(case) = group.cases.iter().find(|case| case.node.name == *name) else { return false };
        let given_up = group.declared_replicas().unwrap_or(0).saturating_sub(plan.replicas.unwrap_or(0));
        let (quotas, members) =
            (self.quotas(case.node), || self.cases(case.node, now).filter(|it| it.governance.under_quota));
        let fits = |resource| {
            let wanted = members().map(|member| firm_need(&member, resource)).sum::<f64>()
                + f64::from(given_up) * firm_need(case, resource);
            quotas[resource].is_none_or(|quota| wanted <= quota as f64 * (1.0 - SPARE))
        };
        now.since(plan.at) >= self.settings.warm_up && case.report.is_some() && RESOURCES.into_iter().all(fits)
    }
}
