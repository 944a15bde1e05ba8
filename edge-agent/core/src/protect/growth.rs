//! The most that a container held some seconds, a minute and half an hour ago.
//!
//! Growth is measured from peaks, so that the rise and fall of garbage collection is none.

use std::time::Duration;
use trimtab_common::units::{Bytes, MINUTE};

const PERIODS: [Duration; 3] = [Duration::from_secs(5), MINUTE, Duration::from_secs(30 * MINUTE.as_secs())];

#[derive(Clone, Copy, Debug)]
struct Peaks {
    open_since: Duration,
    open: Bytes,
    last: Bytes,
    before_last: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct Growth(Option<[Peaks; PERIODS.len()]>);

impl Growth {
    pub fn observe(&mut self, now: Duration, held: Bytes) {
        let fresh = Peaks { open_since: now, open: held, last: held, before_last: held };
        for (peaks, period) in self.0.get_or_insert([fresh; PERIODS.len()]).iter_mut().zip(PERIODS) {
            if now.saturating_sub(peaks.open_since) >= period {
                *peaks = Peaks { last: peaks.open, before_last: peaks.last, ..fresh };
            }
            peaks.open = peaks.open.max(held);
        }
    }

    /// For each period, the peak of one that ended at least that long ago. Until then, the first reading.
    pub fn earlier(&self) -> [Bytes; PERIODS.len()] {
        self.0.map(|all| all.map(|peaks| peaks.before_last)).unwrap_or_default()
    }
}
