//! Notices when the wall clock is set, as it is soon after a board with no clock of its own boots.

use std::time::Duration;
use trimtab_common::units::{HOUR, MINUTE, Time};

/// Whether the learner must start anew from its database, where the times of samples are read with care.
/// `elapsed` is what the monotonic clock says has passed between the two times.
pub fn has_jumped(before: Time, now: Time, elapsed: Duration) -> bool {
    let expected = before + elapsed;
    // A small step forward is only a gap. One back would stretch every wait that is under way.
    now.since(expected) >= 12 * HOUR || expected.since(now) > MINUTE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weeks_forward_and_an_hour_back_are_jumps() {
        let after =
            |seconds: i64| has_jumped(Time(1_800_000_000), Time(1_800_000_001 + seconds), Duration::from_secs(1));
        let weeks = 28 * 86_400;
        assert_eq!([0, -5, 3600, -3600, weeks, -weeks].map(after), [false, false, false, true, true, true]);
    }
}
