//! Verifies a plan and measures it, from the problem alone. It shares no code with the solver, and counts in integers.

use crate::{
    goal::Objective::*,
    plan::{Figures, Step},
    problem::{Pod, Problem},
};
use std::{collections::HashMap, time::Duration};
use trimtab_common::units::Size;

/// The first rule that a plan breaks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(Violation(format!($($message)+)));
        }
    };
}

/// CPU and memory.
type Sum = [u128; 2];

fn add(sum: &mut Sum, size: Size) {
    *sum = [sum[0] + u128::from(size.cpu.0), sum[1] + u128::from(size.memory.0)];
}

fn cores_and_gibibytes(sum: Sum) -> [f64; 2] {
    [sum[0] as f64 / 1e3, sum[1] as f64 / f64::from(1 << 30)]
}

pub fn check(problem: &Problem, steps: &[Step]) -> Result<Figures, Violation> {
    problem.validate().map_err(Violation)?;
    let has_shape = |step: &Step| {
        (step.on.len(), step.placement.len()) == (problem.nodes.len(), problem.pods.len())
            && step.placement.iter().flatten().all(|node| *node < problem.nodes.len())
    };
    require!(steps.len() == problem.periods.len() && steps.iter().all(has_shape), "it is for another problem");
    for (index, pod) in problem.pods.iter().enumerate() {
        let runs = steps.iter().enumerate().filter_map(|(period, step)| Some((period, step.placement[index]?)));
        life(problem, pod, &runs.collect::<Vec<_>>()).map_err(|it| Violation(format!("pod {} {it}", pod.name)))?;
    }
    for (period, step) in steps.iter().enumerate() {
        let holds = nodes(problem, period, step).and_then(|()| totals(problem, period, step));
        holds.map_err(|it| Violation(format!("in period {}, {it}", problem.periods[period].name)))?;
    }
    Ok(measure(problem, steps))
}

/// `runs` has each period in which it runs, with the node.
fn life(problem: &Problem, pod: &Pod, runs: &[(usize, usize)]) -> Result<(), Violation> {
    require!(runs.iter().all(|run| pod.lists(run.0)), "runs outside its periods");
    require!(runs.iter().all(|run| pod.allows(run.1)), "is on a node that it is not allowed");
    let may_move = pod.movable && pod.duration.is_none();
    require!(may_move || runs.iter().all(|run| run.1 == runs[0].1), "moves, and may not");
    let Some(duration) = pod.duration else {
        require!(
            runs.len() == pod.periods.as_ref().map_or(problem.periods.len(), Vec::len),
            "does not run when it must"
        );
        return Ok(());
    };
    let length = |runs: &[(usize, usize)]| {
        runs.iter().fold(Duration::ZERO, |sum, run| sum.saturating_add(problem.periods[run.0].length))
    };
    require!(runs.is_sorted_by(|a, b| a.0 + 1 == b.0), "is interrupted");
    require!(length(runs) >= duration, "stops early");
    require!(length(&runs[..runs.len() - 1]) < duration, "runs on after it is done");
    Ok(())
}

fn running<'a>(problem: &'a Problem, step: &'a Step) -> impl Iterator<Item = (&'a Pod, usize)> {
    problem.pods.iter().zip(&step.placement).filter_map(|(pod, node)| Some((pod, (*node)?)))
}

fn nodes(problem: &Problem, period: usize, step: &Step) -> Result<(), Violation> {
    let mut loads = vec![(Sum::default(), 0); problem.nodes.len()];
    for (pod, index) in running(problem, step) {
        let node = &problem.nodes[index];
        let is_welcome = node.tenant(period).map_or(pod.shared, |tenant| pod.tenant.as_deref() == Some(tenant));
        require!(is_welcome, "pod {} may not use node {}", pod.name, node.name);
        require!(step.on[index], "pod {} is on node {}, which is off", pod.name, node.name);
        add(&mut loads[index].0, pod.size(period));
        loads[index].1 += 1;
    }
    for ((node, on), (load, count)) in problem.nodes.iter().zip(&step.on).zip(loads) {
        require!(node.fixed(period).is_none_or(|fixed| fixed == *on), "node {} is not in its fixed state", node.name);
        require!(load[0] <= node.capacity.cpu.0.into(), "node {} is over its cpu", node.name);
        require!(load[1] <= node.capacity.memory.0.into(), "node {} is over its memory", node.name);
        require!(node.max_pods.is_none_or(|most| count <= most), "node {} has too many pods", node.name);
    }
    for group in &problem.apart {
        let mut seen = HashMap::new();
        for (pod, node) in group.iter().filter_map(|pod| Some((*pod, step.placement[*pod]?))) {
            let is_alone = seen.insert(node, pod).is_none_or(|other| other == pod);
            require!(is_alone, "pod {} is not apart from its group", problem.pods[pod].name);
        }
    }
    Ok(())
}

