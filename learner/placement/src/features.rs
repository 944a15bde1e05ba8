//! What the two networks see. All of it is a share or a ratio, so that one pair serves boards and servers alike.
//!
//! Only minima and maxima are taken over a set: a sum would depend on the order, in its last digit.

use crate::{
    fleet::{Amounts, Node, Pod},
    options::FeasibleSite,
};
use std::time::Duration;

pub const OF_SITE: usize = 8;
pub const OF_NODE: usize = 16;
/// A node that is so many times dearer than another is as dear as can be.
const DEAREST: f32 = 64.0;

fn flag(is: bool) -> f32 {
    f32::from(u8::from(is))
}

fn least(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(f32::INFINITY, f32::min)
}

/// From 0 at the `least` to 1 at [`DEAREST`] times that.
fn excess(value: f32, least: f32) -> f32 {
    if value > least { ((value / least).log2() / DEAREST.log2()).min(1.0) } else { 0.0 }
}

/// The price of the part of a node that the pod blocks.
fn rent(node: &Node, demand: Amounts) -> f32 {
    node.price * demand.shares_of(node.capacity).into_iter().fold(1e-6, f32::max)
}

#[derive(Clone, Copy, Debug)]
pub struct SiteView {
    pub meets_soft: bool,
    /// As a share of the hard limit, or of three times the soft one. Unknown counts as 1.
    pub latency: f32,
    pub foreign: bool,
    pub hidden: bool,
    /// No node in use has room, so one would be switched on.
    pub opens: bool,
    /// How much dearer that one is than the cheapest of any site, from 0 to 1.
    pub dearness: f32,
    /// The share of its nodes that have room.
    pub room: f32,
}

pub fn sites(pod: &Pod, options: &[FeasibleSite<'_>]) -> Vec<SiteView> {
    let scale = pod.intent.hard.or(pod.intent.soft.map(|soft| soft.saturating_mul(3)));
    let cheapest =
        |open: &FeasibleSite<'_>| least(open.nodes.iter().filter(|_| !open.site.hidden).map(|(_, node)| node.price));
    let prices: Vec<f32> = options.iter().map(cheapest).collect();
    let floor = least(prices.iter().copied());
    let view = |(open, price): (&FeasibleSite<'_>, f32)| {
        let hidden = open.site.hidden;
        let opens = !hidden && open.nodes.iter().all(|(_, node)| node.is_idle());
        let share = |scale: Duration| open.site.latency.map_or(1.0, |it| it.div_duration_f32(scale).min(1.0));
        SiteView {
            meets_soft: pod.intent.is_met(open.site.latency),
            latency: scale.map_or(0.0, share),
            foreign: open.site.foreign,
            hidden,
            opens,
            dearness: if opens { excess(price, floor) } else { 0.0 },
            room: if hidden { 0.5 } else { open.nodes.len() as f32 / open.site.nodes.len() as f32 },
        }
    };
    options.iter().zip(prices).map(view).collect()
}

impl SiteView {
    pub fn row(&self) -> [f32; OF_SITE] {
        let Self { meets_soft, latency, foreign, hidden, opens, dearness, room } = *self;
        [flag(meets_soft), latency, latency.sqrt(), flag(foreign), flag(hidden), flag(opens), dearness, room]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct NodeView {
    pub idle: bool,
    /// Shares of the node: the pod's, and what is requested with it.
    pub asks: [f32; 3],
    pub after: [f32; 3],
    pub fill: f32,
    /// How much dearer it is than the cheapest that fits, from 0 to 1: as a whole, by the core, and for this pod.
    pub price: f32,
    pub core_price: f32,
    pub rent: f32,
    /// How much smaller it is than the largest that fits, from 0 to 1.
    pub smallness: f32,
}

pub fn nodes(pod: &Pod, open: &FeasibleSite<'_>) -> Vec<NodeView> {
    let all = || open.nodes.iter().map(|(_, node)| *node);
    let price = least(all().map(|node| node.price));
    let core_price = least(all().map(Node::price_per_core));
    let least_rent = least(all().map(|node| rent(node, pod.demand)));
    let largest = all().map(|node| node.capacity.cpu.0).max().unwrap_or(1) as f32;
    let view = |node: &Node| NodeView {
        idle: node.is_idle(),
        asks: pod.demand.shares_of(node.capacity),
        after: (node.used + pod.demand).shares_of(node.capacity),
        fill: node.fill(pod.demand),
        price: excess(node.price, price),
        core_price: excess(node.price_per_core(), core_price),
        rent: excess(rent(node, pod.demand), least_rent),
        smallness: excess(largest, node.capacity.cpu.0 as f32),
    };
    all().map(view).collect()
}

impl NodeView {
    /// The share of the node that is free but out of reach, since another resource runs out first.
    pub fn stranded(&self) -> f32 {
        (self.after[0] - self.after[1]).abs()
    }

    pub fn row(&self) -> [f32; OF_NODE] {
        let Self { idle, asks: [cpu, memory, link], after, fill, price, core_price, rent, smallness } = *self;
        let (fullest, opening) = (after.into_iter().fold(0.0, f32::max), flag(idle));
        #[rustfmt::skip]
        let row = [
            opening, cpu, memory, link, after[0], after[1], after[2], fill, (1.0 - fullest).sqrt(), self.stranded(),
            opening * price, opening * core_price, opening * rent.sqrt(), opening * smallness, price, smallness,
        ];
        row
    }
}
