//! When to move a request, and where to. Each slot at the wrong size adds regret, and enough regret buys a change.

use super::{budget, risk::Risk, series::Series, terms::Terms};
use serde::{Deserialize, Serialize};
use trimtab_common::{forecast::Quantiles, units::Resource};

/// Whatever a forecast says, a request is at most this many times the last day's peak.
const CEILING: f64 = 1.3;
/// A request that is overrun between forecasts goes to this many times the sample.
const CATCH_UP: f64 = 1.14;
/// Slots over which the regret of a request that is too large is remembered.
const CUT_PATIENCE: f64 = 12.0;
/// A smaller cut is not worth a resize.
const LEAST_CUT: f64 = 0.02;
/// More raises in a row than a morning brings show lasting growth. Each then goes this share further ahead.
const USUAL_STREAK: f64 = 8.0;
const STRIDE: f64 = 0.06;
/// How far the day's peak, beside usual use, counts towards a workload's size when an overrun is priced.
const PEAK_WEIGHT: f64 = 0.09;
/// How the price falls with samples finer than a slot: an overrun is then met before the slot ends.
const FINE_DISCOUNT: f64 = 0.7;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Request {
    resource: Resource,
    size: Option<f64>,
    risk: Option<Risk>,
    /// Towards a cut and towards a raise, in slots of usual use.
    regret: [f64; 2],
    /// Grows with each raise, halves with each cut, and fades over a day.
    streak: f64,
    /// The use that the last raise answered.
    raised_for: f64,
}

impl Request {
    pub fn new(resource: Resource) -> Self {
        Self { resource, size: None, risk: None, regret: [0.0; 2], streak: 0.0, raised_for: 0.0 }
    }

    pub fn resource(&self) -> Resource {
        self.resource
    }

    pub fn terms(&self) -> &'static Terms {
        Terms::of(self.resource)
    }

    pub fn size(&self) -> Option<f64> {
        self.size
    }

    /// At the end of a slot. `spare` is how many changes the budget has left.
    pub fn take_forecast(&mut self, series: &Series, levels: Quantiles, value: f64, spare: f64) {
        let Terms { price, large, pad, .. } = *self.terms();
        let scale = series.usual() + PEAK_WEIGHT * (series.day_peak() - series.usual()).max(0.0) + pad;
        let price = price * scale.max((scale * large).sqrt()) * series.fineness().powf(FINE_DISCOUNT);
        self.risk = Some(Risk::new(levels.map(|level| self.padded(series.amount(level))), price));
        self.streak *= 1.0 - 1.0 / 288.0;
        // One high slot may be a spike that is already over.
        let lasting = series.amount(series.recent().average(3).min(series.recent().last()));
        self.review(series, value, lasting, spare);
    }

    /// For a sample within a slot that is above the request.
    pub fn take_overrun(&mut self, series: &Series, value: f64, spare: f64) {
        self.review(series, value, value * CATCH_UP, spare);
    }

    fn padded(&self, amount: f64) -> f64 {
        amount * (1.0 + self.terms().margin) + self.terms().pad
    }

    fn review(&mut self, series: &Series, value: f64, least: f64, spare: f64) {
        let Some(risk) = &self.risk else { return };
        let (terms, least) = (self.terms(), self.padded(least));
        let wanted = risk.cheapest().min(series.day_peak().max(value) * CEILING + 5.0 * terms.pad).max(least);
        let Some(size) = self.size else { return self.set(wanted.max(self.padded(value * CATCH_UP))) };

        let usual = series.usual().max(wanted.min(size)) + 5.0 * terms.pad;
        let missed = (risk.cost(size) - risk.cost(wanted)).max(0.0) / usual;
        let scarcity = budget::scarcity(spare);
        let cost = terms.change_cost * scarcity;
        if wanted < size {
            self.regret = [self.regret[0] * (1.0 - 1.0 / CUT_PATIENCE) + missed.min(terms.lull), 0.0];
            // The first slots last seconds. Once a raise has shown that use varies, a cut must not follow their noise.
            let recent_peak = series.full_slot_peak().filter(|_| self.streak > 0.0);
            let wanted = recent_peak.map_or(wanted, |peak| wanted.max(self.padded(peak)));
            let growing = self.stride() > 0.0 && least > self.raised_for * (1.0 + LEAST_CUT);
            // A cut leaves a change over, to take it back with.
            if spare >= 2.0 && self.regret[0] > cost && wanted < size * (1.0 - LEAST_CUT) && !growing {
                self.streak /= 2.0;
                self.set(wanted);
            }
        } else {
            self.regret = [0.0, self.regret[1] * (1.0 - 1.0 / terms.patience) + missed];
            if spare >= 1.0 && (self.regret[1] > cost || least > size * (1.0 + terms.shortfall)) {
                (self.streak, self.raised_for) = (self.streak + 1.0, least);
                self.set(wanted * (1.0 + terms.ahead * scarcity.sqrt() + self.stride()));
            }
        }
    }

    fn stride(&self) -> f64 {
        (STRIDE * (self.streak - USUAL_STREAK)).clamp(0.0, 0.5)
    }

    fn set(&mut self, size: f64) {
        (self.size, self.regret) = (Some(size), [0.0; 2]);
    }
}
