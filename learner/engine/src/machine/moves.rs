//! Moves a pod: its replacement starts, is steered to a node and becomes ready, and only then is the pod evicted.
//!
//! The replacement is a pod that its ReplicaSet does not count yet. So the replicas never change, the old pod is not
//! touched until the end, and a learner that restarts finds every move under way in the cluster itself.

use super::Engine;
use crate::{
    case::Case,
    cluster::{Node, Pod},
    effect::{Effect, Operation, Replace},
    journal::{Cause, Entry, Outcome, Step},
    moving::{self, Candidate},
    power::State,
    remedy::{need_of, node::firm_need},
    resources::{PerResource, Resources},
};
use std::{cmp::Reverse, collections::BTreeMap, time::Duration};
use trimtab_common::units::{DAY, HOUR, MINUTE, Time};
use trimtab_placement::fleet::{Amounts, Intent};

/// For an image to be pulled, the pod to get ready, and a disruption budget to let go.
const GIVES_UP_AFTER: Duration = Duration::from_secs(10 * MINUTE.as_secs());
/// A move for latency goes only to a site within this share of the hard limit.
const WELL_WITHIN: f64 = 0.9;
/// The scheduler knows constraints that Trimtab does not, and waiting does not lift them.
const REFUSED_AFTER: Duration = MINUTE;
/// A pod that has outgrown one node leaves this share of the next free.
const KEPT_FREE: f64 = 0.15;
const ASKS_EVERY: Duration = Duration::from_secs(10);

/// A move that has come as far as its eviction.
#[derive(Debug, Default)]
pub struct Eviction {
    pub refusal: Option<String>,
}

/// What a move is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    /// Of a node that is over its quota.
    Relief,
    /// Of a node that is full.
    Room,
    Latency,
    /// Of a node that is to be switched off.
    Drain,
}

impl Errand {
    /// How long a pod stays after a move, and how long its workload waits after one that failed.
    fn rests(self) -> ((Duration, &'static str), Duration) {
        match self {
            Self::Relief => ((DAY, "day"), HOUR),
            Self::Room => ((HOUR, "hour"), HOUR),
            Self::Latency => ((2 * MINUTE, "two minutes"), 5 * MINUTE),
            // It is the node that rests, after a drain that failed.
            Self::Drain => Default::default(),
        }
    }
}

/// A pod's requests, or its use if that is more.
pub fn need(case: &Case<'_>) -> PerResource<u64> {
    let requests = case.pod.requests();
    PerResource::from_fn(|resource| requests[resource].max(need_of(case, resource) as u64))
}

fn bound_for(entry: &Entry) -> Option<(&str, &str)> {
    match &entry.step {
        Some(Step::Move { uid, to: Some(to), .. }) => Some((uid, to)),
        _ => None,
    }
}

impl Engine {
    pub(super) fn is_being_replaced(&self, pod: &Pod) -> bool {
        let mut pending = self.journal.steps_of(&pod.workload).iter().filter(|entry| entry.outcome == Outcome::Pending);
        pending.any(|entry| bound_for(entry).is_some_and(|(uid, _)| uid == pod.uid))
    }

    /// By node, the pods that are moving there and are not bound yet.
    pub(super) fn arrivals(&self) -> BTreeMap<&str, Vec<Amounts>> {
        let mut arrivals = BTreeMap::<_, Vec<_>>::new();
        for entry in self.journal.steps().filter(|entry| entry.outcome == Outcome::Pending) {
            let Some(Step::Move { uid, from, to: Some(to) }) = &entry.step else { continue };
            if !self.cluster.pods_on(to).any(|pod| pod.replaces.as_ref() == Some(uid)) {
                arrivals.entry(to.as_str()).or_default().extend(self.cluster.pod_on(from, uid).map(Pod::demand));
            }
        }
        arrivals
    }

    pub(super) fn destination(&self, case: &Case<'_>) -> Result<&Node, String> {
        self.destination_for(case, Errand::Relief)
    }

