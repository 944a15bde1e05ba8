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
    power::State,
    resources::Resources,
};
use std::time::Duration;
use trimtab_common::units::{MINUTE, Time};

/// For an image to be pulled, the pod to get ready, and a disruption budget to let go.
const GIVES_UP_AFTER: Duration = Duration::from_secs(10 * MINUTE.as_secs());
/// The scheduler knows constraints that Trimtab does not, and waiting does not lift them.
const REFUSED_AFTER: Duration = MINUTE;
const ASKS_EVERY: Duration = Duration::from_secs(10);

/// A move that has come as far as its eviction.
#[derive(Debug, Default)]
pub struct Eviction {
    pub refusal: Option<String>,
}

/// The UID of the pod that an entry moves, and the node that it goes to.
pub fn bound_for(entry: &Entry) -> Option<(&str, &str)> {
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
