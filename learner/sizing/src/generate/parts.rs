//! The parts of a generated workload. Times are seconds; a level is a logarithm, and a load is a multiple of the base.

use super::{DAY, HOUR, MINUTE};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};
use std::f64::consts::TAU;

/// The least and the most that a drawn setting may be.
type Range = (f64, f64);

pub(super) struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64, stream: u64) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(stream);
        Self(generator)
    }

    pub fn chance(&mut self, chance: f64) -> bool {
        self.share() < chance
    }

    /// Every order of magnitude between the two is as likely.
    pub fn scale(&mut self, least: f64, most: f64) -> f64 {
        least * (most / least).powf(self.share())
    }

    pub fn pick(&mut self, choices: &[f64]) -> f64 {
        choices[self.0.random_range(0..choices.len())]
    }

    fn share(&mut self) -> f64 {
        self.0.random()
    }

    fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    fn wait(&mut self, mean: f64) -> f64 {
        mean * self.0.sample::<f64, _>(Exp1)
    }
}

/// A daily level with its own shape, lower at weekends.
pub(super) struct Cycle {
    /// The height and phase of each harmonic.
    waves: [(f64, f64); 6],
    weekend: f64,
    /// A jump in level at a time of day, such as a shift's start, that fades or ends after a while.
    opening: (f64, f64, f64),
}

impl Cycle {
    pub fn new(height: f64, dice: &mut Dice) -> Self {
        let smoothness = dice.scale(1.0, 2.5);
        let waves = std::array::from_fn(|index| {
            (height * dice.scale(0.4, 1.2) / (index as f64 + 1.0).powf(smoothness), TAU * dice.share())
        });
        let jump = if dice.chance(0.4) { height * dice.scale(0.2, 1.2) } else { 0.0 };
        Self {
            waves,
            weekend: height * dice.share() * 0.6,
            opening: (DAY * dice.share(), dice.scale(HOUR, 12.0 * HOUR), jump),
        }
    }

    pub fn level(&self, at: f64) -> f64 {
        let waves = self
            .waves
            .iter()
            .zip(1..)
            .map(|((height, phase), n)| height * (TAU * f64::from(n) * at / DAY + phase).sin());
        let weekend = ((TAU * (at / DAY - 6.0) / 7.0).cos() * 2.0 - 1.0).max(0.0);
        let (opens, lasts, jump) = self.opening;
        let open = (1.0 - ((at - opens).rem_euclid(DAY) / lasts).powi(3)).max(0.0);
        waves.sum::<f64>() - self.weekend * weekend + jump * open
    }
}

/// A level that swings with a short period of its own, as when work is done in rounds.
pub(super) struct Ripple {
    height: f64,
    period: f64,
    /// Skews the wave towards peaks or troughs.
    overtone: f64,
    /// How much the length of a round varies.
    jitter: f64,
    phase: f64,
}

impl Ripple {
    pub fn new(height: f64, dice: &mut Dice) -> Self {
        let (period, overtone) = (dice.scale(8.0 * MINUTE, 2.5 * HOUR), dice.share() - 0.5);
        Self { height, period, overtone, jitter: dice.scale(0.005, 0.3), phase: dice.share() }
    }

    pub fn next(&mut self, step: f64, dice: &mut Dice) -> f64 {
        let rounds = step / self.period;
        self.phase += rounds + self.jitter * rounds.sqrt() * dice.normal();
        self.height * ((TAU * self.phase).cos() + self.overtone * (2.0 * TAU * self.phase).cos())
    }
}

/// A level that wanders and is drawn back.
pub(super) struct Drift {
    width: f64,
    memory: f64,
    level: f64,
}

impl Drift {
    pub fn new(width: f64, memory: f64) -> Self {
        Self { width, memory, level: 0.0 }
    }

    pub fn next(&mut self, step: f64, dice: &mut Dice) -> f64 {
        let kept = (-step / self.memory).exp();
        self.level = self.level * kept + self.width * (1.0 - kept * kept).sqrt() * dice.normal();
        self.level
    }
}

/// A level that jumps now and then, as after a release.
pub(super) struct Shifts {
    width: f64,
    every: f64,
    level: f64,
}

impl Shifts {
    pub fn new(width: f64, dice: &mut Dice) -> Self {
        Self { width, every: dice.scale(4.0 * HOUR, 5.0 * DAY), level: 0.0 }
    }

