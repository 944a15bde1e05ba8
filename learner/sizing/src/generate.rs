//! Seeded, varied workloads for training, tests and the demo.
//!
//! A workload is a base size times a few independent parts, each of which may be absent.

mod parts;

use crate::trace::{Column, Trace};
use parts::{Cycle, Dice, Drift, Episodes, Leak, Noise, Ripple, Schedule, Shifts};
use std::time::Duration;
use trimtab_common::units::{Resource, Time};

const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;
const MIB: f64 = 1_048_576.0;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Follows the day.
    Web,
    /// Follows the day, with bursts on top.
    Api,
    /// Off or flat out.
    Worker,
    /// Steady, with shifts in level.
    Db,
    /// Runs on a schedule.
    Cron,
    /// Nearly idle, with the odd spike.
    Sensor,
    /// Wanders, and its memory grows until it is freed.
    Cache,
}

const KINDS: [(&str, Kind); 8] = [
    ("web", Kind::Web),
    ("api", Kind::Api),
    ("worker", Kind::Worker),
    ("db", Kind::Db),
    ("gateway", Kind::Web),
    ("cron", Kind::Cron),
    ("sensor", Kind::Sensor),
    ("cache", Kind::Cache),
];

/// `count` workloads from time zero. A column depends only on the seed, its place and the step.
pub fn workloads(resource: Resource, count: usize, span: Duration, step: Duration, seed: u64) -> Trace {
    let step = step.as_secs().max(1);
    let times: Vec<Time> = (0..span.as_secs() / step).map(|row| Time((row * step) as i64)).collect();
    let column = |index: usize| {
        let (name, kind) = KINDS[index % KINDS.len()];
        let mut dice = Dice::new(seed, 2 * index as u64 + u64::from(resource == Resource::Memory));
        let mut workload = match resource {
            Resource::Cpu => Workload::cpu(kind, &mut dice),
            Resource::Memory => Workload::memory(kind, &mut dice),
        };
        let values = times.iter().map(|at| Some(workload.sample(at.0 as f64, step as f64, &mut dice) as f32)).collect();
        Column { name: format!("{name}-{}", index / KINDS.len() + 1), values }
    };
    Trace { columns: (0..count).map(column).collect(), times }
}

struct Workload {
    base: f64,
    /// What use saturates at, as it does against a thread count or a heap size.
    ceiling: f64,
    /// The meter's resolution.
    grain: f64,
    cycle: Option<Cycle>,
    ripple: Option<Ripple>,
    drifts: [Drift; 2],
    shifts: Option<Shifts>,
    episodes: Vec<Episodes>,
    /// Stalls and restarts, which take load away for a while.
    dips: Option<Episodes>,
    schedules: Vec<Schedule>,
    leak: Option<Leak>,
    noise: Noise,
}

impl Workload {
    fn cpu(kind: Kind, dice: &mut Dice) -> Self {
        let base = match kind {
            Kind::Sensor => dice.scale(0.002, 0.03),
            Kind::Worker => dice.scale(0.005, 0.06),
            Kind::Cron => dice.scale(0.01, 0.1),
            _ => dice.scale(0.05, 0.5),
        };
        let noise = if kind == Kind::Sensor { dice.scale(0.02, 0.4) } else { dice.scale(0.005, 0.09) };
        let mut workload = Self::plain(kind, base, noise, dice);
        workload.grain = dice.pick(&[0.001, 0.0001]);
        match kind {
            Kind::Api => workload.episodes.push(Episodes::new((HOUR, DAY), (MINUTE, HOUR), (0.1, 1.5), dice)),
            Kind::Worker => {
                let jobs = Episodes::new((HOUR, 4.0 * DAY), (10.0 * MINUTE, 20.0 * HOUR), (4.0, 200.0), dice);
                workload.episodes.push(jobs);
                workload.ceiling = dice.scale(0.3, 1.5);
                if dice.chance(0.5) {
                    let pauses = Episodes::new((20.0 * MINUTE, 6.0 * HOUR), (2.0 * MINUTE, HOUR), (1.0, 6.0), dice);
                    workload.dips = Some(pauses);
                }
            }
            Kind::Cron => workload.schedules.push(Schedule::new((0.3, 10.0), dice)),
            Kind::Sensor => {
                workload.episodes.push(Episodes::new((HOUR, 2.0 * DAY), (MINUTE, 10.0 * MINUTE), (0.3, 10.0), dice))
            }
            Kind::Web | Kind::Db | Kind::Cache => {}
        }
        workload
    }

