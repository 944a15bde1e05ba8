//! A simulated system with its load, from which episodes are drawn by seed.

use crate::{
    chain::{self, Chains, Path},
    episode::Episode,
    flow::Flow,
    graph::Graph,
    hpa::Tuning,
    load::Load,
    presets,
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::sync::Arc;
use trimtab_common::scaling;

pub const NAMES: [&str; 5] = ["chain", "two-chains", "graph-1", "graph-2", "graph-3"];
/// The boot time of a benchmark graph under any load but the walk.
const BOOT: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum System {
    Chains(&'static [Path]),
    Graph(Arc<Graph>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Environment {
    pub system: System,
    pub load: Load,
    /// What `hpa` means here.
    pub hpa: Tuning,
}

/// Each has episodes of its own, whatever the seed, so nothing is scored on what it was trained or tuned on.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Scoring,
    Training,
    /// Tuning a rule, and drawing a learning curve.
    Validation,
}

impl Environment {
    /// One of [`NAMES`].
    pub fn named(name: &str, load: Load) -> Option<Self> {
        let (system, window) = match NAMES.iter().position(|known| known.eq_ignore_ascii_case(name))? {
            0 => (System::Chains(chain::CHAIN), 60),
            1 => (System::Chains(chain::TWO_CHAINS), 60),
            place => {
                let boot = if load == Load::Walk { 0 } else { BOOT };
                (System::Graph(Graph { boot, ..presets::graph(place - 1) }.into()), 20)
            }
        };
        Some(Self { system, load, hpa: Tuning { window, period: 1, ..Tuning::KUBERNETES } })
    }

    /// With steps of 5 s, and HPA as Kubernetes runs it.
    pub fn real(graph: Graph, load: Load) -> Self {
        Self { system: System::Graph(graph.into()), load, hpa: Tuning::KUBERNETES }
    }

    pub fn boot(&self) -> usize {
        match &self.system {
            System::Chains(_) => 0,
            System::Graph(graph) => graph.boot,
        }
    }

    /// Whether the score says how well a strategy did. Otherwise violations and replicas do.
    pub fn is_scored(&self) -> bool {
        matches!(self.system, System::Chains(_)) || self.load == Load::Walk
    }

    /// How many of its own units an action of 1 stands for.
    pub fn reach(&self) -> f32 {
        if matches!(self.system, System::Chains(_)) { chain::REACH } else { scaling::REACH }
    }

    pub fn episode(&self, purpose: Purpose, seed: u64, number: u32) -> Box<dyn Episode> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream((purpose as u64) << 32 | u64::from(number));
        match &self.system {
            System::Chains(paths) => {
                let trace = (self.load != Load::Walk).then(|| self.load.shares(0, 1.0, 0.0, &mut random));
                Box::new(Chains::new(paths, trace, random))
            }
            System::Graph(graph) => {
                Box::new(Flow::new(graph.clone(), self.load.draw(graph, &mut random), self.is_scored()))
            }
        }
    }
}