    pub fn next(&mut self, step: f64, dice: &mut Dice) -> f64 {
        if dice.chance(step / self.every) {
            self.level = 0.5 * self.level + self.width * dice.normal();
        }
        self.level
    }
}

/// Added load that comes unannounced, often in clusters.
pub(super) struct Episodes {
    every: f64,
    lasts: f64,
    height: f64,
    variety: f64,
    clustering: f64,
    /// The start, end and load of the present or next episode.
    episode: (f64, f64, f64),
}

impl Episodes {
    pub fn new(every: Range, lasts: Range, height: Range, dice: &mut Dice) -> Self {
        Self {
            every: dice.scale(every.0, every.1),
            lasts: dice.scale(lasts.0, lasts.1),
            height: dice.scale(height.0, height.1),
            variety: dice.scale(0.1, 0.8),
            clustering: 0.6 * dice.share(),
            episode: (0.0, 0.0, 0.0),
        }
    }

    /// The mean load over the step that starts at `at`.
    pub fn next(&mut self, at: f64, step: f64, dice: &mut Dice) -> f64 {
        let mut work = 0.0;
        loop {
            let (start, end, load) = self.episode;
            work += load * (end.min(at + step) - start.max(at)).max(0.0);
            if end > at + step {
                return work / step;
            }
            let pause = if dice.chance(self.clustering) { self.lasts + 20.0 * MINUTE } else { self.every };
            let start = end + dice.wait(pause);
            let load = self.height * (self.variety * dice.normal()).exp();
            self.episode = (start, start + self.lasts * (0.8 * dice.normal()).exp(), load);
        }
    }
}

/// Added load that comes by the clock.
pub(super) struct Schedule {
    period: f64,
    lasts: f64,
    height: f64,
    variety: f64,
    /// The start and load of the present or next run.
    run: (f64, f64),
}

impl Schedule {
    pub fn new(height: Range, dice: &mut Dice) -> Self {
        let period = HOUR * dice.pick(&[0.25, 0.5, 1.0, 1.0, 1.0, 2.0, 4.0, 6.0, 12.0, 24.0, 24.0, 24.0]);
        let height = dice.scale(height.0, height.1);
        let lasts = dice.scale(2.0 * MINUTE, (period / 4.0).min(2.0 * HOUR));
        Self { period, lasts, height, variety: dice.scale(0.05, 0.5), run: (period * dice.share(), height) }
    }

    /// The mean load over the step that starts at `at`.
    pub fn next(&mut self, at: f64, step: f64, dice: &mut Dice) -> f64 {
        let mut work = 0.0;
        loop {
            let (start, load) = self.run;
            work += load * ((start + self.lasts).min(at + step) - start.max(at)).max(0.0);
            if start + self.lasts > at + step {
                return work / step;
            }
            self.run = (start + self.period, self.height * (self.variety * dice.normal()).exp());
        }
    }
}

/// Load that grows until a collection or a restart frees it: a sawtooth of minutes, or a leak of days.
pub(super) struct Leak {
    height: f64,
    takes: f64,
    load: f64,
}

impl Leak {
    pub fn new(dice: &mut Dice) -> Self {
        let height = dice.scale(0.05, 0.7);
        Self { height, takes: dice.scale(20.0 * MINUTE, 5.0 * DAY), load: height * dice.share() }
    }

    pub fn next(&mut self, step: f64, dice: &mut Dice) -> f64 {
        self.load += self.height * step / self.takes * (0.5 + dice.share());
        if self.load > self.height {
            self.load = self.height * 0.2 * dice.share();
        }
        self.load
    }
}

/// The level's scatter from sample to sample, which has calm and restless spells and may lean upwards.
pub(super) struct Noise {
    width: f64,
    lean: f64,
    /// The chance of a draw three times as wide.
    wild: f64,
    mood: Drift,
}

impl Noise {
    pub fn new(width: f64, dice: &mut Dice) -> Self {
        let mood = Drift::new(0.6 * dice.share().powi(2), dice.scale(HOUR, DAY));
        Self { width, lean: 0.35 * dice.share().powi(2) - 0.05, wild: dice.scale(0.001, 0.05), mood }
    }

    pub fn next(&mut self, step: f64, dice: &mut Dice) -> f64 {
        let draw = dice.normal();
        let width = if dice.chance(self.wild) { 3.0 * self.width } else { self.width };
        width * self.mood.next(step, dice).exp() * (draw + self.lean * (draw * draw - 1.0))
    }
}
