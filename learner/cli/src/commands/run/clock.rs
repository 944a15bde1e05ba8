//! Notices when the wall clock is set, as it is soon after a board with no clock of its own boots.

use std::time::Duration;
use trimtab_common::units::{DAY, MINUTE, Time};

/// By how many whole days to move history, if the clock has jumped so far that the learner must start anew.
/// `elapsed` is what the monotonic clock says has passed between the two times.
pub fn jump(before: Time, now: Time, elapsed: Duration) -> Option<i64> {
    let expected = before + elapsed;
    let days = ((now.0 - expected.0) as f64 / DAY.as_secs_f64()).round() as i64;
    // A small step forward is only a gap. One back would stretch every wait that is under way.
    (days != 0 || expected.since(now) > MINUTE).then_some(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weeks_move_history_and_a_step_back_only_restarts() {
        let after = |seconds: i64| jump(Time(1_800_000_000), Time(1_800_000_001 + seconds), Duration::from_secs(1));
        let weeks = 28 * 86_400;
        assert_eq!(
            [0, -5, 3600, -3600, weeks + 9, -weeks].map(after),
            [None, None, None, Some(0), Some(28), Some(-28)]
        );
    }
}
