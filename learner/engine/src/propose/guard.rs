//! The guard: undoes what is no longer wanted or did harm, and makes rescues permanent. It uses no model.

use super::{Proposal, proposal};
use crate::{
    case::{Case, Part},
    cluster::Container,
    journal::{self, Cause, Outcome},
    policy::Revert,
    resources::{Field, MEMORY_LIMIT, Resources},
};
use trimtab_common::units::{Bytes, MINUTE, Resource};

fn memory_limit(limit: Bytes) -> Resources {
    Resources { memory_limit: Some(limit), ..Resources::default() }
}

/// Puts back the fields that a revert covers, or that no policy gives to Trimtab any more.
pub fn revert(case: &Case<'_>) -> Option<Proposal> {
    let reason = match case.governance.revert {
        Some(_) => "reverted on request",
        None if case.governance.held => return None,
        None => "no policy in Enforce mode manages this any more",
    };
    proposal(
        case,
        Cause::Revert,
        || reason.into(),
        |part| {
            let originals = case.pod.originals.get(&part.container.name)?;
            Some(match case.governance.revert {
                Some(Revert::All) => *originals,
                Some(Revert::Since(time)) => journal::as_of(case.journal, &part.container.name, time),
                None => Resources::from_fn(|field| originals.get(field).filter(|_| !is_ours(case, part, field))),
            })
        },
    )
}

fn is_ours(case: &Case<'_>, part: &Part<'_>, field: Field) -> bool {
    let follows_limit = field == Field::Request(Resource::Memory) && case.pod.is_guaranteed();
    let raised = part.container.spec.get(field) > part.declared.get(field);
    let by_quota = case.share(part).is_some_and(|share| share.get(Field::Limit(field.resource())).is_some());
    // A rollback takes it back, and gives the true reason.
    let rolled_back = case.governance.managed && case.is_rolled_back(part) && !raised;
    case.sizes(part, field)
        || by_quota
        || rolled_back
        || ((field == MEMORY_LIMIT || follows_limit) && raised && case.may_rescue(part))
}

/// Until a raised limit is in the spec, any resize would reset it and kill the container.
pub fn rescue(case: &Case<'_>) -> Option<Proposal> {
    proposal(
        case,
        Cause::Rescue,
        || "the agent raised the memory limit to prevent an OOM kill".into(),
        |part| {
            let rescued = part.memory()?.rescued.filter(|rescued| Some(*rescued) > part.container.spec.memory_limit)?;
            case.may_rescue(part).then(|| memory_limit(rescued))
        },
    )
}

/// Takes back every cut, in all replicas, once one of them is harmed under a cut.
pub fn roll_back(case: &Case<'_>) -> Option<Proposal> {
    proposal(
        case,
        Cause::Rollback,
        || {
            let given = case.parts.iter().find_map(|part| part.series?.memo.rolled_back_for.clone());
            given.unwrap_or("a container was OOM-killed after a cut".into())
        },
        |part| {
            let was_cut =
                |field| part.declared.get(field).filter(|declared| Some(*declared) > part.container.spec.get(field));
            case.is_rolled_back(part).then(|| Resources::from_fn(was_cut))
        },
    )
}

/// Raises a limit from kills alone, for a container that dies too fast to be rescued or even measured.
pub fn answer_kills(case: &Case<'_>) -> Option<Proposal> {
    proposal(
        case,
        Cause::Kill,
        || "a container was OOM-killed at its memory limit".into(),
        |part| {
            let (wanted, ceiling) = case.wanted_by_kills(part).filter(|_| case.may_rescue(part))?;
            let limit = part.container.spec.memory_limit?;
            let node_can_spare = limit + case.report?.node.memory_available.times(0.5);
            let raised = wanted.min(ceiling).min(node_can_spare.floor_to(Bytes::mib(1)));
            // Free memory drifts; creeping after it would be a resize every few seconds.
            (raised > limit && (raised == wanted.min(ceiling) || raised > limit.times(1.25)))
                .then(|| memory_limit(raised))
        },
    )
}

/// Takes back a resize of ours that the kubelet does not apply. It would hold up every later one.
pub fn withdraw(case: &Case<'_>) -> Option<Proposal> {
    let last = case.journal.iter().rfind(|entry| entry.outcome == Outcome::Applied);
    let last = last.filter(|entry| matches!(entry.cause, Cause::Sizing | Cause::Quota | Cause::Start))?;
    let cut_hangs = |part: &Part<'_>| {
        let Container { name, spec, .. } = part.container;
        last.touches(name, MEMORY_LIMIT) && spec.memory_limit < part.container.in_force().memory_limit
    };
    let reason = match case.pod.resize_pending {
        true => "the node has no room for the larger request",
        false if case.now.since(last.at) > MINUTE && case.parts.iter().any(cut_hangs) => {
            "the lower memory limit was not applied"
        }
        false => return None,
    };
    proposal(case, Cause::Withdrawal, || reason.into(), |part| last.from.get(&part.container.name).copied())
}
