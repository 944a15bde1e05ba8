//! Tells cache that a container keeps reading from cache that merely fills up.
//!
//! Both look alike until the kernel takes some away. A page that is then read again is a *refault*.

use crate::{CacheStat, Memory};
use std::time::Duration;
use trimtab_common::{
    units::{Bytes, DAY, HOUR},
    wire::CacheUse,
};

/// The counters are judged over at most this long, so that a few refaults a day do not add up.
const WINDOW: Duration = HOUR;
/// Less than this, or than this share of the cache, is noise.
const LEAST: Bytes = Bytes::mib(8);
const REREAD_SHARE: f64 = 0.05;
/// A verdict outlasts the quiet hours of a day.
const VERDICT_LASTS: Duration = DAY;

#[derive(Clone, Debug, Default)]
pub struct CacheWatch {
    window_start: Option<(Duration, CacheStat)>,
    verdict: CacheUse,
    judged_at: Duration,
}

impl CacheWatch {
    pub fn verdict(&self) -> CacheUse {
        self.verdict
    }

    pub fn observe(&mut self, now: Duration, memory: Memory) {
        if now.saturating_sub(self.judged_at) > VERDICT_LASTS {
            self.verdict = CacheUse::Unknown;
        }

        let (started, before) = *self.window_start.get_or_insert((now, memory.cache));
        let refaulted = memory.cache.refaulted - before.refaulted;
        let deactivated = memory.cache.deactivated - before.deactivated;
        let (all, active) = (memory.current - memory.held, memory.working_set - memory.held);

        let is_reread = refaulted >= all.times(REREAD_SHARE).max(LEAST);
        let has_turned_over = deactivated >= active.max(LEAST);
        if is_reread {
            (self.verdict, self.judged_at) = (CacheUse::Reread, now);
        } else if has_turned_over && self.verdict != CacheUse::Reread {
            (self.verdict, self.judged_at) = (CacheUse::Disposable, now);
        }

        if is_reread || has_turned_over || now.saturating_sub(started) >= WINDOW {
            self.window_start = Some((now, memory.cache));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_common::units::MINUTE;

    /// A database with 150 MiB of its own and 800 MiB of active cache. The rates are in MiB a minute.
    fn verdict_after(minutes: u32, refaults: impl Fn(u32) -> u64, deactivations: u64) -> CacheUse {
        let (mut watch, mut cache) = (CacheWatch::default(), CacheStat::default());
        for minute in 0..minutes {
            cache.refaulted = cache.refaulted + Bytes::mib(refaults(minute));
            cache.deactivated = cache.deactivated + Bytes::mib(deactivations);
            let (current, held) = (Bytes::mib(950), Bytes::mib(150));
            let memory = Memory { current, working_set: current, held, cache, ..Memory::default() };
            watch.observe(minute * MINUTE, memory);
        }
        watch.verdict()
    }

    #[test]
    fn nothing_is_known_of_cache_that_was_never_taken() {
        assert_eq!(verdict_after(600, |_| 0, 0), CacheUse::Unknown);
        assert_eq!(verdict_after(600, |minute| u64::from(minute % 10 == 0), 1), CacheUse::Unknown);
    }

    #[test]
    fn cache_that_turns_over_is_disposable_unless_it_is_read_again() {
        assert_eq!(verdict_after(30, |_| 0, 50), CacheUse::Disposable);
        assert_eq!(verdict_after(30, |_| 20, 50), CacheUse::Reread);
    }

    #[test]
    fn refaults_count_for_a_day() {
        let in_the_first_hour = |minute| if minute < 60 { 20 } else { 0 };
        assert_eq!(verdict_after(20 * 60, in_the_first_hour, 50), CacheUse::Reread);
        assert_eq!(verdict_after(26 * 60, in_the_first_hour, 50), CacheUse::Disposable);
    }
}
