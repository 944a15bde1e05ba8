//! Solves the whole model, one level of the goal after another.

use crate::{
    best::Best,
    cover::Cover,
    deadline::Deadline,
    goal::TIE,
    instance::Instance,
    milp::{Outcome, Solver},
    model::Model,
};
use good_lp::{Expression, IntoAffineExpression};

/// A plan counts as best if none is better by this share. The solvers' own tolerances are well below.
const MARGIN: f64 = 1e-5;

pub struct Exact<'a> {
    pub instance: &'a Instance<'a>,
    pub solver: Solver,
    pub branches: u32,
    /// With them the model is strengthened; without, it is the plain one.
    pub covers: Option<&'a [Cover]>,
}

/// Any two plans' costs differ by a multiple of this, so a better plan is better by at least as much. It may be zero.
fn grain(cost: &Expression) -> f64 {
    const PARTS: f64 = 1e4;
    let mut divisor = 0;
    for factor in cost.linear_coefficients().map(|it| it.1.abs() * PARTS) {
        if (factor - factor.round()).abs() > 1e-6 || factor > 1e9 || (factor > 0.0 && factor < 0.5) {
            return 0.0;
        }
        let mut rest = factor.round() as u64;
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
    }
    divisor as f64 / PARTS
}

impl Exact<'_> {
    /// Improves on `best`, and proves what it can. Returns whether it proved that there is no plan.
    pub fn run(&self, best: &mut Best, deadline: Deadline) -> bool {
        let levels = &self.instance.goal.levels;
        while let Some(level) = best.open_level().filter(|_| !deadline.passed()) {
            let mut model = Model::new(self.instance, self.covers.is_some());
            // Rows are scaled to a thousand, so that the solvers' absolute tolerances are far within the margin.
            let unit = |value: f64| if value > TIE { value / 1e3 } else { 1.0 };
            for (earlier, value) in (0..level).filter_map(|it| Some((it, best.value(it)?))) {
                model.constraints.push((model.cost(&levels[earlier]) / unit(value)).leq(value / unit(value) + 1e-6));
            }
            for (period, cover) in self.covers.into_iter().flatten().enumerate().filter(|it| it.1.bound > TIE) {
                let cost = model.cost_of_cells(&levels[self.instance.goal.priced_level()], period);
                model.constraints.push((cost / unit(cover.bound)).geq(1e3 - 1e-5));
            }
            let (known, cost) = (best.value(level), model.cost(&levels[level]));
            let (scale, grain) = (known.map_or(1.0, unit), grain(&cost));
            // A better plan is no higher than this.
            let cut_off = |value: f64, margin: f64| value - (0.999 * grain).max(value * margin).max(TIE);
            let is_proven =
                |best: &Best| best.value(level).is_some_and(|value| best.bounds[level] > cut_off(value, MARGIN));
            if !is_proven(best) {
                let objective = cost / scale;
                model
                    .constraints
                    .extend(known.map(|value| objective.clone().leq(cut_off(value, MARGIN / 2.0) / scale)));
                // Ties are worth less effort, unless the whole job is left to the solver.
                let branches = if level == 0 || self.covers.is_none() { self.branches } else { self.branches / 4 };
                let (milp, read) = model.minimise(objective);
                let bound = match milp.solve(self.solver, branches, deadline) {
                    Outcome::Infeasible if known.is_none() => return true,
                    Outcome::Infeasible => f64::INFINITY,
                    Outcome::Stopped { values, bound } => {
                        values.into_iter().for_each(|values| _ = best.offer(read(&values)));
                        bound * scale
                    }
                };
                // The solver's bound is for plans under the cut-off, and the others are no better than the best.
                best.bounds[level] = best.bounds[level].max(bound.min(best.value(level).unwrap_or(f64::INFINITY)));
            }
            match best.value(level).filter(|_| is_proven(best)) {
                Some(value) => best.bounds[level] = value,
                None => break,
            }
        }
        false
    }
}
