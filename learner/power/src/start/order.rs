//! The order in which items are placed, and nodes are tried.

use super::Start;
use crate::{
    guide::Guide,
    instance::{Instance, Load},
    layout::Layout,
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use std::{array, cmp::Reverse, collections::BTreeSet, ops::Range};

/// Items in the order in which they are placed. Urgent ones go first, then those with few nodes, and jobs last.
///
/// Pods that start together and end together then land together, so that their nodes can be off before and after.
pub fn order(
    instance: &Instance,
    guide: &Guide,
    start: Start,
    urgent: &BTreeSet<usize>,
    rng: &mut ChaCha8Rng,
) -> Vec<usize> {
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
        let choice =
            large_enough.chain(pod.allowed.as_ref().map(Vec::len)).min().filter(|it| *it * 4 <= instance.nodes);
        let [before, after] = [life.start, instance.periods - life.end];
        let (time, size) = match start {
            Start::FirstFit if pod.movable => ([0, 0], peak[0]),
            Start::FirstFit => ([before, after], peak[0]),
            Start::Forward | Start::Stay => ([before, after], guide.size(&peak) * rng.random_range(0.7..1.0)),
            Start::Backward => ([after, before], guide.size(&peak) * rng.random_range(0.7..1.0)),
        };
        let is_urgent = urgent.range(first..first + items.len()).next().is_some();
        let key = (
            !is_urgent,
            pod.duration.is_some(),
            choice.unwrap_or(usize::MAX),
            pod.shared,
            time,
            Reverse(size.to_bits()),
        );
        pods.push((key, first..first + items.len()));
    }
    pods.sort_by_key(|it| it.0);
    pods.into_iter().flat_map(|it| it.1).collect()
}

/// Dedicated nodes, which are on anyway, and then the others by watts per core.
pub fn by_efficiency(instance: &Instance) -> Vec<usize> {
    let key = |node: usize| {
        let node = &instance.problem.nodes[node];
        let is_paid = node.always_on || node.dedicated_to.iter().any(Option::is_some);
        if is_paid { -1.0 } else { node.watts / node.capacity.cpu.0.max(1) as f64 }
    };
    let mut nodes: Vec<_> = (0..instance.nodes).collect();
    nodes.sort_by_cached_key(|node| (key(*node) >= 0.0, key(*node).abs().to_bits()));
    nodes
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
