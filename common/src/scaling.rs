//! What an actor sees of one service, and how its output becomes replicas.
//!
//! Load has no fixed unit: cores, or requests a second. Inputs and output are counted in *spreads*, roughly how far
//! the load strays in a step, so one network fits services of any size.

use crate::model::{Kind, ModelError, Network, within};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const STEP: Duration = Duration::from_secs(5);
/// After so many steps, a vote or a relayed state no longer counts.
pub const EXPIRY: u32 = 3;
pub const FEATURES: usize = 14;
/// The first so many features say nothing of the callers.
pub const OWN_FEATURES: usize = 12;
/// An action of 1 asks for so many spreads of capacity over the level.
pub const REACH: f32 = 8.0;
const MAX_BYTES: usize = 32_000;

const MEAN_RATES: [f32; 4] = [0.25, 0.08, 0.02, 0.001];
const SWING_RATES: [f32; 2] = [0.2, 0.02];

/// What does not change from step to step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// k replicas serve `per_replica` × k^`exponent`.
    pub per_replica: f32,
    pub exponent: f32,
    pub least: u32,
    pub most: u32,
    /// The usual standard deviation of the load's change in a step.
    pub noise: f32,
}

impl Profile {
    pub fn capacity(&self, replicas: u32) -> f32 {
        self.per_replica * (replicas as f32).powf(self.exponent)
    }

    /// The fewest within the bounds that serve this load.
    pub fn replicas_for(&self, load: f32) -> u32 {
        self.bound((load.max(0.0) / self.per_replica).powf(self.exponent.recip()).ceil() as u32)
    }

    pub fn bound(&self, replicas: u32) -> u32 {
        replicas.min(self.most).max(self.least)
    }
}

/// A service's recent loads, in a few running figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trend {
    seen: u32,
    load: f32,
    /// What its callers' loads imply for it.
    upstream: Option<f32>,
    means: [f32; 4],
    swings: [f32; 2],
    peak: f32,
}

impl Trend {
    pub fn observe(&mut self, load: f32, upstream: Option<f32>, profile: &Profile) {
        if self.seen == 0 {
            (self.means, self.swings, self.peak) = ([load; 4], [profile.noise; 2], load);
        }
        self.seen = self.seen.saturating_add(1);
        // Of a normal error, the standard deviation is 1.25 mean deviations.
        // A steep fall is no reason for headroom.
        let surprise = 1.25 * (load - self.level()).max(-2.5 * self.swings[1].max(0.02 * self.level())).abs();
        for (swing, rate) in self.swings.iter_mut().zip(SWING_RATES) {
            *swing += rate.max(1.0 / (self.seen as f32 + 4.0)) * (surprise - *swing);
        }
        for (mean, rate) in self.means.iter_mut().zip(MEAN_RATES) {
            *mean += rate.max(1.0 / self.seen as f32) * (load - *mean);
        }
        self.peak = load.max(self.peak + 0.04 * (self.level() - self.peak));
        (self.load, self.upstream) = (load, upstream);
    }

    pub fn load(&self) -> f32 {
        self.load
    }

    pub fn level(&self) -> f32 {
        self.means[0]
    }

    /// The mean of the last thousand steps or so.
    pub fn usual(&self) -> f32 {
        self.means[3]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub profile: Profile,
    pub trend: Trend,
    /// The replicas that can serve in the next step, and those with the ones that are still booting.
    pub ready: u32,
    pub ordered: u32,
}

impl View {
    pub fn spread(&self) -> f32 {
        let [fast, slow] = self.trend.swings;
        slow.max(0.5 * fast) + 0.04 * self.trend.level() + 0.1 * self.profile.per_replica
    }

    pub fn features(&self) -> [f32; FEATURES] {
        let (trend, profile, level, spread) = (&self.trend, &self.profile, self.trend.level(), self.spread());
        let above = |load: f32| (load - level) / spread;
        let features = [
            above(trend.load),
            above(trend.means[1]),
            above(trend.means[2]) / 2.0,
            ((trend.usual() + spread) / (level + spread)).ln(),
            above(trend.peak) / 2.0,
            2.0 * trend.swings[0] / spread - 1.0,
            3.0 * trend.swings[1] / spread - 1.5,
            (level / spread + 1.0).ln() - 2.0,
            (profile.per_replica / spread + 1.0).ln(),
            above(profile.capacity(self.ready)) / 3.0 - 1.0,
            above(profile.capacity(self.ordered)) / 3.0 - 1.0,
            3.0 * (profile.noise / spread).min(1.0) - 1.0,
            above(trend.upstream.unwrap_or(trend.load)),
            f32::from(trend.upstream.is_none()),
        ];
        features.map(|feature| feature.clamp(-6.0, 6.0))
    }

    /// `action` is from -1 to 1. At zero there is no headroom at all.
    pub fn replicas(&self, action: f32) -> u32 {
        self.profile.replicas_for(self.trend.level() + REACH * action * self.spread())
    }
}

/// The network that scales one service. All services of a graph share its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Actor(Network);

impl Actor {
    pub fn new(network: Network) -> Result<Self, ModelError> {
        within(network.file_size(), MAX_BYTES)?;
        let fits = (network.kind(), network.inputs(), network.outputs()) == (Kind::Actor, FEATURES, 1);
        fits.then_some(Self(network)).ok_or(ModelError::Shape("it is no actor for a service of a graph"))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        Self::new(Network::from_bytes(Kind::Actor, bytes)?)
    }

    /// `None` if its output is not finite.
    pub fn desired(&self, view: &View) -> Option<u32> {
        let mut output = [0.0];
        self.0.forward(&view.features(), &mut output);
        output[0].is_finite().then(|| view.replicas(output[0].tanh()))
    }

    pub fn id(&self) -> u32 {
        self.0.checksum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(unit: f32) -> View {
        let profile = Profile { per_replica: 10.0 * unit, exponent: 0.9, least: 2, most: 50, noise: 3.0 * unit };
        let mut trend = Trend::default();
        [90.0, 104.0, 97.0, 120.0].iter().for_each(|load| trend.observe(load * unit, Some(110.0 * unit), &profile));
        View { profile, trend, ready: 14, ordered: 17 }
    }

    #[test]
    fn the_unit_of_load_changes_neither_features_nor_replicas() {
        let (requests, cores) = (view(1.0), view(0.001));
        assert!(requests.features().iter().zip(cores.features()).all(|(a, b)| (a - b).abs() < 1e-4));
        assert_eq!(requests.replicas(0.3), cores.replicas(0.3));
    }

    #[test]
    fn any_action_stays_within_the_bounds() {
        let view = view(1.0);
        assert_eq!([-100.0, f32::NAN, 100.0].map(|action| view.replicas(action)), [2, 2, 50]);
    }
}
