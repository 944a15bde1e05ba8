//! The cluster's next day as a problem for the power planner.

mod demand;

use super::cycle::FAILED_RESTS;
use crate::{
    cluster::{Node, PowerState, WorkloadId},
    gate,
    policy::Terms,
    resources::PerResource,
    view::{PodView, PowerOutlook, View},
};
use demand::{Span, add_workload, forecast};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::{DAY, HOUR, MINUTE, Time};
use trimtab_power::{self as power, Period, Problem};

const PERIOD: Duration = Duration::from_secs(2 * HOUR.as_secs());

/// With no `PowerPlan`, as if every node could be woken.
pub fn outlook(view: &View) -> PowerOutlook {
    let (now, plan) = (view.now, view.policies.power_plan());
    let terms = plan.map(|plan| plan.terms).unwrap_or_default();
    let (spans, measured_watts) = (spans(&terms, now), watts_by_class(view));
    let periods = spans.iter().map(|(start, length)| Period { name: time_of_day(*start), length: *length }).collect();
    let mut outlook = PowerOutlook {
        problem: Problem { periods, spare: terms.spare, ..Problem::default() },
        ..PowerOutlook::default()
    };

    let (mut nodes, mut guessed, mut movable) = (Vec::new(), 0, BTreeMap::<&WorkloadId, Vec<PodView<'_>>>::new());
    for node in view.cluster.nodes() {
        let is_resting =
            node.power.is_some_and(|it| it.state == PowerState::Failed && now.since(it.since) < FAILED_RESTS);
        let awake = node.awake();
        if is_resting || awake.closed {
            continue;
        }
        nodes.push(awake);

        // Pods that cannot move take their part of the node all day.
        let (mut capacity, mut max_pods) = (PerResource::from(node.room()), node.max_pods);
        for pod in view.pods_on(node).filter(|pod| !pod.terminating && pod.replaces.is_none()) {
            if !pod.belongs_to_node() && gate::replace::may_drain(&pod).is_ok() {
                movable.entry(&pod.object.workload).or_default().push(pod);
            } else {
                capacity = capacity - forecast(&pod, (now, DAY), false);
                max_pods = max_pods.map(|count| count.saturating_sub(1));
            }
        }

        let can_be_off = if node.is_asleep() { Ok(()) } else { gate::power::can_be_off(view, node) };
        let refusal =
            can_be_off.and_then(|()| plan.map_or(Ok(()), |plan| gate::power::can_be_switched(view, plan, node))).err();
        let watts = node.offer.watts.or(measured_watts.get(&node.class()).copied());
        guessed += usize::from(watts.is_none());
        outlook.problem.nodes.push(power::Node {
            name: node.name.clone(),
            capacity: capacity.into(),
            watts: watts.unwrap_or(1.0 + node.capacity.cpu.cores()),
            always_on: refusal.is_some(),
            on_now: Some(node.power.is_none() || node.is_in(PowerState::Waking)),
            forced: (plan.is_some() && gate::power::is_newly_on(view, &terms, node)).then_some(true),
            max_pods,
            ..power::Node::default()
        });
        outlook.kept_on.extend(refusal.map(|refusal| (node.name.clone(), refusal.to_string())));
    }

    // A workload with no pod now may have some later in the day.
    let known =
        view.cluster.workloads().map(|workload| &workload.id).filter(|id| view.history.replicas_of(id).is_some());
    for id in known.chain(view.cluster.unscheduled_pods().map(|pod| &pod.workload)) {
        movable.entry(id).or_default();
    }
    for (id, pods) in movable {
        add_workload(&mut outlook.problem, view, id, &pods, &nodes, &spans);
    }

    if plan.is_none() {
        outlook.assumptions.push("there is no PowerPlan, so this takes every node to be wakeable".into());
    }
    if guessed > 0 {
        let guess =
            format!("{guessed} nodes have no power sensor and no trimtab.dev/watts, so each counts 1 W and 1 W a core");
        outlook.assumptions.push(guess);
    }
    outlook
}

/// The first covers the time to wake ahead, and the second the least time off.
fn spans(terms: &Terms, now: Time) -> Vec<Span> {
    let (mut spans, mut start, end) = (Vec::new(), now, now + DAY);
    while start < end {
        let length = match spans.len() {
            0 => terms.wake_ahead.max(MINUTE),
            1 => terms.min_off.max(MINUTE),
            _ => PERIOD - start.since(start.floor_to(PERIOD)),
        };
        spans.push((start, length.min(end.since(start))));
        start = start + length;
    }
    spans
}

fn time_of_day(time: Time) -> String {
    let minutes = time.since(time.floor_to(DAY)).as_secs() / 60;
    format!("{:02}:{:02}", minutes / 60, minutes % 60)
}

/// The least that boards of each kind have drawn, since a load would make the busy ones look dear.
fn watts_by_class(view: &View) -> BTreeMap<String, f64> {
    let measured = |node: &Node| Some((node.class(), f64::from(view.agents.get(&node.name)?.least_watts?)));
    let mut by_class = BTreeMap::<_, f64>::new();
    for (class, watts) in view.cluster.nodes().filter_map(measured) {
        by_class.entry(class).and_modify(|least| *least = least.min(watts)).or_insert(watts);
    }
    by_class
}
