//! First plans, for the search to improve.

use crate::{
    deadline::Deadline,
    guide::Guide,
    instance::{Instance, Load, Spot},
    layout::Layout,
    repair::{Repair, window},
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::{array, cmp::Reverse, ops::Range};

/// In a larger cluster, so many nodes with room are compared for each item.
const CHOICES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// As pods arrive, the largest first, each on the first node with room in order of watts per core.
    FirstFit,
    /// As pods arrive, each where it adds least.
    Forward,
    /// The same with time reversed.
    Backward,
    /// Pods stay where they are now.
    Stay,
}

/// Where the item adds least. `thrift`, from 0 to 1, turns from what a cell costs towards what its room costs.
pub fn cheapest(layout: &mut Layout, item: usize, thrift: f64, rng: &mut ChaCha8Rng) -> Option<Spot> {
    let (instance, guide, listed) = (layout.instance, layout.guide, layout.instance.pod(item).allowed.as_deref());
    let spans = instance.spans(item);
    let others = window(listed.map_or(instance.nodes, <[_]>::len), usize::MAX, rng);
    let nodes = layout.neighbours(item).into_iter().flatten().chain(others.map(|it| listed.map_or(it, |all| all[it])));
    let (mut best, mut choices, mut work) = (None::<(f64, Spot)>, 0, 0);
    for node in nodes {
        for spot in spans.iter().map(|span| Spot { node, span: *span }) {
            work += 3;
            if !layout.fits(item, spot) {
                continue;
            }
            let (mut cost, mut left, mut opens) = (guide.blend.dot(&layout.values_at(item, spot)), 0.0, false);
            for (cell, _) in instance.footprint(item, spot) {
                if layout.on[cell] {
                    left -= guide.size(&layout.over[cell]);
                } else {
                    cost += thrift * guide.rate(cell) + (1.0 - thrift) * guide.price[cell] + guide.least;
                    let lone = layout.beside(cell).iter().filter(|it| **it == Some(false)).count();
                    cost += lone as f64 * guide.blend[crate::Objective::Switches];
                    opens = true;
                }
            }
            let left = left / spot.periods().len() as f64;
            cost += guide.least * left / (1.0 + left);
            work += 4 * spot.periods().len() as u64;
            choices += usize::from(!opens);
            best = best.filter(|best| best.0 <= cost).or(Some((cost, spot)));
        }
        if choices >= CHOICES {
            break;
        }
    }
    layout.work += work;
    best.map(|best| best.1)
}

/// Items in the order in which they are placed. Pods with few nodes to choose from go first, and jobs last.
///
/// Pods that start together and end together then land together, so that their nodes can be off before and after.
fn order(instance: &Instance, guide: &Guide, start: Start, rng: &mut ChaCha8Rng) -> Vec<usize> {
    let rooms = [0, 1].map(|resource| {
        let mut rooms: Vec<_> = instance.column(0).map(|cell| instance.cells[cell].room[resource]).collect();
        rooms.sort_by(|a, b| b.total_cmp(a));
        rooms
    });
    let mut pods = Vec::new();
    for items in instance.items.chunk_by(|a, b| a.pod == b.pod) {
        let first = pods.last().map_or(0, |(_, items): &(_, Range<usize>)| items.end);
        let (pod, life) = (instance.pod(first), items[0].reach.start..items[items.len() - 1].reach.end);
        let loads = instance.loads(first, (life.start, life.end)).iter();
        let peak = loads.fold(Load::default(), |peak, load| array::from_fn(|it| load[it].max(peak[it])));
        let large_enough = (0..2).map(|it| rooms[it].partition_point(|room| *room >= peak[it]));
        let choice = large_enough.chain(pod.allowed.as_ref().map(Vec::len)).min().filter(|it| *it * 4 <= instance.nodes);
        let [before, after] = [life.start, instance.periods - life.end];
        let (time, size) = match start {
            Start::FirstFit if pod.movable => ([0, 0], peak[0]),
            Start::FirstFit => ([before, after], peak[0]),
            Start::Forward | Start::Stay => ([before, after], guide.size(&peak) * rng.random_range(0.7..1.0)),
            Start::Backward => ([after, before], guide.size(&peak) * rng.random_range(0.7..1.0)),
        };
        let key = (pod.duration.is_some(), choice.unwrap_or(usize::MAX), pod.shared, time, Reverse(size.to_bits()));
        pods.push((key, first..first + items.len()));
    }
    pods.sort_by_key(|it| it.0);
    pods.into_iter().flat_map(|it| it.1).collect()
}

