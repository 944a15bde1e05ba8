//! Solves the whole model, one level of the goal after another.

use crate::{
    best::Best,
    cover::Cover,
    deadline::Deadline,
    goal::{Objective, TIE},
    instance::Instance,
    milp::{Outcome, Solver},
    model::Model,
};

/// A plan counts as best if none is better by this share. The solvers' own tolerances are not far below.
const MARGIN: f64 = 1e-6;

pub struct Exact<'a> {
    pub instance: &'a Instance<'a>,
    pub solver: Solver,
    pub branches: u32,
    /// For the first level. With them the model is strengthened; without, it is the plain one.
    pub covers: Option<&'a [Cover]>,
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
                model.constraints.push((model.cost_of_cells(&levels[0], period) / unit(cover.bound)).geq(1e3 - 1e-5));
            }
            let (known, scale) = (best.value(level), best.value(level).map_or(1.0, unit));
            let objective = model.cost(&levels[level]) / scale;
            if let Some(value) = known {
                let counts = [Objective::Switches, Objective::Moves].map(|it| [(it, 1.0)].into_iter().collect());
                let step = if counts.contains(&levels[level]) { 0.999 } else { value * MARGIN };
                model.constraints.push(objective.clone().leq((value - step) / scale));
            }
            let (milp, read) = model.minimise(objective);
            match milp.solve(self.solver, self.branches, deadline) {
                Outcome::Infeasible if known.is_none() => return true,
                Outcome::Infeasible => {}
                Outcome::Stopped { values, bound, is_optimal } => {
                    let is_valid = values.is_some_and(|values| best.offer(read(&values)));
                    if level == 0 {
                        // The bound is for plans under the cut-off, and the others are no better than the best.
                        best.bound = best.bound.max((bound * scale).min(best.value(0).unwrap_or(f64::INFINITY)));
                    }
                    if !(is_valid && is_optimal) {
                        return false;
                    }
                }
            }
            best.proven_levels = level + 1;
        }
        false
    }
}
