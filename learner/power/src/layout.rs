//! A plan in the making. Cells may be overfull, and every change since the last commit can be undone.

use crate::{
    goal::{Objective::*, PerObjective},
    guide::Guide,
    instance::{CLASHES, Instance, Load, PODS, Spot},
    plan::Step,
};
use std::{array, cmp::Ordering, collections::BTreeSet};

#[derive(Clone, Copy)]
enum Undo {
    Item(usize, Option<Spot>),
    Power(usize),
}

pub struct Layout<'a> {
    pub instance: &'a Instance<'a>,
    pub guide: &'a Guide,
    pub spots: Vec<Option<Spot>>,
    /// By cell. One that is off has no room.
    pub on: Vec<bool>,
    pub over: Vec<Load>,
    pub items_in: Vec<Vec<usize>>,
    pub overfull: BTreeSet<usize>,
    /// By row, how many of its cells are overfull.
    pub overfull_count: Vec<u32>,
    /// By period, for the cells that are on.
    pub capacity: Vec<[f64; 2]>,
    pub spent: Vec<f64>,
    /// The objectives at the last commit, and their change since. Apart, so that rounding cannot pass for a gain.
    pub values: PerObjective,
    pub change: PerObjective,
    /// Counts effort, so that searches can stop without a clock.
    pub work: u64,
    log: Vec<Undo>,
}

impl<'a> Layout<'a> {
    /// With no item placed, and only what must be on.
    pub fn new(instance: &'a Instance<'a>, guide: &'a Guide) -> Self {
        let cells = instance.cells.len();
        let mut layout = Self {
            instance,
            guide,
            spots: vec![None; instance.items.len()],
            on: vec![false; cells],
            over: vec![Load::default(); cells],
            items_in: vec![Vec::new(); cells],
            overfull: BTreeSet::new(),
            overfull_count: vec![0; cells / instance.periods],
            capacity: vec![[0.0; 2]; instance.periods],
            spent: vec![0.0; instance.periods],
            values: PerObjective::default(),
            change: PerObjective::default(),
            work: 0,
            log: Vec::new(),
        };
        layout.values[Switches] = instance.problem.nodes.iter().filter(|it| it.on_now == Some(true)).count() as f64;
        (0..cells).filter(|cell| instance.cells[*cell].fixed == Some(true)).for_each(|cell| layout.flip(cell));
        layout.commit();
        layout
    }

    pub fn commit(&mut self) {
        self.values.add(&std::mem::take(&mut self.change), 1.0);
        self.log.clear();
    }

    pub fn roll_back(&mut self) {
        while let Some(undo) = self.log.pop() {
            match undo {
                Undo::Item(item, spot) => self.shift(item, spot),
                Undo::Power(cell) => self.flip(cell),
            }
        }
        self.change = PerObjective::default();
    }

    /// `Less` if it has improved since the last commit.
    pub fn trend(&self) -> Ordering {
        self.instance.goal.compare(&self.change, &PerObjective::default())
    }

    /// The nodes that have lost an item or been switched since the last commit.
    pub fn touched(&self) -> BTreeSet<usize> {
        let node = |undo: &Undo| match *undo {
            Undo::Item(_, spot) => spot.map(|spot| spot.node),
            Undo::Power(cell) => Some(cell / self.instance.periods),
        };
        self.log.iter().filter_map(node).collect()
    }

    pub fn switch(&mut self, cell: usize, on: bool) {
        if self.on[cell] != on && self.instance.cells[cell].fixed.is_none() {
            self.log.push(Undo::Power(cell));
            self.flip(cell);
        }
    }

    pub fn put(&mut self, item: usize, spot: Option<Spot>) {
        self.log.push(Undo::Item(item, self.spots[item]));
        self.shift(item, spot);
    }

    /// Puts it there, and switches on the cells that it needs.
    pub fn settle(&mut self, item: usize, spot: Spot) {
        self.instance.footprint(item, spot).for_each(|(cell, _)| self.switch(cell, true));
        self.put(item, Some(spot));
    }

    /// The states of the node just before and after the cell, where it has any.
    pub fn beside(&self, cell: usize) -> [Option<bool>; 2] {
        let (node, period) = (cell / self.instance.periods, cell % self.instance.periods);
        let before = if period == 0 { self.instance.problem.nodes[node].on_now } else { Some(self.on[cell - 1]) };
        [before, (period + 1 < self.instance.periods).then(|| self.on[cell + 1])]
    }

    fn flip(&mut self, cell: usize) {
        let (instance, on) = (self.instance, !self.on[cell]);
        let (sign, period, room) = (if on { 1.0 } else { -1.0 }, cell % instance.periods, instance.cells[cell].room);
        self.on[cell] = on;
        self.fill(cell, &room, -sign);
        if cell < instance.nodes * instance.periods {
            self.capacity[period] = array::from_fn(|it| self.capacity[period][it] + sign * room[it]);
            self.spent[period] += sign * self.guide.price[cell];
            self.change.add(&instance.on_values(cell), sign);
            let beside = self.beside(cell).into_iter().flatten();
            self.change[Switches] += beside.map(|other| if other == on { -1.0 } else { 1.0 }).sum::<f64>();
        }
    }

