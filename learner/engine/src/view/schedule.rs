//! Which nodes the last power plan has on, and which it can do without.

use super::View;
use crate::cluster::{Node, Pod};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use trimtab_common::units::Time;
use trimtab_power::{Plan, PlanError, Problem};

/// The periods for which a node must be off to be unneeded.
pub const NEAR_PERIODS: usize = 2;

/// The cluster as the planner gets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PowerOutlook {
    pub problem: Problem,
    /// By node, why it stays on.
    pub kept_on: BTreeMap<String, String>,
    /// What is assumed rather than known.
    pub assumptions: Vec<String>,
}

/// The planner's answer.
#[derive(Debug)]
pub struct Solution {
    pub at: Time,
    pub outlook: PowerOutlook,
    pub plan: Result<Plan, PlanError>,
}

impl Solution {
    pub fn index_of(&self, node: &str) -> Option<usize> {
        self.outlook.problem.nodes.iter().position(|it| it.name == node)
    }

    /// Where the plan has a pod now.
    pub fn node_for(&self, pod: &Pod) -> Option<&str> {
        let (problem, name) = (&self.outlook.problem, pod.full_name());
        let node = self.plan.as_ref().ok()?.steps[0].placement[problem.pods.iter().position(|it| it.name == name)?]?;
        Some(&problem.nodes[node].name)
    }
}

#[derive(Debug, Default)]
pub struct Schedule {
    pub solution: Option<Solution>,
    /// By node: since when every plan has had it off.
    pub unneeded: BTreeMap<String, Time>,
}

impl Schedule {
    pub(super) fn take(&mut self, solution: Option<Solution>) {
        let before = std::mem::take(&mut self.unneeded);
        if let Some(Solution { at, outlook, plan }) = &solution {
            for (index, node) in outlook.problem.nodes.iter().enumerate() {
                let is_off = |plan: &Plan| plan.steps.iter().take(NEAR_PERIODS).all(|step| !step.on[index]);
                if node.forced == Some(false) || plan.as_ref().is_ok_and(is_off) {
                    self.unneeded.insert(node.name.clone(), before.get(&node.name).copied().unwrap_or(*at));
                }
            }
        }
        self.solution = solution;
    }

    pub fn node_for(&self, pod: &Pod) -> Option<&str> {
        self.solution.as_ref()?.node_for(pod)
    }
}

impl View {
    /// The enforced plan has it off, so new pods should keep away.
    pub fn is_unneeded(&self, node: &Node) -> bool {
        self.schedule.unneeded.contains_key(&node.name) && self.policies.enforced_power_plan().is_some()
    }
}