    pub(super) fn destination_for(&self, case: &Case<'_>, errand: Errand) -> Result<&Node, String> {
        let (pod, now) = (case.pod, case.now);
        moving::obstacle(&self.cluster, pod).map_or(Ok(()), Err)?;
        let ((stays, in_words), waits) = errand.rests();
        for entry in self.journal.steps_of(&pod.workload) {
            match (&entry.outcome, bound_for(entry)) {
                (Outcome::Applied, Some((_, to))) if to == pod.node && now.since(entry.at) < stays => {
                    return Err(format!("it was moved here within the last {in_words}"));
                }
                (Outcome::Failed(why), Some(_)) if now.since(entry.at) < waits => {
                    return Err(format!("its last move failed: {why}"));
                }
                _ => {}
            }
        }
        let arrivals = self.arrivals();
        let own_moves_to = |node: &Node| -> Vec<_> {
            let own = self.journal.steps_of(&pod.workload).iter();
            own.filter(|entry| bound_for(entry).is_some_and(|(_, to)| to == node.name)).collect()
        };
        let is_promised =
            |node: &Node| pod.placement.apart && own_moves_to(node).iter().any(|it| it.outcome == Outcome::Pending);
        let has_failed =
            |node: &Node| own_moves_to(node).last().is_some_and(|it| matches!(it.outcome, Outcome::Failed(_)));
        let nodes = self.cluster.nodes.values().filter(|node| !is_promised(node));
        let candidates = nodes.filter(|node| errand != Errand::Drain || !self.is_unneeded(node)).map(|node| {
            let arriving = arrivals.get(node.name.as_str()).map_or(&[][..], Vec::as_slice);
            Candidate { node, room: self.room_for(case, node, arriving, errand) }
        });
        let open = moving::destinations(&self.cluster, pod, need(case), candidates)?;
        let planned =
            self.planning.last.as_ref().filter(|_| errand == Errand::Drain).and_then(|last| last.node_for(pod));
        // A place that is barely within the limit would soon be past it again.
        let Intent { soft, hard } = self.intent_of(pod);
        let intent = Intent {
            soft,
            hard: hard.map(|hard| if errand == Errand::Latency { hard.mul_f64(WELL_WITHIN) } else { hard }),
        };
        // Relief is spread over the nodes, or one would soon need it too.
        let lately =
            |node: &Node| self.moves_to(node).filter(|it| errand == Errand::Relief && now.since(it.at) < HOUR).count();
        // How much more it would take, were it let, is not known.
        let free = |node: &Node| (errand == Errand::Room).then(|| Reverse(self.cluster.free_on(node).cpu));
        let mut tiers = BTreeMap::<_, Vec<_>>::new();
        open.into_iter().for_each(|node| {
            tiers
                .entry((
                    has_failed(node),
                    self.is_shunned(node, now),
                    Some(node.name.as_str()) != planned,
                    lately(node),
                    free(node),
                ))
                .or_default()
                .push(node)
        });
        let spot = tiers.values().find_map(|nodes| self.spot(pod, intent, nodes, now).ok());
        spot.and_then(|spot| self.cluster.nodes.get(spot.node)).ok_or_else(|| match intent.hard {
            Some(hard) => format!("no other node with room is within {hard:.1?} of its user"),
            None => "no other node has the bandwidth for it".into(),
        })
    }

    fn moves_to<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Entry> {
        self.journal.steps().filter(|entry| bound_for(entry).is_some_and(|(_, to)| to == node.name))
    }

    /// What is left on a node for this pod, by requests, by use and within the node's quotas.
    fn room_for(&self, case: &Case<'_>, node: &Node, arriving: &[Amounts], errand: Errand) -> PerResource<u64> {
        let (now, quotas) = (case.now, self.quotas(node));
        // What a quota has left is known only from an agent, and for one arrival at a time.
        let must_be_measured = matches!(errand, Errand::Relief | Errand::Room) || quotas != PerResource::default();
        let is_unknown = || {
            self.moves_to(node).any(|entry| entry.outcome == Outcome::Pending)
                || !self.unmeasured(node).is_empty()
                || self.agents.get(&node.name).is_none_or(|agent| agent.current(now).is_none())
        };
        if self.cluster.is_paused(&node.name) || (must_be_measured && is_unknown()) {
            return PerResource::default();
        }
        let coming = arriving.iter().fold(Amounts::default(), |sum, demand| sum + *demand);
        let (coming, others): (_, Vec<_>) =
            (PerResource { cpu: coming.cpu.0, memory: coming.memory.0 }, self.cases(node, now).collect());
        PerResource::from_fn(|resource| {
            let taken = others.iter().map(|other| need(other)[resource]).fold(coming[resource], u64::saturating_add);
            let members = others.iter().filter(|other| other.governance.under_quota);
            let under_quota: f64 = members.map(|other| firm_need(other, resource)).sum();
            // What is left of a quota must hold the pod's use; its request may be larger.
            let beyond_use = need(case)[resource].saturating_sub(need_of(case, resource) as u64);
            let in_quota = quotas[resource]
                .map_or(u64::MAX, |quota| quota.saturating_sub(under_quota as u64).saturating_add(beyond_use));
            let usable =
                node.allocatable.get(resource) as f64 * if errand == Errand::Room { 1.0 - KEPT_FREE } else { 1.0 };
            (usable as u64).saturating_sub(taken).min(in_quota)
        })
    }

