//! The cheapest whole set of nodes that holds each period's totals: a bound, and a target for the search.
//!
//! Like nodes are grouped, so the integer program has one variable for each kind of node.

use crate::{
    deadline::Deadline,
    goal::{Objective::{IdleCpu, IdleMemory}, PerObjective},
    instance::{Instance, Load, PER_UNIT, PODS, Spot},
    milp::{Milp, Outcome, Solver},
};
use good_lp::{Expression, ProblemVariables, variable};
use std::collections::{BTreeMap, HashMap};

const BRANCHES: u32 = 3_000;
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

/// By period, what the cells that are free to be off must hold in CPU, memory and pods.
fn needs(instance: &Instance) -> Vec<[f64; 3]> {
    let mut by_tenant = vec![BTreeMap::<_, [f64; 3]>::new(); instance.periods];
    for (index, item) in instance.items.iter().enumerate().filter(|it| instance.spans(it.0).len() == 1) {
        for (period, load) in instance.footprint(index, Spot { node: 0, span: instance.spans(index)[0] }) {
            let sum = by_tenant[period].entry(instance.tenants[item.pod]).or_default();
            (0..=PODS).for_each(|it| sum[it] += load[it]);
        }
    }
    let need = |(period, mut by_tenant): (usize, BTreeMap<_, [f64; 3]>)| {
        let [mut shared, mut all] = [[0.0; 3]; 2];
        for cell in instance.column(period).map(|it| &instance.cells[it]).filter(|it| it.fixed == Some(true)) {
            for it in 0..=PODS {
                all[it] += cell.room[it];
                match cell.tenant {
                    None => shared[it] += cell.room[it],
                    tenant => by_tenant.entry(tenant).or_default()[it] -= cell.room[it],
                }
            }
        }
        std::array::from_fn(|it| {
            let spilled: f64 = by_tenant.values().map(|sum| sum[it].max(0.0)).sum();
            (spilled - shared[it]).max(instance.floor[period].get(it).map_or(0.0, |floor| floor - all[it]))
        })
    };
    by_tenant.into_iter().enumerate().map(need).collect()
}

/// The cost of holding `need` of one resource, were part of a node to be had.
fn fractional(kinds: &[Kind], resource: usize, mut need: f64) -> f64 {
    let mut useful: Vec<_> = kinds.iter().filter(|kind| kind.room[resource] > 0.0).collect();
    useful.sort_by(|a, b| (a.price / a.room[resource]).total_cmp(&(b.price / b.room[resource])));
    let cost = |kind: &Kind| {
        let taken = (need / kind.room[resource]).clamp(0.0, kind.cells.len() as f64);
        need -= taken * kind.room[resource];
        taken * kind.price
    };
    useful.into_iter().map(cost).sum()
}

fn whole(kinds: &[Kind], need: [f64; 3], solver: Solver, deadline: Deadline) -> (f64, Vec<usize>) {
    let mut variables = ProblemVariables::new();
    let count = |kind: &Kind| variables.add(variable().integer().clamp(0, kind.cells.len() as u32));
    let counts: Vec<_> = kinds.iter().map(count).collect();
    let sum = |factor: &dyn Fn(&Kind) -> f64| kinds.iter().zip(&counts).map(|it| factor(it.0) * *it.1).sum::<Expression>();
    // One node gives no more than is needed, and saying so tightens the relaxation.
    let holds = |it: usize| sum(&|kind| (kind.room[it] / need[it]).min(1.0)).geq(1.0 - 1e-9);
    let constraints = (0..=PODS).filter(|it| need[*it] > 0.0).map(holds).collect();
    let unit = kinds.iter().map(|kind| kind.price).fold(1e-9, f64::max) / 1e3;
    match (Milp { variables, objective: sum(&|kind| kind.price / unit), constraints }).solve(solver, BRANCHES, deadline) {
        Outcome::Infeasible => (0.0, Vec::new()),
        Outcome::Stopped { values, bound, .. } => {
            (bound * unit, values.iter().flat_map(|values| counts.iter().map(|it| values[it].round() as usize)).collect())
        }
    }
}

/// For each period, with cells priced by `weights`.
pub fn covers(instance: &Instance, weights: &PerObjective, solver: Solver, deadline: Deadline) -> Vec<Cover> {
    let mut known = HashMap::new();
    let cover = |(period, need): (usize, [f64; 3])| {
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
        let key: Vec<_> = kinds.iter().map(|(key, kind)| (*key, kind.cells.len())).collect();
        let kinds: Vec<_> = kinds.into_values().collect();
        let least = (0..=PODS).map(|it| fractional(&kinds, it, need[it])).fold(0.0, f64::max);
        let (bound, counts) = known.entry((key, need.map(f64::to_bits))).or_insert_with(|| match kinds.len() {
            _ if need.iter().all(|it| *it <= 0.0) => (0.0, vec![0; kinds.len()]),
            1..=MOST_KINDS => whole(&kinds, need, solver, deadline),
            _ => (0.0, Vec::new()),
        });
        let kinds = kinds.into_iter().map(|kind| kind.cells).zip(counts.iter().copied()).collect();
        Cover { bound: fixed + least.max(*bound), kinds }
    };
    needs(instance).into_iter().enumerate().map(cover).collect()
}

/// The least that items can add to a weighted sum. It is below zero only where idle capacity counts.
pub fn least_of_items(instance: &Instance, weights: &PerObjective) -> f64 {
    let credit = |item: usize| {
        let reach = &instance.items[item].reach;
        let loads = reach.clone().zip(instance.loads(item, (reach.start, reach.end)));
        let worth = |load: &Load| weights[IdleCpu] * load[0] / PER_UNIT[0] + weights[IdleMemory] * load[1] / PER_UNIT[1];
        loads.map(|(period, load)| instance.hours[period] * worth(load)).sum::<f64>()
    };
    -(0..instance.items.len()).map(credit).sum::<f64>()
}
