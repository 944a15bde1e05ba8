//! Turns an autoscaler's percentages into amounts, so that it scales at the same load while requests are sized.

use super::{Loop, Outbox};
use crate::{
    ResizeSupport,
    change::{Change, Reason},
    cluster::{Autoscaler, Threshold, is_worth_retargeting},
    gate,
    resources::Field,
    view::{Cause, ContainerView, PodView, Span, View},
};

#[derive(Debug, Default)]
pub struct Retargeting;

impl Loop for Retargeting {
    fn each_round(&mut self, view: &View, out: &mut Outbox) {
        for scaler in view.cluster.autoscalers() {
            if let Some((thresholds, reason)) = wanted(view, scaler) {
                let (workload, autoscaler) = (scaler.target.clone(), scaler.name.clone());
                out.propose(Change::Retarget { workload, autoscaler, thresholds }, reason);
            }
        }
    }
}

fn wanted(view: &View, scaler: &Autoscaler) -> Option<(Vec<Threshold>, Reason)> {
    let pods: Vec<_> = view.pods_of(&scaler.target).filter(|pod| !pod.terminating).collect();
    if pods.iter().any(PodView::may_retarget) {
        let thresholds: Vec<_> = scaler.thresholds.iter().map(|threshold| as_amount(threshold, &pods)).collect();
        return (thresholds != scaler.thresholds).then_some((thresholds, Reason::ToSizeRequests));
    }
    let is_reverted = gate::consent::pauses_of(view, &scaler.target).any(|pause| pause.revert.is_some());
    // Between the old pod and the new one of a restart, nothing says whether it is still allowed.
    let is_unknown = pods.is_empty() && view.policies.is_any_enforced() && !is_reverted;
    if !scaler.is_changed() || is_unknown {
        return None;
    }

    let as_declared = |it: &Threshold| Threshold {
        average_value: if it.is_retargeted() { None } else { it.average_value },
        ..it.clone()
    };
    let reason = if is_reverted { Reason::RevertRequested } else { Reason::NoLongerManaged };
    Some((scaler.thresholds.iter().map(as_declared).collect(), reason))
}

/// The amount follows the declared requests. While a rollout changes those, it waits.
fn as_amount(threshold: &Threshold, pods: &[PodView<'_>]) -> Threshold {
    let amount = threshold.amount(&pods[0].declared_sizes());
    let is_agreed = pods.iter().all(|pod| !pod.sized_as_a_whole && threshold.amount(&pod.declared_sizes()) == amount);
    let is_wanted = threshold.is_retargeted() || pods.iter().any(|pod| would_be_resized(threshold, pod));
    match amount {
        // One less than the advice has, so that a user who applies that is seen to have taken the target over.
        Some(amount) if is_agreed && is_wanted => {
            Threshold { average_value: Some(amount.max(2) - 1), ..threshold.clone() }
        }
        _ => threshold.clone(),
    }
}

/// Only what can go back in place, and so at once, if another writer restores the percentage.
fn would_be_resized(threshold: &Threshold, pod: &PodView<'_>) -> bool {
    let (resource, field) = (threshold.resource, Field::Request(threshold.resource));
    let is_far_off = |container: &ContainerView<'_>| {
        let Some(needed) = pod.needed(container, Span::Lasting).and_then(|sizes| sizes.get(field)) else {
            return false;
        };
        let (declared, needed) = (container.declared.request(resource), needed.max(pod.least_so_far(container, field)));
        is_worth_retargeting(resource, declared, needed)
            && !container.restarts_on_resize[resource]
            && (needed > declared || gate::resize::may_cut(pod, container, Cause::Sizing, field))
    };
    let mut read = pod.containers.iter().filter(|container| threshold.reads_request_of(&container.name));
    let is_resizable = !pod.is_guaranteed() && pod.view.settings.resize != ResizeSupport::None;
    is_resizable && read.any(|container| pod.may_right_size(container, field) && is_far_off(container))
}

#[cfg(test)]
mod tests;
