//! Journal entries: stored first, and concluded by the answer.

use super::{Engine, changes::PATIENCE};
use crate::{
    cluster::WorkloadId,
    effect::{Effect, Failure, Operation, Record},
    journal::{Cause, Entry, Outcome, Step},
};
use trimtab_common::units::Time;

pub const OUTDATED: &str = "it changed in the meantime";

impl Engine {
    pub(super) fn enter(&mut self, entry: Entry) {
        self.journal.add(entry.clone());
        self.persist(Record::Entry(entry));
    }

    pub(super) fn carry(&mut self, entry: Entry, operation: Operation) {
        self.enter(entry);
        self.effects.push(Effect::Cluster(operation));
    }

    pub(super) fn answered(&mut self, id: u64, result: Result<(), Failure>, now: Time) {
        let Some(step) = self.journal.pending().find(|entry| entry.id == id).map(|entry| entry.step.clone()) else {
            return;
        };
        match (step, result, self.evictions.get_mut(&id)) {
            (None, result, _) => self.resized(id, result, now),
            // The replacement is on its way, or the cluster will show what happened.
            (Some(Step::Move { .. } | Step::Power { .. }), Ok(()), None) | (_, Err(Failure::Unknown), _) => {}
            (_, Ok(()), _) => self.conclude(id, Outcome::Applied),
            (_, Err(Failure::Refused(why)), Some(eviction)) => eviction.refusal = Some(why),
            (_, Err(Failure::Outdated), Some(_)) => {}
            (_, Err(Failure::Refused(why)), None) => self.conclude(id, Outcome::Failed(why)),
            (_, Err(Failure::Outdated), None) => self.conclude(id, Outcome::Failed(OUTDATED.into())),
        }
    }

    pub(super) fn conclude(&mut self, id: u64, outcome: Outcome) {
        self.evictions.remove(&id);
        let Some(entry) = self.journal.pending().find(|entry| entry.id == id) else { return };
        entry.outcome = outcome;
        let entry = entry.clone();
        self.persist(Record::Entry(entry.clone()));
        match (&entry.step, &entry.outcome) {
            // Its event goes with the write to the node.
            (Some(Step::Power { .. }), _) => {}
            (Some(Step::Scale { .. }), Outcome::Applied) => self.tell(
                &entry.workload,
                "Scaled",
                format!("{entry} ({})", entry.reason),
                entry.cause == Cause::Rollback,
            ),
            (_, Outcome::Applied) => {
                self.tell(&entry.workload, "Replaced", format!("{}: {entry} ({})", entry.pod, entry.reason), false)
            }
            (Some(Step::Move { .. }), Outcome::Failed(why)) => {
                self.tell(&entry.workload, "NotReplaced", format!("{} stays: {why}", entry.pod), true)
            }
            _ => {}
        }
    }

    /// Concludes the entries whose answer never came, by what the cluster shows.
    pub(super) fn settle_overdue(&mut self, now: Time) {
        let overdue =
            self.journal.steps().filter(|entry| entry.outcome == Outcome::Pending && now.since(entry.at) > PATIENCE);
        let ended: Vec<_> =
            overdue.filter_map(|entry| Some((entry.id, self.outcome_without_an_answer(entry)?))).collect();
        ended.into_iter().for_each(|(id, outcome)| self.conclude(id, outcome));
    }

    /// `None` while its replacement is there.
    fn outcome_without_an_answer(&self, entry: &Entry) -> Option<Outcome> {
        let made = match entry.step.as_ref()? {
            Step::Move { uid, .. } if self.cluster.pods().any(|pod| pod.replaces.as_ref() == Some(uid)) => return None,
            Step::Power { .. } if self.cluster.nodes.get(&entry.workload.name).is_some_and(|it| it.power.is_some()) => {
                return None;
            }
            Step::Power { on } => *on,
            Step::Scale { to, .. } => {
                self.cluster.workloads.get(&entry.workload).is_some_and(|workload| workload.replicas == Some(*to))
            }
            _ => !self
                .cluster
                .pods()
                .any(|pod| pod.workload == entry.workload && pod.name == entry.pod && pod.created <= entry.at),
        };
        Some(if made { Outcome::Applied } else { Outcome::Failed("interrupted".into()) })
    }

    /// An event about a workload, on its newest pod.
    pub(super) fn tell(&mut self, workload: &WorkloadId, reason: &'static str, note: String, warning: bool) {
        let pod = self.cluster.pods().filter(|pod| pod.workload == *workload).max_by_key(|pod| pod.created);
        self.effects
            .extend(pod.map(|pod| Effect::Cluster(Operation::Event { pod: pod.into(), reason, note, warning })));
    }
}