    /// With no node to go to, it is a restart: the webhook sizes the new pod, and the scheduler places it.
    pub(super) fn replacement(
        &self,
        case: &Case<'_>,
        to: Option<&Node>,
        cause: Cause,
        reason: String,
    ) -> (Entry, Operation) {
        let (pod, node, id) = (case.pod, to.map(|node| node.name.clone()), self.journal.next_id());
        let kept = case.parts.iter().filter(|_| to.is_some()).map(|part| {
            // It has to start, which a lowered CPU limit would slow.
            let (spec, declared) = (part.container.spec, part.declared);
            let cpu_limit = if pod.is_guaranteed() { spec.cpu_limit } else { spec.cpu_limit.max(declared.cpu_limit) };
            (part.container.name.clone(), Resources { cpu_limit, ..spec })
        });
        let step = Step::Move { uid: pod.uid.clone(), from: pod.node.clone(), to: node.clone() };
        let entry = Entry { pod: pod.name.clone(), ..Entry::of_step(id, case.now, &pod.workload, cause, step, reason) };
        (
            entry,
            Operation::Replace(Replace {
                entry: id,
                pod: pod.into(),
                node,
                sizes: kept.collect(),
                originals: pod.originals.clone(),
            }),
        )
    }

    pub(super) fn advance_moves(&mut self, now: Time) {
        self.asked.retain(|_, at| now.since(*at) < ASKS_EVERY);
        let heirs = self
            .cluster
            .pods()
            .filter(|pod| pod.replaces.is_some() && !pod.terminating && !self.asked.contains_key(&pod.uid));
        let due: Vec<_> = heirs.filter_map(|heir| Some((heir.uid.clone(), self.next_for(heir, now)?))).collect();
        for (uid, (operation, ended)) in due {
            self.asked.insert(uid, now);
            if let Operation::Evict { entry, .. } = &operation {
                self.evictions.entry(*entry).or_default();
            }
            ended.into_iter().for_each(|(id, outcome)| self.conclude(id, outcome));
            self.effects.push(Effect::Cluster(operation));
        }
        self.settle_overdue(now);
    }

    fn next_for(&self, heir: &Pod, now: Time) -> Option<(Operation, Option<(u64, Outcome)>)> {
        let is_its_move =
            |entry: &&Entry| matches!(&entry.step, Some(Step::Move { uid, .. }) if Some(uid) == heir.replaces.as_ref());
        let last = self.journal.steps_of(&heir.workload).iter().rfind(is_its_move);
        let entry = last.filter(|entry| entry.outcome == Outcome::Pending);
        let end = |outcome| entry.map(|entry| (entry.id, outcome));
        // A watch that lags may still show a pod that is known to be evicted.
        let old = self.cluster.pods().find(|pod| Some(&pod.uid) == heir.replaces.as_ref() && !pod.terminating);
        let Some(old) = old.filter(|_| last.is_none_or(|last| last.outcome != Outcome::Applied)) else {
            return Some((Operation::Adopt(heir.into()), end(Outcome::Applied)));
        };
        let is_draining = self.cluster.nodes.get(&old.node).is_some_and(|node| node.is_in(State::Draining));
        let is_allowed = |entry: &&Entry| {
            self.case_of(old, now).is_some_and(|case| case.governance.may_replace(entry.cause))
                && (entry.cause != Cause::Power || is_draining)
        };
        let failure = match entry.filter(is_allowed) {
            None => "it is no longer allowed".into(),
            Some(entry) if heir.unschedulable && bound_for(entry).is_some() && now.since(entry.at) > REFUSED_AFTER => {
                "the scheduler refused its replacement".into()
            }
            Some(entry) if now.since(entry.at) > GIVES_UP_AFTER => {
                let refusal = self.evictions.get(&entry.id).and_then(|eviction| eviction.refusal.clone());
                refusal.unwrap_or("its replacement did not become ready".into())
            }
            Some(entry) => {
                return heir
                    .ready
                    .then(|| (Operation::Evict { entry: entry.id, pod: old.into(), heir: Some(heir.into()) }, None));
            }
        };
        Some((Operation::Discard(heir.into()), end(Outcome::Failed(failure))))
    }
}
