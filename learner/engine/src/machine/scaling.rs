//! Brings replicas to what a plan wants, and back. The old count is in a note on the workload, written with the new.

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
        let planned = plan.and_then(|plan| Some((plan.replicas?, plan)));
        planned.map(drop).or(workload.scaled.map(drop))?;

        let steps = self.journal.steps_of(id);
        let last = steps.iter().rfind(|entry| matches!(entry.step, Some(Step::Scale { .. })));
        let rested = last.is_none_or(|last| match last.outcome {
            Outcome::Pending => false,
            Outcome::Applied => now.since(last.at) >= PAUSE,
            Outcome::Failed(_) => now.since(last.at) >= MINUTE / 4,
        });
        let holds: Vec<_> = self.cluster.holds.values().filter(|hold| hold.scope.matches(id)).collect();
        let reverted = holds.iter().filter_map(|hold| hold.revert).any(|revert| match revert {
            Revert::All => true,
            Revert::Since(time) => last.is_some_and(|last| last.at >= time && last.cause != Cause::Revert),
        });
        if !rested || !(holds.is_empty() || reverted) {
            return None;
        }

        let (to, note, cause, reason) = match (planned.filter(|_| !reverted), workload.scaled) {
            // Whoever scaled it to zero wants it off.
            (Some((to, _)), _) if to == from || from == 0 || journal::is_fight(steps, now) => return None,
            (Some((to, plan)), note) => {
                (to, Some(Scaled { from: note.map_or(from, |note| note.from), to }), Cause::Quota, plan.reason.clone())
            }
            // Another writer's count stays, and only the note goes.
            (None, Some(note)) => {
                let harm =
                    standing.and_then(|standing| standing.harm.as_ref()).filter(|harm| now.since(harm.at) < MINUTE);
                let why = if reverted { "reverted on request" } else { "no quota calls for these replicas any more" };
                let (cause, reason) =
                    harm.map_or((Cause::Revert, why.into()), |harm| (Cause::Rollback, harm.what.clone()));
                (if note.to == from { note.from } else { from }, None, cause, reason)
            }
            (None, None) => return None,
        };
        let again = last.is_some_and(|last| matches!(last.step, Some(Step::Scale { to: before, .. }) if before == to && last.outcome == Outcome::Applied));
        let entry = Entry {
            reapplied: note.is_some() && (again || workload.scaled == note),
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
