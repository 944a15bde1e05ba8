//! The request for a manifest. It cannot follow the load, so it covers the busy hours of the last week.

use super::{series::Series, terms::Terms};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use trimtab_common::units::{DAY, HOUR, Resource, Time};

/// Today and the seven days before, so that a weekly peak comes again before it is forgotten.
const DAYS: usize = 8;
/// The share of an ordinary day that a CPU request covers, before its headroom.
const ORDINARY_SHARE: f32 = 0.9;
/// Headroom grows with the square root of use, since a small workload's safety costs a node little. For CPU this is
/// what one core gets, and none gets more.
const CPU_HEADROOM: f64 = 0.12;
const MEMORY_MARGIN: f64 = 1.1;
const MEMORY_HEADROOM: f64 = 0.06;
const GIB: f64 = 1_073_741_824.0;

/// The use that most of a day stayed under, in cores or bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Day {
    /// For [`ORDINARY_SHARE`] of it, and for [`Terms::covered`].
    ordinary: f32,
    busy: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Week {
    resource: Resource,
    /// They are counted from the first sample, and those with none are left out. The last is of the latest 24 hours.
    days: VecDeque<Day>,
    began: Option<Time>,
    /// Of the last review, counted likewise.
    hour: u64,
}

impl Week {
    pub fn new(resource: Resource) -> Self {
        Self { resource, days: VecDeque::new(), began: None, hour: 0 }
    }

    /// At the end of a slot. Once there is a day of history, a look each hour is enough.
    pub fn review(&mut self, at: Time, series: &Series) {
        let hour = at.since(*self.began.get_or_insert(at)).as_secs() / HOUR.as_secs();
        if hour == self.hour && series.observed() >= DAY {
            return;
        }
        if hour / 24 == self.hour / 24 {
            self.days.pop_back();
        } else if self.days.len() == DAYS {
            self.days.pop_front();
        }

        let shares = [ORDINARY_SHARE, Terms::of(self.resource).covered];
        let [ordinary, busy] = shares.map(|share| series.day_percentile(share) as f32);
        self.days.push_back(Day { ordinary, busy });
        self.hour = hour;
    }

    pub fn days(&self) -> usize {
        self.days.len()
    }

    /// What the busiest day stayed under, for the share of it that a request must cover.
    pub fn busy_use(&self) -> f64 {
        self.days.iter().map(|day| f64::from(day.busy)).fold(0.0, f64::max)
    }

    pub fn request(&self) -> f64 {
        let busy = self.busy_use();
        if self.resource == Resource::Memory {
            return MEMORY_MARGIN * busy + MEMORY_HEADROOM * (busy * GIB).sqrt();
        }

        // The busiest day may be an accident, so it is covered but gets no headroom.
        let mut days: Vec<_> = self.days.iter().map(|day| f64::from(day.ordinary)).collect();
        days.sort_by(|a, b| b.total_cmp(a));
        let ordinary = days.get(1).or(days.first()).copied().unwrap_or(0.0);
        busy.max(ordinary + CPU_HEADROOM * ordinary.min(1.0).sqrt())
    }
}