fn totals(problem: &Problem, period: usize, step: &Step) -> Result<(), Violation> {
    let (mut by_tenant, [mut demand, mut on, mut possible]) = (HashMap::new(), [Sum::default(); 3]);
    for (pod, _) in running(problem, step) {
        if let Some(tenant) = &pod.tenant {
            add(by_tenant.entry(tenant).or_default(), pod.size(period));
        }
        if pod.duration.is_none() {
            add(&mut demand, pod.size(period));
        }
    }
    for cap in &problem.caps {
        let [cpu, memory] = by_tenant.get(&cap.tenant).copied().unwrap_or_default();
        let is_within =
            cap.cpu.is_none_or(|it| cpu <= it.0.into()) && cap.memory.is_none_or(|it| memory <= it.0.into());
        require!(is_within, "tenant {} is over its cap", cap.tenant);
    }
    for (node, is_on) in problem.nodes.iter().zip(&step.on).filter(|it| it.0.fixed(period) != Some(false)) {
        add(&mut possible, node.capacity);
        add(&mut on, if *is_on { node.capacity } else { Size::default() });
    }
    let wanted = |resource: usize| ((1.0 + problem.spare) * demand[resource] as f64).round() as u128;
    require!((0..2).all(|it| on[it] >= wanted(it).min(possible[it])), "too little is spare");
    Ok(())
}

fn measure(problem: &Problem, steps: &[Step]) -> Figures {
    let mut figures = Figures::default();
    let values = &mut figures.objectives;
    let all_hours: f64 = problem.periods.iter().map(|it| it.hours()).sum();
    let mut was_on: Vec<_> = problem.nodes.iter().map(|node| node.on_now).collect();
    let mut was_at: Vec<_> = problem.pods.iter().map(|pod| pod.current).collect();
    let mut utilisation = [(0.0, 0.0); 2];
    for (period, step) in steps.iter().enumerate() {
        let (hours, mut rented) = (problem.periods[period].hours(), HashMap::<_, u128>::new());
        let [mut capacity, mut used, mut spilled] = [Sum::default(); 3];
        for ((node, on), was_on) in problem.nodes.iter().zip(&step.on).zip(&mut was_on) {
            values[Switches] += f64::from(was_on.replace(*on) == Some(!on));
            values[Energy] += f64::from(*on) * node.watts * hours;
            if let Some(tenant) = node.tenant(period) {
                *rented.entry(tenant).or_default() += 1;
            } else if *on {
                values[SharedNodes] += hours / all_hours;
                add(&mut capacity, node.capacity);
            }
        }
        for (node, was_at) in step.placement.iter().zip(&mut was_at).filter_map(|(node, was)| Some(((*node)?, was))) {
            values[Moves] += f64::from(was_at.replace(node).is_some_and(|was| was != node));
        }
        for (pod, _) in running(problem, step).filter(|it| problem.nodes[it.1].tenant(period).is_none()) {
            let (size, times) = (pod.size(period), pod.tenant.as_deref().and_then(|it| rented.get(it)).unwrap_or(&0));
            add(&mut used, size);
            spilled = [spilled[0] + times * u128::from(size.cpu.0), spilled[1] + times * u128::from(size.memory.0)];
        }
        let [capacity, used, spilled] = [capacity, used, spilled].map(cores_and_gibibytes);
        for (it, (idle, spill)) in [(IdleCpu, CpuSpill), (IdleMemory, MemorySpill)].into_iter().enumerate() {
            values[idle] += hours * (capacity[it] - used[it]);
            values[spill] += hours * spilled[it];
            if capacity[it] > 0.0 {
                utilisation[it] = (utilisation[it].0 + hours * used[it] / capacity[it], utilisation[it].1 + hours);
            }
        }
    }
    [figures.cpu_utilisation, figures.memory_utilisation] =
        utilisation.map(|(sum, hours)| (hours > 0.0).then(|| sum / hours));
    figures
}
