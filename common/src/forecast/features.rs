//! A workload's recent past, summed up so that neither its size nor its noisiness matters.
//!
//! Everything here is in *levels*, the logarithm of use, where a difference is a ratio.

use super::excess::Excess;
use serde::{Deserialize, Serialize};

pub const FEATURES: usize = 46;
pub type Features = [f32; FEATURES];

/// Slots kept one by one.
const KEPT: usize = 72;
/// Slots that the network sees one by one.
const LAGS: usize = 12;
/// Slots that the long averages span.
const LONG: f32 = 288.0;
/// The spread of a constant load: 0.2%.
const LEAST_SPREAD: f32 = 0.002;
/// Slots that the spread spans, and the record of rises.
const MIDDLE: f32 = 36.0;
const EXCESS_SPAN: f32 = 600.0;
/// Distances are near linear up to this many spreads, and logarithmic beyond.
const KNEE: f32 = 3.0;
/// Spreads to one unit of the network's inputs and outputs.
const UNIT: f32 = 1.8;

/// Where a workload stands and how much it usually moves. Features and forecasts are relative to this.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Frame {
    pub origin: f32,
    pub spread: f32,
}

impl Frame {
    /// `level` in spreads from the origin, compressed so that a hundredfold burst is still a small number.
    pub fn encode(self, level: f32) -> f32 {
        compress((level - self.origin) / self.spread)
    }

    pub fn decode(self, encoded: f32) -> f32 {
        self.origin + self.spread * (((encoded.abs() * UNIT / KNEE).exp() - 1.0) * KNEE).copysign(encoded)
    }
}

fn compress(value: f32) -> f32 {
    ((1.0 + value.abs() / KNEE).ln() * KNEE / UNIT).copysign(value)
}

/// What earlier days say about this time of day. Only the learner remembers that far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Daily {
    /// Yesterday's level just before this time, and its peak just after.
    pub yesterday: [f32; 2],
    /// The usual level just before this time, in the next slot, at its highest over the horizon, and an hour on.
    pub usual: [f32; 4],
    /// How far above the hour before use has tended to jump just after this time.
    pub surge: f32,
    /// How well the usual day has foretold moves, from -1 to 1.
    pub fit: f32,
    /// The peak of the last day.
    pub peak: f32,
    pub days: f32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recent {
    /// Newest first.
    #[serde(with = "serde_big_array::BigArray")]
    levels: [f32; KEPT],
    count: u32,
    /// Short, middle and long averages of the square root of each move: one jump barely shifts them.
    roughness: [f32; 3],
    mean: f32,
    /// Long averages of how far levels have landed above the frame: any rise, a jump, a leap.
    rises: [f32; 3],
    /// The long average of how moves follow each other: negative for noise, positive for trends.
    momentum: f32,
    /// Rises above the average and above the peak of the slots before.
    excess: [Excess; 2],
    marks: [f32; 2],
    frame: Frame,
}

impl Default for Recent {
    fn default() -> Self {
        Self {
            levels: [0.0; KEPT],
            count: 0,
            roughness: [0.0; 3],
            mean: 0.0,
            rises: [0.0; 3],
            momentum: 0.0,
            excess: Default::default(),
            marks: [0.0; 2],
            frame: Frame::default(),
        }
    }
}

impl Recent {
    pub fn push(&mut self, level: f32) {
        if self.count == 0 {
            self.levels.fill(level);
            self.mean = level;
        } else {
            self.learn_move(level);
        }
        self.levels.copy_within(..KEPT - 1, 1);
        self.levels[0] = level;
        self.count = self.count.saturating_add(1);
        self.marks = [self.average(LAGS), self.peak(LAGS)];
        self.frame = Frame { origin: level.max(self.average(3)), spread: spread(self.roughness[1]) };
    }

