//! The journal entries of scaling and moving: stored first, and concluded by the answer.

use super::Engine;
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

    /// An event about a workload, on its newest pod.
    pub(super) fn tell(&mut self, workload: &WorkloadId, reason: &'static str, note: String, warning: bool) {
        let pod = self.cluster.pods().filter(|pod| pod.workload == *workload).max_by_key(|pod| pod.created);
        self.effects
            .extend(pod.map(|pod| Effect::Cluster(Operation::Event { pod: pod.into(), reason, note, warning })));
    }
}
