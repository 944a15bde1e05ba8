//! The whole problem as one integer program.

use crate::{
    goal::{Objective::*, PerObjective},
    instance::{Instance, PODS, Spot},
    milp::Milp,
    plan::Step,
};
use good_lp::{Constraint, Expression, ProblemVariables, Variable, variable};
use std::collections::{BTreeMap, HashMap};

pub struct Model<'a> {
    instance: &'a Instance<'a>,
    variables: ProblemVariables,
    pub constraints: Vec<Constraint>,
    /// By cell: whether it is on.
    on: Vec<Variable>,
    /// By item: whether it is at each spot that suits it.
    at: Vec<Vec<(Spot, Variable)>>,
    switches: Expression,
    moves: Expression,
}

impl<'a> Model<'a> {
    /// `tight` ties each pod to its node's state in a row of its own: a larger model with a better relaxation.
    pub fn new(instance: &'a Instance<'a>, tight: bool) -> Self {
        let mut variables = ProblemVariables::new();
        let state = |fixed: Option<bool>| variable().integer().clamp(fixed.unwrap_or(false), fixed.unwrap_or(true));
        let on = instance.cells.iter().map(|cell| variables.add(state(cell.fixed))).collect();
        let mut choices = |item| {
            let spots = instance.spots(item).filter(|spot| instance.suits(item, *spot));
            spots.map(|spot| (spot, variables.add(variable().binary()))).collect()
        };
        let at = (0..instance.items.len()).map(&mut choices).collect();
        let (constraints, switches, moves) = Default::default();
        let mut model = Self { instance, variables, constraints, on, at, switches, moves };
        model.pack(tight);
        model.keep_floors();
        if instance.goal.weighs(Switches) {
            model.count_switches();
        }
        if instance.goal.weighs(Moves) {
            model.count_moves();
        }
        model
    }

    /// Every item has one spot, and no cell holds more than its room, which is none when it is off.
    fn pack(&mut self, tight: bool) {
        let instance = self.instance;
        let mut items_in = vec![Vec::new(); instance.cells.len()];
        for (item, choices) in self.at.iter().enumerate() {
            self.constraints.push(choices.iter().map(|it| it.1).sum::<Expression>().eq(1));
            for (spot, at) in choices {
                for node in [spot.node].into_iter().chain(instance.items[item].cap_row) {
                    instance
                        .footprint(item, Spot { node, ..*spot })
                        .for_each(|(cell, load)| items_in[cell].push((item, load, *at)));
                }
            }
        }
        for (cell, items_in) in items_in.into_iter().enumerate() {
            let (on, is_free) = (self.on[cell], instance.cells[cell].fixed.is_none());
            for resource in 0..=PODS {
                let (all, room) =
                    (items_in.iter().map(|it| it.1[resource]).sum::<f64>(), instance.cells[cell].room[resource]);
                if all > room || (is_free && all > 0.0) {
                    let unit = room.min(all).max(1.0);
                    let used: Expression = items_in.iter().map(|it| it.1[resource] / unit * it.2).sum();
                    self.constraints.push(used.leq(room.min(all) / unit * on));
                }
            }
            if tight && is_free {
                let items = items_in.chunk_by(|a, b| a.0 == b.0);
                self.constraints.extend(items.map(|it| it.iter().map(|it| it.2).sum::<Expression>().leq(on)));
            }
            let mut by_group = BTreeMap::<_, Expression>::new();
            for (item, _, at) in items_in.iter().filter(|_| cell < instance.nodes * instance.periods) {
                instance.groups[instance.items[*item].pod]
                    .iter()
                    .for_each(|it| *by_group.entry(it).or_default() += *at);
            }
            self.constraints.extend(by_group.into_values().map(|members| members.leq(on)));
        }
    }

    fn keep_floors(&mut self) {
        let instance = self.instance;
        for (period, floors) in instance.floor.iter().enumerate() {
            for (resource, floor) in floors.iter().enumerate().filter(|it| *it.1 > 0.0) {
                let share = |cell: usize| (instance.cells[cell].room[resource] / floor).min(1.0) * self.on[cell];
                self.constraints.push(instance.column(period).map(share).sum::<Expression>().geq(1));
            }
        }
    }

    fn count_switches(&mut self) {
        for (node, states) in self.instance.problem.nodes.iter().zip(self.on.chunks(self.instance.periods)) {
            self.switches += node.on_now.map_or(0.into(), |on| if on { 1 - states[0] } else { states[0].into() });
            for pair in states.windows(2) {
                let switch = self.variables.add(variable().clamp(0, 1));
                self.constraints.extend([(pair[0] - pair[1]).leq(switch), (pair[1] - pair[0]).leq(switch)]);
                self.switches += switch;
            }
        }
    }

    fn count_moves(&mut self) {
        let on_node =
            |item: usize, node| self.at[item].iter().filter(|it| it.0.node == node).map(|it| it.1).sum::<Expression>();
        for item in 0..self.at.len() {
            if let Some(before) = self.instance.before(item) {
                for (spot, at) in &self.at[item] {
                    let arrives = self.variables.add(variable().clamp(0, 1));
                    self.constraints.push((*at - on_node(before, spot.node)).leq(arrives));
                    self.moves += arrives;
                }
            } else if let Some(current) = self.instance.pod(item).current {
                self.moves += 1 - on_node(item, current);
            }
        }
    }

    /// The part of a weighted sum that one period's cells add by being on.
    pub fn cost_of_cells(&self, weights: &PerObjective, period: usize) -> Expression {
        self.instance.column(period).map(|cell| weights.dot(&self.instance.on_values(cell)) * self.on[cell]).sum()
    }

    pub fn cost(&self, weights: &PerObjective) -> Expression {
        let mut cost = weights[Switches] * self.switches.clone() + weights[Moves] * self.moves.clone();
        (0..self.instance.periods).for_each(|period| cost += self.cost_of_cells(weights, period));
        for (item, choices) in self.at.iter().enumerate() {
            let factors = choices.iter().map(|(spot, at)| (weights.dot(&self.instance.item_values(item, *spot)), *at));
            factors.filter(|it| it.0 != 0.0).for_each(|(factor, at)| cost.add_mul(factor, at));
        }
        cost
    }

    /// The program, and what turns its solution into a plan.
    pub fn minimise(self, objective: Expression) -> (Milp, impl Fn(&HashMap<Variable, f64>) -> Vec<Step>) {
        let Self { instance, variables, constraints, on, at, .. } = self;
        let read = move |values: &HashMap<Variable, f64>| {
            let spot = |choices: &Vec<(Spot, Variable)>| choices.iter().find(|it| values[&it.1] > 0.5).map(|it| it.0);
            instance.steps(|cell| values[&on[cell]] > 0.5, at.iter().map(spot))
        };
        (Milp { variables, objective, constraints }, read)
    }
}
