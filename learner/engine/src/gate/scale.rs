//! When a workload's replicas may change.

use super::{consent, resize::FIGHT};
use crate::{
    change::{Fight, Reason, Refusal},
    cluster::{Workload, WorkloadId},
    view::{Outcome, Step, View},
};
use std::time::Duration;

/// For the watch to show the last write.
const AFTER_SUCCESS: Duration = Duration::from_secs(3);
const AFTER_FAILURE: Duration = Duration::from_secs(15);

pub fn check(view: &View, id: &WorkloadId, replicas: u32, reason: &Reason) -> Result<(), Refusal> {
    let workload = view.cluster.workload(id).ok_or(Refusal::Gone)?;
    if *reason != Reason::RevertRequested && consent::pauses_of(view, id).next().is_some() {
        return Err(Refusal::Paused);
    }
    if is_under_way(view, id) {
        return Err(Refusal::UnderWay);
    }

    // Undoing a change, and mending the note of one, need no more than that.
    if reason.cause().is_urgent() || workload.replicas == Some(replicas) {
        return Ok(());
    }
    consent::to_scale(view, id, reason.cause())?;
    if workload.replicas == Some(0) {
        return Err(Refusal::ScaledToZero);
    }
    if let Some(scaler) = view.cluster.autoscalers_of(id).next() {
        return Err(Refusal::Autoscaled(scaler.name.clone()));
    }
    fight_over(view, workload).map_or(Ok(()), |fight| Err(Refusal::Fight(fight)))
}

pub fn fight_over(view: &View, workload: &Workload) -> Option<Fight> {
    (view.journal.rescalings(&workload.id, view.now) >= FIGHT).then(|| Fight::OverReplicas(workload.scaled_by.clone()))
}

fn is_under_way(view: &View, id: &WorkloadId) -> bool {
    let steps = view.journal.steps_of(id);
    let Some(last) = steps.iter().rfind(|entry| matches!(entry.step, Some(Step::Scale { .. }))) else { return false };
    match last.outcome {
        Outcome::Pending => true,
        Outcome::Applied => view.now.since(last.at) < AFTER_SUCCESS,
        Outcome::Failed(_) => view.now.since(last.at) < AFTER_FAILURE,
    }
}

#[cfg(test)]
mod tests;
