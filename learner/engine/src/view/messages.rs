//! Takes in what agents send.

use super::{Observation, View, agent, system};
use crate::{
    effect::{Effect, Record},
    resources::Field,
};
use std::time::Duration;
use trimtab_common::{
    topic::Channel,
    units::Bytes,
    wire::{ContainerReport, Message, Report, WireError},
};

/// Agents are remembered by the name in their topic, before the cluster confirms it.
const MOST_AGENTS: usize = 5000;
const LONGEST_TEXT: usize = 100;

impl View {
    pub(super) fn receive(
        &mut self,
        node: String,
        channel: Channel,
        payload: &[u8],
        effects: &mut Vec<Effect>,
    ) -> Option<Observation> {
        if self.revoked.contains(&node) {
            self.agents.get_mut(&node)?.online = false;
            return None;
        }

        let is_node = self.cluster.node(&node).is_some();
        let is_welcome = is_node || self.agents.len() < MOST_AGENTS;
        match Message::decode(channel, payload) {
            Ok(Message::Report(report)) if is_welcome => return self.take_report(node, report, effects),
            Ok(Message::ShortReport(short)) if is_welcome => {
                match self.agents.entry(node.clone()).or_default().names.expand(short) {
                    Some(report) => return self.take_report(node, report, effects),
                    None => effects.push(Effect::Publish { node, message: Message::ResendNames }),
                }
            }
            Ok(Message::Votes(votes)) => return Some(Observation::Votes { node, votes }),
            Ok(Message::CannotShutDown) => return Some(Observation::CannotShutDown { node }),
            Ok(Message::Distances(distances)) if is_node => {
                self.distances.take(&node, distances, self.now);
                return Some(Observation::SurveyAnswered { node });
            }
            Ok(Message::Connections(connections)) if is_node => self.take_connections(node, connections),
            Ok(Message::Distances(_) | Message::Connections(_)) => {}
            Ok(Message::Details(mut details)) if is_welcome => {
                let outcomes = std::mem::take(&mut details.outcomes);
                agent::drop_impossible_offload(&mut details);
                self.agents.entry(node).or_default().details = Some(details);
                return (is_node && !outcomes.is_empty()).then_some(Observation::OffloadOutcomes(outcomes));
            }
            Ok(Message::Interventions(all)) => return self.take_interventions(node, all, effects),
            Ok(Message::Backfill(summaries)) => self.take_backfill(&node, &summaries, effects),
            Ok(Message::Online { agent_version, board }) if is_welcome => {
                let shortened = |text: String| text.chars().take(LONGEST_TEXT).collect();
                let agent = self.agents.entry(node).or_default();
                agent.online = true;
                (agent.facts.version, agent.facts.board) = (Some(shortened(agent_version)), board.map(shortened));
            }
            Ok(Message::Offline) => self.agents.get_mut(&node)?.online = false,
            Ok(_) => self.dropped.count(WireError::Malformed),
            Err(error) => self.dropped.count(error),
        }
        None
    }

    fn take_report(&mut self, node: String, mut report: Report, effects: &mut Vec<Effect>) -> Option<Observation> {
        let name = node.as_str();
        if let Some(node) = self.cluster.node(name) {
            let zram = self.zram_of(node).and_then(Result::ok).unwrap_or_default();
            agent::drop_impossible(&mut report, node, zram.size);
        }
        self.agents.entry(name.to_owned()).or_default();
        self.measure_system(name, &report);

        // A node speaks only for its own pods.
        report.containers.retain(|container| self.cluster.pod_on(name, &container.pod_uid).is_some());
        self.record_or_recall(name, &report, effects);

        let is_cut = |reading: &ContainerReport, resource| {
            let (pod, limit) = (self.cluster.pod(&reading.pod_uid), Field::Limit(resource));
            pod.is_some_and(|pod| pod.containers.iter().any(|it| it.spec.get(limit) < pod.declared(it).get(limit)))
        };
        let agent = self.agents.get_mut(name)?;
        for event in agent.take(report, self.now, self.settings.warm_up, is_cut) {
            self.counts.rescues += u64::from(event.reason == agent::RESCUED);
            self.counts.throttles += u64::from(event.reason == agent::CAPPED);
            if let Some(pod) = self.cluster.pod(&event.pod_uid) {
                effects.push(Effect::pod_event(pod, event.reason, event.note, event.warning));
            }
        }
        self.cluster.node(name).is_some().then_some(Observation::Report { node })
    }

    fn measure_system(&mut self, name: &str, report: &Report) {
        let Some((node, agent)) = self.cluster.node(name).zip(self.agents.get_mut(name)) else { return };
        let mut gpu_buffers = Bytes(0);
        for pod in self.cluster.pods_on(name).filter(|pod| pod.has_gpu_buffers_on(node)) {
            let held = pod.containers.iter().filter_map(|it| Some(agent::reading(report, pod, it)?.memory?.held));
            gpu_buffers = gpu_buffers + (Bytes(pod.requests().memory) - held.sum());
        }

        let used = system::outside_pods(node, report, agent.details.as_ref(), gpu_buffers);
        agent.system.add(used, Duration::from_millis(report.span_ms.into()));
        agent.facts.system = agent.system.reserve(agent.facts.system);
        if let Some(node) = self.cluster.node_mut(name) {
            node.system = agent.facts.system;
        }
    }

    /// Stores the facts that have changed. An agent that no node answers to is kept while it reports, so that
    /// status can point it out.
    pub(super) fn review_agents(&mut self, effects: &mut Vec<Effect>) {
        let plan = self.policies.power_plan().filter(|plan| plan.head.fault.is_none());
        self.agents.retain(|name, agent| {
            let (node, is_silent) = (self.cluster.node(name), agent.current(self.now).is_none());
            if is_silent && let Some((at, _)) = agent.report {
                agent.facts.silent_since = Some(at);
            }

            // A node must be woken even after its plan is deleted, so it keeps its switch while it is off.
            let switch = plan.and_then(|plan| plan.switches.get(name));
            if switch.is_some() || node.is_none_or(|node| node.power.is_none()) {
                agent.facts.switch = switch.cloned();
            }

            let facts = node.map(|_| agent.facts.clone());
            let to_store = facts.clone().unwrap_or_default();
            if agent.stored_facts != to_store {
                agent.stored_facts = to_store;
                effects.push(Effect::Persist(Record::Node(name.clone(), facts)));
            }
            node.is_some() || !is_silent
        });
    }
}
