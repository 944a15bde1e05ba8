//! A problem laid out for solving.
//!
//! A *cell* is one node in one period. An *item* is what gets one node: a pinned pod or a job for all its life, or a
//! movable pod for one period. A tenant's cap is one more row of cells, which its jobs fill.

mod values;

use crate::{
    deadline::Deadline,
    goal::Goal,
    plan::Step,
    problem::{Pod, Problem},
};
use std::{collections::HashMap, ops::Range, time::Duration};
use trimtab_common::units::Size;

/// Millicores, bytes, pods, and pairs of pods that should be apart. All are whole numbers, so sums are exact.
pub type Load = [f64; 4];
pub const PODS: usize = 2;
pub const CLASHES: usize = 3;
/// More than there can be, and small enough to count down from exactly.
const PLENTY: f64 = 4e15;
/// Objectives are in cores and GiB.
pub const PER_UNIT: [f64; 2] = [1e3, (1u64 << 30) as f64];

pub struct Cell {
    pub room: Load,
    pub tenant: Option<usize>,
    pub fixed: Option<bool>,
}

pub struct Item {
    pub pod: usize,
    /// The periods that it may run in lie within this.
    pub reach: Range<usize>,
    /// Where its periods start in `loads` and `rented`.
    offset: usize,
    spans: Range<usize>,
    pub cap_row: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub node: usize,
    pub span: (usize, usize),
}

pub struct Instance<'a> {
    pub problem: &'a Problem,
    pub goal: &'a Goal,
    pub nodes: usize,
    pub periods: usize,
    pub hours: Vec<f64>,
    all_hours: f64,
    pub cells: Vec<Cell>,
    /// Those of one pod are adjacent, in order of time.
    pub items: Vec<Item>,
    /// By pod.
    pub tenants: Vec<Option<usize>>,
    pub groups: Vec<Vec<usize>>,
    /// By period: what is sure to run, and the least capacity that must be on.
    pub demand: Vec<[f64; 2]>,
    pub floor: Vec<[f64; 2]>,
    loads: Vec<Load>,
    rented: Vec<f32>,
    spans: Vec<(usize, usize)>,
}

fn load_of(size: Size, pods: f64) -> Load {
    [(size.cpu.0 as f64).min(PLENTY), (size.memory.0 as f64).min(PLENTY), pods, 0.0]
}

/// Each run of periods in its window that is just long enough.
fn job_spans(problem: &Problem, pod: &Pod, duration: Duration) -> Vec<(usize, usize)> {
    let (mut spans, mut start, mut length) = (Vec::new(), 0, 0);
    for (period, it) in problem.periods.iter().enumerate() {
        (start, length) = if pod.lists(period) { (start, length + it.length.as_nanos()) } else { (period + 1, 0) };
        while length >= duration.as_nanos() {
            spans.push((start, period + 1));
            length -= problem.periods[start].length.as_nanos();
            start += 1;
        }
    }
    spans
}

impl Spot {
    pub fn periods(self) -> Range<usize> {
        self.span.0..self.span.1
    }
}

