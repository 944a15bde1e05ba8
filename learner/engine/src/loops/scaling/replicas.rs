//! Brings a workload's replicas to what is wanted, or back to what they were.

use crate::{
    change::{Change, Reason},
    cluster::{Scaled, Workload},
    gate,
    loops::Outbox,
    policy::Revert,
    view::{Cause, View},
};
use trimtab_common::units::MINUTE;

pub fn wanted_by_plan(workload: &Workload, view: &View) -> Option<(u32, Reason)> {
    let plan = view.workloads.plan(&workload.id)?;
    // Whether a plan still stands is known only from a pod, so that of a workload without any may be out of date.
    view.policies.is_any_enforced().then_some((plan.replicas?, Reason::Plan(plan.reason.clone())))
}

pub fn propose(workload: &Workload, wanted: Option<(u32, Reason)>, view: &View, out: &mut Outbox) {
    let Some(current) = workload.replicas else { return };
    if wanted.is_none() && workload.scaled.is_none() {
        return;
    }
    let original = view.original_replicas(workload);
    let is_in_graph = view.policies.graph_of(&workload.id).is_some();

    // Reverting a graph for one node would take away the very pod that the pause is about.
    let pauses = gate::consent::pauses_of(view, &workload.id).filter(|pause| pause.node.is_none() || !is_in_graph);
    let revert = pauses.filter_map(|pause| pause.revert).min();
    let (replicas, note, reason) = match (revert, wanted) {
        (Some(revert), _) => {
            let Some((replicas, note)) = reverted(workload, revert, original, view) else { return };
            (replicas, note, Reason::RevertRequested)
        }
        (None, Some((replicas, reason))) if replicas != current => {
            // A count that another writer has set since is the one to go back to.
            (replicas, Some(Scaled { from: original.unwrap_or(current), to: replicas }), reason)
        }
        // `kubectl rollout undo` replaces annotations, and leaves the replicas.
        (None, Some((_, reason))) if workload.scaled.is_none() => {
            (current, original.map(|from| Scaled { from, to: current }), reason)
        }
        // Another writer's count stays, and only the note goes.
        (None, None) if !is_in_graph => (original.unwrap_or(current), None, why_no_longer_wanted(workload, view)),
        (None, _) => return,
    };
    if (replicas, note) != (current, workload.scaled) {
        out.propose(Change::Scale { workload: workload.id.clone(), replicas, note }, reason);
    }
}

/// The replicas and the note that a revert leads to.
fn reverted(workload: &Workload, revert: Revert, original: Option<u32>, view: &View) -> Option<(u32, Option<Scaled>)> {
    let current = workload.scaled.and(workload.replicas)?;
    let Revert::Since(time) = revert else { return Some((original.unwrap_or(current), None)) };

    let since = view.journal.scalings(&workload.id).take_while(|(entry, ..)| entry.at >= time);
    let (_, then, _) = since.filter(|(entry, ..)| entry.cause != Cause::Revert).last()?;
    match original {
        Some(from) if from != then => Some((then, Some(Scaled { from, to: then }))),
        Some(_) => Some((then, None)),
        None => Some((current, None)),
    }
}

fn why_no_longer_wanted(workload: &Workload, view: &View) -> Reason {
    match view.workloads.state(&workload.id).and_then(|state| state.harm.as_ref()) {
        Some(harm) if view.now.since(harm.at) < MINUTE => Reason::Harm(harm.what.clone()),
        _ => Reason::ReplicasNoLongerWanted,
    }
}
