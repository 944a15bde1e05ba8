//! Problems too large for the integer program.

use crate::{day_and_night, during, generate, node, owned, plan, plan_within, pod, rented};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use trimtab_common::units::HOUR;
use trimtab_power::{Goal, Method, Node, Objective::*, PlanError, Pod, Problem, Settings, Status, check};

fn mixed(seed: u64) -> (Problem, Settings) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (generate::problem(&mut rng, 24, 44, 4), Settings { goal: generate::goal(&mut rng), seed, ..Settings::default() })
}

#[test]
fn with_every_feature_plans_are_valid_and_beat_first_fit() {
    let mut wins = 0;
    for (problem, settings) in (0..16).map(mixed) {
        let Ok(first_fit) = plan(&problem, &Settings { method: Method::FirstFit, ..settings.clone() }) else {
            continue;
        };
        let plan = plan_within(&problem, &settings, 5_000).0.unwrap();
        assert_eq!(check(&problem, &plan.steps).as_ref(), Ok(&plan.figures));
        assert!(plan.bound <= settings.goal.levels[0].dot(&plan.figures.objectives));
        let order = settings.goal.compare(&plan.figures.objectives, &first_fit.figures.objectives);
        assert!(order.is_le(), "seed {}", settings.seed);
        wins += u32::from(order.is_lt());
    }
    assert!(wins >= 12, "{wins}");
}

#[test]
fn a_seed_gives_one_plan_even_after_a_trip_through_json() {
    let (problem, settings) = (Problem { spare: 0.1, ..half_full() }, Settings { seed: 7, ..Settings::default() });
    let again: Problem = serde_json::from_str(&serde_json::to_string(&problem).unwrap()).unwrap();
    let first = plan(&problem, &settings).unwrap();
    assert!(!first.timed_out);
    assert_eq!(plan(&again, &settings), Ok(first));
}

#[test]
fn whenever_time_runs_out_it_stops_and_never_calls_that_infeasible() {
    let (problem, settings) = mixed(1);
    assert_eq!(plan_within(&problem, &settings, 0).0, Err(PlanError::NotFound(None)));
    for looks in [100, 300, 1_000, 3_000, 10_000] {
        let (answer, used) = plan_within(&problem, &settings, looks);
        assert!(used <= looks + 10, "{used} of {looks}");
        match answer {
            Ok(plan) => assert!(plan.timed_out),
            Err(error) => assert!(looks < 1_000 && matches!(error, PlanError::NotFound(_)), "{looks}: {error}"),
        }
    }
}

/// Thirty nodes that are on, each with two of the four pods that it could hold.
fn half_full() -> Problem {
    let nodes = (0..30).map(|it| Node { on_now: Some(true), ..node(&format!("pi-{it}"), 4, 6.0) });
    let pods = (0..60).map(|it| Pod { current: Some(it / 2), movable: true, ..pod(&format!("p{it}"), 1, 1) });
    day_and_night(nodes.collect(), pods.collect())
}

#[test]
fn only_the_pods_of_nodes_that_go_off_move() {
    let plan = plan(&half_full(), &Settings::default()).unwrap();
    assert_eq!([Energy, Switches, Moves].map(|it| plan.figures.objectives[it]), [15.0 * 6.0 * 24.0, 15.0, 30.0]);
    assert_eq!(plan.status(), Status::Optimal);
}

#[test]
fn spare_room_stays_on_as_far_as_there_are_nodes() {
    for (spare, on) in [(0.2, 18), (5.0, 30)] {
        let plan = plan(&Problem { spare, ..half_full() }, &Settings::default()).unwrap();
        assert!(plan.steps.iter().all(|step| step.on.iter().filter(|on| **on).count() == on), "{spare}");
    }
}

#[test]
fn jobs_wait_for_room_and_tenants_fill_their_own_nodes() {
    let mut nodes: Vec<_> =
        (0..30).map(|it| Node { always_on: it < 10, ..node(&format!("pi-{it}"), 4, 6.0) }).collect();
    nodes.extend((0..5).map(|it| rented(node(&format!("own-{it}"), 4, 6.0), [Some("acme"); 2])));
    let mut pods: Vec<_> = (0..40).map(|it| during(pod(&format!("web-{it}"), 1, 1), &[0])).collect();
    pods.extend((0..20).map(|it| owned(pod(&format!("acme-{it}"), 1, 1), "acme")));
    pods.extend((0..15).map(|it| Pod { duration: Some(2 * HOUR), ..pod(&format!("job-{it}"), 2, 1) }));
    let plan = plan(&day_and_night(nodes, pods), &Settings::default()).unwrap();
    assert_eq!([Energy, CpuSpill].map(|it| plan.figures.objectives[it]), [15.0 * 6.0 * 24.0, 0.0]);
    assert!(plan.steps[1].placement[60..].iter().all(Option::is_some));
}

#[test]
fn energy_is_still_minimised_when_it_comes_second() {
    let plan =
        plan(&half_full(), &Settings { goal: Goal::ordered(&[CpuSpill, Energy]), ..Settings::default() }).unwrap();
    assert_eq!((plan.figures.objectives[Energy], plan.proven_levels), (15.0 * 6.0 * 24.0, 2));
}

#[test]
fn the_bound_counts_nodes_for_pods_that_cannot_share() {
    let nodes: Vec<_> = (0..60).map(|it| node(&format!("pi-{it}"), 4, 6.0)).collect();
    for (cores, apart) in [(3, Vec::new()), (1, vec![(0..40).collect()])] {
        let pods = (0..40).map(|it| pod(&format!("p{it}"), cores, 1)).collect();
        let plan = plan(&Problem { apart, ..day_and_night(nodes.clone(), pods) }, &Settings::default()).unwrap();
        assert_eq!((plan.status(), plan.bound), (Status::Optimal, 40.0 * 6.0 * 24.0));
    }
}
