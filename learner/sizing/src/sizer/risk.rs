//! What a size is expected to cost: the room that it holds, plus a price for the chance of an overrun.
//!
//! A fixed quantile would reserve a rare burst's whole height all day. A price buys safety only where it is cheap.

use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use trimtab_common::forecast::TAILS;

const KNOTS: usize = TAILS.len();
static LOG_TAILS: LazyLock<[f64; KNOTS]> = LazyLock::new(|| TAILS.map(|tail| f64::from(tail).ln()));

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Risk {
    /// Rising. Between two of them, and past the ends, the chance of an overrun falls exponentially.
    quantiles: [f64; KNOTS],
    /// The room that is worth holding to avoid a certain overrun.
    price: f64,
}

impl Risk {
    pub fn new(quantiles: [f64; KNOTS], price: f64) -> Self {
        Self { quantiles, price }
    }

    pub fn cost(&self, size: f64) -> f64 {
        let from = self.quantiles[1..KNOTS - 1].partition_point(|quantile| *quantile <= size);
        let log_chance = LOG_TAILS[from] - (size - self.quantiles[from]) / self.decay(from);
        size + self.price * log_chance.min(0.0).exp()
    }

    /// The size of least cost, from the median up.
    pub fn cheapest(&self) -> f64 {
        let best_from = |from: usize| {
            let decay = self.decay(from);
            // The cost is level where the chance has fallen to decay / price.
            let last = if from == KNOTS - 2 { 0.0 } else { f64::from(TAILS[from + 1]) };
            let chance = (decay / self.price).clamp(last, f64::from(TAILS[from]));
            let size = self.quantiles[from] + decay * (LOG_TAILS[from] - chance.ln());
            (size, size + self.price * chance)
        };
        (1..KNOTS - 1).map(best_from).fold(best_from(0), |best, next| if next.1 < best.1 { next } else { best }).0
    }

    /// The added room that divides the chance of an overrun by e, above quantile `from`.
    fn decay(&self, from: usize) -> f64 {
        let width = self.quantiles[from + 1] - self.quantiles[from];
        (width / (LOG_TAILS[from] - LOG_TAILS[from + 1])).max(self.price * 1e-9)
    }
}
