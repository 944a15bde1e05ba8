//! How far, and how often, a workload has risen above some mark of its own.

use serde::{Deserialize, Serialize};

const STEPS: usize = 20;
/// From half a percent to twentyfold, in levels.
const HEIGHTS: [f32; STEPS] = {
    let mut heights = [0.005; STEPS];
    let mut step = 1;
    while step < STEPS {
        heights[step] = heights[step - 1] * 1.4;
        step += 1;
    }
    heights
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Excess {
    /// The fading share of slots that rose by more than each of [`HEIGHTS`].
    shares: [f32; STEPS],
}

impl Excess {
    /// Gives `rise` the weight `rate`, and what came before the rest.
    pub fn push(&mut self, rise: f32, rate: f32) {
        for (share, height) in self.shares.iter_mut().zip(HEIGHTS) {
            // Fading towards a tiny share rather than to zero avoids subnormal floats, which are slow.
            *share += (if rise > height { 1.0 } else { 1e-9 } - *share) * rate;
        }
    }

    /// The rise that only the share `tail` of slots exceeded.
    pub fn height(&self, tail: f32) -> f32 {
        match self.shares.partition_point(|share| *share > tail) {
            0 => 0.0,
            STEPS => HEIGHTS[STEPS - 1],
            step => {
                let along = (self.shares[step - 1] - tail) / (self.shares[step - 1] - self.shares[step]);
                HEIGHTS[step - 1] + along * (HEIGHTS[step] - HEIGHTS[step - 1])
            }
        }
    }
}
