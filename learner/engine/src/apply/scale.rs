//! Sets replicas. The count to go back to is in a note on the workload, which is written first.

use super::Apply;
use crate::{
    change::Reason,
    cluster::{Scaled, Workload, WorkloadId},
    effect::Operation,
    view::{Cause, Entry, Step, View},
};

impl Apply<'_> {
    pub(super) fn scale(&mut self, id: &WorkloadId, to: u32, note: Option<Scaled>, reason: &Reason) {
        let Some(workload) = self.view.cluster.workload(id) else { return };
        let (version, from) = (workload.version.clone(), workload.replicas.unwrap_or(to));

        // If only the note changes, there is nothing to journal.
        let mut entry = None;
        if to != from {
            let reapplied = !reason.cause().is_urgent() && is_reapplied(self.view, workload, to, note, reason.cause());
            entry = Some(self.view.journal.next_id());
            let step = Step::Scale { from, to, original: note.map(|note| note.from) };
            self.journal(Entry { reapplied, ..self.new_entry(id, reason, Some(step)) });
        }
        self.operate(Operation::Scale { entry, workload: id.clone(), version, replicas: to, note });
    }
}

/// Whether it puts back what another writer has undone.
fn is_reapplied(view: &View, workload: &Workload, to: u32, note: Option<Scaled>, cause: Cause) -> bool {
    let last = view.journal.scalings(&workload.id).next();
    if last.is_some_and(|(_, _, last_to)| last_to == to) {
        return true;
    }
    if cause != Cause::Scaling {
        return workload.scaled == note;
    }
    // A graph wants another count each time, so what tells is that the present one is not Trimtab's.
    last.is_some() && workload.scaled.is_some() && view.original_replicas(workload).is_none()
}
