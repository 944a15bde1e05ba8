//! Which faults a seed has, and when they strike.

use rand::{RngExt, SeedableRng, seq::IteratorRandom};
use rand_chacha::ChaCha8Rng;
use std::{ops::Range, time::Duration};
use trimtab_common::units::Time;

/// Of a message, and of the watch.
pub const LONGEST_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Lost,
    /// This also reorders messages.
    Late,
    Doubled,
    Partition,
    BrokerDown,
    AgentCrash,
    /// Of the learner.
    Crash,
    CrashAtChange,
    ApiFailure,
    ApiDelay,
    AnswerLost,
    WatchLag,
    ClockJump,
    Pause,
    /// The learner's disk fills up, or has room again.
    DiskFull,
    /// A standby with an empty database becomes the learner.
    Takeover,
    Rollout,
    /// A pod fails its readiness probe for one step, which counts as harm if it was cut.
    Unready,
}

/// Each with its highest chance at one message, effect or step.
const CHANCES: [(Fault, f64); 18] = [
    (Fault::Lost, 0.3),
    (Fault::Late, 0.4),
    (Fault::Doubled, 0.3),
    (Fault::Partition, 0.08),
    (Fault::BrokerDown, 0.05),
    (Fault::AgentCrash, 0.08),
    (Fault::Crash, 0.004),
    (Fault::CrashAtChange, 0.2),
    (Fault::ApiFailure, 0.4),
    (Fault::ApiDelay, 0.5),
    (Fault::AnswerLost, 0.4),
    (Fault::WatchLag, 0.8),
    (Fault::ClockJump, 0.015),
    (Fault::Pause, 0.03),
    (Fault::DiskFull, 0.03),
    (Fault::Takeover, 0.01),
    (Fault::Rollout, 0.03),
    (Fault::Unready, 0.05),
];

pub struct Injector {
    pub random: ChaCha8Rng,
    chances: Vec<(Fault, f64)>,
}

impl Injector {
    /// Half of the faults are left out of each run, since with all of them at once little else would happen.
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let chances = CHANCES.map(|(fault, most)| (fault, most * random.random_range(-1.0..1.0))).into();
        Self { random, chances }
    }

    pub fn clear(&mut self) {
        self.chances.clear();
    }

    pub fn injects(&mut self, fault: Fault) -> bool {
        self.chances.iter().any(|(kind, chance)| *kind == fault && self.random.random::<f64>() < *chance)
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.random_ratio(1, count)
    }

    pub fn within(&mut self, range: Range<u64>) -> u64 {
        self.random.random_range(range)
    }

    pub fn pick<T>(&mut self, among: impl Iterator<Item = T>) -> Option<T> {
        among.choose(&mut self.random)
    }

    fn delay(&mut self, fault: Fault, most: Duration) -> Duration {
        Duration::from_secs(if self.injects(fault) { self.within(1..most.as_secs() + 1) } else { 0 })
    }

    /// When the copies of a message arrive.
    pub fn arrivals(&mut self, now: Time) -> Vec<Time> {
        let copies = usize::from(!self.injects(Fault::Lost)) + usize::from(self.injects(Fault::Doubled));
        (0..copies).map(|_| now + self.delay(Fault::Late, LONGEST_DELAY)).collect()
    }

    pub fn api_delay(&mut self) -> Duration {
        self.delay(Fault::ApiDelay, LONGEST_DELAY / 3)
    }

    /// Seconds, up to five hours either way.
    pub fn skew(&mut self) -> i64 {
        self.pick([0, 0, 20, -20, 300, -300, 18_000, -18_000].into_iter()).unwrap_or(0)
    }
}
