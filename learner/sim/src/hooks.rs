//! Where a control plane asks others about a new pod: the webhook, and the scheduler's ranking.

use crate::Node;
use trimtab_common::units::Resource;
use trimtab_engine::{
    Admitted, Engine,
    cluster::Pod,
    resources::{PerResource, RESOURCES},
};

/// What the scheduler's scores count for a pod with no request.
const UNDECLARED: PerResource<u64> = PerResource { cpu: 100, memory: 200 << 20 };

pub trait Hooks {
    fn admit(&mut self, _pod: &Pod) -> Option<Admitted> {
        None
    }

    /// Of the nodes that have room.
    fn choose<'a>(&mut self, pod: &Pod, nodes: &[&'a Node]) -> Option<&'a Node>;
}

/// Which node the scheduler prefers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Score {
    /// The most free memory.
    MostMemory,
    LeastAllocated,
    MostAllocated,
}

impl Score {
    fn of(self, pod: &Pod, node: &Node) -> f64 {
        let free = |it: Resource| {
            let requests = node.pods.iter().map(|it| &it.object).chain([pod]).map(|pod| pod.requests()[it]);
            let taken: u64 = requests.map(|request| if request > 0 { request } else { UNDECLARED[it] }).sum();
            (1.0 - taken as f64 / node.object.allocatable.get(it) as f64).max(0.0)
        };
        match self {
            // Pods of unknown size would all be packed onto one node, until it ran out of memory.
            Self::MostAllocated if pod.requests().memory == 0 => Self::MostMemory.of(pod, node),
            Self::MostMemory => node.left_after(pod, Resource::Memory).unwrap_or(0) as f64,
            Self::LeastAllocated => RESOURCES.map(free).iter().sum(),
            Self::MostAllocated => -RESOURCES.map(free).iter().sum::<f64>(),
        }
    }
}

impl Hooks for Score {
    fn choose<'a>(&mut self, pod: &Pod, nodes: &[&'a Node]) -> Option<&'a Node> {
        nodes.iter().copied().max_by(|a, b| self.of(pod, a).total_cmp(&self.of(pod, b)))
    }
}

/// The learner's webhook. Its extender, if there is one, outweighs the score.
pub struct Learner<'e> {
    pub engine: &'e mut Engine,
    pub score: Score,
    pub has_extender: bool,
}

impl Hooks for Learner<'_> {
    fn admit(&mut self, pod: &Pod) -> Option<Admitted> {
        self.engine.admit(pod)
    }

    fn choose<'a>(&mut self, pod: &Pod, nodes: &[&'a Node]) -> Option<&'a Node> {
        let Self { engine, score, has_extender: true } = self else { return self.score.choose(pod, nodes) };
        let mut names: Vec<_> = nodes.iter().map(|node| node.object.name.clone()).collect();
        let refused = engine.filter(pod, &names);
        names.retain(|name| !refused.contains_key(name));
        let scores = engine.scores(pod, &names);
        let best = names.iter().map(|name| scores.get(name)).max()?;
        let is_best = |node: &&Node| names.contains(&node.object.name) && scores.get(&node.object.name) == best;
        score.choose(pod, &nodes.iter().copied().filter(is_best).collect::<Vec<_>>())
    }
}
