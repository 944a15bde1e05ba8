//! Tells whether a workload has slowed under a cut, from samples of its latency or of what stands in for that.

use std::collections::BTreeMap;
use trimtab_common::wire::LATENCY_NOISE;

/// Samples for a baseline, and samples in a row above it that count as harm.
const SAMPLES: u32 = 3;
/// Samples that a baseline averages.
const SPAN: u32 = 20;

#[derive(Clone, Copy, Debug, Default)]
struct Track {
    baseline: f64,
    samples: u32,
    /// The samples in a row that were too high, and the least of them.
    over: Option<(u32, f64)>,
    latest: f64,
}

/// By source: a pod's UID, or nothing for a query.
#[derive(Debug, Default)]
pub struct Tracker(BTreeMap<String, Track>);

#[derive(Clone, Copy)]
pub struct Sample {
    pub value: f64,
    /// A cut of ours may be why it is what it is.
    pub exposed: bool,
    /// For a source that has no baseline of its own.
    pub usual: Option<f64>,
    pub tolerated: f64,
}

impl Tracker {
    /// Returns the increase, once it has been above the tolerated one for long enough.
    pub fn observe(&mut self, source: &str, Sample { value, exposed, usual, tolerated }: Sample) -> Option<f64> {
        let track = self.0.entry(source.to_owned()).or_default();
        track.latest = value;
        if !exposed {
            (track.samples, track.over) = (SPAN.min(track.samples + 1), None);
            track.baseline += (value - track.baseline) / f64::from(track.samples);
            return None;
        }
        let baseline = if track.samples >= SAMPLES { track.baseline } else { usual? };
        let too_high = value > baseline * (1.0 + tolerated) && value > baseline + LATENCY_NOISE.as_secs_f64();
        track.over = too_high.then(|| track.over.map_or((1, value), |(count, least)| (count + 1, least.min(value))));
        track.over.take_if(|(count, _)| *count >= SAMPLES).map(|(_, least)| least / baseline.max(1e-6) - 1.0)
    }

    /// Of the slowest source.
    pub fn baseline(&self) -> Option<f64> {
        self.0.values().filter(|track| track.samples >= SAMPLES).map(|track| track.baseline).reduce(f64::max)
    }

    pub fn latest(&self) -> Option<f64> {
        self.0.values().map(|track| track.latest).reduce(f64::max)
    }

    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.0.retain(|source, _| source.is_empty() || exists(source));
    }
}
