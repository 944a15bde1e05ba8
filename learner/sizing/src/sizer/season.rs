//! A workload's usual day, in five-minute bins of levels.

use super::series::SLOT;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_common::{
    forecast::Daily,
    units::{DAY, Time},
};

const BINS: usize = (DAY.as_secs() / SLOT.as_secs()) as usize;
/// Bins that count as just before or just after a time.
const NEAR: usize = 6;
/// Days that the usual day averages.
const DAYS: u8 = 5;
/// Slots over which the usual day's fit is judged.
const FIT_SPAN: f32 = 400.0;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Bin {
    latest: f32,
    usual: f32,
    surge: f32,
    days: u8,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Season {
    bins: Vec<Bin>,
    /// Levels that the usual day gave for the last slots, smoothed as the real ones are.
    expected: Option<[f32; 2]>,
    /// Averages of foretold × real, foretold², and real² moves.
    moments: [f32; 3],
}

impl Season {
    pub fn new() -> Self {
        Self { bins: vec![Bin::default(); BINS], expected: None, moments: [0.0; 3] }
    }

    /// Records a slot that lasted `length` up to `at`, and stood `surge` above the slots before it.
    pub fn push(&mut self, at: Time, length: Duration, level: f32, surge: f32) {
        let now = index(at);
        self.judge(self.bins[now], level);
        for back in 0..bins_in(length) {
            let bin = &mut self.bins[(now + BINS - back) % BINS];
            bin.days = DAYS.min(bin.days + 1);
            bin.latest = level;
            bin.usual += (level - bin.usual) / f32::from(bin.days);
            bin.surge += (surge.max(0.0) - bin.surge) / f32::from(bin.days);
        }
    }

    fn judge(&mut self, bin: Bin, level: f32) {
        if bin.days == 0 {
            return;
        }
        let [usual, real] = self.expected.get_or_insert([bin.usual, level]);
        let (foretold, moved) = (bin.usual - *usual, level - *real);
        *usual += foretold / NEAR as f32;
        *real += moved / NEAR as f32;
        for (moment, product) in self.moments.iter_mut().zip([foretold * moved, foretold * foretold, moved * moved]) {
            *moment += (product - *moment) / FIT_SPAN;
        }
    }

    /// The level that this share of the last day's bins stayed at or under.
    pub fn percentile(&self, share: f32) -> Option<f32> {
        let mut levels: Vec<_> = self.bins.iter().filter(|bin| bin.days > 0).map(|bin| bin.latest).collect();
        let rank = (levels.len().checked_sub(1)? as f32 * share) as usize;
        Some(*levels.select_nth_unstable_by(rank, f32::total_cmp).1)
    }

    /// The highest level that these times of day usually have, or last had. `None` if none of them was seen.
    pub fn peak(&self, from: Time, length: Duration) -> Option<f32> {
        let count = (length.as_secs().div_ceil(SLOT.as_secs()) as usize).min(BINS);
        let bins = (0..count).map(|ahead| self.bins[(index(from) + ahead) % BINS]).filter(|bin| bin.days > 0);
        bins.map(|bin| bin.usual.max(bin.latest)).reduce(f32::max)
    }

    /// `None` until the coming time of day has been seen.
    pub fn daily(&self, at: Time, length: Duration, peak: f32) -> Option<Daily> {
        let now = index(at);
        let stride = bins_in(length);
        // A bin that a gap left empty borrows from the next slot's.
        let next = Some(self.bins[(now + stride) % BINS]).filter(|bin| bin.days > 0)?;
        let ahead = |bins: usize| Some(self.bins[(now + bins) % BINS]).filter(|bin| bin.days > 0).unwrap_or(next);
        let highest = |of: fn(Bin) -> f32| (1..=NEAR.max(stride)).map(|bins| of(ahead(bins))).fold(f32::MIN, f32::max);
        let [expected, _] = self.expected?;
        let [both, foretold, moved] = self.moments;
        Some(Daily {
            yesterday: [next.latest, highest(|bin| bin.latest)],
            usual: [
                expected,
                next.usual,
                highest(|bin| bin.usual),
                (7..=14).map(|bins| ahead(bins).usual).sum::<f32>() / 8.0,
            ],
            surge: highest(|bin| bin.surge),
            fit: both / ((foretold * moved).sqrt() + 1e-9),
            peak,
            days: f32::from(next.days),
        })
    }
}

fn index(at: Time) -> usize {
    (at.0.rem_euclid(DAY.as_secs() as i64) / SLOT.as_secs() as i64) as usize
}

fn bins_in(length: Duration) -> usize {
    (length.as_secs().div_ceil(SLOT.as_secs()) as usize).clamp(1, BINS / 24)
}
