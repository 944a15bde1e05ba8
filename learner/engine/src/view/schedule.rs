//! Which nodes the last power plan has on, and which it can do without.

use super::View;
use crate::{
    cluster::{Node, Pod},
    policy::Switch,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::{MINUTE, Time};
use trimtab_power::{Plan, PlanError, Problem};

/// The periods for which a node must be off to be unneeded.
pub const NEAR_PERIODS: usize = 2;

/// An alarm that rings before the board is down wakes nothing.
const SOONEST_ALARM: Duration = Duration::from_secs(5 * MINUTE.as_secs());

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

    /// The start of each period, and which nodes are on in it.
    fn periods(&self) -> Option<impl Iterator<Item = (Time, &[bool])>> {
        let periods = self.outlook.problem.periods.iter().zip(&self.plan.as_ref().ok()?.steps);
        Some(
            periods.scan(self.at, |next, (period, step)| {
                Some((std::mem::replace(next, *next + period.length), &step.on[..]))
            }),
        )
    }

    fn keeps_on(&self, node: &str, until: Time) -> Option<bool> {
        let index = self.index_of(node)?;
        Some(self.periods()?.take_while(|(start, _)| *start < until).all(|(_, on)| on[index]))
    }

    /// When it is next on for more demand. A plan may also have it on in place of another, which is not followed.
    fn next_need_of(&self, node: &str) -> Option<Time> {
        let (index, count) = (self.index_of(node)?, |on: &[bool]| on.iter().filter(|on| **on).count());
        let on_now = count(self.periods()?.next()?.1);
        self.periods()?.skip(NEAR_PERIODS).find(|(_, on)| on[index] && count(on) > on_now).map(|(start, _)| start)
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

    /// Whether a node is on anyway for so long.
    pub fn stays_on(&self, node: &Node, span: Duration) -> bool {
        if self.policies.enforced_power_plan().is_none() {
            return true;
        }
        self.schedule.solution.as_ref().and_then(|solution| solution.keeps_on(&node.name, self.now + span))
            == Some(true)
    }

    /// In how long a board that goes down now is to wake by its clock alarm. `None` if the plan has it off all day, or
    /// it has no alarm, or no power for one.
    pub fn alarm_for(&self, node: &str) -> Option<Duration> {
        let agent = self.agents.get(node)?;
        if !agent.details.as_ref()?.has_clock_alarm || agent.facts.switch.as_ref().is_some_and(Switch::cuts_power) {
            return None;
        }
        let start = self.schedule.solution.as_ref()?.next_need_of(node)?;
        Some((start - self.policies.enforced_power_plan()?.terms.wake_ahead).since(self.now).max(SOONEST_ALARM))
    }
}
