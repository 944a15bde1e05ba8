//! Places the pods of a scenario file, in order.

use crate::{
    candidates::Candidates,
    catalogue::Catalogue,
    fleet::{Amounts, Node, Pod, prices},
    options::{Refusal, Strategy},
};
use std::collections::BTreeSet;
use trimtab_common::units::BitsPerSecond;
use trimtab_scenario::{self as file, Scenario};

pub struct Outcome {
    /// For each pod, the index of its node.
    pub placed: Vec<Result<usize, Refusal>>,
    pub nodes: Vec<Node>,
}

impl Catalogue {
    pub fn of(scenario: &Scenario) -> Self {
        let stated: Vec<_> = scenario.nodes.iter().map(|node| (node.cpu, node.price.map(|it| it as f32))).collect();
        let node = |(it, price): (&file::Node, f32)| {
            let bandwidth = it.bandwidth.unwrap_or(BitsPerSecond::UNLIMITED);
            Node::idle(Amounts { cpu: it.cpu, memory: it.memory, bandwidth }, price)
        };
        let pod = |it: &file::Pod| Pod {
            demand: Amounts { cpu: it.cpu, memory: it.memory, bandwidth: it.bandwidth.unwrap_or_default() },
            intent: it.latency,
        };
        Self {
            nodes: scenario.nodes.iter().zip(prices(&stated)).map(node).collect(),
            pods: scenario.pods.iter().map(pod).collect(),
        }
    }
}

/// All pods run at once, with the nodes dedicated as in the first period.
pub fn place(scenario: &Scenario, strategy: &dyn Strategy) -> Outcome {
    let (Catalogue { mut nodes, pods }, mut apart) = (Catalogue::of(scenario), BTreeSet::new());
    let mut place = |(written, pod): (&'_ file::Pod, Pod)| {
        let mut candidates = Candidates::default();
        for (index, (node, load)) in scenario.nodes.iter().zip(&nodes).enumerate() {
            let site = scenario.site_of(node);
            let place = candidates.0.entry(site.map_or("", |site| &site.name)).or_default();
            if let Some(site) = site {
                let foreign = site.tenant.is_some() && written.tenant.is_some() && site.tenant != written.tenant;
                (place.latency, place.hidden, place.foreign) = (site.latency, site.hidden, foreign);
            }
            let is_its = node.dedicated_to.during(0).map_or(written.shared, |it| Some(it) == written.tenant.as_deref());
            let is_allowed = written.nodes.as_ref().is_none_or(|nodes| nodes.binary_search(&index).is_ok());
            let is_taken = written.apart.is_some() && apart.contains(&(written.apart.clone(), index));
            if is_its && is_allowed && !is_taken && node.max_pods.is_none_or(|most| load.pods < most) {
                place.add(index, *load, false);
            }
        }
        let node = candidates.choose(strategy, &pod)?.node;
        nodes[node].add(pod.demand);
        apart.insert((written.apart.clone(), node));
        Ok(node)
    };
    let placed = scenario.pods.iter().zip(pods).map(&mut place).collect();
    Outcome { placed, nodes }
}
