//! Carries a power plan out: drains one node at a time, shuts it down, and wakes it again.

use super::{Engine, destinations::Errand};
use crate::{
    cluster::{Node, Pod},
    effect::{Effect, Mark, Operation},
    journal::{Cause, Entry, Outcome, Step},
    power::{
        Note, State, Terms,
        cycle::{self, Act, Seen},
    },
};
use std::time::Duration;
use trimtab_common::{units::Time, wire::Message};

/// Anything that is asked of a node or its switch is asked again so often, until it shows.
const REPEATS_EVERY: Duration = Duration::from_secs(15);
/// For the watch to show that a node is cordoned.
const SETTLES_IN: Duration = Duration::from_secs(3);
/// For the scheduler to try Pending pods on a node that has come back.
const RETRIES_WITHIN: Duration = Duration::from_secs(15);

/// More between two looks is taken for a jump of the clock.
const LONGEST_GAP: Duration = Duration::from_secs(30);

/// What is known of a node in its present state. None of it has to outlast a restart.
#[derive(Clone, Debug, Default)]
pub struct Switching {
    note: Option<Note>,
    /// With the version of the node, for a write to it.
    last_asked: Option<(Time, (Act, Option<String>))>,
    agent_gone: Option<Time>,
    last_seen: Option<Time>,
    unasked_for: Duration,
    is_cut: bool,
    refused: bool,
    blocked: Option<String>,
    pub trouble: Option<String>,
}

fn must_leave(pod: &&Pod) -> bool {
    !pod.is_fixture()
}

impl Engine {
    pub(super) fn switch_nodes(&mut self, now: Time) {
        self.remember_switches();
        let cluster = &self.cluster;
        self.switching.retain(|name, known| cluster.nodes.get(name).is_some_and(|node| node.power == known.note));
        let noted: Vec<_> = cluster.nodes.values().filter_map(|node| Some((node.clone(), node.power?))).collect();
        let is_past = |last: Option<Time>, span| last.is_none_or(|last| now.since(last) >= span);
        let (is_settled, has_retried) =
            (is_past(self.last_marked, SETTLES_IN), is_past(self.last_woken, RETRIES_WITHIN));
        let pending = if has_retried { self.wanted_by_pending(now) } else { Default::default() };
        for (node, note) in &noted {
            let terms = self.cluster.power_plan().map(|plan| plan.terms).unwrap_or_default();
            let seen = self.see(node, *note, pending.get(&node.name), &terms, now);
            cycle::next(note.state, seen, &terms).into_iter().for_each(|act| self.act(node, act, now));
        }
        let is_busy = noted.iter().any(|(_, note)| !matches!(note.state, State::Off | State::Failed));
        let plan = self.enforced_plan().filter(|_| is_settled && !is_busy && pending.is_empty() && self.connected);
        let next = plan.and_then(|plan| {
            let unneeded = self.planning.unneeded.keys().filter_map(|name| self.cluster.nodes.get(name));
            unneeded.filter(|node| node.power.is_none()).find(|node| self.check_again(plan, node, now).is_ok()).cloned()
        });
        next.into_iter()
            .for_each(|node| self.act(&node, Act::Enter(State::Draining, "the plan does not need it".into()), now));
    }

    /// A node must be woken even after its plan is deleted, so its switch is stored with it.
    fn remember_switches(&mut self) {
        let switches = self.cluster.power_plan().filter(|plan| plan.head.fault.is_none()).map(|plan| &plan.switches);
        for (name, agent) in &mut self.agents {
            let given = switches.and_then(|switches| switches.get(name));
            if given != agent.facts.switch.as_ref()
                && (given.is_some() || self.cluster.nodes.get(name).is_none_or(|it| it.power.is_none()))
            {
                agent.facts.switch = given.cloned();
            }
        }
    }

    fn see(&mut self, node: &Node, note: Note, pending: Option<&String>, terms: &Terms, now: Time) -> Seen {
        let agent = self.agents.get(&node.name);
        let reported = agent.filter(|agent| agent.online).and_then(|agent| Some(agent.report.as_ref()?.0));
        let (is_gone, cuts) = (
            // Its last will is lost if the broker was away.
            agent.is_none_or(|agent| agent.current(now).is_none()),
            agent.and_then(|it| it.facts.switch.as_ref()).is_some_and(|it| it.cuts_power()),
        );
        let known =
            self.switching.entry(node.name.clone()).or_insert(Switching { note: Some(note), ..Switching::default() });
        known.agent_gone = (is_gone && self.connected).then(|| known.agent_gone.unwrap_or(now));
        known.unasked_for += known.last_seen.replace(now).map_or(Duration::ZERO, |at| now.since(at).min(LONGEST_GAP));
        let known = known.clone();
        let refusal = self.moves_from(node).find_map(|entry| self.evictions.get(&entry.id)?.refusal.clone());
        Seen {
            // A time in the future is from before the clock was set back.
            age: if note.since > now { Duration::MAX } else { now.since(note.since) },
            cordoned: node.cordoned,
            is_paused: self.holds_of(node).next().is_some(),
            is_ready: node.ready,
            is_heard: self.connected && !is_gone,
            // It still counts as Ready for a while after it is gone.
            is_back: node.ready && node.ready_since.max(reported) > Some(note.since),
            is_empty: !self.cluster.pods_on(&node.name).any(|pod| must_leave(&pod)),
            needed: self.needed(node, note, pending, terms, now),
            blocked: known.blocked,
            agent_gone_for: known.agent_gone.map(|since| now.since(since)),
            unasked_for: known.unasked_for,
            shutdown_refused: known.refused,
            has_power: cuts && !known.is_cut,
            trouble: known.trouble.or(refusal),
        }
    }

