//! Writes a node's power state, and works its switch.
//!
//! A switch is in the journal from the cordon until the node is off, and from the wake-up until it is back.

use super::Apply;
use crate::{
    change::{PowerReason, PowerStep, Reason},
    cluster::{PowerNote, PowerState, UndoneDrain},
    effect::{Effect, Mark, Operation},
    view::{Outcome, Step},
};
use trimtab_common::wire::Message;

impl Apply<'_> {
    pub(super) fn switch(&mut self, node: &str, step: PowerStep, reason: &Reason) {
        match step {
            PowerStep::Enter(state) => self.mark(node, Some(state), reason),
            PowerStep::Uncordon => self.mark(node, None, reason),
            PowerStep::ShutDown => {
                let message = match self.view.alarm_for(node) {
                    Some(after) => Message::ShutDownFor { seconds: after.as_secs() as u32 },
                    None => Message::ShutDown,
                };
                self.effects.push(Effect::Publish { node: node.into(), message });
            }
            PowerStep::Switch { on } => {
                let switch = self.view.agents.get(node).and_then(|agent| agent.facts.switch.clone());
                self.effects.extend(switch.map(|switch| Effect::Switch { node: node.into(), switch, on }));
            }
        }
    }

    fn mark(&mut self, name: &str, state: Option<PowerState>, reason: &Reason) {
        let (now, Some(node)) = (self.view.now, self.view.cluster.node(name).cloned()) else { return };
        let begins = matches!(state, Some(PowerState::Draining | PowerState::Waking));
        let has_failed =
            state == Some(PowerState::Failed) || (state.is_none() && *reason != Reason::Power(PowerReason::IsBack));

        let open = self.view.journal.pending_steps_of(&node.id()).next_back().map(|entry| entry.id);
        match open {
            Some(id) if has_failed => self.conclude(id, Outcome::Failed(reason.to_string())),
            Some(id) if begins => self.conclude(id, Outcome::Failed("interrupted".into())),
            Some(id) if state != Some(PowerState::Stopping) => self.conclude(id, Outcome::Applied),
            _ => {}
        }
        let entry = begins.then(|| self.view.journal.next_id());
        if begins {
            self.journal(self.new_entry(
                &node.id(),
                reason,
                Some(Step::Power { on: state == Some(PowerState::Waking) }),
            ));
        }

        let mut drains = node.drains.clone();
        if state == Some(PowerState::Draining) {
            drains.begun.spend(now);
            drains.undone = None;
        } else if has_failed && (node.is_in(PowerState::Draining) || node.is_in(PowerState::Stopping)) {
            let stayed_up = matches!(reason, Reason::Power(PowerReason::NoShutdownUnit | PowerReason::AgentTooOld));
            drains.undone = Some(UndoneDrain { at: now, reason: reason.to_string(), stayed_up });
        }
        if state.is_none() {
            self.view.schedule.unneeded.remove(name);
        }

        // The scheduler avoids one that is not Ready. With no cordon it serves when its alarm wakes it, learner or not.
        let wakes_itself = state == Some(PowerState::Off) && self.view.alarm_for(name).is_some();
        let (note, why) = (state.map(|state| PowerNote { state, since: now }), reason.to_string());
        self.operate(Operation::Mark(Mark {
            entry,
            node: node.name,
            version: node.version,
            note,
            cordon: note.is_some() && !wakes_itself,
            drains,
            why,
            warning: has_failed,
        }));
    }
}
