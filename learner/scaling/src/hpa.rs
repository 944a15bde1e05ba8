//! The rule of Kubernetes' HorizontalPodAutoscaler.

use crate::episode::ReplicaStatus;
use serde::Serialize;
use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tuning {
    pub target: f32,
    pub tolerance: f32,
    /// In steps: for how long a desired count keeps the replicas up, and how often the rule runs.
    pub window: usize,
    pub period: usize,
}

impl Tuning {
    /// In steps of 5 s.
    pub const KUBERNETES: Self = Self { target: 0.8, tolerance: 0.1, window: 60, period: 3 };
}

/// The highest of the desired counts of some last steps.
#[derive(Clone, Debug, Default)]
pub struct Window {
    step: usize,
    /// Falling, each with its step.
    desired_counts: VecDeque<(usize, u32)>,
}

impl From<u32> for Window {
    fn from(desired: u32) -> Self {
        Self { step: 0, desired_counts: [(0, desired)].into() }
    }
}

impl Window {
    pub fn highest(&mut self, desired: u32, steps: usize) -> u32 {
        self.step += 1;
        while self.desired_counts.pop_back_if(|(_, old)| *old <= desired).is_some() {}
        while self.desired_counts.pop_front_if(|(at, _)| self.step - *at >= steps).is_some() {}
        self.desired_counts.push_back((self.step, desired));
        self.desired_counts[0].1
    }
}

/// For one service.
#[derive(Clone, Debug, Default)]
pub struct Hpa {
    step: usize,
    window: Window,
    last: u32,
}

impl Hpa {
    pub fn desired(&mut self, tuning: &Tuning, status: ReplicaStatus) -> u32 {
        let runs = tuning.window.div_ceil(tuning.period);
        self.step += 1;
        if self.step == 1 {
            self.window = status.ordered.into();
        }
        if !(self.step - 1).is_multiple_of(tuning.period) {
            return self.last;
        }
        let ratio = status.utilisation / tuning.target;
        // The small amount keeps a rounding error from adding a replica.
        let scaled = (status.running as f32 * ratio - 1e-4).ceil() as u32;
        self.last =
            self.window.highest(if (ratio - 1.0).abs() <= tuning.tolerance { status.ordered } else { scaled }, runs);
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_goes_up_at_once_ignores_small_errors_and_comes_down_after_its_window() {
        let (mut hpa, mut replicas, tuning) =
            (Hpa::default(), 10, Tuning { window: 3, period: 1, ..Tuning::KUBERNETES });
        let counts = [8.5, 16.0, 4.0, 4.0, 4.0].map(|load| {
            replicas = hpa.desired(
                &tuning,
                ReplicaStatus { running: replicas, ordered: replicas, utilisation: load / replicas as f32 },
            );
            replicas
        });
        assert_eq!(counts, [10, 20, 20, 20, 5]);
    }
}
