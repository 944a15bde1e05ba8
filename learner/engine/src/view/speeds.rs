//! How much CPU the same work takes on each kind of node.
//!
//! The replicas of a Deployment share its load, and a pod that is moved takes its load along. So their use compares
//! two kinds. One workload can mislead, as a standby replica does; the median of several counts.

use super::{PodView, View};
use crate::{
    cluster::{Node, WorkloadId},
    resources::PerResource,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use trimtab_common::units::{MINUTE, Resource, Time};

const LOOKS_EVERY: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// A pod's mean use is of its work only once its start is well behind it.
const SETTLED_AFTER: Duration = Duration::from_secs(20 * MINUTE.as_secs());
/// Uses that are further apart may be of another load.
const COMPARED_WITHIN: Duration = Duration::from_secs(30 * MINUTE.as_secs());
/// In millicores. Less is mostly overhead.
const LEAST_USE: f64 = 20.0;
const LEAST_WORKLOADS: usize = 3;
/// Of each new comparison, in its workload's mean.
const WEIGHT: f64 = 0.1;
/// A factor is stored, so it follows only a larger change than this share.
const LEAST_CHANGE: f64 = 0.1;

#[derive(Debug, Default)]
pub struct Speeds {
    last_look: Time,
    /// By workload and kind of node: the mean use of a replica, and when that was.
    uses: BTreeMap<WorkloadId, BTreeMap<String, (f64, Time)>>,
    /// From one kind to another, by workload: the logarithm of the ratio of use.
    ratios: BTreeMap<(String, String), BTreeMap<WorkloadId, f64>>,
}

impl Speeds {
    fn compare(&mut self, now: Time) {
        for (id, uses) in &mut self.uses {
            uses.retain(|_, (_, at)| now.since(*at) <= COMPARED_WITHIN);
            for (from, (there, _)) in &*uses {
                for (to, (here, _)) in uses.iter().filter(|(to, _)| *to != from) {
                    let (ratios, ratio) = (self.ratios.entry((from.clone(), to.clone())).or_default(), here / there);
                    let mean = ratios.entry(id.clone()).or_insert(ratio.ln());
                    *mean += WEIGHT * (ratio.ln() - *mean);
                }
            }
        }
        self.uses.retain(|_, uses| !uses.is_empty());
    }

    /// By the kind of node that work comes from.
    fn factors(&self, kind: &str) -> impl Iterator<Item = (&String, f64)> {
        let known = self.ratios.iter().filter(move |((_, to), ratios)| to == kind && ratios.len() >= LEAST_WORKLOADS);
        known.map(|((from, _), ratios)| {
            let mut sorted: Vec<_> = ratios.values().copied().collect();
            sorted.sort_by(f64::total_cmp);
            (from, sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]).exp())
        })
    }
}

/// In millicores. `None` if it says nothing of its node's speed.
fn steady_use(pod: &PodView<'_>) -> Option<f64> {
    if pod.workload.kind != "Deployment" || !pod.ready {
        return None;
    }
    let each = pod.containers.iter().map(|container| {
        let is_settled = pod.view.now.since(container.running.as_ref()?.since) >= SETTLED_AFTER;
        container.means.cpu.filter(|_| is_settled && !container.restricted.cpu).map(|mean| mean.used)
    });
    each.sum::<Option<f64>>().filter(|used| *used >= LEAST_USE)
}

impl View {
    /// A Pi 4, a Pi 5 and a Jetson Nano can all be of one class.
    pub fn kind_of(&self, node: &Node) -> String {
        match self.agents.get(&node.name).and_then(|agent| agent.facts.board.as_ref()) {
            Some(board) => format!("{board}, {}", node.class()),
            None => node.class(),
        }
    }

    pub(super) fn review_speeds(&mut self) {
        let now = self.now;
        if now.0.abs_diff(self.speeds.last_look.0) < LOOKS_EVERY.as_secs() {
            return;
        }
        self.speeds.last_look = now;
        if self.cluster.nodes().map(|node| self.kind_of(node)).collect::<BTreeSet<_>>().len() < 2 {
            return;
        }

        let mut uses = BTreeMap::<_, Vec<_>>::new();
        for pod in self.pods() {
            if let Some(used) = steady_use(&pod) {
                uses.entry((pod.workload.clone(), self.kind_of(pod.node))).or_default().push(used);
            }
        }
        for ((id, kind), each) in uses {
            self.speeds.uses.entry(id).or_default().insert(kind, (each.iter().sum::<f64>() / each.len() as f64, now));
        }
        self.speeds.compare(now);
        self.speeds.ratios.values_mut().for_each(|ratios| ratios.retain(|id, _| self.cluster.has_workload(id)));

        for node in self.cluster.nodes() {
            let kind = self.kind_of(node);
            let Some(agent) = self.agents.get_mut(&node.name) else { continue };
            for (from, factor) in self.speeds.factors(&kind) {
                let stored = agent.facts.cpu_factors.entry(from.clone()).or_insert(factor);
                if (factor / *stored - 1.0).abs() > LEAST_CHANGE {
                    *stored = factor;
                }
            }
        }
    }
}

impl PodView<'_> {
    /// What it would take of another node, which may be slower or faster than its own.
    pub fn footprint_on(&self, node: &Node) -> PerResource<u64> {
        let factors = self.view.agents.get(&node.name).map(|agent| &agent.facts.cpu_factors);
        let factor = factors.filter(|all| !all.is_empty()).and_then(|all| all.get(&self.view.kind_of(self.node)));
        let needed = self.need(Resource::Cpu) * factor.unwrap_or(&1.0);
        PerResource { cpu: self.requests().cpu.max(needed as u64), ..self.footprint() }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;

    /// Each workload has a replica on `a` that uses 300m, and one on `b` that uses as given.
    fn footprint_on_b(uses: &[(&str, u64)]) -> u64 {
        let mut fixture = Fixture::new();
        fixture.edit_node("b", |node| drop(node.labels.insert("board".into(), "slow".into())));
        fixture.view.agents.clear();
        for (name, _) in uses {
            fixture.put(Object::Pod(pod(&format!("{name}-0"), "a").into()));
            fixture.put(Object::Pod(pod(&format!("{name}-1"), "b").into()));
        }
        for node in ["a", "b"] {
            fixture.report(node, |report| {
                for container in &mut report.containers {
                    let given = uses.iter().find(|(name, _)| container.pod_uid == format!("{name}-1"));
                    container.cpu.as_mut().unwrap().usage = Millicores(given.map_or(300, |(_, used)| *used));
                }
            });
        }
        fixture.view.review_speeds();
        fixture.pod(WEB).footprint_on(fixture.node("b")).cpu
    }

    #[test]
    fn a_pod_takes_more_of_a_kind_of_node_on_which_three_workloads_use_more() {
        assert!((899..=900).contains(&footprint_on_b(&[("web", 900), ("api", 930), ("standby", 30)])));
        assert_eq!(footprint_on_b(&[("web", 900), ("api", 930)]), 500);
    }
}
