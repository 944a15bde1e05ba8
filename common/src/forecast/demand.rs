//! The agent's forecast of one container's CPU over the next few ticks.

use super::{Basis, Forecaster, Predictor, Recent};

/// Cores added before the logarithm, so that idle noise is not read as huge swings.
const FLOOR: f64 = 0.01;
/// More cores than any node has; keeps the arithmetic finite.
const MOST: f64 = 1e6;
/// The quantile served: the one exceeded a fifth of the time.
const QUANTILE: usize = 1;
/// The forecast is at most the peak of this many ticks, plus the headroom.
const PEAK_TICKS: usize = 12;
const HEADROOM: f32 = 0.05;

pub(super) fn level(cores: f64) -> Option<f32> {
    (0.0..=MOST).contains(&cores).then(|| (cores + FLOOR).ln() as f32)
}

#[derive(Clone, Debug, Default)]
pub struct Demand {
    recent: Recent,
    predictor: Predictor,
    forecast: Option<f64>,
}

impl Demand {
    /// Takes one tick's use. A reading that is negative or not finite is ignored.
    pub fn observe(&mut self, cores: f64, model: Option<&Forecaster>) {
        let Some(level) = level(cores) else { return };
        self.recent.push(level);
        let features = model.map(|_| self.recent.features(None, 1.0));
        let level = self.predictor.step(&self.recent, model.zip(features.as_ref()))[QUANTILE];
        let level = level.min(self.recent.peak(PEAK_TICKS) + HEADROOM);
        self.forecast = Some((f64::from(level).exp() - FLOOR).max(cores));
    }

    /// Cores that the next few ticks will mostly stay under: never less than the last tick used.
    pub fn forecast(&self) -> Option<f64> {
        self.forecast
    }

    pub fn basis(&self) -> Basis {
        self.predictor.basis()
    }
}
