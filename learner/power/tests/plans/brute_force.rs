use crate::{generate, plan};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_power::{Goal, Method, PerObjective, PlanError, Pod, Problem, Settings, Step, check};

/// Placements times states of the nodes. Larger problems are passed over.
const MOST_PLANS: usize = 400_000;

/// A pod's node in each period.
type Life = Vec<Option<usize>>;

/// Every list with one entry from each of `choices`.
fn product<T: Clone>(choices: &[Vec<T>]) -> Vec<Vec<T>> {
    let seed = if choices.iter().any(Vec::is_empty) { Vec::new() } else { vec![Vec::new()] };
    choices.iter().fold(seed, |lists, options| {
        lists.iter().flat_map(|list| options.iter().map(|it| [list.clone(), vec![it.clone()]].concat())).collect()
    })
}

/// Of all that can be written down, those that the checker passes for this pod alone.
fn lives(problem: &Problem, pod: &Pod) -> Vec<Life> {
    let alone = Problem { pods: vec![pod.clone()], apart: Vec::new(), ..problem.clone() };
    let places = (0..problem.nodes.len()).map(Some).chain([None]).collect();
    let step = |(period, node): (usize, &Option<usize>)| Step {
        on: problem.nodes.iter().map(|node| node.fixed(period).unwrap_or(true)).collect(),
        placement: vec![*node],
    };
    let mut lives = product(&vec![places; problem.periods.len()]);
    lives.retain(|life| check(&alone, &life.iter().enumerate().map(step).collect::<Vec<_>>()).is_ok());
    lives
}

/// Tries every placement with every state of the nodes that it leaves empty.
fn best_of(problem: &Problem, lives: &[Vec<Life>], goal: &Goal) -> Option<PerObjective> {
    let mut best = None;
    for lives in product(lives) {
        let steps_in = |period: usize| {
            let placement: Vec<_> = lives.iter().map(|life| life[period]).collect();
            let states = |node: usize| match problem.nodes[node].fixed(period) {
                None if !placement.contains(&Some(node)) => vec![false, true],
                fixed => vec![fixed.unwrap_or(true)],
            };
            let states = product(&(0..problem.nodes.len()).map(states).collect::<Vec<_>>());
            states.into_iter().map(|on| Step { on, placement: placement.clone() }).collect()
        };
        let plans = product(&(0..problem.periods.len()).map(steps_in).collect::<Vec<_>>());
        let values = plans.iter().filter_map(|steps| Some(check(problem, steps).ok()?.objectives));
        best = values.chain(best).min_by(|a, b| goal.compare(a, b));
    }
    best
}

#[test]
fn small_plans_equal_brute_force_on_every_level() {
    let (mut feasible, mut infeasible) = (0, 0);
    for seed in 0.. {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (nodes, pods, periods) = (rng.random_range(2..=4), rng.random_range(3..=7), rng.random_range(1..=3));
        let (problem, goal) = (generate::problem(&mut rng, nodes, pods, periods), generate::goal(&mut rng));
        let lives: Vec<_> = problem.pods.iter().map(|pod| lives(&problem, pod)).collect();
        let free = problem.nodes.iter().flat_map(|node| (0..periods).filter(|it| node.fixed(*it).is_none())).count();
        if lives.iter().map(Vec::len).product::<usize>() << free > MOST_PLANS {
            continue;
        }
        let best = best_of(&problem, &lives, &goal);
        for method in [Method::Search, Method::PlainModel] {
            match (plan(&problem, &Settings { goal: goal.clone(), method, seed, ..Settings::default() }), best) {
                (Err(PlanError::Infeasible(shortage)), None) => {
                    assert!(!shortage.detail.contains("no time"), "seed {seed}")
                }
                (Ok(plan), Some(best)) => {
                    assert!(
                        goal.compare(&plan.figures.objectives, &best).is_eq(),
                        "seed {seed}, {method:?}: {plan:?}, {best:?}"
                    );
                    assert_eq!((plan.proven_levels, plan.gap), (goal.levels.len(), 0.0), "seed {seed}, {method:?}");
                }
                (answer, _) => panic!("seed {seed}, {method:?}: {answer:?}, but the best is {best:?}"),
            }
        }
        let first_fit =
            plan(&problem, &Settings { goal: goal.clone(), method: Method::FirstFit, ..Settings::default() });
        if let (Ok(plan), Some(best)) = (first_fit, best) {
            assert!(plan.bound <= goal.levels[0].dot(&best) + 1e-6, "seed {seed}: the bound is above the optimum");
        }
        *if best.is_some() { &mut feasible } else { &mut infeasible } += 1;
        if feasible == 200 {
            break;
        }
    }
    assert!(infeasible >= 20, "{infeasible}");
}
