//! The stages of planning, and the time that each gets.

use crate::{
    best::Best,
    cover::{self, Cover},
    deadline::Deadline,
    diagnose::diagnose,
    exact::Exact,
    goal::Goal,
    guide::Guide,
    instance::Instance,
    layout::Layout,
    milp::Solver,
    plan::{Lack, Plan, PlanError, Shortage, Who},
    problem::Problem,
    search::Search,
    start::{self, Start},
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use std::{cell::Cell, time::Duration};

/// Fresh starts are tried until there have been this many, or this much work.
const ROUNDS: usize = 6;
const WORK: u64 = 200_000_000;
/// While there is no plan at all, so many times more are tried.
const PERSISTENCE: usize = 50;
const LONGEST_STRETCH: u64 = 50_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub goal: Goal,
    pub time_limit: Duration,
    pub seed: u64,
    pub solver: Solver,
    pub method: Method,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// The planner: a search, and the integer program where that is small.
    #[default]
    Search,
    /// A baseline: first-fit decreasing alone.
    FirstFit,
    /// A baseline: the solver alone on the plain model. On a large one it can overrun the time limit.
    PlainModel,
}

impl Default for Settings {
    fn default() -> Self {
        let (goal, solver, method) = Default::default();
        Self { goal, time_limit: Duration::from_secs(30), seed: 1, solver, method }
    }
}

/// The best plan that it finds. `elapsed` is the clock: how much of the time limit has gone.
pub fn solve(problem: &Problem, settings: &Settings, elapsed: &dyn Fn() -> Duration) -> Result<Plan, PlanError> {
    let began = elapsed();
    problem.validate().and_then(|()| settings.goal.validate()).map_err(PlanError::Invalid)?;
    let timed_out = Cell::new(false);
    let margin = (settings.time_limit / 20).min(Duration::from_millis(300));
    let deadline = Deadline::new(elapsed, settings.time_limit, &timed_out).earlier_by(margin);
    let instance = Instance::new(problem, &settings.goal, deadline.share(0.1)).ok_or(PlanError::NotFound(None))?;
    // The steps that cannot be interrupted, such as checking a plan, grow as laying out the problem does.
    let deadline = deadline.earlier_by(7 * elapsed().saturating_sub(began));
    if deadline.passed() {
        return Err(PlanError::NotFound(None));
    } else if let Some(shortage) = diagnose(&instance, deadline.share(0.2)) {
        return Err(PlanError::Infeasible(shortage));
    }
    let (guide, rng) = (Guide::new(&instance), ChaCha8Rng::seed_from_u64(settings.seed));
    let mut run = Run { instance: &instance, guide: &guide, settings, rng, best: Best::new(&instance), shortage: None };
    let is_infeasible = match settings.method {
        Method::Search => run.search(deadline),
        Method::FirstFit => run.first_fit(deadline),
        Method::PlainModel => {
            let exact = Exact { instance: &instance, solver: settings.solver, branches: u32::MAX, covers: None };
            exact.run(&mut run.best, deadline)
        }
    };
    if is_infeasible {
        return Err(PlanError::Infeasible(run.why_infeasible(deadline)));
    }
    run.best.into_plan(timed_out.get()).ok_or(PlanError::NotFound(run.shortage))
}

struct Run<'a> {
    instance: &'a Instance<'a>,
    guide: &'a Guide,
    settings: &'a Settings,
    rng: ChaCha8Rng,
    best: Best<'a>,
    /// From the first start that failed.
    shortage: Option<Shortage>,
}

