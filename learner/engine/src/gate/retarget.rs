//! When an autoscaler's target may change.
//!
//! A percentage of a request that was cut would add a burst of replicas. So the target becomes an amount before any
//! request is sized, and a percentage again only when every request is back.

use super::consent;
use crate::{
    change::{Reason, Refusal},
    cluster::{Autoscaler, Threshold},
    view::{Cause, Outcome, Step, View},
};
use std::time::Duration;
use trimtab_common::units::HOUR;

/// For the watch to show the last write, or the cause of a failure to pass.
const AFTER_LAST_TRY: Duration = Duration::from_secs(10);
const QUICK_TRIES: usize = 5;

pub fn check(view: &View, scaler: &Autoscaler, wanted: &[Threshold], reason: &Reason) -> Result<(), Refusal> {
    if *reason != Reason::RevertRequested && consent::pauses_of(view, &scaler.target).next().is_some() {
        return Err(Refusal::Paused);
    }
    if is_under_way(view, scaler, reason.cause()) {
        return Err(Refusal::UnderWay);
    }

    if !reason.cause().is_urgent() {
        may_set(view, scaler)?;
    }
    let mut changes = scaler.thresholds.iter().zip(wanted);
    if changes.any(|(now, then)| now.is_retargeted() && !then.is_retargeted() && !are_requests_back(view, scaler, now))
    {
        return Err(Refusal::RequestsNotBack);
    }
    Ok(())
}

fn is_under_way(view: &View, scaler: &Autoscaler, cause: Cause) -> bool {
    let steps = view.journal.steps_of(&scaler.target).iter().rev();
    let tries = steps.filter(|entry| matches!(entry.step, Some(Step::Retarget { .. })));
    let failures = tries.clone().take_while(|entry| entry.has_failed() && entry.cause == cause).count();
    let wait = if failures < QUICK_TRIES { AFTER_LAST_TRY } else { HOUR };
    tries.take(1).any(|last| last.outcome == Outcome::Pending || view.now.since(last.at) < wait)
}

/// Whether its percentages may become amounts.
pub fn may_set(view: &View, scaler: &Autoscaler) -> Result<(), Refusal> {
    if let Some(owner) = &scaler.owner {
        return Err(Refusal::TargetIsOwned(owner.clone()));
    }
    if !view.pods_of(&scaler.target).all(|pod| pod.may_retarget()) {
        return Err(Refusal::NotAllowed);
    }
    if scaler.is_undone { Err(Refusal::TargetWasUndone) } else { Ok(()) }
}

pub fn are_requests_back(view: &View, scaler: &Autoscaler, threshold: &Threshold) -> bool {
    view.cluster.pods_of(&scaler.target).filter(|pod| !pod.terminating).all(|pod| {
        let mut read = pod.containers.iter().filter(|container| threshold.covers(&container.name));
        read.all(|it| it.spec.request(threshold.resource) == pod.declared(it).request(threshold.resource))
    })
}
