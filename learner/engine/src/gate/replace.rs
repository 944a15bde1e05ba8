//! When a pod may be moved or restarted.

use super::consent;
use crate::{
    change::Refusal,
    view::{Cause, Outcome, PodView},
};
use std::time::Duration;
use trimtab_common::units::{DAY, HOUR, MINUTE};

/// `to` is `None` for a restart.
pub fn check(pod: &PodView<'_>, cause: Cause, to: Option<&str>) -> Result<(), Refusal> {
    let Some(to) = to else {
        consent::to_replace(pod, cause)?;
        return is_not_leaving(pod);
    };
    may_move(pod, cause)?;
    if is_open(pod, to) { Ok(()) } else { Err(Refusal::NoOpenNode) }
}

/// Wherever to.
pub fn may_move(pod: &PodView<'_>, cause: Cause) -> Result<(), Refusal> {
    is_not_leaving(pod)?;
    consent::to_replace(pod, cause)?;
    can_run_twice(pod)?;
    has_rested(pod, cause)
}

/// Whether a drain could ever take it along.
pub fn may_drain(pod: &PodView<'_>) -> Result<(), Refusal> {
    can_run_twice(pod)?;
    consent::to_replace(pod, Cause::Power)
}

/// Whether a replacement may run beside it.
pub fn can_run_twice(pod: &PodView<'_>) -> Result<(), Refusal> {
    if pod.workload.kind != "Deployment" {
        return Err(Refusal::NoDeployment(pod.workload.kind.clone()));
    }
    if pod.view.cluster.workload(&pod.workload).ok_or(Refusal::DeploymentGone)?.one_at_a_time {
        return Err(Refusal::Recreate);
    }
    pod.placement.pinned.clone().map_or(Ok(()), |why| Err(Refusal::Pinned(why)))
}

/// Whether it may be moved to this node, room apart.
pub fn is_open(pod: &PodView<'_>, node: &str) -> bool {
    let (view, Some(target)) = (pod.view, pod.view.cluster.node(node)) else { return false };
    let has_replica = || view.cluster.pods_of(&pod.workload).any(|other| other.node == node);
    node != pod.object.node
        && pod.placement.admits(target)
        && !pod.is_shut_out_of(target)
        && !(pod.placement.apart && has_replica())
        && !view.policies.pauses().covers_pod(&pod.workload, node)
}

/// A pod has one replacement at a time, whichever loop wants it.
fn is_not_leaving(pod: &PodView<'_>) -> Result<(), Refusal> {
    if pod.terminating {
        return Err(Refusal::Terminating);
    }
    // A watch that lags may still show a pod that has been evicted.
    let last = pod.view.journal.steps_of(&pod.workload).iter().rfind(|entry| entry.replaces(pod));
    let is_evicted = last.is_some_and(|entry| entry.outcome == Outcome::Applied);
    if is_evicted || pod.replaces.is_some() || pod.view.is_being_replaced(pod) {
        return Err(Refusal::UnderWay);
    }
    Ok(())
}

fn has_rested(pod: &PodView<'_>, cause: Cause) -> Result<(), Refusal> {
    let (stays, in_words, waits_after_failure) = match cause {
        Cause::Quota => (DAY, "day", HOUR),
        Cause::Sizing | Cause::Protection => (HOUR, "hour", HOUR),
        Cause::Latency => (2 * MINUTE, "two minutes", 5 * MINUTE),
        // After a drain that failed, it is the node that rests.
        _ => (Duration::ZERO, "", Duration::ZERO),
    };
    if pod.was_moved && pod.view.now.since(pod.created) < stays {
        return Err(Refusal::JustMoved(in_words));
    }

    for entry in pod.view.journal.steps_of(&pod.workload) {
        let (age, Some(to)) = (pod.view.now.since(entry.at), entry.destination()) else { continue };
        match &entry.outcome {
            Outcome::Applied if to == pod.node.name && age < stays => return Err(Refusal::JustMoved(in_words)),
            Outcome::Failed(why) if age < waits_after_failure => return Err(Refusal::LastMoveFailed(why.clone())),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
