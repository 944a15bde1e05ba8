//! The three benchmark graphs, and sizing for a graph that has never been measured.

use crate::{
    graph::{Call, Graph, Service},
    load::{self, Load},
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use trimtab_common::scaling::Profile;

pub const ENTRY_PEAK: f32 = 1000.0;
/// The share of its replicas that serves a service's highest load.
const BUSIEST: f32 = 0.8;
const DRAWS: usize = 30_000;

#[rustfmt::skip]
const CALLS: [&[(usize, usize, f32)]; 3] = [
    &[(0, 1, 1.0), (1, 2, 1.0), (2, 3, 1.0)],
    &[(0, 1, 1.0), (0, 2, 0.5), (1, 3, 1.0), (2, 3, 0.5), (2, 4, 1.0), (3, 5, 0.5)],
    &[
        (0, 2, 0.79), (0, 3, 0.86), (1, 3, 1.11), (1, 4, 1.01), (2, 5, 0.79), (2, 6, 0.94), (3, 6, 0.97), (3, 7, 0.82),
        (4, 8, 1.08), (5, 9, 0.8), (6, 10, 0.93), (7, 10, 0.98), (7, 11, 0.94), (8, 12, 1.01), (10, 13, 1.08),
        (11, 14, 1.18), (12, 14, 0.88),
    ],
];
const CALL_NOISE: [f32; 3] = [2.0, 5.0, 8.0];
const EXPONENTS: [&[f32]; 3] = [
    &[1.0; 4],
    &[0.85, 0.86, 0.96, 0.82, 0.92, 0.95],
    &[0.93, 0.94, 0.86, 0.8, 0.99, 0.86, 0.86, 0.98, 0.92, 0.89, 0.95, 0.81, 0.94, 0.87, 0.82],
];

/// `number` is 1, 2 or 3.
pub fn graph(number: usize) -> Graph {
    let services = EXPONENTS[number - 1].iter().enumerate().map(|(index, &exponent)| {
        let calls = CALLS[number - 1].iter().filter(|(_, callee, _)| *callee == index);
        Service {
            name: index.to_string(),
            profile: Profile { per_replica: 1.0, exponent, least: 1, most: 100, noise: 0.0 },
            callers: calls.map(|&(caller, _, ratio)| Call { caller, ratio }).collect(),
            idle: 0.0,
            call_noise: CALL_NOISE[number - 1],
            peak: ENTRY_PEAK,
        }
    });
    calibrated(Graph { services: services.collect(), boot: 0 })
}

/// Sets each service's peak, noise and capacity, from what the entries' peaks bring it.
pub fn calibrated(mut graph: Graph) -> Graph {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let (full, walked) =
        (Load::Trace(vec![1.0; DRAWS]).draw(&graph, &mut random), Load::Walk.draw(&graph, &mut random));
    for (index, Service { profile, peak, .. }) in graph.services.iter_mut().enumerate() {
        *peak = load::peak(&full, index);
        profile.per_replica = *peak / (BUSIEST * profile.most as f32).powf(profile.exponent);
        profile.noise = load::noise(&walked, index);
    }
    graph
}
