//! Turns one container's counters into rates, a forecast, and the means and peaks of a report.

use crate::{CpuStat, Reading};
use std::time::Duration;
use trimtab_common::{
    forecast::{Demand, Forecaster},
    scaling::{EXPIRY, STEP},
    units::{Bytes, Millicores},
    wire::CpuReport,
};

/// The counters' growth over some time.
#[derive(Clone, Copy, Debug, Default)]
struct CpuDelta {
    over: Duration,
    cpu: CpuStat,
}

impl CpuDelta {
    /// A counter that fell gives no rate.
    fn between((then, old): (Duration, CpuStat), (now, new): (Duration, CpuStat)) -> Option<Self> {
        let cpu = CpuStat {
            usage_usec: new.usage_usec.checked_sub(old.usage_usec)?,
            nr_periods: new.nr_periods.checked_sub(old.nr_periods)?,
            nr_throttled: new.nr_throttled.checked_sub(old.nr_throttled)?,
            throttled_usec: new.throttled_usec.checked_sub(old.throttled_usec)?,
        };
        Some(Self { over: now.checked_sub(then).filter(|over| !over.is_zero())?, cpu })
    }

    /// A counter that leapt gives no rate either. Readings can lag their time a little, hence the factor.
    fn is_possible_on(&self, cores: Option<u32>) -> bool {
        cores.is_none_or(|cores| self.usage() <= 2.0 * f64::from(cores))
    }

    fn usage(&self) -> f64 {
        self.cpu.usage_usec as f64 / self.over.as_micros() as f64
    }

    fn demand(&self) -> f64 {
        self.usage() + self.cpu.throttled_usec as f64 / self.over.as_micros() as f64
    }

    /// A wait is not all work.
    fn work(&self) -> f64 {
        self.demand().min(2.0 * self.usage())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Meter {
    last: Option<(Duration, CpuStat)>,
    report_start: Option<(Duration, CpuStat)>,
    vote_start: Option<(Duration, CpuStat)>,
    tick: Option<CpuDelta>,
    demand: Demand,
    held_peak: Bytes,
}

impl Meter {
    /// Only containers under a CPU quota need `forecast`, so the others do not pay for it.
    pub fn observe(
        &mut self,
        now: Duration,
        reading: &Reading,
        cores: Option<u32>,
        forecast: bool,
        model: Option<&Forecaster>,
    ) {
        let current = reading.cpu.map(|cpu| (now, cpu));
        let delta = self.last.zip(current).and_then(|(last, current)| CpuDelta::between(last, current));
        self.tick = delta.filter(|delta| delta.is_possible_on(cores));
        self.last = current;
        match self.tick {
            Some(tick) if forecast => self.demand.observe(tick.demand(), model),
            Some(_) => {}
            None => (self.report_start, self.vote_start) = (current, current),
        }
        self.observe_memory(reading);
    }

    pub fn observe_memory(&mut self, reading: &Reading) {
        self.held_peak = self.held_peak.max(reading.memory.map(|memory| memory.held).unwrap_or_default());
    }

    /// Cores used over the last tick.
    pub fn usage(&self) -> Option<f64> {
        self.tick.map(|tick| tick.usage())
    }

    pub fn was_throttled(&self) -> bool {
        self.tick.is_some_and(|tick| tick.cpu.nr_throttled > 0)
    }

    /// Cores that the container is expected to want next.
    pub fn forecast(&self) -> Option<f64> {
        self.demand.forecast()
    }

    /// Cores wanted and used since the last call, or in the last tick if that was long ago.
    pub fn take_for_vote(&mut self) -> Option<[f64; 2]> {
        let start = std::mem::replace(&mut self.vote_start, self.last);
        let since = start.zip(self.last).and_then(|(start, last)| CpuDelta::between(start, last));
        let delta = since.filter(|delta| delta.over <= EXPIRY * STEP).or(self.tick)?;
        Some([delta.work(), delta.usage()])
    }

    /// The CPU means and the memory peak since the last call.
    pub fn take(&mut self) -> (Option<CpuReport>, Bytes) {
        let start = std::mem::replace(&mut self.report_start, self.last);
        let cpu =
            start.zip(self.last).and_then(|(start, last)| CpuDelta::between(start, last)).map(|delta| CpuReport {
                usage: Millicores::from_cores(delta.usage()),
                demand: Millicores::from_cores(delta.work()),
                throttled: (1000.0 * delta.cpu.nr_throttled as f64 / delta.cpu.nr_periods.max(1) as f64) as u16,
                ..CpuReport::default()
            });
        (cpu, std::mem::take(&mut self.held_peak))
    }
}
