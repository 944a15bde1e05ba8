//! The threshold rule that the meta model must beat. It sees all that the model sees.

use super::regret;
use serde::Serialize;
use trimtab_common::remedy::{Action, Squeeze};
use trimtab_sim::trial::Trial;

/// In order: the least CPU share that is resized; the least memory share, if held memory is unknown;
/// the least room over held memory, if it is known; the rise in latency that moves a workload;
/// the least share that is scaled down; the least increase that is scaled up;
/// and the first and the fifth again, for a workload whose latency is over half a second.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Thresholds([f64; 8]);

impl Thresholds {
    pub fn choose(&self, squeeze: &Squeeze) -> Action {
        let [cpu, memory, room, slower, scale_down, scale_up, slow_cpu, slow_scale_down] = self.0;
        let (cpu, scale_down) = if squeeze.latency[0] > 0.5 { (slow_cpu, slow_scale_down) } else { (cpu, scale_down) };
        let least_memory = squeeze.held.map_or(memory, |held| held + room).min(1.0);
        match squeeze {
            Squeeze { latency: [before, now], .. } if *now > before * slower => Action::Migrate,
            _ if squeeze.share() > scale_up => Action::ScaleUp,
            _ if squeeze.cpu_ratio() >= cpu.min(1.0) && squeeze.memory_ratio() >= least_memory => Action::Resize,
            _ if squeeze.replicas > 1 && squeeze.share() >= scale_down => Action::ScaleDown,
            _ => Action::Migrate,
        }
    }

    /// By coordinate descent, over a grid for each threshold.
    pub fn tuned(trials: &[Trial]) -> Self {
        let ranges = [(0.5, 1.0), (0.5, 1.0), (0.0, 0.5), (1.0, 3.0), (0.2, 1.0), (1.0, 3.1), (0.5, 1.0), (0.2, 1.0)];
        let mut best = Self([0.85, 0.85, 0.0, 1.2, 0.6, 1.5, 0.85, 0.6]);
        for (index, (least, most)) in ranges.into_iter().enumerate().cycle().take(3 * ranges.len()) {
            let candidates = (0..=25).map(|step| {
                let mut candidate = best;
                candidate.0[index] = least + (most - least) * f64::from(step) / 25.0;
                (regret(trials, |squeeze| candidate.choose(squeeze)), candidate)
            });
            best = candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(best, |(_, candidate)| candidate);
        }
        best
    }
}
