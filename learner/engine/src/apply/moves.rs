//! Moves a pod: its replacement starts, is steered to a node and becomes ready, and only then is the pod evicted.
//!
//! The replacement is a pod that its ReplicaSet does not count yet. So the replicas never change, the old pod is not
//! touched until the end, and a learner that restarts finds every move under way in the cluster itself.

use super::Apply;
use crate::{
    change::Reason,
    cluster::{Pod, PowerState},
    effect::{Failure, Operation, Replace},
    gate,
    resources::{Resources, Sizes},
    view::{Cause, Entry, Outcome, PodView, Step, View},
};
use std::time::Duration;
use trimtab_common::units::MINUTE;

/// For an image to be pulled, the pod to get ready, and a disruption budget to let go.
const GIVES_UP_AFTER: Duration = Duration::from_secs(10 * MINUTE.as_secs());
/// The scheduler knows constraints that Trimtab does not, and waiting does not lift them.
const REFUSED_AFTER: Duration = MINUTE;
const ASKS_EVERY: Duration = Duration::from_secs(10);

/// What to do about a replacement.
enum Next {
    Wait,
    Evict(Operation),
    /// The old pod is gone.
    Adopt,
    Discard(String),
}

impl Apply<'_> {
    pub(super) fn replace(&mut self, uid: &str, to: Option<String>, reason: &Reason) {
        let Some(pod) = self.view.cluster.pod(uid).and_then(|pod| self.view.pod(pod)) else { return };
        let entry = self.view.journal.next_id();
        let (step, operation) = if gate::replace::can_run_twice(&pod).is_ok() {
            let sizes = if to.is_some() { sizes_to_keep(&pod) } else { Sizes::new() };
            let step = Step::Move { uid: uid.into(), from: pod.node.name.clone(), to: to.clone() };
            (
                step,
                Operation::Replace(Replace {
                    entry,
                    pod: pod.object.into(),
                    node: to,
                    sizes,
                    originals: pod.originals.clone(),
                }),
            )
        } else {
            (Step::Evict, Operation::Evict { entry, pod: pod.object.into(), replacement: None })
        };
        self.journal(Entry { pod: pod.name.clone(), ..self.new_entry(&pod.workload, reason, Some(step)) });
        self.operate(operation);
    }

    pub(super) fn move_answered(&mut self, id: u64, result: Result<(), Failure>) {
        let Some(under_way) = self.view.journal.move_mut(id) else { return };
        match (under_way.is_evicting, result) {
            (false, Ok(())) | (_, Err(Failure::Unknown)) | (true, Err(Failure::Outdated)) => {}
            (true, Err(Failure::Refused(why))) => under_way.refusal = Some(why),
            (_, result) => self.conclude(id, result.into()),
        }
    }

    pub(super) fn advance_moves(&mut self) {
        let now = self.view.now;
        self.attempts.asked.retain(|_, at| now.since(*at) < ASKS_EVERY);
        let due = self
            .view
            .cluster
            .replacements()
            .filter(|pod| !pod.terminating && !self.attempts.asked.contains_key(&pod.uid));
        for replacement in due.cloned().collect::<Vec<_>>() {
            let entry = last_move_for(self.view, &replacement);
            let id = entry.map_or(0, |entry| entry.id);
            match next(self.view, &replacement, entry) {
                Next::Wait => continue,
                Next::Evict(operation) => {
                    if let Some(under_way) = self.view.journal.move_mut(id) {
                        under_way.is_evicting = true;
                    }
                    self.operate(operation);
                }
                Next::Adopt => {
                    self.conclude(id, Outcome::Applied);
                    self.operate(Operation::Adopt((&replacement).into()));
                }
                Next::Discard(why) => {
                    self.conclude(id, Outcome::Failed(why));
                    self.operate(Operation::Discard((&replacement).into()));
                }
            }
            self.attempts.asked.insert(replacement.uid, now);
        }
    }
}

fn sizes_to_keep(pod: &PodView<'_>) -> Sizes {
    let each = pod.containers.iter().map(|container| {
        // It has to start, which a lowered CPU limit would slow.
        let (spec, declared) = (container.spec, container.declared);
        let cpu_limit = if pod.is_guaranteed() { spec.cpu_limit } else { spec.cpu_limit.max(declared.cpu_limit) };
        (container.name.clone(), Resources { cpu_limit, ..spec })
    });
    each.collect()
}

fn last_move_for<'a>(view: &'a View, replacement: &Pod) -> Option<&'a Entry> {
    let is_its = |entry: &&Entry| matches!(&entry.step, Some(Step::Move { uid, .. }) if Some(uid) == replacement.replaces.as_ref());
    view.journal.steps_of(&replacement.workload).iter().rfind(is_its)
}

fn next(view: &View, replacement: &Pod, entry: Option<&Entry>) -> Next {
    let Some(old) = replacement.replaces.as_ref().and_then(|uid| view.cluster.pod(uid)) else { return Next::Adopt };
    // A watch that lags may still show a pod that is known to be evicted.
    if old.terminating || entry.is_some_and(|entry| entry.outcome == Outcome::Applied) {
        return Next::Adopt;
    }
    let Some(entry) =
        entry.filter(|entry| entry.outcome == Outcome::Pending && is_still_allowed(view, old, entry.cause))
    else {
        return Next::Discard("it is no longer allowed".into());
    };

    let age = view.now.since(entry.at);
    if replacement.unschedulable && entry.destination().is_some() && age > REFUSED_AFTER {
        return Next::Discard("the scheduler refused its replacement".into());
    }
    if age > GIVES_UP_AFTER {
        let refusal = view.journal.pending_moves().find(|it| it.pod_uid == old.uid).and_then(|it| it.refusal.clone());
        return Next::Discard(refusal.unwrap_or("its replacement did not become ready".into()));
    }
    if !replacement.ready {
        return Next::Wait;
    }
    Next::Evict(Operation::Evict { entry: entry.id, pod: old.into(), replacement: Some(replacement.into()) })
}

/// Minutes may have passed since the gate approved the move.
fn is_still_allowed(view: &View, pod: &Pod, cause: Cause) -> bool {
    let Some(pod) = view.pod(pod) else { return false };
    gate::consent::to_replace(&pod, cause).is_ok() && (cause != Cause::Power || pod.node.is_in(PowerState::Draining))
}
