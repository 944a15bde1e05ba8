//! The stages of planning, and the time that each gets.

use crate::{
    best::Best,
    cover::{self, Cover},
    deadline::Deadline,
    diagnose::{diagnose, leftover},
    exact::Exact,
    goal::Goal,
    guide::Guide,
    instance::Instance,
    layout::Layout,
    milp::Solver,
    plan::{Lack, Misfit, Plan, PlanError, Who},
    problem::Problem,
    search::{Search, knob},
    start::{self, Start},
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use std::{cell::Cell, time::Duration};

/// Fresh starts are tried until there have been this many, or this much work.
const STARTS: usize = 12;
const WORK: u64 = 1_000_000_000;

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
    let instance = Instance::new(problem, &settings.goal);
    // Checking and handing over a plan take about as long as laying out the problem did.
    let reserve = 3 * elapsed().saturating_sub(began) + (settings.time_limit / 20).min(Duration::from_millis(300));
    let timed_out = Cell::new(false);
    let deadline = Deadline::new(elapsed, settings.time_limit, &timed_out).earlier_by(reserve);
    if deadline.passed() {
        return Err(PlanError::NotFound(None));
    } else if let Some(misfit) = diagnose(&instance, deadline.share(0.2)) {
        return Err(PlanError::Infeasible(misfit));
    }
    let (guide, rng) = (Guide::new(&instance), ChaCha8Rng::seed_from_u64(settings.seed));
    let mut run = Run { instance: &instance, guide: &guide, settings, rng, best: Best::new(&instance), misfit: None };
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
    run.best.into_plan(timed_out.get()).ok_or(PlanError::NotFound(run.misfit))
}

struct Run<'a> {
    instance: &'a Instance<'a>,
    guide: &'a Guide,
    settings: &'a Settings,
    rng: ChaCha8Rng,
    best: Best<'a>,
    /// From the first start that failed.
    misfit: Option<Misfit>,
}

impl<'a> Run<'a> {
    fn start(&mut self, start: Start, deadline: Deadline) -> Option<Layout<'a>> {
        let mut layout = (!deadline.passed()).then(|| Layout::new(self.instance, self.guide))?;
        let left = start::place(&mut layout, start, &mut self.rng, deadline)?;
        if !start::squeeze(&mut layout, &left, &mut self.rng, deadline) {
            self.misfit = self.misfit.take().or_else(|| leftover(&layout));
            return None;
        }
        start::finish(&mut layout);
        Some(layout)
    }

    fn first_fit(&mut self, deadline: Deadline) -> bool {
        if let Some(layout) = self.start(Start::FirstFit, deadline) {
            self.best.offer(layout.steps());
        }
        self.bound(deadline);
        false
    }

    fn why_infeasible(&mut self, deadline: Deadline) -> Misfit {
        if self.misfit.is_none() {
            self.start(Start::FirstFit, deadline);
        }
        let problem = self.instance.problem;
        let mut misfit = self.misfit.take().unwrap_or_else(|| Misfit {
            who: Who::Pod(problem.pods.first().map(|pod| pod.name.clone()).unwrap_or_default()),
            period: problem.periods[0].name.clone(),
            lacks: Lack::Nodes,
            detail: "there was no time to find which is in the way".into(),
        });
        misfit.detail.insert_str(0, "the pods cannot all be packed; ");
        misfit
    }

    fn bound(&mut self, deadline: Deadline) -> Vec<Cover> {
        let (instance, weights) = (self.instance, &self.settings.goal.levels[0]);
        let covers = cover::covers(instance, weights, self.settings.solver, deadline);
        self.best.bound = (covers.iter().map(|it| it.bound).sum::<f64>() + cover::least_of_items(instance, weights)).max(0.0);
        covers
    }

    /// Returns whether it proved that there is no plan.
    fn search(&mut self, deadline: Deadline) -> bool {
        let (instance, solver) = (self.instance, self.settings.solver);
        let first_fit = self.start(Start::FirstFit, deadline);
        first_fit.iter().for_each(|layout| _ = self.best.offer(layout.steps()));
        if deadline.passed() {
            return false;
        }
        let covers = self.bound(deadline.share(0.25));
        let choices: usize = (0..instance.items.len()).map(|it| instance.spans(it).len() * instance.pod(it).allowed.as_ref().map_or(instance.nodes, Vec::len)).sum();
        let (is_small, branches) = solver.reach(choices + instance.cells.len());
        self.improve(first_fit, &covers, if is_small { deadline.share(0.5) } else { deadline });
        is_small && Exact { instance, solver, branches, covers: Some(&covers) }.run(&mut self.best, deadline)
    }

    fn improve(&mut self, first_fit: Option<Layout<'a>>, covers: &[Cover], deadline: Deadline) {
        let (instance, bound) = (self.instance, self.best.bound);
        let size = (instance.items.iter().map(|it| it.reach.len()).sum::<usize>() * instance.nodes) as u64;
        let stretch = (size * knob("STR", 1000.0) as u64).clamp(20_000, knob("MAX", 2e8) as u64);
        let (goal, shrinking) = (instance.goal, deadline.share(0.8));
        let stays = instance.problem.pods.iter().any(|pod| pod.current.is_some());
        let starts = stays.then_some(Start::Stay).into_iter().chain([Start::Backward, Start::Forward].into_iter().cycle().take(STARTS));
        let (mut best, mut work) = (None::<Layout>, 0);
        let is_better = |layout: &Layout, best: &Option<Layout>| best.as_ref().is_none_or(|it| goal.compare(&layout.values, &it.values).is_lt());
        for start in starts {
            let Some(mut layout) = self.start(start, shrinking) else {
                work += WORK / 3;
                continue;
            };
            let first = goal.levels[0].dot(&layout.values);
            Search::new(&mut layout, covers, &mut self.rng).shrink(bound, stretch, shrinking);
            if knob("LOG", 0.0) > 0.0 { eprintln!("{:.3} -> {:.3} work {} left {:?}", 100.0*(first / bound-1.0), 100.0*(goal.levels[0].dot(&layout.values) / bound-1.0), layout.work, shrinking.left()); }
            work += layout.work;
            let is_done = goal.levels[0].dot(&layout.values) <= bound * (1.0 + 1e-9) + crate::goal::TIE;
            if is_better(&layout, &best) {
                best = Some(layout);
            }
            if is_done || work >= WORK {
                break;
            }
        }
        if let Some(mut layout) = first_fit.filter(|layout| is_better(layout, &best)) {
            Search::new(&mut layout, covers, &mut self.rng).shrink(bound, stretch, deadline.share(0.8));
            best = Some(layout);
        }
        if let Some(mut layout) = best {
            Search::new(&mut layout, covers, &mut self.rng).polish(stretch / 2, deadline);
            let is_valid = self.best.offer(layout.steps());
            debug_assert!(is_valid, "the search made a plan that the checker refuses");
        }
    }
}
