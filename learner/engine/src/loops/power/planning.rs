//! Asks the planner anew every so often.

use super::{inertia, outlook};
use crate::{
    loops::Outbox,
    view::{PowerOutlook, Solution, Update, View},
};
use std::{cmp::Reverse, collections::BTreeSet, time::Duration};
use trimtab_common::units::{MINUTE, Time};
use trimtab_power::{Plan, PlanError, Problem};

/// A plan that is older says nothing, and one that takes longer is given up.
const STALE: Duration = Duration::from_secs(5 * MINUTE.as_secs());

/// A node that is off is worth a swap with one that draws so many times as much.
const WORTH_A_SWAP: f64 = 2.0;

#[derive(Debug, Default)]
pub struct Planning {
    next: Time,
    under_way: Option<(Time, PowerOutlook)>,
}

impl Planning {
    pub fn advance(&mut self, view: &View, out: &mut Outbox) {
        let (now, plan) = (view.now, view.policies.power_plan());
        if view.schedule.solution.as_ref().is_some_and(|last| plan.is_none() || now.since(last.at) > STALE) {
            return out.update(Update::PowerSolution(None));
        }
        let Some(plan) = plan else { return };
        self.under_way.take_if(|(at, _)| now.since(*at) > STALE);
        if self.under_way.is_some() || now < self.next {
            return;
        }

        let mut outlook = outlook(view);
        if plan.head.is_enforced() {
            for node in inertia::dispensable(&outlook.problem, &candidates(&outlook.problem, view)) {
                outlook.problem.nodes[node].forced = Some(false);
            }
        }
        out.plan_power(outlook.problem.clone());
        self.next = now + (plan.terms.quiet_for / 4).clamp(Duration::from_secs(1), 2 * MINUTE);
        self.under_way = Some((now, outlook));
    }

    pub fn take(&mut self, plan: Result<Plan, PlanError>, out: &mut Outbox) {
        if let Some((at, outlook)) = self.under_way.take() {
            out.update(Update::PowerSolution(Some(Box::new(Solution { at, outlook, plan }))));
        }
    }
}

/// The nodes that had best be off: those that are, then those on their way there, then the empty ones.
/// In each, the least efficient first, and then the most switched.
fn candidates(problem: &Problem, view: &View) -> Vec<usize> {
    let free_to_switch = || problem.nodes.iter().enumerate().filter(|(_, node)| node.fixed(0).is_none());
    let dearest =
        free_to_switch().filter(|(_, it)| it.on_now == Some(true)).map(|(_, it)| it.watts).fold(0.0, f64::max);
    let in_use: BTreeSet<_> = problem.pods.iter().filter_map(|pod| pod.current).collect();

    let mut ranked = BTreeSet::new();
    for (index, node) in free_to_switch() {
        let since = match (node.on_now, view.schedule.unneeded.get(&node.name)) {
            (Some(false), _) if node.watts * WORTH_A_SWAP > dearest => Time(i64::MIN),
            (Some(false), _) => continue,
            (_, Some(since)) => *since,
            _ if in_use.contains(&index) => continue,
            _ => Time(i64::MAX),
        };
        let drains = view.cluster.node(&node.name).map_or(0, |node| node.drains.begun.spent(view.now).count());
        ranked.insert((since, Reverse(((node.watts / node.capacity.cpu.cores()).to_bits(), drains)), index));
    }
    ranked.into_iter().map(|(.., index)| index).collect()
}