/// Dedicated nodes, which are on anyway, and then the others by watts per core.
fn by_efficiency(instance: &Instance) -> Vec<usize> {
    let key = |node: usize| {
        let node = &instance.problem.nodes[node];
        let is_paid = node.always_on || node.dedicated_to.iter().any(Option::is_some);
        if is_paid { -1.0 } else { node.watts / node.capacity.cpu.0.max(1) as f64 }
    };
    let mut nodes: Vec<_> = (0..instance.nodes).collect();
    nodes.sort_by_cached_key(|node| (key(*node) >= 0.0, key(*node).abs().to_bits()));
    nodes
}

/// Places every item that fits, and returns the others; `None` if time ran out.
pub fn place(layout: &mut Layout, start: Start, rng: &mut ChaCha8Rng, deadline: Deadline) -> Option<Vec<usize>> {
    let (instance, nodes) = (layout.instance, by_efficiency(layout.instance));
    let (order, mut left) = (order(instance, layout.guide, start, rng), Vec::new());
    let first_on = |layout: &Layout, item, nodes: &[usize]| {
        let spots = nodes.iter().flat_map(|&node| instance.spans(item).iter().map(move |&span| Spot { node, span }));
        spots.into_iter().find(|spot| layout.fits(item, *spot))
    };
    for staying in [true, false].into_iter().filter(|staying| !staying || start == Start::Stay) {
        for &item in &order {
            if deadline.passed() {
                return None;
            }
            let spot = match start {
                _ if layout.spots[item].is_some() => continue,
                _ if staying => first_on(layout, item, instance.pod(item).current.as_slice()),
                Start::FirstFit => first_on(layout, item, &nodes),
                _ => cheapest(layout, item, 1.0, rng),
            };
            match spot {
                Some(spot) => layout.settle(item, spot),
                None => left.extend((!staying).then_some(item)),
            }
            layout.commit();
        }
    }
    Some(left)
}

/// Squeezes in the items that were left, with every node on. If it fails, the layout shows what is overfull.
pub fn squeeze(layout: &mut Layout, left: &[usize], rng: &mut ChaCha8Rng, deadline: Deadline) -> bool {
    let instance = layout.instance;
    if left.is_empty() {
        return true;
    }
    (0..layout.on.len()).for_each(|cell| layout.switch(cell, true));
    for &item in left {
        let after = |(cell, load): (usize, &Load)| layout.excess(&array::from_fn(|it| layout.over[cell][it] + load[it]));
        let excess = |spot| instance.footprint(item, spot).map(after).sum::<f64>();
        let spots = instance.spots(item).filter(|spot| instance.suits(item, *spot)).map(|spot| (excess(spot), spot));
        match spots.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, spot)) if !deadline.passed() => layout.put(item, Some(spot)),
            _ => return false,
        }
    }
    let patience = 20 * instance.items.len().min(250) as u32;
    Repair::new(layout).run(layout, patience, rng, deadline)
}

/// Adds the spare capacity, and switches off what is left empty.
pub fn finish(layout: &mut Layout) {
    let (instance, nodes) = (layout.instance, by_efficiency(layout.instance));
    for period in 0..instance.periods {
        for &node in &nodes {
            if layout.meets_floor(period) {
                break;
            }
            layout.switch(instance.cell(node, period), true);
        }
    }
    nodes.iter().rev().for_each(|node| layout.trim(*node));
    layout.commit();
}

/// Sorts placed items by size and length, give or take.
pub fn largest_first(layout: &Layout, items: &mut Vec<usize>, rng: &mut ChaCha8Rng) {
    items.sort_unstable();
    items.dedup();
    items.sort_by_cached_key(|item| {
        let loads = layout.spots[*item].iter().flat_map(|spot| layout.instance.loads(*item, spot.span));
        let size = loads.map(|load| layout.guide.size(load)).sum::<f64>() * rng.random_range(0.5..1.0);
        Reverse(size.to_bits())
    });
}
