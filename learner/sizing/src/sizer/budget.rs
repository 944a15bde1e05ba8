//! The ration of changes to one resource of one workload.

use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use trimtab_common::units::{DAY, Time};

/// The most changes in any 24 hours.
pub const CHANGES_PER_DAY: usize = 24;
/// Changes that are spread over the day and cannot be spent early, so one is never more than four hours away.
const PACED: f64 = 6.0;

/// When the last changes were, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Budget(VecDeque<Time>);

impl Budget {
    /// How many changes could be made at once, leaving every 24 hours that hold them their paced share.
    pub fn spare(&self, now: Time) -> f64 {
        let claimed = self.0.iter().zip(1..).map_while(|(at, since)| {
            let left = DAY.as_secs().checked_sub(now.since(*at).as_secs())?;
            Some(f64::from(since) + left as f64 * (PACED / DAY.as_secs() as f64))
        });
        CHANGES_PER_DAY as f64 - claimed.fold(PACED, f64::max)
    }

    pub fn spend(&mut self, now: Time) {
        self.0.truncate(CHANGES_PER_DAY - 1);
        self.0.push_front(now);
    }
}

/// How many times dearer a change is than with the budget whole. An empty budget leaves a size stuck, which costs most.
pub(super) fn scarcity(spare: f64) -> f64 {
    ((CHANGES_PER_DAY as f64 - PACED) / spare.max(1.0)).powf(1.7)
}
