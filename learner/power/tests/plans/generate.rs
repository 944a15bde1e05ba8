//! Seeded problems and goals that use every feature.

use rand::{RngExt, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use trimtab_common::units::{Bytes, HOUR, Millicores, Size};
use trimtab_power::{Cap, Demand, Goal, Node, Objective, Period, Pod, Problem};

fn sometimes<T>(rng: &mut ChaCha8Rng, chance: f64, make: impl FnOnce(&mut ChaCha8Rng) -> T) -> Option<T> {
    rng.random_bool(chance).then(|| make(rng))
}

fn tenant(rng: &mut ChaCha8Rng) -> String {
    ["acme", "bolt"][rng.random_range(0..2)].into()
}

fn some_of(rng: &mut ChaCha8Rng, count: usize) -> Vec<usize> {
    let sure = rng.random_range(0..count);
    (0..count).filter(|it| *it == sure || rng.random_bool(0.5)).collect()
}

fn size(rng: &mut ChaCha8Rng, least: u64, most: u64) -> Size {
    let [cpu, memory] = [(); 2].map(|()| rng.random_range(least..=most));
    Size { cpu: Millicores(250 * cpu), memory: Bytes::mib(512 * memory) }
}

pub fn problem(rng: &mut ChaCha8Rng, nodes: usize, pods: usize, periods: usize) -> Problem {
    let mut problem = Problem { spare: sometimes(rng, 0.3, |rng| rng.random()).unwrap_or(0.0), ..Problem::default() };
    problem
        .periods
        .extend((0..periods).map(|it| Period { name: format!("t{it}"), length: HOUR * rng.random_range(1..9) }));
    problem.nodes.extend((0..nodes).map(|it| Node {
        name: format!("n{it}"),
        capacity: size(rng, 8, 20),
        watts: rng.random_range(0..8).into(),
        dedicated_to:
            sometimes(rng, 0.3, |rng| (0..periods).map(|_| sometimes(rng, 0.6, tenant)).collect()).unwrap_or_default(),
        always_on: rng.random_bool(0.1),
        on_now: sometimes(rng, 0.6, |rng| rng.random()),
        forced: sometimes(rng, 0.1, |rng| rng.random()),
        max_pods: sometimes(rng, 0.2, |rng| rng.random_range(1..4)),
    }));
    let is_small = nodes < 8;
    problem.pods.extend((0..pods).map(|it| {
        let varying = sometimes(rng, 0.3, |rng| (0..periods).map(|_| size(rng, 0, 8)).collect());
        Pod {
            tenant: sometimes(rng, 0.7, tenant),
            periods: sometimes(rng, 0.6, |rng| some_of(rng, periods)),
            duration: sometimes(rng, 0.2, |rng| HOUR * rng.random_range(1..if is_small { 6 } else { 2 })),
            shared: !(is_small && rng.random_bool(0.03)),
            movable: rng.random_bool(0.4),
            allowed: sometimes(rng, 0.15, |rng| some_of(rng, nodes)),
            current: sometimes(rng, 0.5, |rng| rng.random_range(0..nodes)),
            ..Pod::new(format!("p{it}"), varying.map_or(Demand::Steady(size(rng, 1, 8)), Demand::ByPeriod))
        }
    }));
    for _ in 0..pods.div_ceil(4) {
        problem.apart.extend(sometimes(rng, 0.3, |rng| (0..3).map(|_| rng.random_range(0..pods)).collect()));
    }
    let cap = Millicores(rng.random_range(2..5) * 250 * pods as u64);
    problem.caps.extend(sometimes(rng, 0.3, |rng| Cap { tenant: tenant(rng), cpu: Some(cap), memory: None }));
    problem
}

pub fn goal(rng: &mut ChaCha8Rng) -> Goal {
    let mut objectives = Objective::ALL;
    objectives.shuffle(rng);
    match rng.random_range(0..4) {
        0 => Goal::ordered(&objectives[..4]),
        1 => Goal::weighted(&objectives.map(|it| (it, rng.random_range(1..20).into()))[..4]).then_default(),
        _ => Goal::default(),
    }
}
