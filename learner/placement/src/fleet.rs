//! Pods, nodes and sites, as placement sees them.

pub use trimtab_scenario::Intent;

use serde::{Deserialize, Serialize};
use std::{ops, time::Duration};
use trimtab_common::units::{BitsPerSecond, Bytes, Millicores};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Amounts {
    pub cpu: Millicores,
    pub memory: Bytes,
    pub bandwidth: BitsPerSecond,
}

impl Amounts {
    pub(crate) fn each(self) -> [u64; 3] {
        [self.cpu.0, self.memory.0, self.bandwidth.0]
    }

    /// What share of `whole` each is.
    pub fn shares_of(self, whole: Self) -> [f32; 3] {
        let (part, whole) = (self.each(), whole.each());
        std::array::from_fn(|index| (part[index] as f32 / whole[index].max(1) as f32).min(1.0))
    }
}

impl ops::Add for Amounts {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let Self { cpu, memory, bandwidth } = other;
        Self { cpu: self.cpu + cpu, memory: self.memory + memory, bandwidth: self.bandwidth + bandwidth }
    }
}

impl ops::Sub for Amounts {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        let Self { cpu, memory, bandwidth } = other;
        Self { cpu: self.cpu - cpu, memory: self.memory - memory, bandwidth: self.bandwidth - bandwidth }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub demand: Amounts,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub capacity: Amounts,
    pub used: Amounts,
    /// Those that keep it on, which a DaemonSet's do not.
    pub pods: u32,
    /// For an hour, in any one currency.
    pub price: f32,
}

impl Node {
    pub fn idle(capacity: Amounts, price: f32) -> Self {
        Self { capacity, used: Amounts::default(), pods: 0, price }
    }

    pub fn is_idle(&self) -> bool {
        self.pods == 0
    }

    pub fn fits(&self, demand: Amounts) -> bool {
        demand.each().into_iter().zip((self.capacity - self.used).each()).all(|(wanted, left)| wanted <= left)
    }

    pub fn add(&mut self, demand: Amounts) {
        (self.used, self.pods) = (self.used + demand, self.pods + 1);
    }

    pub fn remove(&mut self, demand: Amounts) {
        (self.used, self.pods) = (self.used - demand, self.pods.saturating_sub(1));
    }

    /// The mean share that is requested once the pod is added, of the resources that the node states.
    pub fn fill(&self, demand: Amounts) -> f32 {
        let stated = if self.capacity.bandwidth == BitsPerSecond::UNLIMITED { 2 } else { 3 };
        (self.used + demand).shares_of(self.capacity)[..stated].iter().sum::<f32>() / stated as f32
    }

    pub fn price_per_core(&self) -> f32 {
        self.price / self.capacity.cpu.0.max(1) as f32 * 1000.0
    }

    /// Settles ties by what a node is, so that the order of nodes decides nothing.
    pub(crate) fn kind(&self) -> impl Ord + use<> {
        (self.used, self.capacity, self.pods, std::cmp::Reverse(self.price.to_bits()))
    }
}

/// Prices for nodes that may not state one: the mean rate of those that do, by their cores.
pub fn prices(nodes: &[(Millicores, Option<f32>)]) -> Vec<f32> {
    let stated = || nodes.iter().filter_map(|(cpu, price)| Some((cpu.cores() as f32, (*price)?)));
    let (cores, price) = stated().fold((0.0, 0.0), |sums, (cores, price)| (sums.0 + cores, sums.1 + price));
    let rate = if cores > 0.0 { price / cores } else { 1.0 };
    nodes.iter().map(|(cpu, price)| price.unwrap_or(rate * cpu.cores() as f32)).collect()
}

/// A site as one pod sees it.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// To the pod's user.
    pub latency: Option<Duration>,
    /// It is another tenant's.
    pub foreign: bool,
    /// It picks the node itself. Its nodes tell only whether the pod fits.
    pub hidden: bool,
    pub nodes: &'a [Node],
}

/// Indices into the sites, and into that site's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub site: usize,
    pub node: usize,
}
