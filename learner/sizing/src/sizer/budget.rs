//! A size, and the ration of changes to it.

use std::collections::VecDeque;
use trimtab_common::units::{DAY, Time};

/// The most changes to one size in any 24 hours.
pub const CHANGES_PER_DAY: usize = 24;
/// Changes that are spread over the day and cannot be spent early, so one is never more than three hours away.
const PACED: f64 = 8.0;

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
            let left = DAY.checked_sub(now.since(*at))?;
            Some(f64::from(since) + PACED * left.as_secs() as f64 / DAY.as_secs() as f64)
        });
        CHANGES_PER_DAY as f64 - claimed.fold(PACED, f64::max)
    }

    pub fn set(&mut self, now: Time, size: f64) {
        self.size = Some(size);
        self.changes.truncate(CHANGES_PER_DAY - 1);
        self.changes.push_front(now);
    }
}
