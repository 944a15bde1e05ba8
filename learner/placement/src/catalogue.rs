//! The kinds of node and pod that a simulation draws from.

use crate::fleet::{Amounts, Intent, Node, Pod};
use rand::{RngExt, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use std::{ops::Range, time::Duration};
use trimtab_common::units::{BitsPerSecond, Bytes, Millicores};

/// Cores, GiB, Mb/s and dollars an hour of the EC2 types t3a.small, t4g.xlarge, m7gd.2xlarge and r5n.4xlarge.
const PAPER_NODES: [([f64; 3], f32); 4] =
    [([2.0, 2.0, 5e3], 0.0223), ([4.0, 16.0, 5e3], 0.16), ([8.0, 32.0, 15e3], 0.5027), ([16.0, 128.0, 25e3], 1.352)];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalogue {
    pub nodes: Vec<Node>,
    /// With none, they are drawn as in the paper's experiment.
    pub pods: Vec<Pod>,
}

fn amounts([cores, gibibytes, megabits]: [f64; 3]) -> Amounts {
    let (memory, bandwidth) = (Bytes((gibibytes * f64::from(1 << 30)) as u64), BitsPerSecond((megabits * 1e6) as u64));
    Amounts { cpu: Millicores::from_cores(cores), memory, bandwidth }
}

pub(crate) fn milliseconds(range: Range<f64>, random: &mut ChaCha8Rng) -> Duration {
    Duration::from_secs_f64(random.random_range(range) / 1e3)
}

fn intent(random: &mut ChaCha8Rng) -> Intent {
    Intent { soft: Some(milliseconds(8.0..20.0, random)), hard: Some(milliseconds(25.0..45.0, random)) }
}

/// Even on a logarithmic scale.
fn spread(range: Range<f64>, random: &mut ChaCha8Rng) -> f64 {
    random.random_range(range.start.ln()..range.end.ln()).exp()
}

impl Catalogue {
    pub fn paper() -> Self {
        Self { nodes: PAPER_NODES.map(|(size, price)| Node::idle(amounts(size), price)).into(), pods: Vec::new() }
    }

    /// Other shapes, prices and intents than the paper's, so that a model does not learn those by heart.
    pub fn generated(random: &mut ChaCha8Rng) -> Self {
        let (pricing, has_links) = (random.random_range(0..4), random.random_bool(0.4));
        let node = |random: &mut ChaCha8Rng| {
            let cores = spread(2.0..32.0, random).round();
            let gibibytes = cores * spread(1.5..8.0, random);
            let link = if has_links { cores * spread(100.0..2000.0, random) } else { f64::INFINITY };
            let price = [cores, cores, cores + gibibytes / 8.0, cores * spread(0.5..2.0, random)][pricing];
            Node::idle(amounts([cores, gibibytes, link]), price as f32)
        };
        let nodes = (0..random.random_range(1..=6)).map(|_| node(random)).collect();
        let (size, hunger) = (spread(0.5..3.0, random), spread(2.0..6.0, random));
        let pod = |random: &mut ChaCha8Rng| {
            let cores = size * spread(0.25..3.0, random);
            let link = if has_links { cores * spread(10.0..500.0, random) } else { 0.0 };
            let Intent { soft, hard } = intent(random);
            let intent = Intent {
                soft: soft.filter(|_| random.random_bool(0.7)),
                hard: hard.filter(|_| random.random_bool(0.7)),
            };
            Pod { demand: amounts([cores, cores * hunger * spread(0.5..2.0, random), link]), intent }
        };
        Self { nodes, pods: (0..random.random_range(5..40)).map(|_| pod(random)).collect() }
    }

    pub(crate) fn node(&self, random: &mut ChaCha8Rng) -> Option<Node> {
        self.nodes.choose(random).copied()
    }

    pub(crate) fn pod(&self, random: &mut ChaCha8Rng) -> Pod {
        self.pods.choose(random).copied().unwrap_or_else(|| {
            let demand = amounts([0.1..2.0, 0.125..4.0, 10.0..500.0].map(|range| random.random_range(range)));
            Pod { demand, intent: intent(random) }
        })
    }
}
