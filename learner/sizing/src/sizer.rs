//! Sizes one resource of one workload, a sample at a time. Backtest, advice and the live learner all use it.
//!
//! ```text
//! samples ─► Series (slots, time of day) ─► Predictor (model or rule) ─► Risk (cheapest size) ─► bounds ─► Budget
//! ```

mod budget;
mod risk;
mod season;
pub(crate) mod series;

pub use budget::CHANGES_PER_DAY;
pub use trimtab_common::forecast::{Basis, Fallback};

use crate::peaks::Peaks;
use budget::Budget;
use risk::Risk;
use series::Series;
use std::time::Duration;
use trimtab_common::{
    forecast::{Forecaster, Predictor},
    units::{DAY, Resource, Time},
};

const MIB: f64 = 1_048_576.0;

const CPU_PRICE: f64 = 4.2;
const MEM_PRICE: f64 = 15.0;
const CPU_EXP: f64 = 0.4;
const MEM_EXP: f64 = 0.8;
const CPU_MARGIN: f64 = 0.002;
const MEM_MARGIN: f64 = 0.01;
const CPU_PAD: f64 = 0.001;
const GAIN: f64 = 0.043;
const GAIN_SCARCE: f64 = 1.84;
const CUT_KEEP: f64 = 0.9;
const CUT_CAP: f64 = 0.2;
const CROSS_KEEP: f64 = 0.0;
const RAISE_KEEP: f64 = 0.73;
const SMOOTH_UP: f64 = 0.4;
const SMOOTH_DOWN: f64 = 0.4;
const GAIN_SHIFT: f64 = 1.45;
const CUT_SMOOTH: f64 = 0.75;
const CUT_SHY: f64 = 0.0;
const FORCE: f64 = 1.2;
const RAISE_MORE: f64 = 0.0;
const CUT_NOW: f64 = 0.0;
const BOOST: f64 = 1.06;
const RAISE_OVER: f64 = 0.01;

const RAISE_GAIN: f64 = 0.75;
const CUT_RESERVE: f64 = 1.0;
const CEILING: f64 = 1.2;
const USUAL_SLOTS: f64 = 288.0;
const NOW_SHARE: f64 = 0.0;
const LIMIT_PEAK: f64 = 1.3;
const LIMIT_MEAN: f64 = 1.6;
const LIMIT_YOUNG: f64 = 0.0;
const FLOOR_SLOTS: f64 = 3.0;

#[derive(Clone, Debug)]
pub struct Sizer {
    resource: Resource,
    series: Series,
    predictor: Predictor,
    risk: Option<Risk>,
    usual: f64,
    regret: [f64; 2],
    smooth: f64,
    long_peaks: Peaks,
    request: Budget,
    limit: Budget,
}

impl Sizer {
    pub fn new(resource: Resource) -> Self {
        Self {
            resource,
            series: Series::new(resource),
            predictor: Predictor::default(),
            risk: None,
            usual: 0.0,
            regret: [0.0; 2],
            smooth: 0.0,
            long_peaks: Peaks::new(14 * DAY),
            request: Budget::default(),
            limit: Budget::default(),
        }
    }

