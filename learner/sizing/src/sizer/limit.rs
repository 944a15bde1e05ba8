//! The limit kills, so it rests on no forecast: it is the peak of two weeks, with headroom.

use super::terms::Terms;
use crate::peaks::Peaks;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_common::units::{DAY, HOUR, Resource, Time};

const OVER_PEAK: f64 = 1.15;
/// Shares of the square-root headroom: one that stays, and one that fades as the days show what peaks there are.
const LASTING: f64 = 0.05;
const WHILE_YOUNG: f64 = 0.85;
/// Within this band around the limit, what is wanted is not worth a change of its own.
const BAND: (f64, f64) = (0.92, 1.08);
/// Short of danger, the limit spends a change only while the request has this many left.
const PLENTY: f64 = 12.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Limit {
    resource: Resource,
    size: Option<f64>,
    peaks: Peaks,
    peak: f64,
}

impl Limit {
    pub fn new(resource: Resource) -> Self {
        Self { resource, size: None, peaks: Peaks::new(14 * DAY), peak: 0.0 }
    }

    pub fn size(&self) -> Option<f64> {
        self.size
    }

    pub fn peak(&self) -> f64 {
        self.peak
    }

    pub fn observe(&mut self, at: Time, value: f64) {
        self.peak = self.peaks.push(at.floor_to(HOUR), value);
    }

    /// `spare` is how many changes the budget has left. If the request has `moved`, the limit goes along for free.
    pub fn review(&mut self, request: f64, moved: bool, observed: Duration, spare: f64) {
        let share = LASTING + WHILE_YOUNG / (1.0 + observed.div_duration_f64(DAY).powi(2));
        let wanted = (self.peak * OVER_PEAK + share * (self.peak * Terms::of(self.resource).headroom).sqrt())
            .max(request * OVER_PEAK);
        let moves = |size: f64| {
            let (in_danger, off) = (size < self.peak * 1.05, !(size * BAND.0..size * BAND.1).contains(&wanted));
            (moved && (off || wanted > size)) || (in_danger && spare >= 1.0) || (off && spare >= PLENTY)
        };
        if self.size.is_none_or(moves) {
            self.size = Some(wanted);
        }
    }
}