    fn moves_from<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Entry> {
        let is_from = |entry: &&Entry| matches!(&entry.step, Some(Step::Move { from, .. }) if *from == node.name);
        self.journal.steps().filter(|entry| entry.outcome == Outcome::Pending).filter(is_from)
    }

    fn act(&mut self, node: &Node, act: Act, now: Time) {
        let known =
            self.switching.entry(node.name.clone()).or_insert(Switching { note: node.power, ..Switching::default() });
        let asked = (act.clone(), matches!(act, Act::Enter(..) | Act::Release(_)).then(|| node.version.clone()));
        let is_repeat =
            known.last_asked.as_ref().is_some_and(|(at, last)| *last == asked && now.since(*at) < REPEATS_EVERY);
        if act == Act::MovePods {
            return self.move_pods(node, now);
        } else if is_repeat {
            return;
        }
        known.last_asked = Some((now, asked));
        let name = node.name.clone();
        match act {
            Act::ShutDown => {
                known.unasked_for = Duration::ZERO;
                self.effects.push(Effect::Publish { node: name, message: Message::ShutDown });
            }
            Act::Switch { on } => match self.agents.get(&name).and_then(|agent| agent.facts.switch.clone()) {
                Some(switch) => self.effects.push(Effect::Switch { node: name, switch, on }),
                None => known.trouble = Some("no switch is known for it".into()),
            },
            Act::Enter(state, why) => {
                self.mark(node, Some(state), if state == State::Failed { Err(why) } else { Ok(why) }, now)
            }
            Act::Release(result) => self.mark(node, None, result.map(|()| "it is back".into()), now),
            Act::MovePods => {}
        }
    }

    /// A switch is in the journal from the cordon until the node is off, and from the wake-up until it is back.
    fn mark(&mut self, node: &Node, state: Option<State>, why: Result<String, String>, now: Time) {
        let open = self
            .journal
            .steps_of(&node.id())
            .iter()
            .rfind(|entry| entry.outcome == Outcome::Pending)
            .map(|entry| entry.id);
        let begins = matches!(state, Some(State::Draining | State::Waking));
        if let Some(id) = open.filter(|_| state != Some(State::Stopping)) {
            let interrupted = begins.then(|| "interrupted".to_owned());
            self.conclude(id, why.clone().err().or(interrupted).map_or(Outcome::Applied, Outcome::Failed));
        }
        let (warning, why) = (why.is_err(), why.unwrap_or_else(|why| why));
        let entry = begins.then(|| self.journal.next_id());
        if let Some(id) = entry {
            let step = Step::Power { on: state == Some(State::Waking) };
            self.enter(Entry::of_step(id, now, &node.id(), Cause::Power, step, why.clone()));
        }
        let (note, version) = (state.map(|state| Note { state, since: now }), node.version.clone());
        self.last_marked = Some(now);
        if note.is_none() {
            self.last_woken = Some(now);
            self.planning.unneeded.remove(&node.name);
        }
        self.effects.push(Effect::Cluster(Operation::Mark(Mark {
            entry,
            node: node.name.clone(),
            version,
            note,
            why,
            warning,
        })));
    }

    fn move_pods(&mut self, node: &Node, now: Time) {
        let pods: Vec<_> =
            self.cluster.pods_on(&node.name).filter(must_leave).filter(|pod| !pod.terminating).cloned().collect();
        let mut blocked = None;
        for pod in &pods {
            // A watch that lags may still show a pod that has been evicted.
            let is_about = |entry: &&Entry| matches!(&entry.step, Some(Step::Move { uid, .. }) if *uid == pod.uid);
            let last = self
                .journal
                .steps_of(&pod.workload)
                .iter()
                .rfind(is_about)
                .filter(|it| node.power.is_some_and(|note| it.at >= note.since));
            let Some(case) = self.case_of(pod, now) else { continue };
            let planned = match last.map(|entry| &entry.outcome) {
                Some(Outcome::Failed(why)) => Err(why.clone()),
                None if pod.replaces.is_none() && !self.is_being_replaced(pod) => {
                    self.destination_for(&case, Errand::Drain)
                }
                _ => continue,
            };
            match planned.map(|to| {
                self.replacement(&case, Some(to), Cause::Power, format!("{} is to be switched off", node.name))
            }) {
                Ok((entry, operation)) => self.carry(entry, operation),
                Err(why) => blocked = Some(format!("{}/{} cannot leave: {why}", pod.workload.namespace, pod.name)),
            }
        }
        // A move that is under way may be what another waits for.
        let blocked = blocked.filter(|_| self.moves_from(node).next().is_none());
        self.switching.entry(node.name.clone()).and_modify(|known| known.blocked = blocked);
    }

    pub(super) fn switched(&mut self, node: &str, on: bool, result: Result<(), String>) {
        if let Some(known) = self.switching.get_mut(node) {
            (known.is_cut, known.trouble) = (!on && result.is_ok(), result.err());
        }
    }

    pub(super) fn shutdown_refused(&mut self, node: &str) {
        self.switching.get_mut(node).into_iter().for_each(|known| known.refused = true);
    }
}
