//! How much room a strategy wasted, how often it fell short, and how often it changed its mind.

use super::usable;
use crate::trace::{Column, Trace};
use serde::Serialize;
use std::time::Duration;
use trimtab_common::units::DAY;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Score {
    /// The share of the reserved room that went unused.
    pub slack: f64,
    /// The share of samples above their size.
    pub overrun_samples: f64,
    /// The share of workload-days with such a sample.
    pub overrun_days: f64,
    /// New sizes per workload and day.
    pub changes_per_day: f64,
}

/// Sums over any number of workloads. The first quarter of a trace is for learning and is not scored.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    used: f64,
    reserved: f64,
    samples: u64,
    overruns: u64,
    days: u64,
    overrun_days: u64,
    changes: u64,
    span: Duration,
}

impl Tally {
    /// Adds one workload, with the sizes that [`super::decide`] gave for it.
    pub fn add(&mut self, trace: &Trace, column: &Column, sizes: &[Option<f64>]) {
        let first = trace.times.len() / 4;
        let Some(&start) = trace.times.get(first) else { return };
        let (mut last_day, mut last_overrun_day) = (None, None);
        let mut scored = None;
        let mut previous = first.checked_sub(1).and_then(|row| *sizes.get(row)?);
        for ((&at, value), &size) in trace.times.iter().zip(column.values.iter()).zip(sizes).skip(first) {
            let Some((value, size)) = usable(value).zip(size) else { continue };
            let day = at.since(start).as_secs() / DAY.as_secs();
            self.used += value.min(size);
            self.reserved += size;
            self.samples += 1;
            self.days += u64::from(last_day.replace(day) != Some(day));
            if value > size {
                self.overruns += 1;
                self.overrun_days += u64::from(last_overrun_day.replace(day) != Some(day));
            }
            self.changes += u64::from(previous.replace(size).is_some_and(|previous| previous != size));
            scored.get_or_insert((at, at)).1 = at;
        }
        if let Some((from, to)) = scored {
            self.span = self.span.saturating_add(to.since(from));
        }
    }

    /// `None` if no sample was scored.
    pub fn score(&self) -> Option<Score> {
        let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        (self.samples > 0).then(|| Score {
            slack: share(self.reserved - self.used, self.reserved),
            overrun_samples: share(self.overruns as f64, self.samples as f64),
            overrun_days: share(self.overrun_days as f64, self.days as f64),
            changes_per_day: share(self.changes as f64, self.span.div_duration_f64(DAY)),
        })
    }
}
