//! What a quota asks of one workload.

use super::{Action, Harms, WORST};
use serde::{Deserialize, Serialize};

pub const FEATURES: usize = 16;
pub type Features = [f32; FEATURES];
/// The smallest replica and the quickest answer in training. Below them the model would guess, so less counts as this.
const LEAST_MIB: f64 = 15.0;
const LEAST_SECONDS: f64 = 1e-3;

/// Each pair is the value before the quota and under it. Amounts are sums over the replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Squeeze {
    pub replicas: u32,
    /// Cores. An equal pair is no quota, not a cap at the mean.
    pub cpu: [f64; 2],
    /// MiB.
    pub memory: [f64; 2],
    /// Seconds, at first and lately. Zero is unknown.
    pub latency: [f64; 2],
    /// The share of its memory that cannot be reclaimed, if known.
    pub held: Option<f64>,
}

fn ratio([before, after]: [f64; 2]) -> f64 {
    if before > 0.0 { (after / before).clamp(0.02, 8.0) } else { 1.0 }
}

impl Squeeze {
    pub fn cpu_ratio(&self) -> f64 {
        ratio(self.cpu)
    }

    pub fn memory_ratio(&self) -> f64 {
        ratio(self.memory)
    }

    /// The share of its use that the tighter quota leaves, or for an increase, that the wider one gives.
    pub fn share(&self) -> f64 {
        let (cpu, memory) = (self.cpu_ratio(), self.memory_ratio());
        if cpu.min(memory) < 1.0 { cpu.min(memory) } else { cpu.max(memory) }
    }

    /// How many replicas an action leaves, or `None` if it cannot be taken.
    pub fn replicas_after(&self, action: Action) -> Option<u32> {
        let fitting = f64::from(self.replicas) * self.share();
        match action {
            Action::Resize | Action::Migrate => Some(self.replicas),
            Action::ScaleUp => Some(((fitting + 0.05) as u32).max(self.replicas.saturating_add(1))),
            Action::ScaleDown => (self.replicas > 1).then(|| ((fitting + 0.05) as u32).clamp(1, self.replicas - 1)),
        }
    }

    pub fn features(&self) -> Features {
        let replicas = f64::from(self.replicas.max(1));
        let each = |total: f64, least: f64| (total / replicas).max(least).ln();
        let fewer = self.replicas_after(Action::ScaleDown).map_or(1.0, f64::from) / replicas;
        let known = self.latency.iter().all(|seconds| *seconds > 0.0);
        // No quota at all is far from a quota of 99%, so each cut has a flag of its own.
        let cuts_memory = self.memory_ratio() < 1.0;
        let held = self.held.filter(|_| cuts_memory);
        let memory = self.memory[0].max(LEAST_MIB * replicas);
        let left = if memory > self.memory[0] { memory * self.memory_ratio() } else { self.memory[1] };
        let features = [
            replicas.ln().min(4.0),
            f64::from(self.replicas <= 1),
            fewer,
            (self.share() / fewer).ln() * 3.0,
            (each(self.cpu[0], 0.005) + 1.0).min(5.0) / 2.0,
            self.cpu_ratio().ln() * 3.0,
            (each(memory, 1.0) - 5.5).min(7.0) / 1.5,
            (each(left, 1.0) - 5.5).min(7.0) / 1.5,
            self.memory_ratio().ln() * 3.0,
            f64::from(known),
            if known { self.latency[0].clamp(LEAST_SECONDS, 1e3).ln() / 3.0 } else { 0.0 },
            if known { ratio(self.latency).ln() * 3.0 } else { 0.0 },
            f64::from(self.cpu_ratio() < 1.0),
            f64::from(cuts_memory),
            f64::from(held.is_some()),
            held.map_or(0.0, |held| ((self.memory_ratio() - held) * 8.0).clamp(-2.0, 2.0)),
        ];
        features.map(|feature| feature as f32)
    }

    /// The plain rule that stands in for the model: work slows as CPU shrinks, and held memory cannot shrink.
    pub fn harms_by_rule(&self) -> Harms {
        let starved = self.memory_ratio() < self.held.unwrap_or(0.8);
        let resize = if starved { WORST } else { -(self.cpu_ratio().min(1.0).ln() as f32) };
        let scale_down = if self.replicas > 1 { 0.1 - self.share().min(1.0).ln() as f32 } else { WORST };
        Harms([resize, 0.3, if self.share() > 1.0 { 0.05 } else { WORST }, scale_down])
    }
}
