//! The cheapest whole set of nodes that holds each period's totals: a bound, and a target for the search.
//!
//! Like nodes are grouped, so the integer program has one variable for each kind of node.

mod need;

use crate::{
    deadline::Deadline,
    goal::{
        Objective::{IdleCpu, IdleMemory},
        PerObjective,
    },
    instance::{Instance, Load, PER_UNIT},
    milp::{Milp, Outcome, Solver},
};
use good_lp::{Expression, ProblemVariables, variable};
use need::Need;
use std::collections::{BTreeMap, HashMap};

/// Branches times kinds of node, for each period.
const EFFORT: usize = 60_000;
/// With more kinds of node than this, only the fractional bound is taken.
const MOST_KINDS: usize = 400;

#[derive(Clone, Default)]
pub struct Cover {
    /// No plan's cells cost less in this period.
    pub bound: f64,
    /// Each kind's cells with how many of them to have on; empty if that was not found.
    pub kinds: Vec<(Vec<usize>, usize)>,
}

struct Kind {
    room: Load,
    price: f64,
    cells: Vec<usize>,
}

/// The cost of meeting one need, were part of a node to be had.
fn fractional(kinds: &[Kind], need: &Need) -> f64 {
    let mut useful: Vec<_> = kinds.iter().map(|kind| (kind, need.met_by(&kind.room))).filter(|it| it.1 > 0.0).collect();
    useful.sort_by(|a, b| (a.0.price / a.1).total_cmp(&(b.0.price / b.1)));
    let mut left = need.amount;
    let cost = |(kind, gives): (&Kind, f64)| {
        let taken = (left / gives).clamp(0.0, kind.cells.len() as f64);
        left -= taken * gives;
        taken * kind.price
    };
    useful.into_iter().map(cost).sum()
}

fn whole(kinds: &[Kind], needs: &[Need], solver: Solver, deadline: Deadline) -> (f64, Vec<usize>) {
    let mut variables = ProblemVariables::new();
    let count = |kind: &Kind| variables.add(variable().integer().clamp(0, kind.cells.len() as u32));
    let counts: Vec<_> = kinds.iter().map(count).collect();
    let sum =
        |factor: &dyn Fn(&Kind) -> f64| kinds.iter().zip(&counts).map(|it| factor(it.0) * *it.1).sum::<Expression>();
    // One node gives no more than is needed, and saying so tightens the relaxation.
    let meets = |need: &Need| sum(&|kind| (need.met_by(&kind.room) / need.amount).min(1.0)).geq(1);
    let unit = kinds.iter().map(|kind| kind.price).fold(1e-9, f64::max) / 1e3;
    let milp =
        Milp { variables, objective: sum(&|kind| kind.price / unit), constraints: needs.iter().map(meets).collect() };
    match milp.solve(solver, (EFFORT / kinds.len().max(20)) as u32, deadline) {
        Outcome::Infeasible => (0.0, Vec::new()),
        Outcome::Stopped { values, bound } => (
            bound * unit,
            values.iter().flat_map(|values| counts.iter().map(|it| values[it].round() as usize)).collect(),
        ),
    }
}

/// For each period, with cells priced by `weights`.
pub fn covers(instance: &Instance, weights: &PerObjective, solver: Solver, deadline: Deadline) -> Vec<Cover> {
    let mut known = HashMap::new();
    let cover = |(period, items): (usize, Vec<usize>)| {
        let (mut kinds, mut fixed) = (BTreeMap::new(), 0.0);
        for cell in instance.column(period) {
            let (room, price) = (instance.cells[cell].room, weights.dot(&instance.on_values(cell)));
            match instance.cells[cell].fixed {
                Some(on) => fixed += f64::from(on) * price,
                None => {
                    let kind = kinds.entry((room.map(f64::to_bits), price.to_bits()));
                    kind.or_insert(Kind { room, price, cells: Vec::new() }).cells.push(cell);
                }
            }
        }
        let needs = need::needs(instance, period, (!deadline.passed()).then_some(&items));
        let key: Vec<_> = kinds.iter().map(|(key, kind)| (*key, kind.cells.len())).collect();
        let kinds: Vec<_> = kinds.into_values().collect();
        let least = needs.iter().map(|need| fractional(&kinds, need)).fold(0.0, f64::max);
        let key = (key, needs.iter().map(|need| (need.measure, need.amount.to_bits())).collect::<Vec<_>>());
        let (bound, counts) = known.entry(key).or_insert_with(|| match kinds.len() {
            _ if needs.is_empty() => (0.0, vec![0; kinds.len()]),
            1..=MOST_KINDS => whole(&kinds, &needs, solver, deadline),
            _ => (0.0, Vec::new()),
        });
        let kinds = kinds.into_iter().map(|kind| kind.cells).zip(counts.iter().copied()).collect();
        Cover { bound: fixed + least.max(*bound), kinds }
    };
    instance.sure_items().into_iter().enumerate().map(cover).collect()
}

/// The least that items can add to a weighted sum. It is below zero only where idle capacity counts.
pub fn least_of_items(instance: &Instance, weights: &PerObjective) -> f64 {
    let credit = |item: usize| {
        let reach = &instance.items[item].reach;
        let loads = reach.clone().zip(instance.loads(item, (reach.start, reach.end)));
        let worth =
            |load: &Load| weights[IdleCpu] * load[0] / PER_UNIT[0] + weights[IdleMemory] * load[1] / PER_UNIT[1];
        loads.map(|(period, load)| instance.hours[period] * worth(load)).sum::<f64>()
    };
    -(0..instance.items.len()).map(credit).sum::<f64>()
}
