//! Gathers samples of any spacing into slots, and keeps what the forecaster needs to know of them.

use super::season::Season;
use crate::peaks::Peaks;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_common::{
    forecast::{Features, Recent},
    units::{DAY, HOUR, Resource, Time},
};

pub(crate) const SLOT: Duration = Duration::from_secs(300);
/// Until there are this many full slots, every sample is a slot of its own kind: shorter, so that sizes come early.
const FIRST_SLOTS: u32 = 12;
/// More cores or bytes than any machine has; keeps the arithmetic finite.
const MOST: f64 = 1e18;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Series {
    /// Added before the logarithm, so that idle noise is not read as huge swings.
    floor: f64,
    last: Option<Time>,
    /// The usual time between samples.
    step: Option<Duration>,
    observed: Duration,
    closed_at: Time,
    /// While slots are still short: the peak of as many as a full one would cover.
    short_peaks: Peaks,
    full_slot_peak: Option<f64>,
    open_peak: f64,
    recent: Recent,
    season: Season,
    day_peaks: Peaks,
    day_peak: f64,
    usual: f64,
}

impl Series {
    pub fn new(resource: Resource) -> Self {
        Self {
            floor: match resource {
                Resource::Cpu => 0.01,
                Resource::Memory => 1_048_576.0,
            },
            last: None,
            step: None,
            observed: Duration::ZERO,
            closed_at: Time::default(),
            short_peaks: Peaks::new(SLOT),
            full_slot_peak: None,
            open_peak: 0.0,
            recent: Recent::default(),
            season: Season::new(),
            day_peaks: Peaks::new(DAY),
            day_peak: 0.0,
            usual: 0.0,
        }
    }

    /// `None` if the sample is unusable; otherwise the peak of the slot that it closes, if it closes one.
    pub fn push(&mut self, at: Time, value: f64) -> Option<Option<f64>> {
        if !(0.0..=MOST).contains(&value) || self.last.is_some_and(|last| at <= last) {
            return None;
        }
        let first = self.last.is_none();
        if let Some(last) = self.last.replace(at) {
            self.cover(at.since(last));
        }
        self.open_peak = self.open_peak.max(value);
        let slot = |time: Time| time.0.div_euclid(SLOT.as_secs() as i64);
        let new_bin = first || slot(at) != slot(self.closed_at);
        if !new_bin && at.since(self.closed_at) < self.observed / FIRST_SLOTS {
            return Some(None);
        }
        let peak = std::mem::take(&mut self.open_peak);
        let level = self.level(peak);
        if new_bin {
            let surge = if first { 0.0 } else { level - self.recent.average(12) };
            self.season.push(at, self.slot_length(), level, surge);
        }
        self.recent.push(level);
        self.day_peak = self.day_peaks.push(at, peak);
        self.usual += (peak - self.usual) / f64::from(self.recent.count()).min(DAY.div_duration_f64(SLOT));
        self.full_slot_peak = (at.since(self.closed_at) < SLOT).then(|| self.short_peaks.push(at, peak));
        self.closed_at = at;
        Some(Some(peak))
    }

    /// A wait of over three usual steps is a gap, and counts as one step.
    fn cover(&mut self, wait: Duration) {
        let step = self.step.unwrap_or(wait.min(HOUR));
        self.observed += if wait > 3 * step { step } else { wait };
        self.step = Some(wait.min(2 * step).min(HOUR));
    }

    fn slot_length(&self) -> Duration {
        self.step.unwrap_or(SLOT).max(SLOT)
    }

    pub fn stretch(&self) -> f32 {
        self.slot_length().div_duration_f32(SLOT)
    }

    /// The share of a slot that one sample covers, from a fifth to all.
    pub fn fineness(&self) -> f64 {
        self.step.unwrap_or(SLOT).div_duration_f64(SLOT).clamp(0.2, 1.0)
    }

    /// `None` once the slots have their full length.
    pub fn full_slot_peak(&self) -> Option<f64> {
        self.full_slot_peak
    }

    pub fn features(&self) -> Features {
        let daily = self.season.daily(self.closed_at, self.slot_length(), self.level(self.day_peak));
        self.recent.features(daily.as_ref(), self.stretch())
    }

    pub fn recent(&self) -> &Recent {
        &self.recent
    }

    /// The mean of about a day's slots.
    pub fn usual(&self) -> f64 {
        self.usual
    }

    pub fn day_percentile(&self, share: f32) -> f64 {
        self.season.percentile(share).map_or(0.0, |level| self.amount(level))
    }

    pub fn usual_peak(&self, from: Time, length: Duration) -> Option<f64> {
        self.season.peak(from, length).map(|level| self.amount(level))
    }

    pub fn day_peak(&self) -> f64 {
        self.day_peak
    }

    pub fn observed(&self) -> Duration {
        self.observed
    }

    fn level(&self, amount: f64) -> f32 {
        (amount + self.floor).ln() as f32
    }

    /// The cores or bytes that `level` stands for.
    pub fn amount(&self, level: f32) -> f64 {
        (f64::from(level.exp()) - self.floor).clamp(0.0, MOST)
    }
}
