//! The plain rules: the baselines, and what decides when a model cannot.

use crate::{
    fleet::{Choice, Node, Pod},
    options::{FeasibleSite, Strategy},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    LeastAllocated,
    MostAllocated,
    /// The pod's own tenant within the soft limit, else any within it, else any. Then the tightest node in use,
    /// else the cheapest per core.
    Greedy,
    /// The tightest node in use, else the one with the fewest cores, or the most.
    BestFit {
        opens_largest: bool,
    },
}

impl Rule {
    /// Higher is better, the earlier part first.
    fn score(self, pod: &Pod, open: &FeasibleSite<'_>, node: &Node) -> (u8, bool, f32) {
        let (fill, cores) = (node.fill(pod.demand), node.capacity.cpu.0 as f32);
        let packed = |tier, opening| (tier, !node.is_idle(), if node.is_idle() { opening } else { fill });
        match self {
            Self::LeastAllocated => (0, false, -fill),
            Self::MostAllocated => (0, false, fill),
            Self::BestFit { opens_largest } => packed(0, if opens_largest { cores } else { -cores }),
            Self::Greedy if pod.intent.is_met(open.site.latency) => {
                packed(if open.site.foreign { 1 } else { 2 }, -node.price_per_core())
            }
            Self::Greedy => packed(0, -node.price_per_core()),
        }
    }
}

impl Strategy for Rule {
    fn pick(&self, pod: &Pod, options: &[FeasibleSite<'_>]) -> Option<Choice> {
        let scored = options.iter().flat_map(|open| {
            let nodes = open.nodes.iter();
            nodes.map(move |&(index, node)| (self.score(pod, open, node), Choice { site: open.index, node: index }))
        });
        let best = scored.reduce(|best, next| if next.0 > best.0 { next } else { best });
        best.map(|(_, choice)| choice)
    }
}
