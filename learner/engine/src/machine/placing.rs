//! Answers the scheduler: which nodes a pod must not get, and which it should.

use super::{Engine, destinations::need};
use crate::{
    cluster::{Node, Pod},
    effect::{Effect, Operation, Record},
    sites::Placed,
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::{BitsPerSecond, Bytes, MINUTE, Millicores, Time};
use trimtab_placement::{
    candidates::{Binding, Candidates},
    fleet::{self, Amounts, Intent},
    options::Refusal,
};

/// The scheduler asks about the next pod before a watch shows where the last one went.
const ASSUMED_FOR: Duration = Duration::from_secs(10);
const MOST_ASKED: usize = 10_000;
/// A Pi starts to slow its CPU here.
const HOT_CELSIUS: f32 = 80.0;

/// A pod that the scheduler has asked about, and that is not known to be bound.
#[derive(Clone, Debug)]
pub struct Asked {
    at: Time,
    demand: Amounts,
    /// Where it is likely to go.
    node: Option<String>,
    /// The nodes that were too far, if all were.
    refused: Vec<String>,
}

impl Engine {
    /// Whether Trimtab has a say in where this pod goes. A node's policy counts if it covers one of the `nodes`.
    fn places(&self, pod: &Pod, nodes: &[String], now: Time) -> bool {
        let is_free = !self.cluster.holds.values().any(|hold| hold.covers(pod)) && !pod.ignored && !pod.is_fixture();
        let is_governed =
            |node| self.case(node, &self.cluster.node_rule(node), pod, now).governance.policies().next().is_some();
        let is_wanted = || {
            self.intent_of(pod).is_given()
                || (self.cluster.is_any_policy_enforced() && self.known(nodes).any(is_governed))
        };
        self.synced && is_free && self.fault_of(pod).is_none() && is_wanted()
    }

    fn known<'a>(&'a self, names: &[String]) -> impl Iterator<Item = &'a Node> {
        names.iter().filter_map(|name| self.cluster.nodes.get(name))
    }

    pub(super) fn is_shunned(&self, node: &Node, now: Time) -> bool {
        let sensors =
            self.agents.get(&node.name).and_then(|agent| agent.current(now)).map(|report| report.node.sensors);
        let is_hot = sensors.is_some_and(|it| {
            let limit = || self.cluster.node_rule(node).ceiling().celsius.unwrap_or(HOT_CELSIUS);
            it.throttled == Some(true) || it.undervoltage == Some(true) || it.celsius.is_some_and(|now| now >= limit())
        });
        is_hot || node.reluctant || self.is_unneeded(node)
    }

    /// What a pod takes of its node. One that declares nothing is no less of a load.
    fn weight(&self, pod: &Pod, now: Time) -> Amounts {
        let demand = pod.demand();
        let case = (demand.cpu.0 == 0 || demand.memory.0 == 0).then(|| self.case_of(pod, now)).flatten();
        case.map(|case| need(&case)).map_or(demand, |need| Amounts {
            cpu: Millicores(need.cpu),
            memory: Bytes(need.memory),
            ..demand
        })
    }

    /// Each node as it is now, with the pods that are on their way to it. `but` is one of those to leave out.
    pub(super) fn loads<'a>(&'a self, nodes: &[&'a Node], but: &str, now: Time) -> Vec<fleet::Node> {
        let mut arriving = self.arrivals();
        for (_, asked) in self.placing.iter().filter(|(uid, it)| *uid != but && now.since(it.at) < ASSUMED_FOR) {
            asked.node.iter().for_each(|node| arriving.entry(node).or_default().push(asked.demand));
        }
        let stated: Vec<_> = nodes.iter().map(|node| (node.allocatable.cpu, node.offer.price)).collect();
        let load = |(node, price): (&&Node, f32)| {
            let bandwidth = node.offer.bandwidth.unwrap_or(BitsPerSecond::UNLIMITED);
            let capacity = Amounts { cpu: node.room().cpu, memory: node.room().memory, bandwidth };
            let mut load = fleet::Node::idle(capacity, price);
            for pod in self.cluster.pods_on(&node.name) {
                load.add(self.weight(pod, now));
                load.pods -= u32::from(pod.is_fixture() || pod.terminating);
            }
            arriving.get(node.name.as_str()).into_iter().flatten().for_each(|demand| load.add(*demand));
            load
        };
        nodes.iter().zip(fleet::prices(&stated)).map(load).collect()
    }

    /// `user` and `tenant` are those of the pod with the UID `but`.
    pub(super) fn candidates<'a>(
        &'a self,
        nodes: &[&'a Node],
        user: Option<&str>,
        tenant: &str,
        but: &str,
        now: Time,
    ) -> Candidates<'a, &'a str> {
        let (latencies, mut candidates) = (self.latencies(user, now), Candidates::default());
        for (node, load) in nodes.iter().zip(self.loads(nodes, but, now)) {
            let site = node.site(&self.settings.site_label);
            let place = candidates.0.entry(site).or_default();
            (place.latency, place.hidden) = (latencies.get(site).copied(), node.is_virtual());
            place.foreign |= node.is_foreign_to(tenant);
            place.add(node.name.as_str(), load, self.is_shunned(node, now));
        }
        candidates
    }

    pub(super) fn spot<'a>(
        &'a self,
        pod: &Pod,
        intent: Intent,
        nodes: &[&'a Node],
        now: Time,
    ) -> Result<Binding<'a, &'a str>, Refusal> {
        let candidates = self.candidates(nodes, pod.wishes.user.as_deref(), pod.tenant(), &pod.uid, now);
        candidates.choose(&self.placement, &fleet::Pod { demand: pod.demand(), intent })
    }

    fn too_far(&self, pod: &Pod, nodes: &[String], now: Time) -> BTreeMap<String, String> {
        let intent = self.intent_of(pod);
        let Some(hard) = intent.hard else { return BTreeMap::new() };
        let latencies = self.latencies(pod.wishes.user.as_deref(), now);
        let latency = |name| latencies.get(self.cluster.nodes.get(name)?.site(&self.settings.site_label)).copied();
        let why = match latencies.values().min() {
            None => format!(
                "{}; name a trimtab.dev/user, or annotate nodes with trimtab.dev/latency",
                Refusal::Unmeasured(hard)
            ),
            Some(&nearest) if nearest > hard => Refusal::TooFar { hard, nearest }.to_string(),
            Some(_) => format!("node(s) are not within its hard latency limit of {hard:.1?}"),
        };
        nodes.iter().filter(|name| !intent.allows(latency(*name))).map(|name| (name.clone(), why.clone())).collect()
    }

    fn remember(&mut self, pod: &Pod, node: Option<String>, refused: Vec<String>, now: Time) {
        // A replacement is counted as the arrival of its move.
        if pod.replaces.is_none() && (self.placing.len() < MOST_ASKED || self.placing.contains_key(&pod.uid)) {
            self.placing.insert(pod.uid.clone(), Asked { at: now, demand: pod.demand(), node, refused });
        }
    }

    /// Those of the `nodes` that are past the pod's hard limit, each with the reason.
    pub fn filter(&mut self, pod: &Pod, nodes: &[String], now: Time) -> BTreeMap<String, String> {
        if !self.places(pod, nodes, now) {
            return BTreeMap::new();
        }
        let refused = self.too_far(pod, nodes, now);
        // The scheduler asks for no scores if a single node is left.
        match nodes.iter().filter(|name| !refused.contains_key(*name)).collect::<Vec<_>>().as_slice() {
            [] => self.remember(pod, None, nodes.into(), now),
            [only] => self.remember(pod, Some((*only).clone()), Vec::new(), now),
            _ => self.remember(pod, None, Vec::new(), now),
        }
        refused
    }

    /// From 0 to 10. A node that is left out has 0.
    pub fn scores(&mut self, pod: &Pod, nodes: &[String], now: Time) -> BTreeMap<String, u8> {
        let known: Vec<_> = self.known(nodes).collect();
        let spot = self.places(pod, nodes, now).then(|| self.spot(pod, self.intent_of(pod), &known, now).ok());
        let Some(spot) = spot.flatten() else {
            // Any pod keeps off the nodes that are to be switched off. Among the others, its ranking is left alone.
            let is_steered = known.iter().any(|node| self.is_unneeded(node))
                && !self.cluster.holds.values().any(|it| it.covers(pod));
            return known
                .iter()
                .filter(|node| is_steered && !self.is_unneeded(node))
                .map(|node| (node.name.clone(), 1))
                .collect();
        };
        // Pods of unknown size would all be packed onto one node, until it ran out of memory.
        let chosen = (pod.demand().memory.0 > 0).then_some(spot.node);
        let score = |node: &Node| match node.site(&self.settings.site_label) == spot.site {
            _ if Some(node.name.as_str()) == chosen => 10,
            _ if self.is_shunned(node, now) => 0,
            true => 5,
            false => 2,
        };
        let scores = known.iter().map(|node| (node.name.clone(), score(node))).collect();
        self.remember(pod, chosen.map(Into::into), Vec::new(), now);
        scores
    }

    /// Before the pod is put into the cluster's view.
    pub(super) fn note_placement(&mut self, pod: &Pod, now: Time) {
        let tell = |reason, note, warning| Effect::Cluster(Operation::Event { pod: pod.into(), reason, note, warning });
        let is_known =
            self.cluster.waiting.contains_key(&pod.uid) || self.cluster.pod_on(&pod.node, &pod.uid).is_some();
        if let Some(fault) = self.fault_of(pod).filter(|_| !is_known && self.synced) {
            self.effects.push(tell("BadIntent", format!("{fault}; the pod is scheduled as usual"), true));
        }
        let Some(node) = self.cluster.nodes.get(&pod.node).filter(|_| self.placing.remove(&pod.uid).is_some()) else {
            return;
        };
        let site = node.site(&self.settings.site_label);
        let placed = Placed {
            at: now,
            workload: pod.workload.clone(),
            pod: pod.name.clone(),
            node: node.name.clone(),
            site: site.into(),
            latency: self.latencies(pod.wishes.user.as_deref(), now).get(site).copied(),
            asked: fleet::Pod { demand: pod.demand(), intent: self.intent_of(pod) },
        };
        if let Some(latency) = placed.latency.filter(|_| placed.asked.intent.is_given()) {
            self.effects.push(tell(
                "Placed",
                format!("on {} in site {site:?}, {latency:.1?} from its user", node.name),
                false,
            ));
        }
        self.persist(Record::Placed(placed.into()));
    }

    /// The scheduler cannot know that a latency has changed, and would wait five minutes.
    pub(super) fn retry_refused(&mut self, now: Time) {
        self.placing.retain(|uid, asked| self.cluster.waiting.contains_key(uid) || now.since(asked.at) < MINUTE);
        let due = self.placing.iter().filter(|(_, asked)| !asked.refused.is_empty()).filter_map(|(uid, asked)| {
            let pod = self.cluster.waiting.get(uid)?;
            let would_pass = !self.places(pod, &asked.refused, now)
                || self.too_far(pod, &asked.refused, now).len() < asked.refused.len();
            would_pass.then(|| (uid.clone(), Operation::Retry(pod.into())))
        });
        for (uid, retry) in due.collect::<Vec<_>>() {
            self.placing.remove(&uid);
            self.effects.push(Effect::Cluster(retry));
        }
    }
}