impl<'a> Run<'a> {
    fn start(&mut self, start: Start, deadline: Deadline) -> Option<Layout<'a>> {
        let built = start::build(self.instance, self.guide, start, &mut self.rng, deadline);
        built.map_err(|shortage| self.shortage = self.shortage.take().or(shortage)).ok()
    }

    fn first_fit(&mut self, deadline: Deadline) -> bool {
        if let Some(layout) = self.start(Start::FirstFit, deadline) {
            self.best.offer(layout.steps());
        }
        self.bound(deadline);
        false
    }

    fn why_infeasible(&mut self, deadline: Deadline) -> Shortage {
        if self.shortage.is_none() {
            self.start(Start::FirstFit, deadline);
        }
        let problem = self.instance.problem;
        let mut shortage = self.shortage.take().unwrap_or_else(|| Shortage {
            who: Who::Pod(problem.pods.first().map(|pod| pod.name.clone()).unwrap_or_default()),
            period: problem.periods[0].name.clone(),
            lacks: Lack::Nodes,
            detail: "there was no time to find which is in the way".into(),
        });
        shortage.detail.insert_str(0, "the pods cannot all be packed; ");
        shortage
    }

    fn bound(&mut self, deadline: Deadline) -> Vec<Cover> {
        let (instance, level) = (self.instance, self.settings.goal.priced_level());
        let weights = &instance.goal.levels[level];
        let covers = cover::covers(instance, weights, self.settings.solver, deadline);
        let bound = covers.iter().map(|it| it.bound).sum::<f64>() + cover::least_of_items(instance, weights);
        self.best.bounds[level] = bound.max(0.0);
        covers
    }

    /// Returns whether it proved that there is no plan.
    fn search(&mut self, deadline: Deadline) -> bool {
        let (instance, solver) = (self.instance, self.settings.solver);
        let mut first_fit = self.start(Start::FirstFit, deadline);
        first_fit.iter().for_each(|layout| _ = self.best.offer(layout.steps()));
        if deadline.passed() {
            return false;
        }
        let covers = self.bound(deadline.share(0.25));
        let choices: usize = (0..instance.items.len())
            .map(|it| instance.spans(it).len() * instance.pod(it).allowed.as_ref().map_or(instance.nodes, Vec::len))
            .sum();
        let (is_small, branches) = solver.reach(choices + instance.cells.len());
        let size = (instance.items.iter().map(|it| it.reach.len()).sum::<usize>() * instance.nodes) as u64;
        if is_small {
            self.improve(first_fit.take(), &covers, (1, size * 30), deadline.share(0.2));
            let exact = Exact { instance, solver, branches, covers: Some(&covers) };
            if exact.run(&mut self.best, deadline.share(0.7)) {
                return true;
            }
        }
        if self.best.open_level().is_some() {
            self.improve(first_fit, &covers, (ROUNDS, (size * 300).min(LONGEST_STRETCH)), deadline);
        }
        false
    }

    fn better(&self, one: Option<Layout<'a>>, other: Option<Layout<'a>>) -> Option<Layout<'a>> {
        one.into_iter().chain(other).min_by(|a, b| self.instance.goal.compare(&a.values, &b.values))
    }

    /// Searches from at most `rounds` starts, and polishes the best result.
    /// Progress is judged after each `stretch` of work.
    fn improve(
        &mut self,
        mut first_fit: Option<Layout<'a>>,
        covers: &[Cover],
        (rounds, stretch): (usize, u64),
        deadline: Deadline,
    ) {
        let (instance, bounds, shrinking) = (self.instance, self.best.bounds.clone(), deadline.share(0.8));
        let stays = instance.problem.pods.iter().any(|pod| pod.current.is_some());
        let (mut best, mut work) = (None, 0);
        let tries = if rounds > 1 { rounds * PERSISTENCE } else { 1 };
        for round in (0..tries).take_while(|_| !shrinking.passed()) {
            if round >= rounds && (best.is_some() || self.best.found.is_some()) {
                break;
            }
            // Staying moves few pods but can be far from the best, so a fresh start always follows it.
            let staying = stays && round % 2 == 0;
            let shrinking = if staying && rounds > 1 { shrinking.share(0.5) } else { shrinking };
            let start = if staying { self.start(Start::Stay, shrinking) } else { None };
            let start = start.or_else(|| {
                let [forward, backward] =
                    [Start::Forward, Start::Backward].map(|it| self.start(it, shrinking.share(0.3)));
                self.better(forward, backward)
            });
            let Some(mut layout) = start.or_else(|| first_fit.take()) else {
                continue;
            };
            let is_done = Search::new(&mut layout, covers, &mut self.rng).shrink(&bounds, stretch, shrinking);
            work += layout.work;
            best = self.better(best, Some(layout));
            if is_done || (work >= WORK && !staying) {
                break;
            }
        }
        if let Some(mut layout) = self.better(best, first_fit) {
            Search::new(&mut layout, covers, &mut self.rng).polish(&bounds, stretch, deadline);
            let is_valid = self.best.offer(layout.steps());
            debug_assert!(is_valid, "the search made a plan that the checker refuses");
        }
    }
}
