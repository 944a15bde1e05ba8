//! The fleet, and the work that every stack gets.

use crate::builders::{self, START};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::time::Duration;
use trimtab_common::{
    scaling::STEP,
    units::{Bytes, DAY, HOUR, MINUTE, Resource, Time},
};
use trimtab_engine::resources::PerResource;
use trimtab_scaling::spec::{Member, Spec};
use trimtab_sim::World;
use trimtab_sizing::{
    generate,
    trace::{Column, Trace},
};

/// Three Pis with 4 GiB, three with 8, and a Jetson: each with its cores and GiB.
const RACK: [(&str, u64, u64); 7] =
    [("pi", 4, 4), ("pi", 4, 4), ("pi", 4, 4), ("pi", 4, 8), ("pi", 4, 8), ("pi", 4, 8), ("tx", 6, 16)];
const WORKLOADS_PER_RACK: usize = 24;
/// Of the fleet's cores at the busiest moment, and the graphs' share of that.
const PEAK: f64 = 0.6;
const IN_GRAPHS: f64 = 0.25;
/// A workload that would outgrow a Pi is scaled down to this, in cores and bytes.
const LARGEST: PerResource<f64> = PerResource { cpu: 3.0, memory: 2e9 };
/// Of a replica in a graph: its request and its limit.
pub const REPLICA_CORES: f64 = 0.5;
/// For each rack. It stands in for the planner's time limit.
const PLANNER_LOOKS: u64 = 3000;
/// Each call is the caller, the callee, and the work that it causes for each core of the caller's.
const CALLS: [&[(usize, usize, f32)]; 2] =
    [&[(0, 1, 1.0), (0, 2, 0.5), (1, 3, 0.6), (2, 3, 0.5)], &[(0, 1, 0.7), (1, 2, 1.0)]];

/// Workloads are taken from the CPU traces in turn, and each gets a column of the memory trace.
pub struct Traces {
    pub cpu: Vec<Trace>,
    pub memory: Trace,
    /// One for each graph, in its first column.
    pub rates: [Trace; 2],
}

impl Traces {
    pub fn generated(racks: usize, span: Duration, seed: u64) -> Self {
        let usage = |resource| generate::workloads(resource, racks * WORKLOADS_PER_RACK, span + HOUR, 5 * MINUTE, seed);
        let (mut random, steps) = (ChaCha8Rng::seed_from_u64(seed), DAY.as_secs() / STEP.as_secs());
        let rates = [(); 2].map(|()| {
            let values =
                trimtab_scaling::generate::traffic(steps as usize, &mut random).into_iter().map(Some).collect();
            let times = (0..steps).map(|step| Time((step * STEP.as_secs()) as i64)).collect();
            Trace { times, columns: vec![Column { name: "requests".into(), values }] }
        });
        Self { cpu: vec![usage(Resource::Cpu)], memory: usage(Resource::Memory), rates }
    }
}

/// Values at even times from the start.
#[derive(Clone, Debug)]
pub struct Series {
    every: Duration,
    values: Vec<f64>,
}

impl Series {
    /// Means over each `every`. A gap repeats the value before it, and a short trace starts again.
    fn of(trace: &Trace, column: &Column, every: Duration, span: Duration) -> Option<Self> {
        let (first, mut sums) = (trace.samples(column).next()?.0, Vec::<(f64, f64)>::new());
        for (at, value) in trace.samples(column).take_while(|(at, _)| at.since(first) <= span) {
            let place = (at.since(first).as_secs() / every.as_secs()) as usize;
            sums.resize(place + 1, (0.0, 0.0));
            sums[place] = (sums[place].0 + value, sums[place].1 + 1.0);
        }
        let means = sums.iter().scan(0.0, |last, (sum, count)| {
            *last = if *count > 0.0 { sum / count } else { *last };
            Some(*last)
        });
        let count = (span.as_secs() / every.as_secs()) as usize + 1;
        let series = Self { every, values: means.collect::<Vec<_>>().into_iter().cycle().take(count).collect() };
        (series.peak(span) > 0.0).then_some(series)
    }

    pub fn at(&self, at: Duration) -> f64 {
        self.values[((at.as_secs() / self.every.as_secs()) as usize).min(self.values.len() - 1)]
    }

    pub fn until(&self, end: Duration) -> &[f64] {
        &self.values[..self.values.len().min((end.as_secs() / self.every.as_secs()) as usize + 1)]
    }

    pub fn peak(&self, end: Duration) -> f64 {
        self.until(end).iter().copied().fold(0.0, f64::max)
    }

    pub fn mean(&self, end: Duration) -> f64 {
        self.until(end).iter().sum::<f64>() / self.until(end).len() as f64
    }

    /// By `factor`, or less if its peak would pass `most`.
    fn scaled(&self, factor: f64, most: f64) -> Self {
        let factor = factor.min(most / self.peak(Duration::MAX / 2));
        Self { every: self.every, values: self.values.iter().map(|value| value * factor).collect() }
    }
}

pub struct Graph {
    pub name: String,
    pub spec: Spec,
    /// The cores of work that its first service is offered.
    pub offered: Series,
}

pub struct Work {
    pub span: Duration,
    pub workloads: Vec<PerResource<Series>>,
    pub graphs: Vec<Graph>,
    racks: usize,
    is_eventful: bool,
}