impl<'a> Instance<'a> {
    /// `None` if time runs out.
    pub fn new(problem: &'a Problem, goal: &'a Goal, deadline: Deadline) -> Option<Self> {
        let (nodes, periods) = (problem.nodes.len(), problem.periods.len());
        let (mut ids, mut rented, mut cells) = (HashMap::new(), HashMap::new(), Vec::new());
        for (node, period) in problem.nodes.iter().flat_map(|node| (0..periods).map(move |period| (node, period))) {
            let next = ids.len();
            let tenant = node.tenant(period).map(|name| *ids.entry(name).or_insert(next));
            *rented.entry((tenant, period)).or_insert(0.0) += f32::from(tenant.is_some());
            let room = load_of(node.capacity, node.max_pods.map_or(PLENTY, f64::from));
            cells.push(Cell { room, tenant, fixed: node.fixed(period) });
        }
        let mut groups = vec![Vec::new(); problem.pods.len()];
        for (group, pods) in problem.apart.iter().enumerate() {
            pods.iter().for_each(|pod| groups[*pod].push(group));
        }
        groups.iter_mut().for_each(Vec::dedup);
        let hours: Vec<_> = problem.periods.iter().map(|it| it.hours()).collect();
        let tenants = problem.pods.iter().map(|pod| ids.get(pod.tenant.as_deref()?).copied()).collect();
        let (all_hours, demand, floor) = (hours.iter().sum(), vec![[0.0; 2]; periods], Vec::new());
        let (items, loads, spans) = Default::default();
        #[rustfmt::skip]
        let mut instance = Self {
            problem, goal, nodes, periods, hours, all_hours, cells, items, tenants, groups, demand, floor, loads, spans,
            rented: Vec::new(),
        };
        for pod in 0..problem.pods.len() {
            (pod % 256 > 0 || !deadline.passed()).then(|| instance.add_pod(pod, &rented))?;
        }
        instance.add_caps();
        instance.floor =
            (0..periods).map(|period| [0, 1].map(|resource| instance.floor_of(period, resource))).collect();
        Some(instance)
    }

    fn add_pod(&mut self, index: usize, rented: &HashMap<(Option<usize>, usize), f32>) {
        let pod = &self.problem.pods[index];
        let listed = pod.periods.clone().unwrap_or_else(|| (0..self.periods).collect());
        let reach = listed.first().map_or(0, |it| *it)..listed.last().map_or(0, |it| it + 1);
        let offset = self.loads.len();
        for period in reach.clone() {
            let load = if pod.lists(period) { load_of(pod.size(period), 1.0) } else { Load::default() };
            self.loads.push(load);
            self.rented
                .push(self.tenants[index].and_then(|it| rented.get(&(Some(it), period)).copied()).unwrap_or(0.0));
            if pod.duration.is_none() && load[PODS] > 0.0 {
                self.demand[period] = [0, 1].map(|resource| self.demand[period][resource] + load[resource]);
                if let Some([only]) = pod.allowed.as_deref() {
                    self.cells[only * self.periods + period].fixed.get_or_insert(true);
                }
            }
        }
        let mut add = |part: Range<usize>, spans: &[(usize, usize)]| {
            let (offset, first) = (offset + part.start - reach.start, self.spans.len());
            self.spans.extend(spans);
            self.items.push(Item { pod: index, reach: part, offset, spans: first..self.spans.len(), cap_row: None });
        };
        match pod.duration {
            Some(duration) => add(reach.clone(), &job_spans(self.problem, pod, duration)),
            None if pod.movable || listed.is_empty() => listed.iter().for_each(|&it| add(it..it + 1, &[(it, it + 1)])),
            None => add(reach.clone(), &[(reach.start, reach.end)]),
        }
    }

    fn add_caps(&mut self) {
        let mut caps = HashMap::new();
        for cap in &self.problem.caps {
            let [cpu, memory] =
                [cap.cpu.map(|it| it.0), cap.memory.map(|it| it.0)].map(|it| it.map_or(PLENTY, |it| it as f64));
            let (room, _): &mut (Load, _) = caps.entry(&cap.tenant).or_insert(([PLENTY; 4], None));
            (room[0], room[1]) = (room[0].min(cpu), room[1].min(memory));
        }
        for item in 0..self.items.len() {
            let pod = self.pod(item);
            let Some((room, row)) = pod.tenant.as_ref().and_then(|tenant| caps.get_mut(tenant)) else { continue };
            let row = *row.get_or_insert_with(|| {
                self.cells.extend((0..self.periods).map(|_| Cell { room: *room, tenant: None, fixed: Some(true) }));
                self.cells.len() / self.periods - 1
            });
            self.items[item].cap_row = Some(row);
        }
    }

    fn floor_of(&self, period: usize, resource: usize) -> f64 {
        let usable = self.column(period).map(|cell| &self.cells[cell]).filter(|cell| cell.fixed != Some(false));
        ((1.0 + self.problem.spare) * self.demand[period][resource])
            .round()
            .min(usable.map(|it| it.room[resource]).sum())
    }

