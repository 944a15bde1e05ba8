//! Tells a memory leak from a daily cycle and from a cache that warms up. It is a rule.
//!
//! A leak is a rise that keeps its pace, which a warming cache does not, to above the peaks of the week before, which a
//! cycle does not.

use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, time::Duration};
use trimtab_common::units::{Bytes, DAY, HOUR, MINUTE, Time};

const SLOT: Duration = Duration::from_secs(10 * MINUTE.as_secs());
const SLOTS_IN_A_DAY: usize = 144;
const DAYS: usize = 7;
/// A window has this many parts, each of one of these numbers of slots. So it lasts from 90 minutes to a day.
const PARTS: usize = 9;
const WIDTHS: [usize; 5] = [16, 8, 4, 2, 1];
/// From each part to the next it rises by at most this many times more, or less, than in the median.
const UNEVEN: f32 = 3.0;
/// Its second half rises by at least this share of the first.
const KEEPS_PACE: f32 = 0.8;
const OVER_EARLIER_PEAKS: f32 = 1.1;
/// A rise is trusted to go on for this many times as long as it has lasted.
const TRUSTED_FOR: u32 = 2;
/// Slots for which a leak outlasts a doubt, and after which a fall is no longer taken for its end.
const DOUBTED_AFTER: usize = 3;
const FORGOTTEN_AFTER: usize = 36;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leak {
    pub per_hour: Bytes,
    pub lasted: Duration,
    /// The peak before it.
    usual: f32,
}

impl Leak {
    /// What a new replica will hold.
    pub fn usual(&self) -> Bytes {
        Bytes(self.usual as u64)
    }

    /// When it will have taken this much more. `None` if that is too far off to tell.
    pub fn takes(&self, room: Bytes) -> Option<Duration> {
        let time = Duration::try_from_secs_f64(HOUR.as_secs_f64() * room.0 as f64 / self.per_hour.0 as f64).ok()?;
        (time <= DAY.min(TRUSTED_FOR * self.lasted)).then_some(time)
    }
}

/// All amounts are in bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LeakWatch {
    /// The start of the slot, and the least so far: that leaves out garbage.
    open: Option<(Time, f32)>,
    /// Oldest first, like the next.
    slots: VecDeque<f32>,
    /// Of the days before those, and how many slots the last one has.
    day_peaks: VecDeque<f32>,
    slots_in_last_day: usize,
    /// With the number of slots since it was last seen.
    leak: Option<(Leak, usize)>,
}

impl LeakWatch {
    pub fn leak(&self) -> Option<Leak> {
        self.leak.filter(|(_, unseen_for)| *unseen_for < DOUBTED_AFTER).map(|(leak, _)| leak)
    }

    /// Of the last slot.
    pub fn level(&self) -> Bytes {
        Bytes(self.slots.back().map_or(0, |level| *level as u64))
    }

    /// A sample from before the open slot is ignored.
    pub fn observe(&mut self, at: Time, bytes: f32) {
        let start = at.floor_to(SLOT);
        match self.open {
            Some((open, _)) if start < open => {}
            Some((open, least)) if start == open => self.open = Some((open, least.min(bytes))),
            closed => {
                self.open = Some((start, bytes));
                if let Some((_, least)) = closed {
                    self.close(least);
                }
            }
        }
    }

    fn close(&mut self, level: f32) {
        self.notice_restart(level);
        self.slots.push_back(level);
        if self.slots.len() > SLOTS_IN_A_DAY
            && let Some(oldest) = self.slots.pop_front()
        {
            self.add_to_days(oldest);
        }

        let earlier = self.leak.filter(|(_, unseen_for)| *unseen_for < FORGOTTEN_AFTER);
        self.leak = match WIDTHS.into_iter().find_map(|width| self.rise(width)) {
            Some(leak) => {
                let usual = earlier.map_or(leak.usual, |(earlier, _)| earlier.usual.min(leak.usual));
                Some((Leak { usual, ..leak }, 0))
            }
            None => earlier.map(|(leak, unseen_for)| (leak, unseen_for + 1)),
        };
    }

