//! Places the pods of a scenario file, in order.
//!
//! As in kube-scheduler, a strategy scores only some of a large site's nodes, so that time grows with the pods alone.

use crate::{
    catalogue::Catalogue,
    fleet::{Amounts, Node, Pod, Site, prices},
    options::{Refusal, Strategy},
};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use trimtab_common::units::BitsPerSecond;
use trimtab_scenario::{self as file, Scenario};

/// Of a site's nodes in use, and of its kinds of idle node. kube-scheduler scores at least as many.
const MOST_SCORED: usize = 100;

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

/// The indices of one site's nodes.
#[derive(Default)]
struct Pool {
    all: Vec<usize>,
    /// Each search starts where the last one ended.
    in_use: VecDeque<usize>,
    /// Idle nodes of one size and price are alike, so one stands for all. Cheapest per core first.
    idle: BTreeMap<(u32, Amounts), BTreeSet<usize>>,
}

fn kind_of(node: &Node) -> (u32, Amounts) {
    (node.price_per_core().to_bits(), node.capacity)
}

impl Pool {
    /// The nodes to score for a pod, in order. If any node has room for it, one of these has.
    fn sample(&mut self, nodes: &[Node], demand: Amounts, is_allowed: impl Fn(usize) -> bool) -> Vec<usize> {
        if self.all.len() <= MOST_SCORED {
            return self.all.iter().copied().filter(|index| is_allowed(*index)).collect();
        }

        let mut sample = Vec::new();
        for (position, &index) in self.in_use.iter().enumerate() {
            if nodes[index].fits(demand) && is_allowed(index) {
                sample.push(index);
            }
            if sample.len() == MOST_SCORED {
                self.in_use.rotate_left(position + 1);
                break;
            }
        }

        let kinds = self.idle.values().filter(|alike| alike.first().is_some_and(|first| nodes[*first].fits(demand)));
        sample.extend(kinds.filter_map(|alike| alike.iter().find(|index| is_allowed(**index))).take(MOST_SCORED));
        sample.sort_unstable();
        sample
    }

    fn switch_on(&mut self, index: usize, node: &Node) {
        self.idle.entry(kind_of(node)).or_default().remove(&index);
        self.in_use.push_back(index);
    }
}

/// All pods run at once, with the nodes dedicated as in the first period. `progress` is called for each pod.
pub fn place(scenario: &Scenario, strategy: &dyn Strategy, progress: impl Fn()) -> Outcome {
    let Catalogue { mut nodes, pods } = Catalogue::of(scenario);
    let mut by_name = BTreeMap::<&str, Pool>::new();
    for (index, node) in scenario.nodes.iter().enumerate() {
        let pool = by_name.entry(scenario.site_of(node).map_or("", |site| &site.name)).or_default();
        pool.all.push(index);
        pool.idle.entry(kind_of(&nodes[index])).or_default().insert(index);
    }
    let mut pools: Vec<Pool> = by_name.into_values().collect();

    let (mut placed, mut apart) = (Vec::new(), BTreeSet::new());
    for (written, pod) in scenario.pods.iter().zip(pods) {
        progress();
        let is_allowed = |index| {
            let is_taken = written.apart.as_ref().is_some_and(|label| apart.contains(&(label, index)));
            !is_taken && may_run_on(written, index, &scenario.nodes[index], &nodes[index])
        };
        let samples: Vec<_> = pools.iter_mut().map(|pool| pool.sample(&nodes, pod.demand, is_allowed)).collect();
        let loads: Vec<Vec<_>> = samples.iter().map(|it| it.iter().map(|index| nodes[*index]).collect()).collect();
        let sites = pools.iter().zip(&loads).map(|(pool, loads)| site_for(written, scenario, pool, loads));

        let choice = match strategy.place(&pod, &sites.collect::<Vec<_>>()) {
            Ok((choice, _)) => choice,
            Err(refusal) => {
                placed.push(Err(refusal));
                continue;
            }
        };
        let index = samples[choice.site][choice.node];
        if nodes[index].is_idle() {
            pools[choice.site].switch_on(index, &nodes[index]);
        }
        nodes[index].add(pod.demand);
        apart.extend(written.apart.as_ref().map(|label| (label, index)));
        placed.push(Ok(index));
    }
    Outcome { placed, nodes }
}

fn may_run_on(pod: &file::Pod, index: usize, node: &file::Node, load: &Node) -> bool {
    let is_for_its_tenant = match node.dedicated_to.during(0) {
        Some(tenant) => pod.tenant.as_deref() == Some(tenant),
        None => pod.shared,
    };
    is_for_its_tenant
        && pod.nodes.as_ref().is_none_or(|nodes| nodes.binary_search(&index).is_ok())
        && node.max_pods.is_none_or(|most| load.pods < most)
}

fn site_for<'a>(pod: &file::Pod, scenario: &Scenario, pool: &Pool, nodes: &'a [Node]) -> Site<'a> {
    let Some(site) = scenario.site_of(&scenario.nodes[pool.all[0]]) else {
        return Site { latency: None, foreign: false, hidden: false, nodes };
    };
    let foreign = site.tenant.is_some() && pod.tenant.is_some() && site.tenant != pod.tenant;
    Site { latency: site.latency, foreign, hidden: site.hidden, nodes }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fleet::Choice, options::FeasibleSite, rule::Rule};

    struct Bounded(Rule);

    impl Strategy for Bounded {
        fn pick(&self, pod: &Pod, options: &[FeasibleSite<'_>]) -> Option<Choice> {
            assert!(options[0].site.nodes.len() <= MOST_SCORED + 1);
            self.0.pick(pod, options)
        }
    }

    #[test]
    fn a_large_site_is_scored_in_part_and_still_filled_to_the_last_place() {
        let nodes: String = (0..300).map(|n| format!("- {{name: n{n}, cpu: 3, memory: 4Gi}}\n")).collect();
        let pods: String = (0..901).map(|n| format!("- {{name: p{n}, cpu: 1, memory: 1Gi}}\n")).collect();
        let scenario = Scenario::parse(&format!("nodes:\n{nodes}pods:\n{pods}")).unwrap();
        for rule in [Rule::LeastAllocated, Rule::Greedy] {
            let Outcome { placed, nodes } = place(&scenario, &Bounded(rule), || {});
            assert!(nodes.iter().all(|node| node.pods == 3));
            assert_eq!(placed[900], Err(Refusal::NoRoom));
        }
    }
}