    pub fn cell(&self, row: usize, period: usize) -> usize {
        row * self.periods + period
    }

    /// The cells of all nodes in one period.
    pub fn column(&self, period: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        (period..self.nodes * self.periods).step_by(self.periods)
    }

    pub fn pod(&self, item: usize) -> &'a Pod {
        &self.problem.pods[self.items[item].pod]
    }

    /// The item that the same pod is just before this one.
    pub fn before(&self, item: usize) -> Option<usize> {
        item.checked_sub(1).filter(|it| self.items[*it].pod == self.items[item].pod)
    }

    pub fn after(&self, item: usize) -> Option<usize> {
        self.items.get(item + 1).filter(|it| it.pod == self.items[item].pod).map(|_| item + 1)
    }

    /// When it may run, each from one period to before another. Only a job has a choice.
    pub fn spans(&self, item: usize) -> &[(usize, usize)] {
        &self.spans[self.items[item].spans.clone()]
    }

    /// One for each period of `span`; all zero where the pod pauses.
    pub fn loads(&self, item: usize, span: (usize, usize)) -> &[Load] {
        let Item { offset, reach, .. } = &self.items[item];
        &self.loads[offset + span.0 - reach.start..offset + span.1 - reach.start]
    }

    pub fn load(&self, item: usize, period: usize) -> Load {
        self.loads(item, (period, period + 1))[0]
    }

    /// The cells that it occupies, each with its load there.
    pub fn footprint(&self, item: usize, spot: Spot) -> impl Iterator<Item = (usize, &Load)> {
        (self.cell(spot.node, spot.span.0)..).zip(self.loads(item, spot.span)).filter(|it| it.1[PODS] > 0.0)
    }

    /// By period, the items that run in it under any plan.
    pub fn sure_items(&self) -> Vec<Vec<usize>> {
        let mut by_period = vec![Vec::new(); self.periods];
        for item in 0..self.items.len() {
            // Whichever start a job takes, it runs from the last start to the first end.
            let Some((first, last)) = self.spans(item).first().zip(self.spans(item).last()) else { continue };
            let span = (last.0.min(first.1), first.1);
            self.footprint(item, Spot { node: 0, span }).for_each(|(period, _)| by_period[period].push(item));
        }
        by_period
    }

    /// Whether dedication and a forced state let the pod into the cell.
    pub fn admits(&self, cell: usize, pod: usize) -> bool {
        let Cell { tenant, fixed, .. } = self.cells[cell];
        fixed != Some(false) && tenant.map_or(self.problem.pods[pod].shared, |_| tenant == self.tenants[pod])
    }

    /// Whether it could run there if nothing else did.
    pub fn suits(&self, item: usize, spot: Spot) -> bool {
        let suits = |(cell, load): (usize, &Load)| {
            self.admits(cell, self.items[item].pod) && load.iter().zip(self.cells[cell].room).all(|it| *it.0 <= it.1)
        };
        self.footprint(item, spot).all(suits) && self.pod(item).allows(spot.node)
    }

    pub fn spots(&self, item: usize) -> impl Iterator<Item = Spot> {
        let listed = self.pod(item).allowed.as_deref();
        let nodes = (0..listed.map_or(self.nodes, <[_]>::len)).map(move |it| listed.map_or(it, |listed| listed[it]));
        nodes.flat_map(move |node| self.spans(item).iter().map(move |span| Spot { node, span: *span }))
    }

    /// The plan in which these cells are on, and the items at these spots.
    pub fn steps(&self, on: impl Fn(usize) -> bool, spots: impl Iterator<Item = Option<Spot>>) -> Vec<Step> {
        let step =
            |period| Step { on: self.column(period).map(&on).collect(), placement: vec![None; self.tenants.len()] };
        let mut steps: Vec<_> = (0..self.periods).map(step).collect();
        for (item, spot) in spots.enumerate().filter_map(|(item, spot)| Some((item, spot?))) {
            for (cell, _) in self.footprint(item, spot) {
                steps[cell % self.periods].placement[self.items[item].pod] = Some(spot.node);
            }
        }
        steps
    }
}