fn graph(index: usize, rates: &Trace, cores: f64, span: Duration) -> Option<Graph> {
    let (calls, name) = (CALLS[index], |service: usize| format!("graph{index}-{service}"));
    let mut loads = vec![0.0; calls.iter().map(|call| call.1).max()? + 1];
    loads[0] = 1.0;
    calls.iter().for_each(|&(from, to, ratio)| loads[to] += loads[from] * f64::from(ratio));
    let entry = cores / loads.iter().sum::<f64>();
    let member = |(service, load): (usize, &f64)| Member {
        name: name(service),
        least: 1,
        most: (1.5 * entry * load / REPLICA_CORES).ceil() as u32 + 1,
        calls: calls.iter().filter(|call| call.0 == service).map(|call| (name(call.1), call.2)).collect(),
        ..Member::default()
    };
    let spec = Spec { members: loads.iter().enumerate().map(member).collect(), ..Spec::default() };
    let offered = Series::of(rates, rates.columns.first()?, STEP, span)?.scaled(f64::INFINITY, entry);
    Some(Graph { name: format!("graph{index}"), spec, offered })
}

impl Work {
    /// `None` if a trace has nothing but gaps and zeros.
    pub fn new(traces: &Traces, racks: usize, span: Duration) -> Option<Self> {
        let series = |trace: &Trace, index: usize| Series::of(trace, trace.columns.get(index)?, 5 * MINUTE, span);
        let widest = traces.cpu.iter().map(|trace| trace.columns.len()).max()?;
        let cpu = (0..widest).flat_map(|index| traces.cpu.iter().filter_map(move |trace| series(trace, index)));
        let memory: Vec<_> = (0..traces.memory.columns.len()).filter_map(|it| series(&traces.memory, it)).collect();
        let cpu: Vec<_> = cpu.take(racks * WORKLOADS_PER_RACK).collect();
        let pairs: Vec<_> = cpu.iter().cycle().zip(memory.iter().cycle()).take(racks * WORKLOADS_PER_RACK).collect();
        let cores = PEAK * (racks as u64 * RACK.iter().map(|board| board.1).sum::<u64>()) as f64;
        let rows = pairs.first()?.0.values.len();
        // The largest are capped, so the factor is found by steps.
        let factor = (0..20).fold(1.0, |factor: f64, _| {
            let all: Vec<_> = pairs.iter().map(|(cpu, _)| cpu.scaled(factor, LARGEST.cpu)).collect();
            let peak = (0..rows).map(|row| all.iter().map(|it| it.values[row]).sum::<f64>()).fold(0.0, f64::max);
            factor * cores * (1.0 - IN_GRAPHS) / peak
        });
        let workload = |(cpu, memory): &(&Series, &Series)| PerResource {
            cpu: cpu.scaled(factor, LARGEST.cpu),
            memory: memory.scaled(factor, LARGEST.memory),
        };
        let graphs = (0..2).map(|index| graph(index, &traces.rates[index], cores * IN_GRAPHS / 2.0, span));
        let (workloads, graphs) = (pairs.iter().map(workload).collect(), graphs.collect::<Option<_>>()?);
        Some(Self { span, workloads, graphs, racks, is_eventful: true })
    }

    /// Every load at its mean, with no rollout and no partition.
    pub fn constant(mut self) -> Self {
        let usage = self.workloads.iter_mut().flat_map(|it| [&mut it.cpu, &mut it.memory]);
        for series in usage.chain(self.graphs.iter_mut().map(|it| &mut it.offered)) {
            series.values = vec![series.mean(self.span)];
        }
        Self { is_eventful: false, ..self }
    }

    pub(super) fn planner_looks(&self) -> u64 {
        self.racks as u64 * PLANNER_LOOKS
    }

    pub fn nodes(&self) -> usize {
        self.racks * RACK.len()
    }

    pub(super) fn fleet(&self) -> World {
        let boards = (0..self.racks).flat_map(|_| RACK).enumerate();
        let node =
            |(index, (kind, cores, gib))| builders::node(format!("{kind}-{index:02}"), cores, Bytes::mib(gib << 10));
        World::new(START, boards.map(node))
    }

    /// Every six hours, one Deployment of each rack's worth gets a new image.
    pub(super) fn roll_out(&self, world: &mut World, at: Duration) {
        let (turn, into) = (at.as_secs() / (6 * 3600), at.as_secs() % (6 * 3600));
        if self.is_eventful && into == 3 * 3600 {
            let ids: Vec<_> = world.workloads.keys().cloned().collect();
            for rack in 0..self.racks {
                world.roll_out(&ids[(turn as usize * self.racks + rack) * 11 % ids.len()], &format!("turn-{turn}"));
            }
        }
    }

    /// Each day at noon, two other nodes can report to nobody for half an hour.
    pub(super) fn cut_off(&self, world: &World, at: Duration) -> Vec<String> {
        let (day, into) = (at.as_secs() / DAY.as_secs(), at.as_secs() % DAY.as_secs());
        let count = if self.is_eventful && (12 * 3600..12 * 3600 + 1800).contains(&into) { 2 } else { 0 };
        world.nodes.keys().cycle().skip(day as usize * 5).take(count).cloned().collect()
    }
}
