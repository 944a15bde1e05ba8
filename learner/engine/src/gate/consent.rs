//! Whether users have allowed a change: by their policies, pauses and busy hours.

use crate::{
    change::Refusal,
    cluster::WorkloadId,
    policy::{Head, Pause},
    view::{Cause, PodView, View},
};

pub fn to_resize(pod: &PodView<'_>, cause: Cause) -> Result<(), Refusal> {
    let governance = &pod.governance;
    if cause == Cause::Revert && governance.revert.is_some() {
        return Ok(());
    }
    if governance.paused {
        return Err(Refusal::Paused);
    }
    if cause != Cause::Revert && !governance.managed {
        return Err(Refusal::NotManaged);
    }
    Ok(())
}

pub fn to_replace(pod: &PodView<'_>, cause: Cause) -> Result<(), Refusal> {
    let governance = &pod.governance;
    let allows_moves = governance.policy.is_some_and(|head| head.allow.moves);
    if governance.paused {
        return Err(Refusal::Paused);
    }
    if governance.ignored {
        return Err(Refusal::Ignored);
    }
    if cause == Cause::Power && governance.protected && !allows_moves {
        return Err(Refusal::SystemWorkload);
    }
    if governance.busy {
        return Err(Refusal::BusyHours);
    }

    let by_protect = || pod.allowed_by_protect().filter(|_| !pod.is_in_busy_hours_of_protect());
    let is_allowed = match cause {
        // The power plan is the consent, unless the pod's policy lists what it allows and leaves moves out.
        Cause::Power => {
            let forbids = |head: &Head| head.lists_allowed && !head.allow.moves;
            if governance.own.or(governance.policy).is_some_and(forbids) {
                return Err(Refusal::PolicyForbidsMove);
            }
            true
        }
        Cause::Quota => governance.under_quota && governance.allowed_for_node().moves,
        Cause::Sizing => governance.managed && allows_moves,
        Cause::Latency => allows_moves,
        Cause::Admission => governance.policy.is_some_and(|head| head.allow.restart),
        Cause::Protection => allows_moves || by_protect().is_some_and(|allow| allow.moves),
        Cause::Leak => {
            governance.policy.is_some_and(|head| head.allow.restart) || by_protect().is_some_and(|it| it.restart)
        }
        _ => false,
    };
    if is_allowed { Ok(()) } else { Err(Refusal::NoPolicyAllowsMove) }
}

pub fn to_scale(view: &View, id: &WorkloadId, cause: Cause) -> Result<(), Refusal> {
    let allows_scaling = |pod: PodView<'_>| {
        let governance = pod.governance;
        let by_own_quota = governance.has_quota() && governance.allowed_for_quota().scale;
        !pod.terminating && (by_own_quota || (governance.under_quota && governance.allowed_for_node().scale))
    };
    let is_allowed = match cause {
        Cause::Scaling => view.policies.graph_of(id).is_some(),
        Cause::Quota => view.pods_of(id).any(allows_scaling),
        _ => cause.is_urgent(),
    };
    if is_allowed { Ok(()) } else { Err(Refusal::NotAllowed) }
}

/// The pauses that cover a workload as a whole: those that cover any of its pods.
pub fn pauses_of<'a>(view: &'a View, id: &'a WorkloadId) -> impl Iterator<Item = &'a Pause> {
    let runs_on = move |node: &String| view.cluster.pods_of(id).any(|pod| pod.node == *node);
    view.policies.pauses().all().filter(move |pause| pause.scope.matches(id) && pause.node.iter().all(runs_on))
}

#[cfg(test)]
mod tests;