    fn learn_move(&mut self, level: f32) {
        // Plain means at first, so that a young average is not pulled towards zero.
        let rate = |slots: f32| 1.0 / slots.min(self.count as f32);
        let moved = level - self.levels[0];
        for (roughness, slots) in self.roughness.iter_mut().zip([6.0, MIDDLE, LONG]) {
            *roughness += (moved.abs().sqrt() - *roughness) * rate(slots);
        }
        let landed = self.frame.encode(level);
        for (rise, beyond) in self.rises.iter_mut().zip([0.0, 1.2, 2.2]) {
            *rise += ((landed - beyond).clamp(0.0, 1.5) - *rise) * rate(2.0 * LONG);
        }
        for (excess, mark) in self.excess.iter_mut().zip(self.marks) {
            excess.push(level - mark, rate(EXCESS_SPAN));
        }
        let followed = (moved * (self.levels[0] - self.levels[1]) / self.frame.spread.powi(2)).clamp(-2.0, 2.0);
        self.momentum += (followed - self.momentum) * rate(LONG);
        self.mean += (level - self.mean) * rate(LONG);
    }

    /// Slots seen so far.
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn frame(&self) -> Frame {
        self.frame
    }

    pub fn last(&self) -> f32 {
        self.levels[0]
    }

    pub fn peak(&self, slots: usize) -> f32 {
        self.window(slots).iter().fold(f32::MIN, |peak, &level| if level > peak { level } else { peak })
    }

    pub fn average(&self, slots: usize) -> f32 {
        let window = self.window(slots);
        window.iter().sum::<f32>() / window.len() as f32
    }

    fn window(&self, slots: usize) -> &[f32] {
        &self.levels[..slots.min(self.count as usize).clamp(1, KEPT)]
    }

    /// `stretch` is how many times longer than five minutes a slot is, and 1 if it is not.
    pub fn features(&self, daily: Option<&Daily>, stretch: f32) -> Features {
        let frame = self.frame;
        let mut features = [0.0; FEATURES];
        let (lags, rest) = features.split_at_mut(LAGS);
        for (lag, level) in lags.iter_mut().zip(self.levels) {
            *lag = frame.encode(level);
        }
        let reached = |mark: usize, tail| frame.encode(self.marks[mark] + self.excess[mark].height(tail));
        let own = [
            reached(0, 0.1),
            reached(0, 0.025),
            reached(0, 0.008),
            reached(0, 0.002),
            reached(1, 0.015),
            reached(1, 0.004),
            frame.encode(self.peak(6)),
            frame.encode(self.peak(12)),
            frame.encode(self.peak(30)),
            frame.encode(self.peak(KEPT)),
            frame.encode(self.average(12)),
            frame.encode(self.average(KEPT)),
            frame.encode(self.mean),
            frame.spread.ln() / 2.0 + 1.5,
            (spread(self.roughness[0]) / frame.spread).ln(),
            (spread(self.roughness[2]) / frame.spread).ln(),
            self.rises[0].sqrt() * 4.0 - 2.0,
            self.rises[1].sqrt() * 6.0 - 1.0,
            self.rises[2].sqrt() * 8.0,
            self.momentum * 2.0,
            4.0 / (self.count.min(1000) as f32).sqrt(),
            stretch.clamp(1.0, 12.0).ln(),
        ];
        rest[..own.len()].copy_from_slice(&own);
        if let Some(daily) = daily {
            let rise = |from: f32, to: f32| compress((to - from) / frame.spread);
            rest[own.len()..].copy_from_slice(&[
                1.0,
                1.0 / daily.days.max(1.0),
                daily.fit * 2.0,
                frame.encode(daily.peak),
                frame.encode(daily.yesterday[1]),
                rise(daily.yesterday[0], daily.yesterday[1]),
                frame.encode(daily.usual[0]),
                frame.encode(daily.usual[2]),
                rise(daily.usual[0], daily.usual[1]),
                rise(daily.usual[0], daily.usual[2]),
                rise(daily.usual[0], daily.usual[3]),
                rise(0.0, daily.surge),
            ]);
        }
        features
    }
}

fn spread(roughness: f32) -> f32 {
    roughness * roughness + LEAST_SPREAD
}
