//! A plan as a table, or as JSON.

use super::Loaded;
use crate::output::{self, or_dash, percent};
use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use trimtab_common::units::Size;
use trimtab_power::{Goal, Objective, Plan, PlanError, Problem, Status, Step};

/// The table names so many nodes in a cell.
const MOST_NAMES: usize = 6;

/// Pod to node, written without building a map, as a plan can have millions of entries.
struct Placement<'a>(&'a Problem, &'a Step);

impl Serialize for Placement<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(problem, step) = self;
        let pods = problem.pods.iter().zip(&step.placement);
        serializer.collect_map(pods.filter_map(|(pod, node)| Some((&pod.name, &problem.nodes[(*node)?].name))))
    }
}

#[derive(Serialize)]
struct Period<'a> {
    name: &'a str,
    hours: f64,
    watts: f64,
    on: Vec<&'a str>,
    placement: Placement<'a>,
}

fn names<'a>(problem: &'a Problem, step: &Step, on: bool) -> Vec<&'a str> {
    problem.nodes.iter().zip(&step.on).filter(|it| *it.1 == on).map(|it| it.0.name.as_str()).collect()
}

fn periods<'a>(problem: &'a Problem, plan: &'a Plan) -> Vec<Period<'a>> {
    let period = |(period, step): (&'a trimtab_power::Period, &'a Step)| Period {
        name: &period.name,
        hours: period.hours(),
        watts: problem.nodes.iter().zip(&step.on).fold(0.0, |sum, (node, on)| sum + node.watts * f64::from(*on)),
        on: names(problem, step, true),
        placement: Placement(problem, step),
    };
    problem.periods.iter().zip(&plan.steps).map(period).collect()
}

/// What each node's pods ask for.
pub fn loads(problem: &Problem, plan: &Plan, period: usize) -> Vec<Size> {
    let mut loads = vec![Size::default(); problem.nodes.len()];
    for (pod, node) in problem.pods.iter().zip(&plan.steps[period].placement).filter_map(|it| Some((it.0, (*it.1)?))) {
        let size = pod.size(period);
        loads[node] = Size { cpu: loads[node].cpu + size.cpu, memory: loads[node].memory + size.memory };
    }
    loads
}

fn saved(problem: &Problem, plan: &Plan) -> f64 {
    let saved = problem.all_on_watt_hours() - plan.figures.objectives[Objective::Energy];
    // The two are summed in different orders.
    if saved > 1e-9 * problem.all_on_watt_hours() { saved } else { 0.0 }
}

pub fn json(Loaded { problem, notes, .. }: &Loaded, plan: &Plan) -> Result<()> {
    #[derive(Serialize)]
    struct Answer<'a> {
        #[serde(flatten)]
        summary: Value,
        periods: Vec<Period<'a>>,
    }
    let figures = &plan.figures;
    let mut objectives =
        json!({"cpu_utilisation": figures.cpu_utilisation, "memory_utilisation": figures.memory_utilisation});
    Objective::ALL.into_iter().for_each(|it| objectives[it.name().replace('-', "_")] = figures.objectives[it].into());
    let summary = json!({
        "status": plan.status(), "gap": plan.gap, "bound": plan.bound, "timed_out": plan.timed_out,
        "watt_hours": figures.objectives[Objective::Energy], "all_on_watt_hours": problem.all_on_watt_hours(),
        "saved_watt_hours": saved(problem, plan), "objectives": objectives, "notes": notes,
    });
    output::json(&Answer { summary, periods: periods(problem, plan) })
}

/// A malformed problem is bad input, and gets only a message.
pub fn failure(error: &PlanError) -> Result<()> {
    let status = match error {
        PlanError::Invalid(_) => return Ok(()),
        PlanError::Infeasible(_) => "infeasible",
        PlanError::NotFound(_) => "unknown",
    };
    output::json(
        &json!({"status": status, "reason": error.to_string(), "gap": null, "watt_hours": null, "periods": []}),
    )
}