    fn memory(kind: Kind, dice: &mut Dice) -> Self {
        let base = MIB * if kind == Kind::Sensor { dice.scale(20.0, 50.0) } else { dice.scale(40.0, 400.0) };
        let mut workload = Self::plain(kind, base, dice.scale(0.0005, 0.02), dice);
        workload.grain = 4096.0;
        workload.ceiling = base * 2.5;
        match kind {
            Kind::Worker => {
                workload.episodes.push(Episodes::new((HOUR, DAY), (5.0 * MINUTE, 6.0 * HOUR), (0.05, 0.8), dice))
            }
            Kind::Cron => workload.schedules.push(Schedule::new((0.03, 0.6), dice)),
            Kind::Cache => workload.leak = Some(Leak::new(dice)),
            Kind::Api if dice.chance(0.5) => workload.leak = Some(Leak::new(dice)),
            _ => {}
        }
        workload
    }

    /// What every kind has some of, in proportion to its `noise`.
    fn plain(kind: Kind, base: f64, noise: f64, dice: &mut Dice) -> Self {
        let daily = matches!(kind, Kind::Web | Kind::Api) || dice.chance(0.3);
        let spike = (2.0 * noise + 0.003, 10.0 * noise + 0.1);
        Self {
            base,
            ceiling: 2.0,
            grain: 0.0,
            cycle: daily.then(|| Cycle::new((noise * dice.scale(2.0, 30.0)).min(0.6), dice)),
            ripple: dice.chance(0.35).then(|| Ripple::new((noise * dice.scale(1.0, 10.0)).min(0.3), dice)),
            drifts: [
                Drift::new((noise * dice.scale(0.3, 3.5)).min(0.25), dice.scale(10.0 * MINUTE, 2.0 * HOUR)),
                Drift::new((noise * dice.scale(0.3, 5.0)).min(0.25), dice.scale(3.0 * HOUR, 3.0 * DAY)),
            ],
            shifts: (kind == Kind::Db || dice.chance(0.5))
                .then(|| Shifts::new((noise * dice.scale(1.0, 8.0)).clamp(0.02, 0.35), dice)),
            episodes: Vec::from_iter(
                dice.chance(0.8).then(|| Episodes::new((3.0 * HOUR, 4.0 * DAY), (MINUTE, 20.0 * MINUTE), spike, dice)),
            ),
            schedules: Vec::from_iter(dice.chance(0.25).then(|| Schedule::new(spike, dice))),
            dips: dice
                .chance(0.35)
                .then(|| Episodes::new((HOUR, 2.0 * DAY), (3.0 * MINUTE, 40.0 * MINUTE), (0.05, 1.0), dice)),
            leak: None,
            noise: Noise::new(noise, dice),
        }
    }

    fn sample(&mut self, at: f64, step: f64, dice: &mut Dice) -> f64 {
        let mut level = self.cycle.as_ref().map_or(0.0, |cycle| cycle.level(at));
        level += self.drifts.iter_mut().map(|drift| drift.next(step, dice)).sum::<f64>();
        level += self.ripple.as_mut().map_or(0.0, |ripple| ripple.next(step, dice));
        level += self.shifts.as_mut().map_or(0.0, |shifts| shifts.next(step, dice));
        level -= self.dips.as_mut().map_or(0.0, |dips| dips.next(at, step, dice));
        let mut load = 1.0 + self.leak.as_mut().map_or(0.0, |leak| leak.next(step, dice));
        load += self.episodes.iter_mut().map(|episodes| episodes.next(at, step, dice)).sum::<f64>();
        load += self.schedules.iter_mut().map(|schedule| schedule.next(at, step, dice)).sum::<f64>();
        let wanted = self.base * level.exp() * load;
        let noise = self.noise.next(step, dice);
        let used = if wanted < self.ceiling { wanted * noise.exp() } else { self.ceiling * (-0.1 * noise.abs()).exp() };
        (used.min(self.ceiling) / self.grain).round() * self.grain
    }
}
