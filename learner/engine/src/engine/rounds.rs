//! Spreads the regular work over ticks. In a small cluster every tick does all of it; a large one takes a *round* of
//! several, so that no tick holds up a report or an order for long.

use crate::view::Observation;
use std::collections::BTreeSet;

const PODS_IN_A_TICK: usize = 1000;

#[derive(Debug, Default)]
pub struct Rounds {
    ticks: usize,
    stale: Stale,
}

/// The nodes whose orders cannot wait for their turn.
#[derive(Debug, Default)]
struct Stale {
    all: bool,
    nodes: BTreeSet<String>,
}

/// Deals the pieces of work out to the ticks of a round, in the order in which they are asked about.
pub struct Tick {
    round: usize,
    turn: usize,
    stale: Stale,
}

impl Rounds {
    pub fn observe(&mut self, observation: &Observation) {
        match observation {
            Observation::PolicyChanged => self.stale.all = true,
            Observation::Pod { pod, .. } => drop(self.stale.nodes.insert(pod.node.clone())),
            Observation::PodRemoved(pod) => drop(self.stale.nodes.insert(pod.node.clone())),
            _ => {}
        }
    }

    pub fn has_news(&self) -> bool {
        self.stale.all
    }

    pub fn next_tick(&mut self, pods: usize) -> Tick {
        self.ticks += 1;
        Tick { round: pods.div_ceil(PODS_IN_A_TICK).max(1), turn: self.ticks, stale: std::mem::take(&mut self.stale) }
    }
}

impl Tick {
    pub fn is_next_due(&mut self) -> bool {
        self.turn += 1;
        self.turn.is_multiple_of(self.round)
    }

    pub fn has_stale_orders(&self, node: &str) -> bool {
        self.stale.all || self.stale.nodes.contains(node)
    }
}