    fn fill(&mut self, cell: usize, load: &Load, sign: f64) {
        let is_over = |over: &Load| over.iter().any(|it| *it > 0.0);
        let was_over = is_over(&self.over[cell]);
        self.over[cell] = array::from_fn(|it| self.over[cell][it] + sign * load[it]);
        self.work += 4;
        match (was_over, is_over(&self.over[cell])) {
            (false, true) => self.overfull_count[cell / self.instance.periods] += u32::from(self.overfull.insert(cell)),
            (true, false) => {
                self.overfull_count[cell / self.instance.periods] -= u32::from(self.overfull.remove(&cell))
            }
            _ => {}
        }
    }

    fn shift(&mut self, item: usize, to: Option<Spot>) {
        let instance = self.instance;
        for (spot, sign) in [(self.spots[item], -1.0), (to, 1.0)] {
            let Some(spot) = spot else { continue };
            self.change.add(&self.values_at(item, spot), sign);
            for node in [spot.node].into_iter().chain(instance.items[item].cap_row) {
                for (cell, load) in instance.footprint(item, Spot { node, ..spot }) {
                    let load = if node == spot.node { self.with_clashes(item, cell, load, None) } else { *load };
                    self.fill(cell, &load, sign);
                    // Of a tenant's pods only jobs can give way under its cap, so only they are listed there.
                    if node != spot.node && instance.spans(item).len() == 1 {
                        continue;
                    } else if sign > 0.0 {
                        self.items_in[cell].push(item);
                    } else if let Some(place) = self.items_in[cell].iter().rposition(|it| *it == item) {
                        self.items_in[cell].swap_remove(place);
                    }
                }
            }
        }
        self.spots[item] = to;
    }

    /// `load`, with the number of others in the cell, `gone` aside, that the item should be apart from.
    #[inline]
    pub fn with_clashes(&self, item: usize, cell: usize, load: &Load, gone: Option<usize>) -> Load {
        let mut load = *load;
        if !self.instance.problem.apart.is_empty() && load[PODS] > 0.0 {
            let groups = |item: usize| &self.instance.groups[self.instance.items[item].pod];
            let others = self.items_in[cell].iter().filter(|other| **other != item && Some(**other) != gone);
            let clashes = |group| others.clone().filter(|other| groups(**other).contains(group)).count();
            load[CLASHES] = groups(item).iter().map(clashes).sum::<usize>() as f64;
        }
        load
    }

    /// Whether it would fit beside what is there, with the node on. The item must not be placed.
    pub fn fits(&self, item: usize, spot: Spot) -> bool {
        let instance = self.instance;
        let has_room = |cell: usize, load: &Load| {
            let unused = if self.on[cell] { Load::default() } else { instance.cells[cell].room };
            (0..4).all(|it| self.over[cell][it] + load[it] <= unused[it])
        };
        let is_apart = |(cell, load)| self.with_clashes(item, cell, load, None)[CLASHES] == 0.0;
        let has_room_in = |node| instance.footprint(item, Spot { node, ..spot }).all(|it| has_room(it.0, it.1));
        has_room_in(spot.node)
            && instance.items[item].cap_row.is_none_or(has_room_in)
            && instance.suits(item, spot)
            && instance.footprint(item, spot).all(is_apart)
    }

    /// The nodes that its pod is on just before and after.
    pub fn neighbours(&self, item: usize) -> [Option<usize>; 2] {
        let node_of = |item: usize| self.spots[item].map(|spot| spot.node);
        let before = self.instance.before(item).map_or(self.instance.pod(item).current, node_of);
        [before, self.instance.after(item).and_then(node_of)]
    }

    /// What the item would add to the objectives there.
    pub fn values_at(&self, item: usize, spot: Spot) -> PerObjective {
        let mut values = self.instance.item_values(item, spot);
        values[Moves] = self.neighbours(item).into_iter().flatten().filter(|node| *node != spot.node).count() as f64;
        values
    }

    /// How overfull a cell is, in typical pods.
    pub fn excess(&self, over: &Load) -> f64 {
        (0..4).map(|it| over[it].max(0.0) * self.guide.scale[it]).sum()
    }

    pub fn meets_floor(&self, period: usize) -> bool {
        (0..2).all(|it| self.capacity[period][it] >= self.instance.floor[period][it])
    }

    /// Switches off the node's empty stretches, or leaves them on, whichever the goal prefers.
    pub fn trim(&mut self, node: usize) {
        let instance = self.instance;
        let is_free = |layout: &Self, cell: usize| {
            let period = cell % instance.periods;
            let spare = |it: usize| layout.capacity[period][it] - instance.floor[period][it];
            layout.items_in[cell].is_empty()
                && instance.cells[cell].fixed.is_none()
                && (!layout.on[cell] || (0..2).all(|it| spare(it) >= instance.cells[cell].room[it]))
        };
        let (mut start, last) = (instance.cell(node, 0), instance.cell(node + 1, 0));
        self.work += instance.periods as u64;
        while start < last {
            let end = (start..last).find(|cell| !is_free(self, *cell)).unwrap_or(last);
            if end > start {
                let mut extra = PerObjective::default();
                let beside = [self.beside(start)[0], self.beside(end - 1)[1]].into_iter().flatten();
                extra[Switches] = beside.map(|on| if on { -1.0 } else { 1.0 }).sum();
                (start..end).for_each(|cell| extra.add(&instance.on_values(cell), 1.0));
                let on = instance.goal.compare(&extra, &PerObjective::default()).is_lt();
                (start..end).for_each(|cell| self.switch(cell, on));
            }
            start = end + 1;
        }
    }

    pub fn steps(&self) -> Vec<Step> {
        self.instance.steps(|cell| self.on[cell], self.spots.iter().copied())
    }
}