/// To at most two decimals.
fn figure(number: f64) -> String {
    ((number * 100.0).round() / 100.0).to_string()
}

fn row(problem: &Problem, plan: &Plan, index: usize, period: &Period) -> [String; 8] {
    let (step, loads) = (&plan.steps[index], loads(problem, plan, index));
    let on = || problem.nodes.iter().zip(&step.on).filter(|it| *it.1).map(|it| &it.0.capacity);
    let share = |of: fn(&Size) -> f64| {
        let (used, held) = (loads.iter().map(of).sum::<f64>(), on().map(of).sum::<f64>());
        or_dash((held > 0.0).then(|| percent(used / held, 0)))
    };
    let off = names(problem, step, false);
    let more = if off.len() > MOST_NAMES { format!(" and {} more", off.len() - MOST_NAMES) } else { String::new() };
    [
        period.name.into(),
        figure(period.hours),
        format!("{}/{}", period.on.len(), problem.nodes.len()),
        figure(period.watts),
        step.placement.iter().flatten().count().to_string(),
        share(|size| size.cpu.cores()),
        share(|size| size.memory.mebibytes()),
        or_dash((!off.is_empty()).then(|| off[..off.len().min(MOST_NAMES)].join(", ") + &more)),
    ]
}

fn verdict(goal: &Goal, plan: &Plan) -> String {
    let weighed: Vec<_> = Objective::ALL.into_iter().filter(|it| goal.levels[0][*it] > 0.0).collect();
    let what = if let [only] = weighed[..] { only.name() } else { "the weighted sum" };
    let cut = if plan.timed_out { " The time limit cut the search short." } else { "" };
    match plan.status() {
        Status::Optimal => format!("Optimal: no plan does better on {what}.{cut}"),
        Status::Feasible => {
            format!(
                "Feasible: no plan gets {what} below {}, a gap of {}.{cut}",
                figure(plan.bound),
                percent(plan.gap, 2)
            )
        }
    }
}

pub fn table(Loaded { problem, notes, .. }: &Loaded, goal: &Goal, plan: &Plan) -> Result<()> {
    use Objective::*;
    let periods = periods(problem, plan);
    let rows = periods.iter().enumerate().map(|(index, period)| row(problem, plan, index, period));
    output::print(output::table(["PERIOD", "HOURS", "ON", "WATTS", "PODS", "CPU", "MEMORY", "OFF"], rows))?;
    let (value, all_on, saved) =
        (|it| figure(plan.figures.objectives[it]), problem.all_on_watt_hours(), saved(problem, plan));
    let share = percent(if all_on > 0.0 { saved / all_on } else { 0.0 }, 1);
    let energy = format!(
        "{} Wh, against {} Wh with all nodes on: {} Wh ({share}) saved.",
        value(Energy),
        figure(all_on),
        figure(saved)
    );
    output::print(format!("\n{energy}\n{}", verdict(goal, plan)))?;
    let [cpu, memory] =
        [plan.figures.cpu_utilisation, plan.figures.memory_utilisation].map(|it| or_dash(it.map(|it| percent(it, 0))));
    let objectives = [
        format!("Shared nodes on: {} on average", value(SharedNodes)),
        format!("Their utilisation: CPU {cpu}, memory {memory}"),
        format!("Spill-over: {} core-hours, {} GiB-hours", value(CpuSpill), value(MemorySpill)),
        format!("Switches: {}", value(Switches)),
        format!("Moves: {}", value(Moves)),
    ];
    output::section("Objectives", objectives)?;
    let start = |(index, pod): (usize, &trimtab_power::Pod)| {
        let (period, node) =
            periods.iter().zip(&plan.steps).find_map(|(period, step)| Some((period.name, step.placement[index]?)))?;
        Some(format!("{} starts in {period}, on {}", pod.name, problem.nodes[node].name))
    };
    output::section("Jobs", problem.pods.iter().enumerate().filter(|it| it.1.duration.is_some()).filter_map(start))?;
    output::section("Notes", notes.iter().cloned())
}
