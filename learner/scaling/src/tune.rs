//! Finds the best settings of HPA for an environment, on episodes that are never scored.

use crate::{
    environment::{Environment, Purpose},
    hpa::Tuning,
    load::Load,
    strategy::{Score, Strategy},
};

const TARGETS: [f32; 11] = [0.5, 0.6, 0.65, 0.7, 0.75, 0.8, 0.82, 0.84, 0.86, 0.88, 0.9];
const TOLERANCES: [f32; 3] = [0.0, 0.05, 0.1];
const WINDOWS: [usize; 6] = [1, 3, 8, 20, 40, 100];
/// Where there is no score to go by, it is the fewest violations for up to this share of `hpa`'s replicas.
const ALLOWED: f64 = 1.05;

pub fn hpa(environment: &Environment) -> Tuning {
    let plain = environment.hpa;
    let grid = TARGETS.iter().flat_map(|target| TOLERANCES.map(|tolerance| (*target, tolerance)));
    let grid = grid.flat_map(|(target, tolerance)| WINDOWS.map(|window| Tuning { target, tolerance, window, ..plain }));
    let mut field: Vec<_> = grid.chain([plain]).collect();
    // A rare overload shows only in many episodes, so the best few get more.
    let rounds: &[_] = if matches!(environment.load, Load::Trace(_)) { &[(1, 1)] } else { &[(3, 16), (30, 1)] };
    for &(episodes, kept) in rounds {
        let play =
            |tuning| Strategy::Hpa(tuning).score(environment, Purpose::Validation, 0, episodes).unwrap_or_default();
        let allowed = ALLOWED * play(plain).replica_seconds;
        let cost = |Score { score, replica_seconds, violations, .. }| match environment.is_scored() {
            true => [0.0, -score, 0.0],
            false => [replica_seconds.max(allowed), violations, replica_seconds],
        };
        let mut ranked: Vec<_> = field.iter().map(|tuning| (cost(play(*tuning)), *tuning)).collect();
        ranked.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
        field = ranked.into_iter().take(kept).map(|(_, tuning)| tuning).collect();
    }
    field[0]
}
