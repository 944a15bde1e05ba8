//! When a plan to meet a quota may begin. Lifting one is never refused.

use crate::{
    change::Refusal,
    cluster::WorkloadId,
    view::{Goal, Plan, Replicas, Step, View},
};

pub fn check(view: &View, id: &WorkloadId, plan: &Plan) -> Result<(), Refusal> {
    let replicas = Replicas::of(view, id).ok_or(Refusal::Gone)?;
    may_begin(&replicas)?;

    let is_allowed = replicas.pods.iter().any(|pod| match plan.goal {
        Goal::Workload(_) => pod.governance.has_quota() && pod.governance.allowed_for_quota().has(plan.action),
        Goal::Node { .. } => pod.governance.under_quota && pod.governance.allowed_for_node().has(plan.action),
    });
    if is_allowed { Ok(()) } else { Err(Refusal::NotAllowed) }
}

/// Whatever the plan.
pub fn may_begin(replicas: &Replicas<'_>) -> Result<(), Refusal> {
    let view = replicas.view();
    if view.journal.pending_steps_of(replicas.id()).any(|entry| entry.step == Some(Step::Cap)) {
        return Err(Refusal::UnderWay);
    }
    for pod in &replicas.pods {
        if pod.governance.paused {
            return Err(Refusal::Paused);
        }
        if pod.governance.busy {
            return Err(Refusal::BusyHours);
        }
        if pod.is_measuring_latency() {
            return Err(Refusal::MeasuringLatency);
        }
        if pod.containers.iter().filter_map(|it| it.series).any(|series| !series.knows_its_image(&view.settings)) {
            return Err(Refusal::NewImage);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
