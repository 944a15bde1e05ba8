//! Spreads the regular work over ticks. In a small cluster every tick does all of it; a large one takes a *round* of
//! several, so that no tick holds up a report or an order for long.

use super::Engine;
use crate::{
    cluster::Object,
    effect::{Effect, Operation},
};
use trimtab_common::units::Time;

const PODS_IN_A_TICK: usize = 1000;

/// A look at the whole cluster.
type Pass = fn(&mut Engine, Time);

impl Engine {
    /// Whether a change is waiting for the next tick to reach the nodes.
    pub fn has_news(&self) -> bool {
        self.synced && self.all_stale
    }

    /// Notes whose orders an object may change, before it is put or removed.
    pub(super) fn mark_stale(&mut self, object: &Object, is_removed: bool) {
        let cluster = &self.cluster;
        self.all_stale |= match object {
            Object::WorkloadPolicy(new) => {
                is_removed || cluster.workload_policies.get(&new.head.uid).is_none_or(|old| **old != **new)
            }
            Object::NodePolicy(new) => is_removed || cluster.node_policies.get(&new.head.uid) != Some(new),
            Object::Hold(_) => true,
            Object::Pod(pod) => return self.stale.extend([pod.node.clone()]),
            _ => false,
        };
    }

    pub(super) fn tick(&mut self, now: Time) {
        let round = self.cluster.pod_count().div_ceil(PODS_IN_A_TICK).max(1);
        self.ticks += 1;
        let phase = self.ticks % round;
        let run = |engine: &mut Self, first: usize, passes: &[Pass]| {
            let due = (first..).zip(passes).filter(|(turn, _)| turn % round == phase);
            due.for_each(|(_, pass)| pass(engine, now));
        };
        self.close_step(now);
        self.close_trends(now);
        self.expire(now);
        self.retrain(now);
        self.judge_rollout(now);
        self.forget_baselines();
        self.review_agents(now);
        self.register_webhook(now);
        self.fly_graphs(now);
        self.survey(now);
        self.retry_refused(now);
        self.reschedule(now);
        self.switch_nodes(now);
        run(self, 0, &[Self::forget_pods, Self::guard, Self::plan_workloads, Self::advance_moves]);

        let (stale, all_stale) = (std::mem::take(&mut self.stale), std::mem::take(&mut self.all_stale));
        let due = |(turn, name): &(usize, &String)| all_stale || turn % round == phase || stale.contains(*name);
        let nodes = self.cluster.nodes.keys().enumerate().filter(due);
        for (turn, node) in nodes.map(|(turn, name)| (turn, self.cluster.nodes[name].clone())).collect::<Vec<_>>() {
            if turn % round == phase {
                self.reconcile(&node, None, now);
                self.relieve(&node, now);
                self.make_room(&node, now);
            } else {
                self.issue_orders(&node, now);
            }
        }
        run(self, 4, &[Self::scale, Self::restart, Self::learn_rhythms, Self::plan_power, Self::post_statuses]);
    }

    fn post_statuses(&mut self, now: Time) {
        let mut statuses = self.policy_statuses(now);
        let changed = statuses.iter().filter(|(uid, status)| self.statuses.get(*uid) != Some(status));
        self.effects.extend(changed.map(|(_, status)| Effect::Cluster(Operation::PolicyStatus(status.clone()))));
        let graphs = self.graph_statuses(now).map(|graph| (Operation::GraphStatus(graph.status.clone()), graph.status));
        let plans = self.cluster.power_plans.values().map(|plan| self.plan_status(plan));
        for (post, status) in graphs.chain(plans.map(|it| (Operation::PowerStatus(it.clone()), it))).collect::<Vec<_>>()
        {
            let is_new = self.statuses.get(&status.uid) != Some(&status);
            self.effects.extend(is_new.then_some(Effect::Cluster(post)));
            statuses.insert(status.uid.clone(), status);
        }
        self.statuses = statuses;
    }
}
