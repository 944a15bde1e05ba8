//! Sets an autoscaler's targets. The percentages to go back to are in a note that is written with them.

use super::Apply;
use crate::{
    change::Reason,
    cluster::{Threshold, WorkloadId},
    effect::Operation,
    view::Step,
};

impl Apply<'_> {
    pub(super) fn retarget(&mut self, id: &WorkloadId, name: String, thresholds: Vec<Threshold>, reason: &Reason) {
        let Some(scaler) = self.view.cluster.autoscaler(id, &name) else { return };
        let changed = thresholds.iter().filter(|threshold| !scaler.thresholds.contains(threshold)).cloned().collect();
        let (namespace, version) = (id.namespace.clone(), scaler.version.clone());

        let entry = self.new_entry(id, reason, Some(Step::Retarget { autoscaler: name.clone(), thresholds: changed }));
        let operation = Operation::Retarget { entry: entry.id, namespace, name, version, thresholds };
        self.journal(entry);
        self.operate(operation);
    }
}
