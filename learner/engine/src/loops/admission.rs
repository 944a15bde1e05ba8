//! Sizes pods that do not exist yet, and restarts those that can get their size in no other way.

mod new_pod;

pub use new_pod::{Admitted, admit};

use super::{Loop, Outbox};
use crate::{
    ResizeSupport,
    change::{Change, Reason, WaitsForRestart},
    gate,
    resources::Field,
    view::{Cause, ContainerView, Outcome, PodView, Replicas, View},
};
use std::time::Duration;
use trimtab_common::units::{DAY, MINUTE, Time};

/// A smaller difference is not worth a restart.
const WORTH_A_RESTART: f64 = 1.3;
/// For the API server to start calling a webhook that was just registered.
const TAKES_EFFECT: Duration = Duration::from_secs(10);
/// In case a registration was lost, or deleted.
const REGISTERS_EVERY: Duration = Duration::from_secs(5 * MINUTE.as_secs());

#[derive(Debug, Default)]
pub struct Admission {
    registration: Option<Registration>,
}

#[derive(Clone, Copy, Debug)]
struct Registration {
    is_wanted: bool,
    since: Time,
    sent: Time,
}

impl Loop for Admission {
    /// With no policy in force, new pods are not even shown to Trimtab.
    fn each_tick(&mut self, view: &View, out: &mut Outbox) {
        let is_wanted = view.settings.webhook && !view.is_uninstalling && view.policies.is_any_enforced();
        let since = match self.registration {
            Some(last) if last.is_wanted != is_wanted => view.now,
            Some(last) if is_wanted && view.now.since(last.sent) >= REGISTERS_EVERY => last.since,
            Some(_) => return,
            None => view.now,
        };
        self.registration = Some(Registration { is_wanted, since, sent: view.now });
        out.register_webhook(is_wanted);
    }

    fn each_round(&mut self, view: &View, out: &mut Outbox) {
        let is_called = self.registration.is_some_and(|it| it.is_wanted && view.now.since(it.since) >= TAKES_EFFECT);
        if !is_called || !view.policies.heads().any(|head| head.allow.restart) {
            return;
        }
        let allowed = view.pods().filter(|pod| gate::consent::to_replace(pod, Cause::Admission).is_ok());
        if let Some((pod_uid, waits)) = Replicas::among(allowed).iter().find_map(next_restart) {
            out.propose(Change::Replace { pod_uid, to: None }, Reason::Restart(waits));
        }
    }
}

/// One pod of a workload at a time, while all of them are ready. Returns its UID.
fn next_restart(replicas: &Replicas<'_>) -> Option<(String, WaitsForRestart)> {
    let (view, id) = (replicas.view(), replicas.id());
    let are_all_ready = view.cluster.pods_of(id).all(|pod| pod.ready && !pod.terminating);
    if !are_all_ready || view.cluster.replicas_of(id) > Some(replicas.count()) {
        return None;
    }
    if let Some(last) = view.journal.steps_of(id).iter().rfind(|entry| entry.cause == Cause::Admission) {
        // If the last restart brought no sized pod, the webhook is not being reached, and more would not help.
        let has_worked = replicas.pods.iter().any(|pod| pod.created >= last.at && pod.admitted.is_some());
        if last.outcome == Outcome::Pending || (!has_worked && view.now.since(last.at) <= DAY) {
            return None;
        }
    }

    let is_due = |pod: &&PodView<'_>| pod.admitted.is_none() || view.now.since(pod.created) > DAY;
    replicas.pods.iter().filter(is_due).find_map(|pod| {
        let waits = waits_for_restart(pod)?;
        let is_possible = gate::replace::check(pod, Cause::Admission, None).is_ok();
        (is_possible && gains_by_restart(pod)).then(|| (pod.uid.clone(), waits))
    })
}

/// What a new pod would get that this one cannot.
pub fn waits_for_restart(pod: &PodView<'_>) -> Option<WaitsForRestart> {
    let can_resize_in_place = pod.view.settings.resize != ResizeSupport::None;
    let has_every_field = |container: &ContainerView<'_>| {
        let spec = container.spec;
        spec.cpu_request.is_some()
            && spec.memory_request.is_some()
            && (spec.memory_limit.is_some() || pod.plan().is_none())
    };
    if !pod.governance.managed
        || !pod.workload.is_service()
        || (can_resize_in_place && pod.containers.iter().all(has_every_field))
    {
        return None;
    }

    let sizes = new_pod::wanted(pod)?;
    for container in &pod.containers {
        for (field, amount) in sizes.get(&container.name).iter().flat_map(|size| size.fields()) {
            let (is_cut, is_worth_it) = match container.spec.get(field) {
                Some(has) => (
                    amount < has,
                    !can_resize_in_place && has.max(amount) as f64 > has.min(amount) as f64 * WORTH_A_RESTART,
                ),
                None => (matches!(field, Field::Limit(_)), true),
            };
            if is_worth_it && (!is_cut || gate::resize::may_cut(pod, container, Cause::Admission, field)) {
                return Some(WaitsForRestart { container: container.name.clone(), field, amount, can_resize_in_place });
            }
        }
    }
    None
}

/// Not if the webhook would leave its successor as it is, or that might start away from its data.
fn gains_by_restart(pod: &PodView<'_>) -> bool {
    let homes = pod.view.cluster.nodes().filter(|node| pod.placement.admits(node));
    if pod.placement.pinned.is_some() && pod.workload.kind != "DaemonSet" && homes.count() > 1 {
        return false;
    }
    let Some(admitted) = admit(pod.view, &pod.successor()) else { return false };
    !admitted.added.is_empty() || pod.view.settings.resize == ResizeSupport::None
}

#[cfg(test)]
mod tests;
