//! How the power plan is going.

use super::Reporter;
use crate::{
    cluster::{Node, PowerState},
    gate,
    policy::{Phase, PolicyStatus, PowerPlan},
    view::{Outcome, Solution},
};
use serde::{Deserialize, Serialize};
use trimtab_common::units::Time;
use trimtab_power::Objective;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PowerStatus {
    #[serde(flatten)]
    pub status: PolicyStatus,
    /// When the first period began, and the seconds that each lasts.
    pub planned_at: Option<Time>,
    pub periods: Vec<u64>,
    pub watt_hours: Option<f64>,
    pub all_on_watt_hours: Option<f64>,
    pub nodes: Vec<NodePower>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodePower {
    pub name: String,
    /// `None` is on.
    pub state: Option<PowerState>,
    pub watts: Option<f64>,
    /// For each period.
    pub on: Vec<bool>,
    /// Why it is not as planned, or cannot be off.
    pub reason: Option<String>,
}

fn watt_hours(solution: &Solution) -> Option<f64> {
    Some(solution.plan.as_ref().ok()?.figures.objectives[Objective::Energy])
}

impl Reporter<'_> {
    pub(super) fn power_status(self) -> Option<PowerStatus> {
        let (plan, solution) = (self.view.policies.power_plan()?, self.view.schedule.solution.as_ref());
        Some(PowerStatus {
            status: self.plan_status(plan),
            planned_at: solution.map(|solution| solution.at),
            periods: solution.iter().flat_map(|it| &it.outlook.problem.periods).map(|it| it.length.as_secs()).collect(),
            watt_hours: solution.and_then(watt_hours),
            all_on_watt_hours: solution.map(|solution| solution.outlook.problem.all_on_watt_hours()),
            nodes: self.view.cluster.nodes().map(|node| self.node_power(node)).collect(),
        })
    }

    fn node_power(self, node: &Node) -> NodePower {
        let (name, state) = (node.name.clone(), node.power.map(|note| note.state));
        let mut power = NodePower { name, state, watts: None, on: Vec::new(), reason: self.power_trouble(node) };
        if let Some(solution) = &self.view.schedule.solution
            && let Some(index) = solution.index_of(&node.name)
        {
            power.watts = Some(solution.outlook.problem.nodes[index].watts);
            power.on = solution.plan.iter().flat_map(|plan| &plan.steps).map(|step| step.on[index]).collect();
            power.reason = power.reason.or(solution.outlook.kept_on.get(&node.name).cloned());
        }
        if power.reason.is_none() && state.is_none() && self.view.is_unneeded(node) {
            power.reason = gate::power::may_drain(self.view, node).err().map(|refusal| refusal.to_string());
        }
        power
    }

    /// Why a node that should be awake is not.
    pub(super) fn power_trouble(self, node: &Node) -> Option<String> {
        if !node.is_in(PowerState::Failed) {
            return Some(format!("its power switch fails: {}", self.loops.power.trouble(node)?));
        }
        match self.view.journal.steps_of(&node.id()).last().map(|entry| &entry.outcome) {
            Some(Outcome::Failed(why)) => Some(why.clone()),
            _ => Some("it did not wake".into()),
        }
    }

    pub(super) fn plan_status(self, plan: &PowerPlan) -> PolicyStatus {
        let (phase, mut reason) = self.phase_of_plan(plan);
        let (known, unknown): (Vec<_>, Vec<_>) =
            plan.switches.keys().partition(|name| self.view.cluster.node(name).is_some());
        if let Some(name) = unknown.first() {
            reason += &format!("; there is no node {name}");
        }
        PolicyStatus::new(&plan.head, phase, reason, known.len())
    }

    fn phase_of_plan(self, plan: &PowerPlan) -> (Phase, String) {
        let view = self.view;
        if let Some(fault) = &plan.head.fault {
            return (Phase::Disabled, fault.clone());
        }
        if let Some(winner) = view.policies.power_plan().filter(|winner| winner.head.uid != plan.head.uid) {
            return (Phase::Disabled, format!("a cluster has one PowerPlan, and that is {}", winner.head.name));
        }
        let Some(solution) = &view.schedule.solution else { return (Phase::Pending, "planning".into()) };
        if let Err(error) = &solution.plan {
            return (Phase::Pending, format!("all nodes stay on: {error}"));
        }

        let all_on = solution.outlook.problem.all_on_watt_hours().max(f64::MIN_POSITIVE);
        let share = (1.0 - watt_hours(solution).unwrap_or(0.0) / all_on).max(0.0);
        let (saved, count) = (format!("{:.0}% of the next day's energy", 100.0 * share), view.cluster.nodes().len());
        if plan.head.enforce {
            let off = view.cluster.nodes().filter(|node| node.is_in(PowerState::Off)).count();
            return (Phase::Applied, format!("{off} of {count} nodes are off; it saves {saved}"));
        }
        (
            Phase::Advising,
            format!("{} of {count} nodes could be off now; it would save {saved}", view.schedule.unneeded.len()),
        )
    }
}
