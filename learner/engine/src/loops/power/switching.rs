//! Takes each cordoned node through its [`cycle`], and begins the next drain.

use super::{
    cycle::{self, Next, Seen},
    needed::{PendingPods, why_needed},
};
use crate::{
    change::{Change, PowerReason, PowerStep, Reason, Refusal},
    cluster::{Node, PowerNote, PowerState},
    gate,
    loops::{Outbox, destinations::Destinations},
    view::{Cause, Outcome, View},
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::Time;

/// Anything that is asked of a node or its switch is asked again so often, until it shows.
const REPEATS_EVERY: Duration = Duration::from_secs(15);
/// For the watch to show that a node is cordoned.
const SETTLES_IN: Duration = Duration::from_secs(3);
/// For the scheduler to try Pending pods on a node that has come back.
const RETRIES_WITHIN: Duration = Duration::from_secs(15);
/// More between two looks is taken for a jump of the clock.
const LONGEST_GAP: Duration = Duration::from_secs(30);

/// None of it has to outlast a restart.
#[derive(Debug, Default)]
pub struct Switching {
    nodes: BTreeMap<String, Progress>,
    pending_pods: PendingPods,
    /// When a node was last cordoned or uncordoned, and when one last came back.
    marked_at: Time,
    woken_at: Time,
}

/// What is known of a node in its present state.
#[derive(Debug, Default)]
struct Progress {
    note: Option<PowerNote>,
    /// With the version of the node, for a write to it.
    last_asked: Option<(Time, PowerStep, Option<String>)>,
    agent_gone_since: Option<Time>,
    last_seen: Option<Time>,
    unasked_for: Duration,
    is_cut: bool,
    shutdown_refused: bool,
    trouble: Option<String>,
}

impl Switching {
    pub fn advance(&mut self, view: &View, out: &mut Outbox) {
        self.nodes.retain(|name, progress| view.cluster.node(name).is_some_and(|node| node.power == progress.note));
        let has_retried = view.now.since(self.woken_at) >= RETRIES_WITHIN;
        let wanted = if has_retried { self.pending_pods.wanted_nodes(view) } else { BTreeMap::new() };
        let terms = view.policies.power_plan().map(|plan| plan.terms).unwrap_or_default();

        for node in view.cluster.nodes() {
            let Some(note) = node.power else { continue };
            let needed = wanted.get(&node.name).cloned().or_else(|| why_needed(view, node, note));
            let seen = self.progress(node).see(view, node, note, needed);
            match cycle::next(note.state, seen, &terms) {
                Next::Wait => {}
                Next::Step(step, reason) => self.ask(node, step, reason, view, out),
                Next::MovePods => {
                    if let Err(reason) = move_pods(view, node, note, out) {
                        self.ask(node, PowerStep::Uncordon, reason, view, out);
                    }
                }
            }
        }

        if view.is_connected && wanted.is_empty() && view.now.since(self.marked_at) >= SETTLES_IN {
            let drain = PowerStep::Enter(PowerState::Draining);
            let mut unneeded = view.schedule.unneeded.keys().filter_map(|name| view.cluster.node(name));
            if let Some(node) = unneeded.find(|node| gate::power::check(view, node, drain).is_ok()) {
                self.ask(node, drain, PowerReason::Unneeded, view, out);
            }
        }
    }

    fn progress(&mut self, node: &Node) -> &mut Progress {
        self.nodes.entry(node.name.clone()).or_insert(Progress { note: node.power, ..Progress::default() })
    }

    fn ask(&mut self, node: &Node, step: PowerStep, reason: PowerReason, view: &View, out: &mut Outbox) {
        let (now, progress) = (view.now, self.progress(node));
        let is_write = matches!(step, PowerStep::Enter(_) | PowerStep::Uncordon);
        let version = is_write.then(|| node.version.clone());
        if let Some((at, last_step, last_version)) = &progress.last_asked
            && (*last_step, last_version) == (step, &version)
            && now.since(*at) < REPEATS_EVERY
        {
            return;
        }
        progress.last_asked = Some((now, step, version));

        match step {
            PowerStep::ShutDown => progress.unasked_for = Duration::ZERO,
            PowerStep::Switch { .. }
                if view.agents.get(&node.name).is_none_or(|agent| agent.facts.switch.is_none()) =>
            {
                progress.trouble = Some("no switch is known for it".into());
            }
            PowerStep::Switch { .. } => {}
            PowerStep::Enter(_) => self.marked_at = now,
            PowerStep::Uncordon => (self.marked_at, self.woken_at) = (now, now),
        }
        out.propose(Change::Power { node: node.name.clone(), step }, Reason::Power(reason));
    }

    pub fn switched(&mut self, node: &str, on: bool, result: &Result<(), String>) {
        if let Some(progress) = self.nodes.get_mut(node) {
            (progress.is_cut, progress.trouble) = (!on && result.is_ok(), result.clone().err());
        }
    }

    pub fn shutdown_refused(&mut self, node: &str) {
        if let Some(progress) = self.nodes.get_mut(node) {
            progress.shutdown_refused = true;
        }
    }

    pub fn trouble(&self, node: &Node) -> Option<&str> {
        self.nodes.get(&node.name)?.trouble.as_deref()
    }
}

impl Progress {
    fn see(&mut self, view: &View, node: &Node, note: PowerNote, needed: Option<PowerReason>) -> Seen {
        let (now, agent) = (view.now, view.agents.get(&node.name));
        // Its last will is lost if the broker was away.
        let is_gone = view.report_of(&node.name).is_none();
        self.agent_gone_since = (is_gone && view.is_connected).then(|| self.agent_gone_since.unwrap_or(now));
        self.unasked_for += self.last_seen.replace(now).map_or(Duration::ZERO, |at| now.since(at).min(LONGEST_GAP));

        let reported_at = agent.filter(|agent| agent.online).and_then(|agent| Some(agent.report.as_ref()?.0));
        let can_be_cut = agent.and_then(|agent| agent.facts.switch.as_ref()).is_some_and(|switch| switch.cuts_power());
        let refusal = view.journal.pending_moves().filter(|it| it.from == node.name).find_map(|it| it.refusal.clone());
        Seen {
            // A time in the future is from before the clock was set back.
            age: if note.since > now { Duration::MAX } else { now.since(note.since) },
            cordoned: node.cordoned,
            is_paused: view.policies.pauses().covers_node(&node.name),
            is_ready: node.ready,
            is_heard: view.is_connected && !is_gone,
            // It still counts as Ready for a while after it is gone.
            is_back: node.ready && node.ready_since.max(reported_at) > Some(note.since),
            is_empty: gate::power::is_empty(view, node),
            needed,
            agent_gone_for: self.agent_gone_since.map(|since| now.since(since)),
            unasked_for: self.unasked_for,
            shutdown_refused: self.shutdown_refused,
            has_power: can_be_cut && !self.is_cut,
            trouble: self.trouble.clone().or(refusal),
        }
    }
}

/// Fails if the drain cannot go on.
fn move_pods(view: &View, node: &Node, note: PowerNote, out: &mut Outbox) -> Result<(), PowerReason> {
    let mut destinations = Destinations::new(view, Cause::Power);
    let (mut is_moving, mut stuck) = (view.journal.pending_moves().any(|it| it.from == node.name), None);
    for pod in view.pods_on(node).filter(|pod| !pod.belongs_to_node()) {
        let last =
            view.journal.steps_of(&pod.workload).iter().rfind(|entry| entry.replaces(&pod) && entry.at >= note.since);
        let destination = match last.map(|entry| &entry.outcome) {
            Some(Outcome::Failed(why)) => Err(Refusal::LastMoveFailed(why.clone())),
            _ => destinations.reserve(&pod),
        };
        match destination {
            Ok(to) => {
                is_moving = true;
                let change = Change::Replace { pod_uid: pod.uid.clone(), to: Some(to.name.clone()) };
                out.propose(change, Reason::Drain { node: node.name.clone() });
            }
            Err(Refusal::UnderWay | Refusal::Terminating) => {}
            Err(refusal) => stuck = Some(PowerReason::PodCannotLeave { pod: pod.full_name(), refusal }),
        }
    }

    // A move that is under way may be what another waits for.
    match stuck {
        Some(reason) if !is_moving => Err(reason),
        _ => Ok(()),
    }
}
