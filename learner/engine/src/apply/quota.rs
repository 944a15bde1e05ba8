//! Begins and lifts the plan for a workload's quota. Agents get its caps only once its journal entry is stored.

use super::Apply;
use crate::{
    change::Reason,
    cluster::WorkloadId,
    effect::{Failure, Operation},
    resources::Resources,
    view::{Entry, Outcome, Plan, Step},
};

fn has_caps(plan: &Plan) -> bool {
    plan.in_force && !plan.sizes.is_empty()
}

impl Apply<'_> {
    pub(super) fn begin_plan(&mut self, id: &WorkloadId, plan: Box<Plan>, reason: &Reason) {
        if !has_caps(&plan) {
            return self.set_plan(id, *plan);
        }
        let entry = self.entry_for(id, &plan, reason, Step::Cap);
        let confirm = Operation::Confirm(entry.id);
        self.attempts.plans.insert(entry.id, plan);
        self.journal(entry);
        self.operate(confirm);
    }

    pub(super) fn plan_answered(&mut self, id: u64, result: Result<(), Failure>) {
        let workload = self.view.journal.pending()[&id].workload.clone();
        let Some(plan) = self.attempts.plans.remove(&id) else { return };
        match result {
            Ok(()) => self.set_plan(&workload, *plan),
            // With its plan gone, it is soon settled as interrupted.
            Err(Failure::Unknown) => return,
            Err(_) => {}
        }
        self.conclude(id, result.into());
    }

    pub(super) fn lift_plan(&mut self, id: &WorkloadId, reason: &Reason) {
        if let Some(plan) = self.view.workloads.plan(id).filter(|plan| has_caps(plan)) {
            self.journal(Entry { outcome: Outcome::Applied, ..self.entry_for(id, plan, reason, Step::Uncap) });
        }
        self.view.amend_workload(id, self.effects, |state| (state.plan, state.trial) = (None, None));
    }

    fn set_plan(&mut self, id: &WorkloadId, plan: Plan) {
        self.view.amend_workload(id, self.effects, |state| {
            if state.plan.as_ref().is_none_or(|old| old.at != plan.at) {
                state.trial = Some(plan.trial());
            }
            state.plan = Some(plan);
        });
    }

    fn entry_for(&self, id: &WorkloadId, plan: &Plan, reason: &Reason, step: Step) -> Entry {
        let limits = |size: &Resources| Resources { cpu_request: None, memory_request: None, ..*size };
        let to = plan.sizes.iter().map(|(name, size)| (name.clone(), limits(size))).collect();
        Entry { to, ..self.new_entry(id, reason, Some(step)) }
    }
}
