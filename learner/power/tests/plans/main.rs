mod brute_force;
mod checker;
mod generate;
mod infeasible;
mod search;

use std::{cell::Cell, time::Duration};
use trimtab_common::units::{Bytes, HOUR, Millicores, Size};
use trimtab_power::{Demand, Node, Period, Plan, PlanError, Pod, Problem, Settings, solve};

fn size(cores: u64, gibibytes: u64) -> Size {
    Size { cpu: Millicores(1000 * cores), memory: Bytes::mib(1024 * gibibytes) }
}

fn node(name: &str, cores: u64, watts: f64) -> Node {
    Node { name: name.into(), capacity: size(cores, 2 * cores), watts, ..Node::default() }
}

fn pod(name: &str, cores: u64, gibibytes: u64) -> Pod {
    Pod::new(name, Demand::Steady(size(cores, gibibytes)))
}

fn owned(pod: Pod, tenant: &str) -> Pod {
    Pod { tenant: Some(tenant.into()), ..pod }
}

fn during(pod: Pod, periods: &[usize]) -> Pod {
    Pod { periods: Some(periods.into()), ..pod }
}

fn rented(node: Node, tenants: [Option<&str>; 2]) -> Node {
    Node { dedicated_to: tenants.map(|it| it.map(Into::into)).into(), ..node }
}

fn day_and_night(nodes: Vec<Node>, pods: Vec<Pod>) -> Problem {
    let periods = [("day", 16), ("night", 8)].map(|(name, hours)| Period { name: name.into(), length: hours * HOUR });
    Problem { periods: periods.into(), nodes, pods, ..Problem::default() }
}

/// With a clock that stands still.
fn plan(problem: &Problem, settings: &Settings) -> Result<Plan, PlanError> {
    solve(problem, &Settings { time_limit: HOUR, ..settings.clone() }, &|| Duration::ZERO)
}

/// Each look at the clock takes a millisecond.
fn plan_within(problem: &Problem, settings: &Settings, looks: u64) -> (Result<Plan, PlanError>, u64) {
    let (now, time_limit) = (Cell::new(0), Duration::from_millis(looks));
    let answer = solve(problem, &Settings { time_limit, ..settings.clone() }, &|| {
        Duration::from_millis(now.replace(now.get() + 1))
    });
    (answer, now.get())
}
