//! Sizes one resource of one workload, a sample at a time. Backtest, advice and the live learner all use it.
//!
//! ```text
//! samples ─► Series (slots, time of day) ─► Predictor (model or rule) ─► Risk (cheapest size) ─► Request ─┬─► Budget
//!         └────────────────────────────────────────────────────────────────────────────────────► Limit ───┘
//! ```

mod budget;
mod limit;
mod request;
mod risk;
mod season;
pub(crate) mod series;
mod terms;

pub use budget::CHANGES_PER_DAY;
pub use trimtab_common::forecast::{Basis, Fallback};

use budget::Budget;
use limit::Limit;
use request::Request;
use serde::{Deserialize, Serialize};
use series::Series;
use std::time::Duration;
use trimtab_common::{
    forecast::{Forecaster, Predictor},
    units::{Resource, Time},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sizer {
    series: Series,
    predictor: Predictor,
    request: Request,
    limit: Limit,
    budget: Budget,
}

impl Sizer {
    pub fn new(resource: Resource) -> Self {
        Self {
            series: Series::new(resource),
            predictor: Predictor::default(),
            request: Request::new(resource),
            limit: Limit::new(resource),
            budget: Budget::default(),
        }
    }

    /// Takes one sample, in cores or bytes. It is ignored unless it is finite, not negative, and later than the last.
    pub fn observe(&mut self, at: Time, value: f64, model: Option<&Forecaster>) {
        let Some(closed) = self.series.push(at, value) else { return };
        let (before, spare) = ((self.request(), self.limit()), self.budget.spare(at));
        if closed.is_some() {
            let features = model.map(|_| self.series.features());
            let levels = self.predictor.step(self.series.recent(), model.zip(features.as_ref()));
            self.request.take_forecast(&self.series, levels, value, spare);
        } else if self.request().is_some_and(|size| value > size) {
            self.request.take_overrun(&self.series, value, spare);
        }
        self.limit.observe(at, value);
        let request = self.request().unwrap_or(0.0);
        self.limit.review(request, Some(request) != before.0, self.observed(), spare);
        // A request and a limit that change together are one resize.
        if before != (self.request(), self.limit()) {
            self.budget.spend(at);
        }
    }

    /// What to reserve, in cores or bytes; `None` before the first sample.
    pub fn request(&self) -> Option<f64> {
        self.request.size()
    }

    /// What to reserve if the size cannot follow the load, as in a manifest: enough for the last day's busy hours.
    pub fn lasting_request(&self) -> Option<f64> {
        Some(self.request()?.max(1.05 * self.series.day_percentile(self.request.terms().covered)))
    }

    /// The most that it usually uses at these times of day, in cores or bytes.
    pub fn usual_peak(&self, from: Time, length: Duration) -> Option<f64> {
        self.series.usual_peak(from, length)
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
