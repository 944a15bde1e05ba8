//! First plans, for the search to improve.

mod order;

pub use order::largest_first;

use crate::{
    deadline::Deadline,
    diagnose::leftover,
    goal::Objective::Switches,
    guide::Guide,
    instance::{Instance, Load, Spot},
    layout::Layout,
    plan::Shortage,
    repair::{Repair, window},
};
use order::{by_efficiency, order};
use rand_chacha::ChaCha8Rng;
use std::{array, collections::BTreeSet};

/// In a larger cluster, so many nodes with room are compared for each item.
const CHOICES: usize = 256;
/// And first fit takes the nodes that are further back than this for full, until it has tried all others.
const LOOK_BACK: usize = 2_000;
const TRIES: u32 = 4;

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

/// A valid layout, or else what was in the way if there was time to find out.
pub fn build<'a>(
    instance: &'a Instance<'a>,
    guide: &'a Guide,
    start: Start,
    rng: &mut ChaCha8Rng,
    deadline: Deadline,
) -> Result<Layout<'a>, Option<Shortage>> {
    let (mut urgent, mut tries) = (BTreeSet::new(), 1);
    loop {
        let mut layout = (!deadline.passed()).then(|| Layout::new(instance, guide)).ok_or(None)?;
        let left = place(&mut layout, start, &urgent, rng, deadline).ok_or(None)?;
        // Squeezing scatters pods, so it is better to begin again with those that were left.
        if !left.is_empty() && tries < TRIES {
            urgent.extend(left);
            tries += 1;
        } else if squeeze(&mut layout, &left, rng, deadline) {
            finish(&mut layout);
            return Ok(layout);
        } else {
            return Err(leftover(&layout));
        }
    }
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
                    cost += lone as f64 * guide.blend[Switches];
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

/// Places every item that fits, and returns the others; `None` if time ran out.
fn place(
    layout: &mut Layout,
    start: Start,
    urgent: &BTreeSet<usize>,
    rng: &mut ChaCha8Rng,
    deadline: Deadline,
) -> Option<Vec<usize>> {
    let (instance, nodes) = (layout.instance, by_efficiency(layout.instance));
    let (order, mut left) = (order(instance, layout.guide, start, urgent, rng), Vec::new());
    let first_on = |layout: &Layout, item, node| {
        instance.spans(item).iter().map(|&span| Spot { node, span }).find(|spot| layout.fits(item, *spot))
    };
    // By period, how far into `nodes` first fit has got.
    let mut reached = vec![0_usize; instance.periods];
    for staying in [true, false].into_iter().filter(|staying| !staying || start == Start::Stay) {
        for &item in &order {
            if deadline.passed() {
                return None;
            }
            let spot = match start {
                _ if layout.spots[item].is_some() => continue,
                _ if staying => instance.pod(item).current.and_then(|node| first_on(layout, item, node)),
                Start::FirstFit => {
                    let reached = &mut reached[instance.items[item].reach.start];
                    let from = reached.saturating_sub(LOOK_BACK);
                    let mut places = (from..nodes.len()).chain(0..from);
                    let found = places.find_map(|place| Some((place, first_on(layout, item, nodes[place])?)));
                    *reached = found.map_or(*reached, |it| it.0.max(*reached));
                    found.map(|it| it.1)
                }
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
fn squeeze(layout: &mut Layout, left: &[usize], rng: &mut ChaCha8Rng, deadline: Deadline) -> bool {
    let instance = layout.instance;
    if left.is_empty() {
        return true;
    }
    (0..layout.on.len()).for_each(|cell| layout.switch(cell, true));
    for &item in left {
        let after =
            |(cell, load): (usize, &Load)| layout.excess(&array::from_fn(|it| layout.over[cell][it] + load[it]));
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
fn finish(layout: &mut Layout) {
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