    /// What a leak took is no usual peak, or it would hide the next.
    fn notice_restart(&mut self, level: f32) {
        let Some(((leak, _), &last)) = self.leak.zip(self.slots.back()) else { return };
        if last > leak.usual && level < (last + leak.usual) / 2.0 {
            for past in self.slots.iter_mut().chain(&mut self.day_peaks) {
                *past = past.min(leak.usual);
            }
            self.leak = None;
        }
    }

    fn add_to_days(&mut self, level: f32) {
        match self.day_peaks.back_mut().filter(|_| self.slots_in_last_day < SLOTS_IN_A_DAY) {
            Some(peak) => *peak = peak.max(level),
            None => {
                self.day_peaks.push_back(level);
                self.day_peaks.drain(..self.day_peaks.len().saturating_sub(DAYS));
                self.slots_in_last_day = 0;
            }
        }
        self.slots_in_last_day += 1;
    }

    fn rise(&self, width: usize) -> Option<Leak> {
        let (start, &now) = (self.slots.len().checked_sub(PARTS * width)?, self.slots.back()?);
        let usual = self.slots.range(..start.max(1)).chain(&self.day_peaks).copied().fold(0.0, f32::max);
        if now <= OVER_EARLIER_PEAKS * usual {
            return None;
        }

        let part = |part: usize| median(self.slots.range(start + part * width..).take(width).copied().collect());
        let parts: Vec<_> = (0..PARTS).map(part).collect();
        let steps: Vec<_> = parts.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let pace = median(steps.clone());
        let is_even = steps.iter().all(|step| (pace / UNEVEN..=pace * UNEVEN).contains(step));
        let keeps_pace = parts[PARTS - 1] - parts[PARTS / 2] >= KEEPS_PACE * (parts[PARTS / 2] - parts[0]);
        if pace <= 0.0 || !is_even || !keeps_pace || now < parts[PARTS - 2] {
            return None;
        }

        let part_length = SLOT * width as u32;
        let per_hour = Bytes((pace * HOUR.div_duration_f32(part_length)) as u64);
        Some(Leak { per_hour, lasted: part_length * PARTS as u32, usual })
    }
}

fn median(mut values: Vec<f32>) -> f32 {
    values.sort_by(f32::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hours at which a node with 1 GiB for it would be warned of, given its mebibytes at each hour.
    fn warnings(hours: i64, mebibytes: impl Fn(f32) -> f32) -> Vec<i64> {
        let (mut watch, mut warned) = (LeakWatch::default(), Vec::new());
        for minute in 0..hours * 60 {
            let bytes = mebibytes(minute as f32 / 60.0) * 1_048_576.0;
            watch.observe(Time(minute * 60), bytes);
            if watch.leak().is_some_and(|leak| leak.takes(Bytes::mib(1024) - Bytes(bytes as u64)).is_some()) {
                warned.push(minute / 60);
            }
        }
        warned.dedup();
        warned
    }

    #[test]
    fn a_leak_is_known_hours_ahead_each_time_that_it_comes_back() {
        let warned = warnings(200, |hour| 200.0 + 40.0 * (hour % 20.0));
        for restart in (20..=200).step_by(20) {
            assert!(warned.contains(&(restart - 6)) && !warned.contains(&(restart + 1)), "{restart}: {warned:?}");
        }
    }

    #[test]
    fn a_daily_cycle_is_no_leak_once_it_has_been_seen() {
        let warned = warnings(200, |hour| 900.0 - 55.0 * (hour % 24.0 - 12.0).abs());
        assert!(warned.iter().all(|hour| *hour < 24), "{warned:?}");
    }

    #[test]
    fn a_cache_that_warms_up_is_no_leak() {
        for hours in [0.5, 2.0, 6.0] {
            assert_eq!(warnings(48, |hour| 700.0 - 600.0 * (-hour / hours).exp()), [0; 0], "{hours}");
        }
    }
}
