//! Carries approved changes out: the journal first, then each step, with its retries.

mod annotations;
mod jobs;
mod moves;
mod orders;
mod power;
mod quota;
mod resize;
mod retarget;
mod scale;

use crate::{
    IndexMap,
    change::{Change, Proposal, Reason},
    cluster::{JobState, WorkloadId},
    effect::{Effect, Failure, Operation, Record},
    event::Event,
    gate::Approved,
    view::{Cause, Entry, Observation, Outcome, Plan, Step, View},
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::Time;

/// Well above the time to a reading, an API call, or the kubelet's acting on it.
const PATIENCE: Duration = Duration::from_secs(90);

/// What `apply` remembers. None of it has to outlast a restart.
#[derive(Debug, Default)]
pub struct Attempts {
    /// These three by pod UID.
    back_offs: IndexMap<String, resize::BackOff>,
    annotated: IndexMap<String, annotations::Attempt>,
    /// When something was last asked of each replacement.
    asked: BTreeMap<String, Time>,
    /// By journal entry, the plans that come into force once it is stored.
    plans: BTreeMap<u64, Box<Plan>>,
    /// By node.
    sent: BTreeMap<String, orders::Sent>,
}

pub struct Apply<'a> {
    pub view: &'a mut View,
    pub attempts: &'a mut Attempts,
    pub effects: &'a mut Vec<Effect>,
    /// In the pass that follows a report, the orders that it answers.
    pub answered_orders: Option<u64>,
}

impl Apply<'_> {
    pub fn change(&mut self, approved: Approved) {
        let (Proposal { change, reason }, notes) = approved.into_parts();
        match change {
            Change::Resize { pod_uid, sizes } => self.resize(&pod_uid, sizes, &reason, &notes),
            Change::Scale { workload, replicas, note } => self.scale(&workload, replicas, note, &reason),
            Change::Retarget { workload, autoscaler, thresholds } => {
                self.retarget(&workload, autoscaler, thresholds, &reason);
            }
            Change::StartJob { uid } => self.start_job(uid, &reason),
            Change::Replace { pod_uid, to } => self.replace(&pod_uid, to, &reason),
            Change::Quota { workload, plan: Some(plan) } => self.begin_plan(&workload, plan, &reason),
            Change::Quota { workload, plan: None } => self.lift_plan(&workload, &reason),
            Change::Power { node, step } => self.switch(&node, step, &reason),
            Change::Orders { node, orders, briefing } => self.issue(&node, orders, briefing),
        }
    }

    pub fn observe(&mut self, observation: &Observation) {
        match observation {
            Observation::Pod { before, pod } => {
                self.journal_admission(pod, before.as_ref().is_some_and(|it| it.node.is_empty()))
            }
            // The broker may have lost what it retained.
            Observation::Other(Event::Connected) => self.attempts.sent.clear(),
            _ => {}
        }
    }

    /// Takes the answer to an operation.
    pub fn answered(&mut self, id: u64, result: Result<(), Failure>) {
        let Some(entry) = self.view.journal.pending().get(&id) else { return };
        match (&entry.step, result) {
            (None, result) => self.resize_answered(id, result),
            (Some(Step::Cap), result) => self.plan_answered(id, result),
            (Some(Step::Move { .. }), result) => self.move_answered(id, result),
            // The cluster will show what came of it.
            (Some(Step::Power { .. }), Ok(())) | (_, Err(Failure::Unknown)) => {}
            (_, result) => self.conclude(id, result.into()),
        }
    }

    /// Takes the changes that are under way a step further, and settles those whose answer never came.
    pub fn follow_up(&mut self) {
        self.advance_moves();

        let overdue = self
            .view
            .journal
            .pending()
            .values()
            .filter(|entry| self.view.now.since(entry.at) > PATIENCE || self.is_abandoned(entry));
        let settled: Vec<_> = overdue.filter_map(|entry| Some((entry.id, was_made(self.view, entry)?))).collect();
        for (id, was_made) in settled {
            self.conclude(id, if was_made { Outcome::Applied } else { Outcome::Failed("interrupted".into()) });
        }

        let cluster = &self.view.cluster;
        self.view.resizes.retain(|uid, _| cluster.pod(uid).is_some());
        self.attempts.back_offs.retain(|uid, _| cluster.pod(uid).is_some());
        self.attempts.annotated.retain(|uid, _| cluster.pod(uid).is_some());
        self.attempts.sent.retain(|node, _| cluster.node(node).is_some());
    }

    /// Nothing waits for its answer, as it is an earlier learner's.
    fn is_abandoned(&self, entry: &Entry) -> bool {
        match entry.step {
            None => !self.view.resizes.contains_key(&entry.pod_uid),
            Some(Step::Cap) => !self.attempts.plans.contains_key(&entry.id),
            Some(_) => false,
        }
    }

    fn new_entry(&self, workload: &WorkloadId, reason: &Reason, step: Option<Step>) -> Entry {
        Entry {
            step,
            ..Entry::new(self.view.journal.next_id(), self.view.now, workload, reason.cause(), reason.to_string())
        }
    }

    fn journal(&mut self, entry: Entry) {
        self.view.journal.add(entry.clone());
        self.effects.push(Effect::Persist(Record::Entry(entry)));
    }

    fn operate(&mut self, operation: Operation) {
        self.effects.push(Effect::Cluster(operation));
    }

    fn conclude(&mut self, id: u64, outcome: Outcome) {
        self.attempts.plans.remove(&id);
        let Some(entry) = self.view.journal.conclude(id, outcome) else { return };
        self.effects.push(Effect::Persist(Record::Entry(entry.clone())));
        self.view.counts.rollbacks += u64::from(entry.cause == Cause::Rollback && entry.outcome == Outcome::Applied);

        let (made, is_harm) =
            (format!("{entry} ({})", entry.reason), matches!(entry.cause, Cause::Rollback | Cause::Kill));
        let (reason, note, warning) = match (&entry.step, &entry.outcome) {
            (None, Outcome::Applied) => ("Resized", made, is_harm),
            (Some(Step::Scale { .. }), Outcome::Applied) => ("Scaled", made, is_harm),
            (Some(Step::Retarget { .. }), Outcome::Applied) => ("Retargeted", made, false),
            (Some(Step::Move { .. } | Step::Evict), Outcome::Applied) => {
                ("Replaced", format!("{}: {made}", entry.pod), false)
            }
            (Some(Step::Move { .. }), Outcome::Failed(why)) => {
                ("NotReplaced", format!("{} stays: {why}", entry.pod), true)
            }
            _ => return,
        };
        let cluster = &self.view.cluster;
        let pod =
            if entry.step.is_none() { cluster.pod(&entry.pod_uid) } else { cluster.newest_pod_of(&entry.workload) };
        self.effects.extend(pod.map(|pod| Effect::pod_event(pod, reason, note, warning)));
    }
}

