//! Tells the CPU that a container takes to start from the CPU that it takes to run.
//!
//! A container is starting until it is ready. Many go on compiling or warming up after that, or have no readiness
//! probe, so it is also starting until its demand first comes down to twice the usual. With no history there is no
//! usual yet: its demand counts, and is taken back if it then stays below half of that.

use crate::cluster::Run;
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::{MINUTE, Millicores, Time};
use trimtab_sizing::sizer::Sizer;

/// Past this, whatever a container does is its demand.
pub const START: Duration = Duration::from_secs(10 * MINUTE.as_secs());
/// A smaller difference is the noise of an idle container.
const NOISE: Millicores = Millicores(20);
/// A shorter lull is not the end of a start.
const CALM: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    /// It runs, and what counted as its demand until now was its start.
    HasJustStarted,
    Running,
}

#[derive(Clone, Debug)]
struct Startup {
    since: Time,
    /// From earlier runs and other replicas.
    usual: Option<Millicores>,
    /// What has counted as its demand, without the present lull.
    counted: Tally,
    calm_since: Option<Time>,
    has_calmed_down: bool,
    is_over: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    sum: Millicores,
    count: u64,
    peak: Millicores,
}

impl Tally {
    fn add(&mut self, demand: Millicores) {
        *self = Self { sum: self.sum + demand, count: self.count + 1, peak: self.peak.max(demand) };
    }

    fn mean(&self) -> Millicores {
        Millicores(self.sum.0 / self.count.max(1))
    }
}

fn is_over_twice(demand: Millicores, other: Millicores) -> bool {
    demand > other.times(2.0) + NOISE
}

/// The young runs of one container of a workload.
#[derive(Clone, Debug, Default)]
pub struct Startups {
    /// By container ID.
    runs: BTreeMap<String, Startup>,
    /// The most that a start has wanted, until [`Self::take_peak`].
    peak: Option<Millicores>,
}

impl Startups {
    /// `history` is that of the workload's CPU.
    pub fn observe(&mut self, run: &Run, at: Time, ready: bool, demand: Millicores, history: &Sizer) -> Phase {
        self.runs.retain(|_, startup| at.since(startup.since) < START);
        let age = at.since(run.since);
        if age >= START || at < run.since {
            return Phase::Running;
        }

        let startup = self.runs.entry(run.id.clone()).or_insert_with(|| {
            let usual = history.daily_request().filter(|_| history.observed() > age).map(Millicores::from_cores);
            Startup {
                since: run.since,
                usual,
                counted: Tally::default(),
                calm_since: None,
                has_calmed_down: false,
                is_over: false,
            }
        });
        if startup.is_over {
            return Phase::Running;
        }
        if !ready || startup.usual.is_some_and(|usual| is_over_twice(demand, usual)) {
            self.peak = self.peak.max(Some(demand));
            return Phase::Starting;
        }
        if startup.usual.is_some() {
            startup.is_over = true;
            return Phase::Running;
        }

        if !is_over_twice(startup.counted.mean(), demand) {
            // Demand that comes back after a lull is work in bursts.
            startup.is_over = startup.has_calmed_down && is_over_twice(demand, startup.counted.mean());
            startup.calm_since = None;
            startup.counted.add(demand);
            return Phase::Running;
        }
        if at.since(*startup.calm_since.get_or_insert(at)) < CALM {
            return Phase::Running;
        }
        self.peak = self.peak.max(Some(startup.counted.peak));
        (startup.counted, startup.calm_since, startup.has_calmed_down) = (Tally::default(), None, true);
        startup.counted.add(demand);
        Phase::HasJustStarted
    }

    pub fn take_peak(&mut self) -> Option<Millicores> {
        self.peak.take()
    }
}
