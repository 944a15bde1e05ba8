//! Undoes what is no longer wanted or did harm, and gives a pod what keeps it alive. It uses no model.

use super::Wanted;
use crate::{
    change::Reason,
    policy::Revert,
    resources::{Field, MEMORY_LIMIT, Resources},
    view::{Cause, ContainerView, Outcome, PodView},
};
use trimtab_common::units::{Bytes, MINUTE, Resource, Time};

fn memory_limit(limit: Bytes) -> Resources {
    Resources { memory_limit: Some(limit), ..Resources::default() }
}

/// Puts back the fields that a revert covers, or that no policy gives to Trimtab any more.
pub fn revert(pod: &PodView<'_>) -> Option<Wanted> {
    let reason = match pod.governance.revert {
        Some(_) => Reason::RevertRequested,
        None if pod.governance.paused => return None,
        None => Reason::NoLongerManaged,
    };
    let sizes = pod.changes(|container| {
        let originals = pod.originals.get(&container.name)?;
        Some(match pod.governance.revert {
            Some(Revert::All) => *originals,
            Some(Revert::Since(time)) => as_of(pod, container, time),
            None => Resources::from_fn(|field| originals.get(field).filter(|_| !is_ours(pod, container, field))),
        })
    })?;
    Some((sizes, reason))
}

/// What the fields that have changed since `time` were then.
fn as_of(pod: &PodView<'_>, container: &ContainerView<'_>, time: Time) -> Resources {
    Resources::from_fn(|field| {
        let mut later = pod.journal.iter().filter(|entry| entry.at >= time && entry.cause != Cause::Revert);
        later.find(|entry| entry.touches(&container.name, field))?.from.get(&container.name)?.get(field)
    })
}

fn is_ours(pod: &PodView<'_>, container: &ContainerView<'_>, field: Field) -> bool {
    if pod.is_right_sized(container, field) || pod.is_set_by_quota(container, Field::Limit(field.resource())) {
        return true;
    }
    if container.spec.get(field) > container.declared.get(field) {
        let follows_limit = field == Field::Request(Resource::Memory) && pod.is_guaranteed();
        return (field == MEMORY_LIMIT || follows_limit) && pod.may_rescue(container);
    }
    // A rollback takes it back, and gives the true reason.
    pod.governance.managed && container.is_rolled_back(pod.view.now)
}

/// Until a raised limit is in the spec, any resize would reset it and kill the container.
pub fn keep_rescue(pod: &PodView<'_>) -> Option<Wanted> {
    let sizes = pod.changes(|container| {
        let rescued = container.memory()?.rescued?;
        (Some(rescued) > container.spec.memory_limit && pod.may_rescue(container)).then(|| memory_limit(rescued))
    })?;
    let rescued = pod.containers.iter().filter(|container| sizes.contains_key(&container.name));
    let held = rescued.filter_map(|container| Some(container.memory()?.held)).max()?;
    Some((sizes, Reason::Rescued { held }))
}

/// Takes back every cut, in all replicas, once one of them is harmed under a cut.
pub fn roll_back(pod: &PodView<'_>) -> Option<Wanted> {
    let sizes = pod.changes(|container| {
        let was_cut =
            |field| container.declared.get(field).filter(|declared| Some(*declared) > container.spec.get(field));
        container.is_rolled_back(pod.view.now).then(|| Resources::from_fn(was_cut))
    })?;
    let harm = pod.containers.iter().find_map(|container| container.series?.memo.rolled_back_for.clone());
    Some((sizes, harm.map_or(Reason::KilledAfterCut, Reason::Harm)))
}

/// Raises a limit from kills alone, for a container that dies too fast to be rescued or even measured.
pub fn answer_kills(pod: &PodView<'_>) -> Option<Wanted> {
    let sizes = pod.changes(|container| {
        let ((wanted, ceiling), limit) = (pod.wanted_by_kills(container)?, container.spec.memory_limit?);
        let node_can_spare = limit + pod.report?.node.memory_available.times(0.5);
        let raised = wanted.min(ceiling).min(node_can_spare.floor_to(Bytes::mib(1)));
        // Free memory drifts; creeping after it would be a resize every few seconds.
        let is_worth_it = raised == wanted.min(ceiling) || raised > limit.times(1.25);
        (raised > limit && is_worth_it && pod.may_rescue(container)).then(|| memory_limit(raised))
    })?;
    let kills = pod.containers.iter().filter_map(|container| Some(container.series?.memo.kills)).max()?;
    Some((sizes, Reason::Killed { kills }))
}

/// Takes back a resize of ours that the kubelet does not apply. It would hold up every later one.
pub fn withdraw(pod: &PodView<'_>) -> Option<Wanted> {
    let last = pod.journal.iter().rfind(|entry| entry.outcome == Outcome::Applied)?;
    if !matches!(last.cause, Cause::Sizing | Cause::Quota | Cause::Start) {
        return None;
    }

    let cut_hangs = |container: &ContainerView<'_>| {
        last.touches(&container.name, MEMORY_LIMIT) && container.spec.memory_limit < container.in_force().memory_limit
    };
    let reason = if pod.resize_pending {
        Reason::NoRoomForResize
    } else if pod.view.now.since(last.at) > MINUTE && pod.containers.iter().any(cut_hangs) {
        Reason::LimitNotApplied
    } else {
        return None;
    };
    Some((pod.changes(|container| last.from.get(&container.name).copied())?, reason))
}

/// Gives back the CPU that was cut from a container that is starting again, as far as a start has needed it.
pub fn boost_start(pod: &PodView<'_>) -> Option<Wanted> {
    let sizes = pod.changes(|container| {
        if pod.ready || container.restarts == 0 || !container.is_starting(pod.view.now) {
            return None;
        }
        let (spec, declared) = (container.spec, container.declared);
        let request =
            container.start_cpu(pod.view.now).map_or(declared.cpu_request, |need| declared.cpu_request.min(Some(need)));
        let (cpu_request, cpu_limit) = (request.max(spec.cpu_request), declared.cpu_limit.max(spec.cpu_limit));
        Some(Resources { cpu_request, cpu_limit, ..Resources::default() })
    })?;
    Some((sizes, Reason::Starting))
}