    /// Takes one sample, in cores or bytes. It is ignored unless it is finite, not negative, and later than the last.
    pub fn observe(&mut self, at: Time, value: f64, model: Option<&Forecaster>) {
        let Some(closed) = self.series.push(at, value) else { return };
        let (price, exp, unit, margin, pad) = match self.resource {
            Resource::Cpu => (CPU_PRICE, CPU_EXP, 0.4, CPU_MARGIN, CPU_PAD),
            Resource::Memory => (MEM_PRICE, MEM_EXP, 512.0 * MIB, MEM_MARGIN, 0.06 * MIB),
        };
        if let Some(peak) = closed {
            let recent = self.series.recent();
            self.usual += (peak - self.usual) / f64::from(recent.count()).min(USUAL_SLOTS);
            let features = model.map(|_| self.series.features());
            let levels = self.predictor.step(recent, model.zip(features.as_ref()));
            let quantiles = levels.map(|level| self.series.amount(level) * (1.0 + margin) + pad);
            let scale = self.usual + NOW_SHARE * (peak - self.usual) + pad;
            self.risk = Some(Risk::new(quantiles, price * unit * (scale / unit).powf(exp)));
        } else if self.request.size().is_some_and(|size| value <= size) {
            return;
        }
        let Some(risk) = &self.risk else { return };
        let recent = self.series.recent();
        let least = self.series.amount(recent.average(FLOOR_SLOTS as usize).min(recent.last()));
        let least = if closed.is_some() { least } else { value * 1.05 } * (1.0 + margin) + pad;
        let most = self.series.day_peak().max(value) * CEILING + 5.0 * pad;
        let wanted = risk.cheapest().min(most).max(least);
        match self.request.size() {
            None => self.request.set(at, (value * 1.1 + pad).max(wanted)),
            Some(size) => {
                let gain = (risk.cost(size) - risk.cost(wanted)) / (self.usual.max(wanted.min(size)) + 5.0 * pad);
                let gain = gain.max(0.0);
                if wanted < size {
                    self.regret = [self.regret[0] * CUT_KEEP + gain.min(CUT_CAP), 0.0];
                } else {
                    self.regret = [self.regret[0] * CROSS_KEEP, self.regret[1] * RAISE_KEEP + gain];
                }
                self.smooth = if wanted > self.smooth {
                    self.smooth + (wanted - self.smooth) * SMOOTH_UP
                } else {
                    self.smooth + (wanted - self.smooth) * SMOOTH_DOWN
                };
                let spare = self.request.spare(at);
                let wait = self.request.wait(at);
                let needed = GAIN * wait.powf(GAIN_SCARCE) * (1.0 + GAIN_SHIFT / (spare + 0.5).powi(2));
                if wanted < size {
                    let to = wanted + (self.smooth - wanted).max(0.0) * CUT_SMOOTH;
                    let to = to + (size - to) * CUT_SHY;
                    if spare >= 1.0 + CUT_RESERVE && self.regret[0] + CUT_NOW * gain > needed && to < size * 0.98 {
                        self.request.set(at, to);
                        self.regret = [0.0; 2];
                    }
                } else if spare >= 1.0 && (self.regret[1] > needed * RAISE_GAIN || size * FORCE < least) {
                    let boost = if spare < 2.0 && value > size { BOOST } else { 1.0 };
                    self.request.set(
                        at,
                        (wanted + RAISE_MORE * (wanted - size).min(0.1 * size)) * boost * (1.0 + RAISE_OVER * wait),
                    );
                    self.regret = [0.0; 2];
                }
            }
        }
        let peak = self.long_peaks.push(Time(at.0 - at.0.rem_euclid(3600)), closed.unwrap_or(value));
        let young = 1.0 + LIMIT_YOUNG / (1.0 + self.observed().as_secs_f64() / 86400.0);
        let wanted = (peak * LIMIT_PEAK).max(self.usual * LIMIT_MEAN) * young + 50.0 * pad;
        let wanted = wanted.max(self.request.size().unwrap_or(0.0));
        if self.limit.size().is_none_or(|size| wanted > size * 1.03 || wanted < size * 0.9)
            && self.limit.spare(at) >= 1.0
        {
            self.limit.set(at, wanted);
        }
    }

    /// What to reserve, in cores or bytes; `None` before the first sample.
    pub fn request(&self) -> Option<f64> {
        self.request.size()
    }

    /// What to allow at most, in cores or bytes; `None` before the first sample.
    pub fn limit(&self) -> Option<f64> {
        self.limit.size()
    }

    /// The time that the samples cover, gaps excluded.
    pub fn observed(&self) -> Duration {
        self.series.observed()
    }

    pub fn basis(&self) -> Basis {
        self.predictor.basis()
    }
}
