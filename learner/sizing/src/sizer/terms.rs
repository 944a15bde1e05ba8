//! The figures in which CPU and memory differ. They are tuned by backtest, as `docs/sizing.md` describes.

use trimtab_common::units::Resource;

const MIB: f64 = 1_048_576.0;

/// Amounts are in cores or bytes, and shares are of a workload's usual use.
#[derive(Debug)]
pub(super) struct Terms {
    /// The share that a large workload holds idle to avoid one certain overrun.
    pub price: f64,
    /// Below this amount that share grows, since a small workload's safety costs a node little.
    pub large: f64,
    /// Added to every forecast, as a share and as an amount, so that a constant load has some room.
    pub margin: f64,
    pub pad: f64,
    /// The regret that pays for one change while the day's budget is whole.
    pub change_cost: f64,
    /// Slots over which the regret of a request that is too small is remembered.
    pub patience: f64,
    /// The most regret that one slot adds towards a cut, so that one lull does not pay for it.
    pub lull: f64,
    /// A request that lasting use exceeds by this share is raised whatever the forecast says.
    pub shortfall: f64,
    /// The share added to a raise, times the scarcity of changes.
    pub ahead: f64,
    /// The share of a day that a request which cannot change must cover.
    pub covered: f32,
    /// The peak whose limit gets as much again at first. Headroom grows with the square root of the peak.
    pub headroom: f64,
}

impl Terms {
    pub fn of(resource: Resource) -> &'static Self {
        match resource {
            Resource::Cpu => &Self {
                price: 2.05,
                large: 2.0,
                margin: 0.001,
                pad: 0.0025,
                change_cost: 0.05,
                patience: 2.5,
                lull: 0.18,
                shortfall: 0.14,
                ahead: 0.0,
                covered: 0.95,
                headroom: 0.4,
            },
            Resource::Memory => &Self {
                price: 5.6,
                large: 2560.0 * MIB,
                margin: 0.007,
                pad: 0.06 * MIB,
                change_cost: 0.08,
                patience: 1.9,
                lull: 0.38,
                shortfall: 0.06,
                ahead: 0.005,
                covered: 0.99,
                headroom: 512.0 * MIB,
            },
        }
    }
}
