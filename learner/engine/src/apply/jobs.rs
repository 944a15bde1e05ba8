//! Starts a Job that has waited.

use super::Apply;
use crate::{change::Reason, effect::Operation, view::Step};

impl Apply<'_> {
    pub(super) fn start_job(&mut self, uid: String, reason: &Reason) {
        let Some(job) = self.view.cluster.job(&uid) else { return };
        let entry = self.new_entry(&job.pod.workload, reason, Some(Step::Start { uid }));
        let operation = Operation::StartJob {
            entry: entry.id,
            namespace: job.family.namespace.clone(),
            name: job.name.clone(),
            version: job.version.clone(),
            why: reason.to_string(),
        };
        self.journal(entry);
        self.operate(operation);
    }
}
