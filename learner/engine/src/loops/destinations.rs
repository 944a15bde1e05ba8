//! Chooses the node that a pod is moved to, for any loop that moves pods.

use crate::{
    change::Refusal,
    cluster::Node,
    gate,
    resources::PerResource,
    view::{Arrivals, Cause, Entry, Move, PodView, View},
};
use std::{cmp::Reverse, collections::BTreeMap};
use trimtab_common::units::HOUR;

/// A move for latency goes only to a site within this share of the hard limit.
const WELL_WITHIN: f64 = 0.9;
/// A pod that has outgrown one node leaves this share of the next free.
const KEPT_FREE: f64 = 0.15;

pub struct Destinations<'a> {
    view: &'a View,
    cause: Cause,
    /// Those under way, and those that have been chosen here.
    moves: Vec<Move>,
}

impl<'a> Destinations<'a> {
    pub fn new(view: &'a View, cause: Cause) -> Self {
        Self { view, cause, moves: view.journal.pending_moves().cloned().collect() }
    }

    /// As [`Self::choose`], and the pod then counts on that node for the next choice.
    pub fn reserve(&mut self, pod: &PodView<'_>) -> Result<&'a Node, Refusal> {
        let node = self.choose(pod)?;
        self.moves.push(Move::new(
            self.view.now,
            self.cause,
            &pod.workload,
            &pod.uid,
            &pod.node.name,
            Some(&node.name),
        ));
        Ok(node)
    }

    pub fn choose(&self, pod: &PodView<'_>) -> Result<&'a Node, Refusal> {
        gate::replace::may_move(pod, self.cause)?;
        let (view, arrivals) = (self.view, self.view.arrivals(self.moves.iter()));

        let mut nodes: Vec<_> = view.cluster.nodes().filter(|node| self.is_open(pod, node)).collect();
        if nodes.is_empty() {
            return Err(Refusal::NoOpenNode);
        }
        let has_image_for = view.has_image_for(pod);
        nodes.retain(|node| has_image_for(node));
        if nodes.is_empty() {
            return Err(Refusal::NoNodeOfArchitecture);
        }
        nodes.retain(|node| pod.footprint_on(node).fits_in(self.room_for(pod, node, &arrivals)));
        if nodes.is_empty() {
            return Err(Refusal::NoRoom);
        }

        let mut intent = view.intent_of(pod);
        if self.cause == Cause::Latency {
            // A place that is barely within the limit would soon be past it again.
            intent.hard = intent.hard.map(|hard| hard.mul_f64(WELL_WITHIN));
        }
        let (separation, mut tiers) = (view.separation(pod), BTreeMap::<_, Vec<_>>::new());
        for node in nodes {
            // A soft limit comes first, and the placement model knows where that is met.
            let separation = if intent.soft.is_some() { 0 } else { separation(node) };
            tiers.entry(self.tier(pod, node, separation)).or_default().push(node);
        }
        let arrivals = view.with_expected_pods(arrivals, &pod.uid);
        let best = tiers.values().find_map(|nodes| view.best_place(pod, intent, nodes, &arrivals).ok());
        best.and_then(|best| view.cluster.node(best.node))
            .ok_or(intent.hard.map_or(Refusal::NoBandwidth, Refusal::NoNearNode))
    }

    fn moves_to(&self, node: &Node) -> impl Iterator<Item = &Move> {
        self.moves.iter().filter(|it| it.to.as_ref() == Some(&node.name))
    }

    fn is_open(&self, pod: &PodView<'_>, node: &Node) -> bool {
        let is_promised = pod.placement.apart && self.moves_to(node).any(|other| other.workload == pod.workload);
        let goes_off_too = self.cause == Cause::Power && self.view.is_unneeded(node);
        !is_promised && !goes_off_too && gate::replace::is_open(pod, &node.name)
    }

    /// The placement model chooses among the nodes of the lowest tier.
    fn tier(&self, pod: &PodView<'_>, node: &Node, separation: u32) -> impl Ord + use<> {
        let view = self.view;
        let last_try =
            view.journal.steps_of(&pod.workload).iter().rfind(|entry| entry.destination() == Some(&node.name));
        let preference = match self.cause {
            Cause::Power => u64::from(view.schedule.node_for(pod) != Some(&node.name)),
            // Relief is spread over the nodes, or one would soon need it too.
            Cause::Quota => {
                let lately = view.journal.recent_moves().filter(|it| view.now.since(it.at) < HOUR);
                lately.filter(|it| it.to.as_ref() == Some(&node.name)).count() as u64
            }
            _ => 0,
        };
        // How much more a pod that has outgrown its node would take, were it let, is not known.
        let free_cpu = (self.cause == Cause::Sizing).then(|| Reverse(view.cluster.free_on(node).cpu));
        (last_try.is_some_and(Entry::has_failed), view.is_last_resort(node), separation, preference, free_cpu)
    }

    /// What is left on a node for this pod, by requests, by use and within the node's quotas.
    fn room_for(&self, pod: &PodView<'_>, node: &Node, arrivals: &Arrivals) -> PerResource<u64> {
        let (view, quotas) = (self.view, self.view.quotas_of(node));
        // What a quota has left is known only from an agent, and for one arrival at a time.
        let must_be_measured =
            matches!(self.cause, Cause::Quota | Cause::Sizing | Cause::Protection) || quotas != PerResource::default();
        let is_unknown = self.moves_to(node).next().is_some()
            || view.unmeasured_quotas(node).next().is_some()
            || view.report_of(&node.name).is_none();
        if must_be_measured && is_unknown {
            return PerResource::default();
        }

        let others: Vec<_> = view.pods_on(node).collect();
        let arriving =
            arrivals.get(&node.name).into_iter().flatten().map(|it| PerResource { cpu: it.cpu.0, memory: it.memory.0 });
        let taken: PerResource<u64> = others.iter().map(PodView::footprint).chain(arriving).sum();
        let usable = if matches!(self.cause, Cause::Sizing | Cause::Protection) { 1.0 - KEPT_FREE } else { 1.0 };
        PerResource::from_fn(|resource| {
            let free = ((node.room().get(resource) as f64 * usable) as u64).saturating_sub(taken[resource]);
            let Some(quota) = quotas[resource] else { return free };

            // What is left of a quota must hold the pod's use; its request may be larger.
            let used: f64 =
                others.iter().filter(|other| other.governance.under_quota).map(|other| other.firm_need(resource)).sum();
            let beyond_use = pod.footprint()[resource].saturating_sub(pod.need(resource) as u64);
            free.min(quota.saturating_sub(used as u64).saturating_add(beyond_use))
        })
    }
}
