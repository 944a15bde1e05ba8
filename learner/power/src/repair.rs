//! Empties overfull cells by shifting and swapping items among the nodes that are on.
//!
//! Each step finds an item whose going lowers the weighted excess, and makes its best change. A cell that no
//! change helps weighs more from then on, which pushes its excess elsewhere until some cell has room for it.

use crate::{
    deadline::Deadline,
    instance::{CLASHES, Load, Spot},
    layout::Layout,
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::array;

/// A step tries this many nodes, items of the overfull cell, partners on each node, and starts of a job.
const NODES: usize = 64;
const ITEMS: usize = 8;
const PARTNERS: usize = 10;
const SPANS: usize = 6;
/// Being overfull at all counts as this many typical pods.
const STIGMA: f64 = 0.1;
const GROWTH: f64 = 1.5;
/// Changes that relieve within this of each other are told apart by the goal.
const TASTE: f64 = 1e-4;

#[derive(Clone, Copy)]
struct Change {
    cost: f64,
    item: usize,
    to: Spot,
    partner: Option<(usize, Spot)>,
}

pub struct Repair {
    weights: Vec<f64>,
    raised: Vec<usize>,
}

/// At most `most` in a row from a random place, going round.
pub fn window(length: usize, most: usize, rng: &mut ChaCha8Rng) -> impl Iterator<Item = usize> + Clone + use<> {
    let start = if length > 0 { rng.random_range(0..length) } else { 0 };
    (start..length).chain(0..start).take(most)
}

impl Repair {
    pub fn new(layout: &Layout) -> Self {
        Self { weights: vec![1.0; layout.on.len()], raised: Vec::new() }
    }

    /// Whether nothing is overfull in the end. It gives up after `patience` steps with no new low.
    pub fn run(&mut self, layout: &mut Layout, patience: u32, rng: &mut ChaCha8Rng, deadline: Deadline) -> bool {
        let (mut lowest, mut stalled) = (f64::INFINITY, 0);
        while !layout.overfull.is_empty() && stalled < patience && !deadline.passed() {
            let place = rng.random_range(0..layout.overfull.len());
            let Some(&cell) = layout.overfull.iter().nth(place) else { break };
            if let Some(Change { item, to, partner, .. }) = self.best_change(layout, cell, rng) {
                layout.put(item, Some(to));
                partner.into_iter().for_each(|(partner, to)| layout.put(partner, Some(to)));
            } else {
                self.weights[cell] = (self.weights[cell] * GROWTH).min(1e9);
                self.raised.push(cell);
            }
            let excess: f64 = layout.overfull.iter().map(|cell| layout.excess(&layout.over[*cell])).sum();
            (lowest, stalled) = if excess < lowest * 0.999_999 { (excess, 0) } else { (lowest, stalled + 1) };
        }
        self.raised.drain(..).for_each(|cell| self.weights[cell] = 1.0);
        layout.overfull.is_empty()
    }

    #[inline]
    fn penalty(layout: &Layout, over: &Load) -> f64 {
        let excess = layout.excess(over);
        if excess > 0.0 { excess + STIGMA } else { 0.0 }
    }

    /// What taking the item from `spot` saves.
    fn freed_penalty(&self, layout: &Layout, item: usize, spot: Spot) -> f64 {
        let freed_penalty = |(cell, load)| {
            let (over, load): (&Load, _) = (&layout.over[cell], self.load_in(layout, item, cell, load, None));
            let before = Self::penalty(layout, over);
            self.weights[cell] * (before - Self::penalty(layout, &array::from_fn(|it| over[it] - load[it])))
        };
        layout.instance.footprint(item, spot).map(freed_penalty).sum()
    }

    #[inline]
    fn load_in(&self, layout: &Layout, item: usize, cell: usize, load: &Load, gone: Option<usize>) -> Load {
        if cell < layout.guide.price.len() { layout.with_clashes(item, cell, load, gone) } else { *load }
    }

    /// What putting the item at `spot` costs once `gone` has left that row, or anything above `limit` if it is more.
    #[inline]
    fn added_penalty(&self, layout: &Layout, item: usize, spot: Spot, gone: Option<(usize, Spot)>, limit: f64) -> f64 {
        let (instance, mut added_penalty) = (layout.instance, 0.0);
        for (period, load) in spot.periods().zip(instance.loads(item, spot.span)) {
            let cell = instance.cell(spot.node, period);
            let mut over = layout.over[cell];
            if let Some((gone, _)) = gone.filter(|it| it.1.periods().contains(&period)) {
                let freed = self.load_in(layout, gone, cell, &instance.load(gone, period), None);
                over = array::from_fn(|it| over[it] - freed[it]);
            }
            let load = self.load_in(layout, item, cell, load, gone.map(|it| it.0));
            let after = Self::penalty(layout, &array::from_fn(|it| over[it] + load[it]));
            if after > 0.0 {
                added_penalty += self.weights[cell] * (after - Self::penalty(layout, &over));
                if added_penalty > limit {
                    break;
                }
            }
        }
        added_penalty
    }

    fn best_change(&self, layout: &mut Layout, cell: usize, rng: &mut ChaCha8Rng) -> Option<Change> {
        let (instance, period) = (layout.instance, cell % layout.instance.periods);
        let (mut best, mut work) = (None, 20);
        let is_overfull = |node: usize| layout.overfull_count[node] > 0;
        for item in window(layout.items_in[cell].len(), ITEMS, rng).map(|it| layout.items_in[cell][it]) {
            let Some(from) = layout.spots[item] else { continue };
            let (freed_penalty, load) = (self.freed_penalty(layout, item, from), instance.load(item, period));
            let listed = instance.pod(item).allowed.as_deref();
            let nodes = window(listed.map_or(instance.nodes, <[_]>::len), usize::MAX, rng);
            let nodes = nodes.map(|it| listed.map_or(it, |listed| listed[it]));
            if instance.spans(item).len() > 1 {
                work += self.restart(layout, (item, from, freed_penalty), nodes.clone().take(NODES), rng, &mut best);
            }
            for node in nodes.filter(|it| *it != from.node && layout.on[instance.cell(*it, period)]).take(NODES) {
                let to = Spot { node, ..from };
                let cost = self.added_penalty(layout, item, to, None, limit(&best) + freed_penalty) - freed_penalty;
                consider(layout, Change { cost, item, to, partner: None }, &mut best);
                let (there, is_overfull) = (&layout.items_in[instance.cell(node, period)], is_overfull(node));
                let start = if there.len() > PARTNERS { rng.random_range(0..=there.len() - PARTNERS) } else { 0 };
                for &partner in there[start..].iter().take(PARTNERS) {
                    // Most swaps fail in this very period, which is quick to see.
                    let other = instance.load(partner, period);
                    let (here, there) = (&layout.over[cell], &layout.over[instance.cell(node, period)]);
                    let helps = here[CLASHES] > 0.0 || (0..2).any(|it| here[it] > 0.0 && other[it] < load[it]);
                    let spills = layout.excess(&array::from_fn(|it| there[it] + load[it] - other[it]));
                    if !helps
                        || (!is_overfull
                            && spills * self.weights[instance.cell(node, period)] > freed_penalty + limit(&best))
                    {
                        continue;
                    }
                    let Some(left) = layout.spots[partner] else { continue };
                    work += 2 + from.periods().len() / 2;
                    let back = Spot { node: from.node, ..left };
                    let mut cost =
                        -freed_penalty - if is_overfull { self.freed_penalty(layout, partner, left) } else { 0.0 };
                    cost += self.added_penalty(layout, item, to, Some((partner, left)), limit(&best) - cost);
                    if cost <= limit(&best) {
                        cost += self.added_penalty(layout, partner, back, Some((item, from)), limit(&best) - cost);
                        consider(layout, Change { cost, item, to, partner: Some((partner, back)) }, &mut best);
                    }
                }
                work += 4 + there.len().min(PARTNERS);
            }
            if best.is_some() {
                break;
            }
        }
        layout.work += work as u64;
        best
    }

    /// Tries other starts for a job. Returns the work done.
    fn restart(
        &self,
        layout: &Layout,
        (item, from, freed_penalty): (usize, Spot, f64),
        nodes: impl Iterator<Item = usize> + Clone,
        rng: &mut ChaCha8Rng,
        best: &mut Option<Change>,
    ) -> usize {
        let (spans, mut work) = (layout.instance.spans(item), 0);
        for span in window(spans.len(), SPANS, rng).map(|it| spans[it]).filter(|span| *span != from.span) {
            let capped = layout.instance.items[item].cap_row.map_or(0.0, |node| {
                let old = Spot { node, ..from };
                self.added_penalty(layout, item, Spot { node, span }, Some((item, old)), f64::INFINITY)
                    - self.freed_penalty(layout, item, old)
            });
            for to in nodes.clone().map(|node| Spot { node, span }) {
                let gone = (to.node == from.node).then_some((item, from));
                let cost = capped - freed_penalty + self.added_penalty(layout, item, to, gone, f64::INFINITY);
                consider(layout, Change { cost, item, to, partner: None }, best);
                work += to.periods().len();
            }
        }
        work
    }
}

/// A change that costs more than this is of no interest.
#[inline]
fn limit(best: &Option<Change>) -> f64 {
    best.map_or(0.0, |best| best.cost + 4.0 * TASTE).min(-1e-6)
}

#[inline]
fn consider(layout: &Layout, mut change: Change, best: &mut Option<Change>) {
    let parts = [(change.item, change.to)].into_iter().chain(change.partner);
    if change.cost > limit(best) || !parts.clone().all(|(item, to)| layout.instance.suits(item, to)) {
        return;
    }
    let placement_blend = |item, spot| layout.guide.placement_blend.dot(&layout.values_at(item, spot));
    change.cost += TASTE
        * parts
            .map(|(item, to)| {
                placement_blend(item, to) - layout.spots[item].map_or(0.0, |it| placement_blend(item, it))
            })
            .sum::<f64>();
    if best.is_none_or(|best| change.cost < best.cost) {
        *best = Some(change);
    }
}
