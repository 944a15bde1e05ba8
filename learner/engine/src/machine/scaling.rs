//! The gate for replicas: brings them to what a plan or a graph wants, and back. The old count is in a note on the
//! workload, which is written first.

use super::Engine;
use crate::{
    cluster::{Scaled, Workload},
    effect::{Effect, Operation},
    journal::{self, Cause, Entry, Outcome, Step},
    policy::Revert,
};
use std::time::Duration;
use trimtab_common::units::{MINUTE, Time};

/// For the watch to show the last write.
const PAUSE: Duration = Duration::from_secs(3);

/// Those that were made, newest first.
fn scalings(steps: &[Entry]) -> impl Iterator<Item = (&Entry, Scaled)> {
    steps.iter().rev().filter_map(|entry| match (&entry.step, &entry.outcome) {
        (&Some(Step::Scale { from, to }), Outcome::Applied) => Some((entry, Scaled { from, to })),
        _ => None,
    })
}

/// Where the unbroken run of scalings that ended at `count` began.
fn count_before(steps: &[Entry], count: u32) -> Option<u32> {
    let run = scalings(steps).scan(count, |count, (entry, Scaled { from, to })| {
        (!entry.cause.is_urgent() && std::mem::replace(count, from) == to).then_some(from)
    });
    run.last()
}

impl Engine {
    pub(super) fn scale(&mut self, now: Time) {
        let due: Vec<_> =
            self.cluster.workloads.values().filter_map(|workload| self.next_scale(workload, now)).collect();
        for (entry, mut operation) in due {
            if let (Some(entry), Operation::Scale { entry: id, .. }) = (entry, &mut operation) {
                *id = Some(self.journal.next_id());
                self.enter(Entry { id: self.journal.next_id(), ..entry });
            }
            self.effects.push(Effect::Cluster(operation));
        }
    }

    fn next_scale(&self, workload: &Workload, now: Time) -> Option<(Option<Entry>, Operation)> {
        let (id, from, standing) = (&workload.id, workload.replicas?, self.standings.get(&workload.id));
        let plan =
            standing.and_then(|standing| standing.plan.as_ref()).filter(|_| self.cluster.is_any_policy_enforced());
        let planned = plan.and_then(|plan| Some((plan.replicas?, Cause::Quota, plan.reason.clone())));
        let of_graph = self.graph_wish(id);
        let planned = planned.or(of_graph.clone().flatten().map(|(to, reason)| (to, Cause::Scaling, reason)));
        planned.as_ref().map(drop).or(workload.scaled.map(drop))?;

        let steps = self.journal.steps_of(id);
        let last = steps.iter().rfind(|entry| matches!(entry.step, Some(Step::Scale { .. })));
        let rested = last.is_none_or(|last| match last.outcome {
            Outcome::Pending => false,
            Outcome::Applied => now.since(last.at) >= PAUSE,
            Outcome::Failed(_) => now.since(last.at) >= MINUTE / 4,
        });
        let runs_on = |node: &String| self.cluster.pods_on(node).any(|pod| pod.workload == *id);
        let holds = self.cluster.holds.values().filter(|hold| hold.scope.matches(id) && hold.node.iter().all(runs_on));
        let holds: Vec<_> = holds.collect();
        let made = scalings(steps).next();
        // Reverting a graph for one node would take away the very pod that the hold is about.
        let reverting = holds.iter().filter(|hold| hold.node.is_none() || of_graph.is_none());
        let reverted = reverting.filter_map(|hold| hold.revert).any(|revert| match revert {
            Revert::All => true,
            Revert::Since(time) => made.is_some_and(|(made, _)| made.at >= time && made.cause != Cause::Revert),
        });
        let is_frozen = !holds.is_empty() || (planned.is_none() && of_graph.is_some());
        if !rested || (is_frozen && !reverted) {
            return None;
        }
        // The journal tells where the note cannot: it is ahead after a failed write, and stale after `kubectl rollout undo`.
        let original =
            workload.scaled.filter(|note| note.to == from).map(|note| note.from).or(count_before(steps, from));

        let (to, note, cause, reason) = match (planned.filter(|_| !reverted), workload.scaled) {
            // `kubectl rollout undo` replaces annotations, and leaves the replicas.
            (Some((to, ..)), None) if to == from => {
                (to, Some(Scaled { from: count_before(steps, to)?, to }), Cause::Quota, String::new())
            }
            // Whoever scaled it to zero wants it off.
            (Some((to, ..)), _) if to == from || from == 0 || journal::is_fight(steps, now) => return None,
            // Whether a quota still stands is known only from a pod.
            (Some((_, Cause::Quota, _)), _) if self.cases_of(id, now).all(|case| case.pod.terminating) => return None,
            // A count that another writer has set since is the one to go back to.
            (Some((to, cause, reason)), _) => (to, Some(Scaled { from: original.unwrap_or(from), to }), cause, reason),
            // Another writer's count stays, and only the note goes.
            (None, Some(_)) => {
                let harm =
                    standing.and_then(|standing| standing.harm.as_ref()).filter(|harm| now.since(harm.at) < MINUTE);
                let why = if reverted {
                    "reverted on request"
                } else {
                    "no quota or graph calls for these replicas any more"
                };
                let (cause, reason) =
                    harm.map_or((Cause::Revert, why.into()), |harm| (Cause::Rollback, harm.what.clone()));
                (original.unwrap_or(from), None, cause, reason)
            }
            (None, None) => return None,
        };
        let again = made.is_some_and(|(_, made)| made.to == to);
        let is_foreign = original.is_none() && workload.scaled.is_some() && made.is_some();
        let undone = if cause == Cause::Scaling { is_foreign } else { workload.scaled == note };
        let entry = Entry {
            reapplied: note.is_some() && (again || undone),
            ..Entry::of_step(0, now, id, cause, Step::Scale { from, to }, reason)
        };
        let operation = Operation::Scale {
            entry: None,
            workload: id.clone(),
            version: workload.version.clone(),
            replicas: to,
            note,
        };
        Some(((to != from).then_some(entry), operation))
    }
}
