//! The one gate that every change passes. It shapes a proposal to the safety rules, or refuses it.
//!
//! Its rules are pure functions, which loops may ask beforehand to choose among options, and reports to explain.

pub mod consent;
mod orders;
pub mod power;
pub mod quota;
pub mod replace;
pub mod resize;
pub mod retarget;
pub mod scale;

use crate::{
    change::{Change, Note, PowerStep, Proposal, Refusal},
    cluster::{JobState, PowerState},
    view::{PodView, View},
};

/// Its fields are private, so only [`admit`] can make one. `apply` takes nothing else.
#[derive(Debug)]
pub struct Approved {
    proposal: Proposal,
    notes: Vec<Note>,
}

impl Approved {
    /// The proposal as the gate has shaped it, and why it did.
    pub fn into_parts(self) -> (Proposal, Vec<Note>) {
        (self.proposal, self.notes)
    }
}

pub fn admit(mut proposal: Proposal, view: &View) -> Result<Approved, Refusal> {
    if !view.can_journal && takes_away(&proposal) {
        return Err(Refusal::NoJournal);
    }

    let (cause, mut notes) = (proposal.reason.cause(), Vec::new());
    match &mut proposal.change {
        Change::Resize { pod_uid, sizes } => {
            let shaped = resize::shape(&find_pod(view, pod_uid)?, cause, sizes)?;
            if shaped.sizes.is_empty() {
                return Err(Refusal::NothingToChange);
            }
            (*sizes, notes) = (shaped.sizes, shaped.notes);
        }
        Change::Scale { workload, replicas, .. } => scale::check(view, workload, *replicas, &proposal.reason)?,
        Change::Retarget { workload, autoscaler, thresholds } => {
            let scaler = view.cluster.autoscaler(workload, autoscaler).ok_or(Refusal::Gone)?;
            retarget::check(view, scaler, thresholds, &proposal.reason)?;
        }
        // Its annotation is the consent.
        Change::StartJob { uid } => {
            view.cluster.job(uid).filter(|job| job.state == JobState::Waiting).ok_or(Refusal::Gone)?;
        }
        Change::Replace { pod_uid, to } => replace::check(&find_pod(view, pod_uid)?, cause, to.as_deref())?,
        Change::Quota { workload, plan: Some(plan) } => quota::check(view, workload, plan)?,
        Change::Quota { plan: None, .. } => {}
        Change::Power { node, step } => power::check(view, view.cluster.node(node).ok_or(Refusal::Gone)?, *step)?,
        Change::Orders { node, orders, .. } => orders::shape(view, node, orders),
    }
    Ok(Approved { proposal, notes })
}

/// What takes away needs its journal entry first. What protects or gives back never waits for the disk.
fn takes_away(proposal: &Proposal) -> bool {
    match proposal.change {
        Change::Power { step, .. } => matches!(step, PowerStep::Enter(PowerState::Draining | PowerState::Stopping)),
        // They do both, so their own rule takes them apart.
        Change::Orders { .. } => false,
        Change::StartJob { .. } => false,
        _ => !proposal.reason.cause().is_urgent(),
    }
}

fn find_pod<'a>(view: &'a View, uid: &str) -> Result<PodView<'a>, Refusal> {
    view.cluster.pod(uid).and_then(|pod| view.pod(pod)).ok_or(Refusal::Gone)
}

#[cfg(test)]
mod tests;