impl From<Result<(), Failure>> for Outcome {
    fn from(result: Result<(), Failure>) -> Self {
        match result {
            Ok(()) => Self::Applied,
            Err(Failure::Refused(why)) => Self::Failed(why),
            Err(Failure::Outdated) => Self::Failed("it changed in the meantime".into()),
            Err(Failure::Unknown) => Self::Pending,
        }
    }
}

/// By what the cluster shows. `None` while the change is still going on.
fn was_made(view: &View, entry: &Entry) -> Option<bool> {
    let cluster = &view.cluster;
    Some(match &entry.step {
        None => cluster.pod(&entry.pod_uid).is_some_and(|pod| resize::shows(pod, entry)),
        Some(Step::Move { uid, .. }) if cluster.replacements().any(|pod| pod.replaces.as_ref() == Some(uid)) => {
            return None;
        }
        Some(Step::Move { .. } | Step::Evict) => !cluster.pods_of(&entry.workload).any(|pod| entry.replaces(pod)),
        Some(Step::Power { .. }) if cluster.node(&entry.workload.name).is_some_and(|node| node.power.is_some()) => {
            return None;
        }
        Some(Step::Power { on }) => *on,
        Some(Step::Scale { to, .. }) => cluster.replicas_of(&entry.workload) == Some(*to),
        Some(Step::Retarget { autoscaler, thresholds }) => {
            let scaler = cluster.autoscaler(&entry.workload, autoscaler);
            scaler.is_some_and(|scaler| thresholds.iter().all(|threshold| scaler.thresholds.contains(threshold)))
        }
        Some(Step::Start { uid }) => cluster.job(uid).is_none_or(|job| job.state != JobState::Waiting),
        Some(Step::Cap | Step::Uncap | Step::Agent { .. }) => false,
    })
}
