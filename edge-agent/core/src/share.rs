//! Weighted max-min sharing of CPU, in cores.

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub demand: f64,
    /// Infinite for a container that may not be throttled.
    pub floor: f64,
    pub weight: f64,
}

impl Claim {
    /// Everyone gets the same level, even the idle, so a container that wakes has its fair share at once.
    pub fn cap(&self, level: f64) -> f64 {
        self.floor.max(level * self.weight)
    }
}

/// The level at which the claims are expected to use `total` together, or `None` if they want no more than that.
pub fn level(claims: &[Claim], total: f64) -> Option<f64> {
    let expected = |level: f64| claims.iter().map(|claim| claim.demand.min(claim.cap(level))).sum::<f64>();
    if expected(f64::INFINITY) <= total {
        return None;
    }
    let (mut low, mut high) = (0.0, total / claims.iter().map(|claim| claim.weight).fold(1.0, f64::min));
    for _ in 0..24 {
        let middle = (low + high) / 2.0;
        *(if expected(middle) > total { &mut high } else { &mut low }) = middle;
    }
    Some(low)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn all_that_is_wanted_is_handed_out_up_to_the_total_unless_floors_need_more(
            claims in prop::collection::vec((0.0..2.0, 0.05..0.5, 0.25..4.0), 1..30),
            total in 0.1..8.0f64,
        ) {
            let claims: Vec<_> = claims.into_iter().map(|(demand, floor, weight)| Claim { demand, floor, weight }).collect();
            let at = |level: f64| claims.iter().map(|claim| claim.demand.min(claim.cap(level))).sum::<f64>();
            let wanted: f64 = claims.iter().map(|claim| claim.demand).sum();
            let used = level(&claims, total).map_or(wanted, at);
            prop_assert!((used - wanted.min(total).max(at(0.0))).abs() < 1e-3);
        }
    }
}
