//! Carries a resize through:
//!
//! ```text
//! approved ─► a fresh reading ─► approved again ─► journal ─► Writing ─► Landing ─► done
//! ```
//!
//! From the first step on, the pod's orders say that it is resizing. Its agent then holds the brake rather than
//! make a rescue that the resize would not carry.

use super::{Apply, PATIENCE, annotations};
use crate::{
    change::{Note, Reason},
    cluster::Pod,
    effect::{Failure, Operation, Resize},
    resources::{RESOURCES, Resources, Sizes},
    view::{Cause, Entry, Outcome, PodView, ResizeStage},
};
use std::time::Duration;
use trimtab_common::units::{HOUR, MINUTE, Time};

const FIRST_RETRY: Duration = Duration::from_secs(15);
const RETRY_IF_OUTDATED: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct BackOff {
    refusals: u32,
    until: Time,
}

impl BackOff {
    /// It binds only the cause that earned it, and an urgent one not for long.
    fn holds(&self, pod: &PodView<'_>, cause: Cause) -> bool {
        let until = match pod.journal.last() {
            Some(last) if cause != last.cause => return false,
            Some(last) if cause.is_urgent() => self.until.min(last.at + 5 * MINUTE),
            _ => self.until,
        };
        pod.view.now < until
    }
}

/// Whether the pod's spec has what the entry was to give it.
pub fn shows(pod: &Pod, entry: &Entry) -> bool {
    pod.containers.iter().all(|it| entry.to.get(&it.name).is_none_or(|to| to.unlike(&it.spec).is_empty()))
}

fn is_written(pod: &PodView<'_>) -> bool {
    pod.journal.last().is_none_or(|entry| shows(pod, entry))
}

impl Apply<'_> {
    pub(super) fn resize(&mut self, uid: &str, sizes: Sizes, reason: &Reason, notes: &[Note]) {
        let Some(pod) = self.view.cluster.pod(uid).and_then(|pod| self.view.pod(pod)) else { return };
        let has_reading = match self.view.resizes.get(uid) {
            None if self.attempts.back_offs.get(uid).is_some_and(|it| it.holds(&pod, reason.cause())) => return,
            None => !pod.needs_reading(),
            Some((ResizeStage::AwaitsReading(asked), _)) if self.answered_orders >= Some(*asked) => true,
            // One that has not landed yet is overtaken.
            Some((ResizeStage::Landing, _)) if is_written(&pod) => false,
            Some(_) => return,
        };
        if !has_reading {
            return self.enter_stage(uid, ResizeStage::NeedsReading);
        }

        let mut entry = self.new_entry(&pod.workload, reason, None);
        for note in notes {
            entry.reason += &format!("; {note}");
        }
        let resize = prepare(&pod, sizes, &mut entry);
        self.enter_stage(uid, ResizeStage::Writing);
        self.journal(entry);
        self.operate(Operation::Resize(resize));
    }

    fn enter_stage(&mut self, uid: &str, stage: ResizeStage) {
        self.view.resizes.insert(uid.to_owned(), (stage, self.view.now));
    }

    /// After the loops have proposed for a node: ends the resizes that have landed, are no longer wanted or hang.
    pub fn end_resizes(&mut self, node: &str) {
        let mut ended = Vec::new();
        for pod in self.view.cluster.pods_on(node) {
            let Some((stage, since)) = self.view.resizes.get(&pod.uid) else { continue };
            let has_landed = |pod: PodView<'_>| is_written(&pod) && (pod.is_settled() || pod.resize_pending);
            let is_over = match stage {
                ResizeStage::AwaitsReading(asked) => self.answered_orders >= Some(*asked),
                ResizeStage::Landing => self.view.pod(pod).is_some_and(has_landed),
                ResizeStage::NeedsReading | ResizeStage::Writing => false,
            };
            if is_over || self.view.now.since(*since) > PATIENCE {
                ended.push(pod.uid.clone());
            }
        }
        for uid in ended {
            self.view.resizes.swap_remove(&uid);
        }
    }

    pub(super) fn resize_answered(&mut self, id: u64, result: Result<(), Failure>) {
        let (now, uid) = (self.view.now, self.view.journal.pending()[&id].pod_uid.clone());
        match &result {
            Ok(()) => {
                self.attempts.back_offs.swap_remove(&uid);
                self.enter_stage(&uid, ResizeStage::Landing);
            }
            // The watch will tell. Until then the agent must take the resize to be on its way.
            Err(Failure::Unknown) => return,
            Err(failure) => {
                self.view.resizes.swap_remove(&uid);
                let back_off = self.attempts.back_offs.entry(uid).or_default();
                back_off.until = now + RETRY_IF_OUTDATED;
                if *failure != Failure::Outdated {
                    back_off.until = now + (FIRST_RETRY * 2u32.pow(back_off.refusals.min(12))).min(6 * HOUR);
                    back_off.refusals += 1;
                }
            }
        }
        self.conclude(id, result.into());
    }

    /// Journals what the webhook gave a pod once that has a node, since admission may be a dry run or come to nothing.
    pub(super) fn journal_admission(&mut self, pod: &Pod, was_unscheduled: bool) {
        let is_young = was_unscheduled || self.view.now.since(pod.created) < 5 * MINUTE;
        if pod.admitted.is_none()
            || pod.node.is_empty()
            || !is_young
            || !self.view.journal.resizes_of(&pod.uid).is_empty()
        {
            return;
        }

        let mut entry = self.new_entry(&pod.workload, &Reason::NewPod, None);
        for container in &pod.containers {
            let changed = pod.originals.get(&container.name).copied().unwrap_or_default().over(&pod.added(container));
            if !changed.is_empty() {
                entry.to.insert(container.name.clone(), container.spec.only(&changed));
            }
        }
        let (pod_uid, from) = (pod.uid.clone(), pod.originals.clone());
        self.journal(Entry { pod: pod.name.clone(), pod_uid, from, outcome: Outcome::Applied, ..entry });
    }
}

/// Fills the entry in, and returns its operation.
fn prepare(pod: &PodView<'_>, sizes: Sizes, entry: &mut Entry) -> Resize {
    let (mut originals, mut containers, mut sidecars) = (pod.originals.clone(), Sizes::new(), Sizes::new());
    for container in &pod.containers {
        let (name, Some(change)) = (&container.name, sizes.get(&container.name)) else { continue };
        let old = container.spec.only(change);
        originals.insert(name.clone(), pod.originals.get(name).map_or(old, |known| known.over(&old)));
        entry.from.insert(name.clone(), old);
        entry.reapplied |=
            !entry.cause.is_urgent() && change.fields().any(|(field, _)| pod.is_undone(container, field));
        let list = if container.sidecar { &mut sidecars } else { &mut containers };
        list.insert(name.clone(), *change);
    }

    let mut safeguards = annotations::safeguards(pod);
    if pod.governance.managed {
        for resource in RESOURCES {
            if sizes.values().flat_map(Resources::fields).any(|(field, _)| field.resource() == resource) {
                safeguards.resizes[resource].spend(entry.at);
            }
        }
        if entry.reapplied {
            safeguards.reapplied.spend(entry.at);
        }
    }
    (entry.pod, entry.pod_uid, entry.to) = (pod.name.clone(), pod.uid.clone(), sizes);
    Resize { entry: entry.id, pod: pod.object.into(), originals, safeguards: safeguards.into(), containers, sidecars }
}
