//! Made-up request traffic, from smooth to spiky, so that a model trained on it has met many kinds.

use crate::load::normal;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::Poisson;
use std::f32::consts::TAU;

fn between(random: &mut ChaCha8Rng, least: f32, most: f32) -> f32 {
    least * (most / least).powf(random.random())
}

fn sometimes(random: &mut ChaCha8Rng, chance: f64, least: f32, most: f32) -> f32 {
    if random.random_bool(chance) { between(random, least, most) } else { 0.0 }
}

/// Strays from zero by about `height`, and forgets in about `memory` steps.
struct Drift {
    height: f32,
    memory: f32,
    now: f32,
}

impl Drift {
    fn new(height: f32, memory: f32, random: &mut ChaCha8Rng) -> Self {
        Self { height, memory, now: normal(random) }
    }

    fn next(&mut self, random: &mut ChaCha8Rng) -> f32 {
        let kept = (-self.memory.recip()).exp();
        self.now = kept * self.now + (1.0 - kept * kept).sqrt() * normal(random);
        self.height * self.now
    }
}

/// Shares of a peak, at most 1.
pub fn traffic(steps: usize, random: &mut ChaCha8Rng) -> Vec<f32> {
    let requests = between(random, 2.0, 3000.0);
    let (period, height, phase) =
        (between(random, 200.0, 4000.0), sometimes(random, 0.7, 0.1, 0.9), random.random_range(0.0..TAU));
    let mut slow = Drift::new(between(random, 0.02, 0.5), between(random, 40.0, 600.0), random);
    let mut fast = Drift::new(sometimes(random, 0.7, 0.02, 0.35), between(random, 0.3, 10.0), random);
    let (shift_chance, shift_height) = (sometimes(random, 0.4, 0.001, 0.03), between(random, 0.05, 0.6));
    let (burst_chance, burst_fade) = (sometimes(random, 0.3, 0.001, 0.01), random.random_range(0.5..0.97));
    let (mut shift, mut burst) = (0.0, 0.0);
    let counts = (0..steps).map(|step| {
        if random.random::<f32>() < shift_chance {
            shift = shift_height * normal(random);
        }
        burst = burst * burst_fade + sometimes(random, burst_chance.into(), 0.2, 2.0);
        let cycle = height * (TAU * step as f32 / period + phase).sin();
        let rate = requests * (cycle + slow.next(random) + fast.next(random) + shift).exp() * (1.0 + burst);
        Poisson::new(rate).map_or(0.0, |arrivals| random.sample(arrivals))
    });
    let counts: Vec<f32> = counts.collect();
    let peak = counts.iter().copied().fold(1.0, f32::max) * between(random, 1.0, 3.0);
    counts.into_iter().map(|count| count / peak).collect()
}
