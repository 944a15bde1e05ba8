//! How the power plan is going, for people. Nothing here changes anything.

use super::Engine;
use crate::{
    cluster::Node,
    journal::Outcome,
    policy::{Phase, PolicyStatus},
    power::{NodePower, PowerPlan, PowerStatus, State},
};
use trimtab_common::units::Time;

impl Engine {
    /// Why a node that should be awake is not.
    pub(super) fn power_trouble(&self, node: &Node) -> Option<String> {
        let failure = self.journal.steps_of(&node.id()).last().and_then(|entry| match &entry.outcome {
            Outcome::Failed(why) => Some(why.clone()),
            _ => None,
        });
        let failure = node.is_in(State::Failed).then(|| failure.unwrap_or("it did not wake".into()));
        failure
            .or_else(|| Some(format!("its power switch fails: {}", self.switching.get(&node.name)?.trouble.as_ref()?)))
    }

    pub(super) fn power_status(&self, now: Time) -> Option<PowerStatus> {
        let (spec, last) = (self.cluster.power_plan()?, self.planning.last.as_ref());
        let plan = last.and_then(|last| last.plan.as_ref().ok());
        let nodes = self.cluster.nodes.values().map(|node| {
            let index = last.and_then(|last| last.index_of(&node.name));
            let waits = || {
                (self.is_unneeded(node) && node.power.is_none())
                    .then(|| self.check_again(spec, node, now).err())
                    .flatten()
            };
            NodePower {
                name: node.name.clone(),
                state: node.power.map(|note| note.state),
                watts: last.zip(index).map(|(last, index)| last.outlook.problem.nodes[index].watts),
                on: plan
                    .zip(index)
                    .iter()
                    .flat_map(|(plan, index)| plan.steps.iter().map(|step| step.on[*index]))
                    .collect(),
                reason: self
                    .power_trouble(node)
                    .or_else(|| last?.outlook.kept_on.get(&node.name).cloned())
                    .or_else(waits),
            }
        });
        Some(PowerStatus {
            status: self.plan_status(spec),
            planned_at: last.map(|last| last.at),
            periods: last.iter().flat_map(|last| &last.outlook.problem.periods).map(|it| it.length.as_secs()).collect(),
            watt_hours: self.watt_hours(),
            all_on_watt_hours: last.map(|last| last.outlook.problem.all_on_watt_hours()),
            nodes: nodes.collect(),
        })
    }

    fn watt_hours(&self) -> Option<f64> {
        Some(self.planning.last.as_ref()?.plan.as_ref().ok()?.figures.objectives[trimtab_power::Objective::Energy])
    }

    pub(super) fn plan_status(&self, plan: &PowerPlan) -> PolicyStatus {
        let (head, last) = (&plan.head, self.planning.last.as_ref());
        let winner = self.cluster.power_plan().filter(|it| it.head.uid != head.uid);
        let all_on = last.map_or(0.0, |last| last.outlook.problem.all_on_watt_hours()).max(f64::MIN_POSITIVE);
        let saved = format!(
            "{:.0}% of the next day's energy",
            100.0 * (1.0 - self.watt_hours().unwrap_or(0.0) / all_on).max(0.0)
        );
        let (count, off) =
            (self.cluster.nodes.len(), self.cluster.nodes.values().filter(|it| it.is_in(State::Off)).count());
        let unknown = plan.switches.keys().find(|name| !self.cluster.nodes.contains_key(*name));
        let (phase, reason) = match (&head.fault, winner, last.map(|last| &last.plan)) {
            (Some(fault), ..) => (Phase::Disabled, fault.clone()),
            (_, Some(winner), _) => {
                (Phase::Disabled, format!("a cluster has one PowerPlan, and that is {}", winner.head.name))
            }
            (.., None) => (Phase::Pending, "planning".into()),
            (.., Some(Err(error))) => (Phase::Pending, format!("all nodes stay on: {error}")),
            _ if head.enforce => (Phase::Applied, format!("{off} of {count} nodes are off; it saves {saved}")),
            _ => (
                Phase::Advising,
                format!("{} of {count} nodes could be off now; it would save {saved}", self.planning.unneeded.len()),
            ),
        };
        PolicyStatus {
            uid: head.uid.clone(),
            name: head.name.clone(),
            generation: head.generation,
            phase,
            reason: unknown.iter().fold(reason, |reason, name| format!("{reason}; there is no node {name}")),
            matched: plan.switches.keys().filter(|name| self.cluster.nodes.contains_key(*name)).count(),
            ..PolicyStatus::default()
        }
    }
}
