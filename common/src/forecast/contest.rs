//! Scores two forecasters on the same container. Neither forecast is acted on.

use super::{Forecaster, Frame, HORIZON, Quantiles, Recent, demand::level, loss};

/// What an absurd answer costs, or one that is not a number.
const WORST_LOSS: f32 = 100.0;

#[derive(Clone, Debug, Default)]
pub struct Contest {
    recent: Recent,
    /// The forecasts that are being scored, and for how many more slots.
    open: Option<(Frame, [Quantiles; 2], usize)>,
}

impl Contest {
    /// Takes one tick's use, and returns each model's loss on it.
    pub fn observe(&mut self, cores: f64, models: [&Forecaster; 2]) -> Option<[f32; 2]> {
        let level = level(cores)?;
        self.recent.push(level);
        let losses = self.open.as_mut().map(|(frame, forecasts, left)| {
            *left -= 1;
            forecasts.map(|forecast| loss(&forecast, frame.encode(level)).min(WORST_LOSS))
        });
        if self.open.is_none_or(|(.., left)| left == 0) {
            let features = self.recent.features(None, 1.0);
            self.open = Some((self.recent.frame(), models.map(|model| model.predict(&features)), HORIZON));
        }
        losses
    }
}
