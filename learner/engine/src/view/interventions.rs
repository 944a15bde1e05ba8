//! Puts what an agent has done on its own into the journal, and tells its pod.

use super::{Cause, Entry, Observation, Outcome, Step, View};
use crate::{
    cluster::Pod,
    effect::{Effect, Record},
};
use std::time::Duration;
use trimtab_common::wire::{
    Danger, Intervention, MOST_INTERVENTIONS, Measure, MemoryFigures, Message, Setback, Shortage,
};

pub const ENDED: &str = "EndedToSaveNode";
const MOST_DEPARTED: usize = 500;
const LONGEST_NAME: usize = 64;

impl View {
    /// A pod that is not restarted is over when its container is ended, which its agent may tell only later.
    pub(super) fn note_departure(&mut self, pod: &Pod) {
        if self.cluster.node(&pod.node).is_some_and(|node| self.policies.protector_of(node).is_some()) {
            let (uid, name, node, workload) =
                (pod.uid.clone(), pod.name.clone(), pod.node.clone(), pod.workload.clone());
            self.departed.push_back(Pod { uid, name, node, workload, ..Pod::default() });
            self.departed.drain(..self.departed.len().saturating_sub(MOST_DEPARTED));
        }
    }

    /// The agent keeps them until it is answered.
    pub(super) fn take_interventions(
        &mut self,
        node: String,
        mut all: Vec<Intervention>,
        effects: &mut Vec<Effect>,
    ) -> Option<Observation> {
        if !self.is_synced || !self.can_journal {
            return None;
        }
        all.truncate(MOST_INTERVENTIONS);
        let known = std::mem::replace(&mut self.agents.get_mut(&node)?.interventions, all.clone());
        let is_known =
            |new: &Intervention| known.iter().any(|it| (it.number, &it.pod_uid) == (new.number, &new.pod_uid));

        let mut lifted = Vec::new();
        for intervention in all.iter().filter(|it| !is_known(it)) {
            self.journal_intervention(&node, intervention, effects);
            if let Measure::CutsLifted(slowdown) = intervention.measure
                && let Some(pod) = self.cluster.pod_on(&node, &intervention.pod_uid)
            {
                lifted.push((pod.workload.clone(), slowdown));
            }
        }
        effects.push(Effect::Publish { node, message: Message::Journalled(all.last().map_or(0, |it| it.number)) });
        (!lifted.is_empty()).then_some(Observation::CutsLifted(lifted))
    }

    /// If its pod is not known, it is filed under its node.
    fn journal_intervention(&mut self, node: &str, intervention: &Intervention, effects: &mut Vec<Effect>) {
        let (Some(node), &Intervention { measure, is_advice, .. }) = (self.cluster.node(node), intervention) else {
            return;
        };
        let departed = || self.departed.iter().find(|pod| pod.uid == intervention.pod_uid && pod.node == node.name);
        let pod = self.cluster.pod_on(&node.name, &intervention.pod_uid).or_else(departed);
        let workload = pod.map_or_else(|| node.id(), |pod| pod.workload.clone());
        let (cause, event) = match (measure, is_advice) {
            (Measure::CutsLifted(_), _) => (Cause::Rollback, "CutsLifted"),
            (Measure::Slowed(Shortage::NodeQuota | Shortage::OwnQuota), _) => (Cause::Quota, "SlowedForQuota"),
            (Measure::OffloadBegun, _) => (Cause::Offload, "OffloadBegun"),
            (Measure::OffloadHalted(..), _) => (Cause::Offload, "OffloadHalted"),
            (Measure::CacheTaken(_), false) => (Cause::Protection, "CacheTakenToSaveNode"),
            (Measure::CacheTaken(_), true) => (Cause::Protection, "WouldTakeCacheToSaveNode"),
            (Measure::Slowed(Shortage::Node) | Measure::WritesSlowed(_), false) => {
                (Cause::Protection, "SlowedToSaveNode")
            }
            (Measure::Slowed(Shortage::Node) | Measure::WritesSlowed(_), true) => {
                (Cause::Protection, "WouldSlowToSaveNode")
            }
            (Measure::Ended(_), false) => (Cause::Protection, ENDED),
            (Measure::Ended(_), true) => (Cause::Protection, "WouldEndToSaveNode"),
        };

        let at = self.now - Duration::from_secs(intervention.age_seconds.into()).min(self.settings.retention);
        let entry = Entry {
            pod: pod.map(|pod| pod.name.clone()).unwrap_or_default(),
            outcome: Outcome::Applied,
            step: Some(Step::Agent { measure, is_advice }),
            ..Entry::new(self.journal.next_id(), at, &workload, cause, reason(&node.name, intervention))
        };
        let is_warning = cause != Cause::Offload && !matches!(measure, Measure::CacheTaken(_));
        let note = format!("{entry}: {}", entry.reason);
        effects.push(Effect::Persist(Record::Entry(entry.clone())));
        effects.extend(pod.map(|pod| Effect::pod_event(pod, event, note, is_warning)));
        self.journal.add(entry);
    }
}

fn reason(node: &str, intervention: &Intervention) -> String {
    let MemoryFigures { held, request, usual, spare } = intervention.figures;
    let name: String = intervention.container.escape_debug().take(LONGEST_NAME).collect();
    let grew = format!("{name} held {held}, against a request of {request} and {usual} before");
    match intervention.measure {
        Measure::CacheTaken(_) => {
            format!("{node} had {spare} to spare, and {name} had cache beyond its request of {request}")
        }
        Measure::Slowed(Shortage::Node) | Measure::Ended(Danger::RunningOut) => {
            format!("{grew}, and was still growing with {spare} to spare on {node}")
        }
        Measure::WritesSlowed(waiting) => {
            format!("{name} had {waiting} waiting for the disk of {node}, and cache beyond its request of {request}")
        }
        Measure::Ended(Danger::Stalling) => format!("{grew}, and {node} was stalling with {spare} to spare"),
        Measure::Ended(Danger::Stuck) => {
            format!("{grew}, and grew on although it was slowed, with {spare} to spare on {node}")
        }
        Measure::Slowed(Shortage::NodeQuota) => format!("{grew}, and the memory quota of {node} was used up"),
        Measure::Slowed(Shortage::OwnQuota) => format!("{grew}, and its memory quota was used up"),
        Measure::OffloadBegun => format!("{name} held {held}, and its policy allows Offload"),
        Measure::OffloadHalted(Setback::PagesReturned, _) => format!("{name} needed pages again that were out"),
        Measure::OffloadHalted(Setback::Pressure, _) => format!("{name} had to wait for memory"),
        Measure::OffloadHalted(Setback::Latency, _) => "its latency rose by more than its policy tolerates".into(),
        Measure::OffloadHalted(Setback::Incompressible, _) => format!("the pages of {name} do not compress"),
        Measure::OffloadHalted(Setback::Immovable, _) => format!("the kernel could not move the memory of {name}"),
        Measure::CutsLifted(Some(share)) => {
            format!("it slowed by {:.0}% under a cut, and no learner answered", 100.0 * share)
        }
        Measure::CutsLifted(None) => "a container restarted while it was throttled, and no learner answered".into(),
    }
}
