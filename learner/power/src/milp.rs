//! Hands a good_lp model to a solver, with limits on time and effort, and reads back the bound too.

use crate::deadline::Deadline;
use good_lp::{
    Constraint, Expression, IntoAffineExpression, ProblemVariables, SolverModel, Variable, variable::UnsolvedProblem,
};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    #[cfg_attr(not(feature = "highs"), default)]
    Microlp,
    #[cfg(feature = "highs")]
    #[default]
    Highs,
}

impl Solver {
    /// Whether it is worth trying on a whole model with this many integer variables, and with how many branches.
    pub(crate) fn reach(self, variables: usize) -> (bool, u32) {
        let (most, effort) = match self {
            Self::Microlp => (500, 1_000_000),
            #[cfg(feature = "highs")]
            Self::Highs => (1_000, 500_000),
        };
        (variables <= most, (effort / variables.max(1)) as u32)
    }
}

pub struct Milp {
    pub variables: ProblemVariables,
    pub objective: Expression,
    pub constraints: Vec<Constraint>,
}

pub enum Outcome {
    Infeasible,
    /// Without a bound it is minus infinity.
    Stopped {
        values: Option<HashMap<Variable, f64>>,
        bound: f64,
    },
}

/// Closing the last of a gap can take a solver longer than all before it.
const GAP: f64 = 1e-7;

/// A solver's failure proves nothing, and the search has its own plan.
const NOTHING: Outcome = Outcome::Stopped { values: None, bound: f64::NEG_INFINITY };

impl Milp {
    /// Minimises, exploring at most `branches` nodes of the tree.
    pub fn solve(self, solver: Solver, branches: u32, deadline: Deadline) -> Outcome {
        if deadline.passed() {
            return NOTHING;
        }
        let order: Vec<_> = self.variables.iter_variables_with_def().map(|it| it.0).collect();
        let constant = self.objective.constant();
        let problem = self.variables.minimise(self.objective);
        let mut outcome = match solver {
            Solver::Microlp => by_microlp(problem, self.constraints, order, branches, deadline),
            #[cfg(feature = "highs")]
            Solver::Highs => by_highs(problem, self.constraints, order, branches, deadline),
        };
        if let Outcome::Stopped { bound, .. } = &mut outcome {
            *bound += constant;
            // Asking notes whether it was time that stopped it.
            _ = deadline.passed();
        }
        outcome
    }
}

fn by_microlp(
    problem: UnsolvedProblem,
    rows: Vec<Constraint>,
    order: Vec<Variable>,
    branches: u32,
    deadline: Deadline,
) -> Outcome {
    let model = problem.using(good_lp::microlp).with_all(rows);
    let mut options = microlp::SolveOptions::default();
    (options.time_limit, options.node_limit) = (Some(deadline.left()), Some(branches.into()));
    options.mip_gap = GAP;
    match model.as_inner().solve_with(options) {
        Err(microlp::Error::Infeasible) => Outcome::Infeasible,
        Err(_) => NOTHING,
        Ok(outcome) => {
            let optimum = outcome
                .solution()
                .filter(|_| outcome.termination_reason() == microlp::TerminationReason::ProvenOptimal)
                .map(|it| it.objective());
            Outcome::Stopped {
                values: outcome.solution().map(|it| order.into_iter().zip(it.iter().map(|it| it.1)).collect()),
                bound: optimum.or(outcome.stats().best_bound).unwrap_or(f64::NEG_INFINITY),
            }
        }
    }
}

#[cfg(feature = "highs")]
fn by_highs(
    problem: UnsolvedProblem,
    rows: Vec<Constraint>,
    order: Vec<Variable>,
    branches: u32,
    deadline: Deadline,
) -> Outcome {
    use highs::{HighsModelStatus, HighsSolutionStatus};
    let Ok(mut model) = problem.using(good_lp::highs).with_all(rows).try_into_inner() else { return NOTHING };
    model.set_option("threads", 1);
    model.set_option("mip_rel_gap", GAP);
    if order.len() <= 3_000 {
        // Presolve in HiGHS 1.15 calls some small models infeasible that are not.
        model.set_option("presolve", "off");
        // This takes longer than solving them. Older versions do not have it.
        _ = model.try_set_option("mip_heuristic_run_feasibility_jump", false);
    }
    model.set_option("mip_max_nodes", i32::try_from(branches).unwrap_or(i32::MAX));
    model.set_option("time_limit", deadline.left().as_secs_f64());
    let Ok(solved) = model.try_solve() else { return NOTHING };
    let has_values = solved.primal_solution_status() == HighsSolutionStatus::Feasible;
    // Every model here is bounded.
    if matches!(solved.status(), HighsModelStatus::Infeasible | HighsModelStatus::UnboundedOrInfeasible) {
        return Outcome::Infeasible;
    }
    let bound = solved.double_info_value(c"mip_dual_bound");
    Outcome::Stopped {
        values: has_values.then(|| order.into_iter().zip(solved.get_solution().columns().iter().copied()).collect()),
        bound: bound.ok().filter(|it| it.is_finite()).unwrap_or(f64::NEG_INFINITY),
    }
}
