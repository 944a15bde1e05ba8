//! Finds the CPU quota at which a board stays at its ceiling of temperature or power.
//!
//! Each is a PI controller on the logarithm of the quota, so that one set of gains suits two cores and twelve.

use std::time::Duration;
use trimtab_common::{
    units::Millicores,
    wire::{Ceiling, Sensors},
};

const LEAST_CORES: f64 = 0.05;
/// What is left after a second of the recent peak of use. One idle moment must not pull the quota down.
const FADE: f64 = 0.95;

struct Gains {
    proportional: f64,
    per_second: f64,
    /// The longest pause that counts, so that a late tick does not overshoot.
    longest: f64,
}

/// For each degree. A board takes about half a minute to follow its load.
const HEAT: Gains = Gains { proportional: 0.1, per_second: 0.0033, longest: 10.0 };
/// For each share of the ceiling. Power follows at once.
const POWER: Gains = Gains { proportional: 0.0, per_second: 0.3, longest: 2.0 };

#[derive(Debug, Default)]
struct Controller {
    cores: Option<f64>,
    excess: f64,
}

impl Controller {
    fn step(&mut self, gains: &Gains, excess: Option<f32>, used: f64, seconds: f64) {
        let Some(excess) = excess.map(f64::from).filter(|excess| excess.is_finite()) else {
            self.cores = None;
            return;
        };
        let rise = excess - std::mem::replace(&mut self.excess, excess);
        let push = gains.proportional * rise + gains.per_second * excess * seconds.min(gains.longest);

        let cores = match self.cores {
            None => (excess > 0.0).then_some(used),
            // Far from real use a quota does nothing, and would take long to come back.
            Some(cores) if excess < 0.0 && cores > 2.0 * used + 0.5 => None,
            Some(cores) => Some((cores * (-push.clamp(-0.3, 0.3)).exp()).max(used / 2.0)),
        };
        let most = if excess > 0.0 { 1.1 * used } else { f64::INFINITY };
        self.cores = cores.map(|cores| cores.min(most).max(LEAST_CORES));
    }
}

#[derive(Debug, Default)]
pub struct CeilingController {
    heat: Controller,
    power: Controller,
    peak: f64,
    last: Duration,
}

impl CeilingController {
    /// `used` is the cores that the containers under the quota used over the last tick.
    pub fn step(&mut self, now: Duration, ceiling: Ceiling, sensors: Sensors, used: Option<f64>) {
        let seconds = now.saturating_sub(std::mem::replace(&mut self.last, now)).as_secs_f64();
        let Some(used) = used else { return *self = Self { last: now, ..Self::default() } };
        self.peak = used.max(self.peak * FADE.powf(seconds));
        let used = self.peak;
        self.heat.step(&HEAT, sensors.celsius.zip(ceiling.celsius).map(|(now, most)| now - most), used, seconds);
        self.power.step(&POWER, sensors.watts.zip(ceiling.watts).map(|(now, most)| now / most - 1.0), used, seconds);
    }

    pub fn quota(&self) -> Option<Millicores> {
        self.heat.cores.into_iter().chain(self.power.cores).reduce(f64::min).map(Millicores::from_cores)
    }
}
