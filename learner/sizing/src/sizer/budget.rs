//! A size, and the ration of changes to it.

use std::collections::VecDeque;
use trimtab_common::units::{DAY, Time};

/// The most changes to one size in any 24 hours.
pub const CHANGES_PER_DAY: usize = 24;
/// Changes that are spread over the day and cannot be spent early, so one is never more than three hours away.
const PACED: f64 = 8.0;
const TAU0: f64 = 2.0;
const A0: f64 = 0.3;
const XTRA: f64 = 0.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Budget {
    size: Option<f64>,
    /// Newest first.
    changes: VecDeque<Time>,
}

impl Budget {
    pub fn size(&self) -> Option<f64> {
        self.size
    }

    /// How many changes could be made at once, leaving every 24 hours that hold them their paced share.
    pub fn spare(&self, now: Time) -> f64 {
        let claimed = self.changes.iter().zip(1..).map_while(|(at, since)| {
            let left = DAY.as_secs().checked_sub(now.since(*at).as_secs())?;
            Some(f64::from(since) + left as f64 * (PACED / DAY.as_secs() as f64))
        });
        XTRA + CHANGES_PER_DAY as f64 - claimed.fold(PACED, f64::max)
    }

    pub fn wait(&self, now: Time) -> f64 {
        let waits = self.changes.iter().zip(1..).map_while(|(at, since)| {
            let left = DAY.as_secs().checked_sub(now.since(*at).as_secs())?;
            Some((left as f64 / 3600.0 + TAU0) / (24.0 - f64::from(since) + A0))
        });
        waits.fold((24.0 + TAU0) / (24.0 + A0), f64::max)
    }

    pub fn set(&mut self, now: Time, size: f64) {
        self.size = Some(size);
        self.changes.truncate(CHANGES_PER_DAY - 1);
        self.changes.push_front(now);
    }
}
