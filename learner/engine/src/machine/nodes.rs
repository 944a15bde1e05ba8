//! Talking with the agents: reports come in, orders and the model go out.

use super::Engine;
use crate::{
    cluster::Node,
    effect::{Effect, Operation, Record},
    fleet::{self, Deed},
    orders,
    resources::Field,
    system,
};
use std::time::Duration;
use trimtab_common::{
    topic::Channel,
    units::{Bytes, MINUTE, Millicores, Time},
    wire::{Ceiling, ContainerReport, DeclaredCpu, Message, Orders, Report, WireError},
};

/// Agents are remembered by the name in their topic, before the cluster confirms it.
const MOST_AGENTS: usize = 5000;
const RESEND_ORDERS_AFTER: Duration = Duration::from_secs(30);
const RESEND_MODEL_AFTER: Duration = Duration::from_secs(10 * MINUTE.as_secs());

impl Engine {
    pub(super) fn reconnected(&mut self) {
        self.connected = true;
        for agent in self.agents.values_mut() {
            (agent.orders_sent, agent.model_sent, agent.specialists_sent) = (None, None, None);
        }
    }

    pub(super) fn receive(&mut self, node: String, channel: Channel, payload: &[u8], now: Time) {
        if self.revoked.contains(&node) {
            return drop(self.agents.entry(node).and_modify(|agent| agent.online = false));
        }
        let known = self.agents.len() < MOST_AGENTS || self.cluster.nodes.contains_key(&node);
        match Message::decode(channel, payload) {
            Ok(Message::Report(report)) if known => self.take_report(node, report, now),
            Ok(Message::ShortReport(short)) if known => {
                match self.agents.entry(node.clone()).or_default().names.expand(short) {
                    Some(report) => self.take_report(node, report, now),
                    None => self.effects.push(Effect::Publish { node, message: Message::ResendNames }),
                }
            }
            Ok(Message::Details(details)) if known => self.agents.entry(node).or_default().details = Some(details),
            Ok(Message::Backfill(digests)) => self.take_backfill(&node, &digests, now),
            Ok(Message::Votes(votes)) => self.take_votes(&node, votes, now),
            Ok(Message::Distances(distances)) => self.take_distances(&node, distances, now),
            Ok(Message::CannotShutDown) => self.shutdown_refused(&node),
            Ok(Message::Online { agent_version, board }) if known => {
                let (agent, short) =
                    (self.agents.entry(node).or_default(), |text: String| text.chars().take(100).collect());
                (agent.online, agent.facts.version, agent.facts.board) =
                    (true, Some(short(agent_version)), board.map(short));
            }
            Ok(Message::Offline) => drop(self.agents.entry(node).and_modify(|agent| agent.online = false)),
            Ok(_) => self.dropped.count(WireError::Malformed),
            Err(error) => self.dropped.count(error),
        }
    }

    fn take_report(&mut self, node: String, mut report: Report, now: Time) {
        if let Some(node) = self.cluster.nodes.get(&node) {
            fleet::drop_impossible(&mut report, node);
        }
        self.measure_system(&node, &report);
        report.containers.retain(|container| self.cluster.pod_on(&node, &container.pod_uid).is_some());
        self.agents.entry(node.clone()).or_default();
        self.record_or_recall(&node, &report, now);
        let answered = report.orders;
        let is_cut = |reading: &ContainerReport, resource| {
            let (pod, limit) = (self.cluster.pod_on(&node, &reading.pod_uid), Field::Limit(resource));
            pod.is_some_and(|pod| pod.containers.iter().any(|c| c.spec.get(limit) < pod.declared(c).get(limit)))
        };
        let deeds = self.agents.entry(node.clone()).or_default().take(report, now, self.settings.warm_up, is_cut);
        for Deed { pod_uid, reason, note, warning } in deeds {
            let pod = self.cluster.pod_on(&node, &pod_uid);
            self.effects
                .extend(pod.map(|pod| Effect::Cluster(Operation::Event { pod: pod.into(), reason, note, warning })));
        }
        if let Some(node) = self.cluster.nodes.get(&node).cloned().filter(|_| self.synced) {
            self.direct_trial(&node.name, now);
            self.take_pulses(&node, now);
            self.reconcile(&node, Some(answered), now);
        }
    }

    fn measure_system(&mut self, name: &str, report: &Report) {
        let Some(node) = self.cluster.nodes.get(name) else { return };
        let mut gpu_buffers = Bytes(0);
        for pod in self.cluster.pods_on(name).filter(|pod| pod.uses_gpu && node.shares_memory_with_gpu()) {
            let held = pod.containers.iter().filter_map(|it| Some(fleet::reading(report, pod, it)?.memory?.held));
            gpu_buffers = gpu_buffers + (Bytes(pod.requests().memory) - held.sum());
        }

        let agent = self.agents.entry(name.to_owned()).or_default();
        let used = system::outside_pods(node, report, agent.services(), gpu_buffers);
        agent.system.add(used, Duration::from_millis(report.span_ms.into()));
        agent.facts.system = agent.system.reserve(agent.facts.system);
        self.cluster.nodes.entry(name.to_owned()).and_modify(|node| node.system = agent.facts.system);
    }

    /// Agents that no node answers to are kept while they report, so that status can point them out.
    pub(super) fn review_agents(&mut self, now: Time) {
        self.agents.retain(|name, agent| {
            let (is_node, is_silent) = (self.cluster.nodes.contains_key(name), agent.current(now).is_none());
            if let Some((at, _)) = agent.report.as_ref().filter(|_| is_silent) {
                agent.facts.silent_since = Some(*at);
            }
            let facts = is_node.then(|| agent.facts.clone());
            if std::mem::replace(&mut agent.stored, facts.clone().unwrap_or_default()) != agent.stored {
                self.effects.push(Effect::Persist(Record::Node(name.clone(), facts)));
            }
            is_node || !is_silent
        });
        // The hold that begins an uninstall goes with its resource, after the policies.
        let cluster = &self.cluster;
        self.retiring &= cluster.workload_policies.is_empty() && cluster.node_policies.is_empty();
        self.retiring |= cluster.holds.values().any(|hold| hold.uninstall);
    }

    pub(super) fn issue_orders(&mut self, node: &Node, now: Time) {
        let (mut containers, mut probes) = (Vec::new(), Vec::new());
        let mut declared_cpu = DeclaredCpu::default();
        for case in self.cases(node, now) {
            declared_cpu.0.extend(orders::declared_cpu(&case));
            containers.extend(orders::of_pod(&case, self.moment(&case)));
            probes.extend(orders::probe(&case));
        }
        let specialists = self.specialists_for(node);
        let (quota, ceiling) = (self.quotas(node), self.cluster.node_rule(node).ceiling());
        let has_members = containers.iter().any(|order| order.under_quota);
        let wants_reading =
            self.cluster.pods_on(&node.name).any(|pod| self.progress.get(&pod.uid).is_some_and(|p| p.is_unasked()));

        let agent = self.agents.entry(node.name.clone()).or_default();
        let issued = agent.orders.as_ref().map_or(0, |orders| orders.sequence);
        let mut orders = Orders {
            sequence: issued,
            cpu_quota: quota.cpu.filter(|_| has_members).map(Millicores),
            memory_quota: quota.memory.filter(|_| has_members).map(Bytes),
            containers,
            probes,
            ceiling: if has_members { ceiling } else { Ceiling::default() },
            retired: self.retiring,
        };
        let has_specialists = agent.current(now).map(|report| report.specialists);
        let report = agent.current(now).map(|report| (report.orders, report.model));
        let taken = report.map_or(issued, |(taken, _)| taken);
        if agent.orders.as_ref() != Some(&orders) || taken > issued || wants_reading {
            // Counting from the clock lets a learner with a new database outbid its own old orders.
            orders.sequence = issued.max(taken).max(now.0.unsigned_abs().saturating_mul(1000)).saturating_add(1);
            (agent.orders, agent.orders_sent) = (Some(orders.clone()), None);
        }
        for pod in self.cluster.pods_on(&node.name) {
            self.progress.entry(pod.uid.clone()).and_modify(|progress| progress.asked_with(orders.sequence));
        }

        let due = |sent: Option<Time>, missed: bool, after| sent.is_none_or(|sent| missed && now.since(sent) >= after);
        let mut publish = |message| self.effects.push(Effect::Publish { node: node.name.clone(), message });
        if self.connected && due(agent.orders_sent, taken < issued, RESEND_ORDERS_AFTER) {
            agent.orders_sent = Some(now);
            publish(Message::Orders(orders));
        }
        let declared_id = declared_cpu.id();
        if self.connected && report.is_some() && agent.details.as_ref().is_some_and(|it| it.declared_cpu != declared_id)
        {
            let sent = agent.declared_cpu_sent.filter(|(_, id)| *id == declared_id).map(|(at, _)| at);
            if due(sent, true, RESEND_ORDERS_AFTER) {
                agent.declared_cpu_sent = Some((now, declared_id));
                publish(Message::DeclaredCpu(declared_cpu));
            }
        }
        let lacks_model = report.is_some_and(|(_, model)| model != Some(self.model.model.id()));
        if self.connected && lacks_model && due(agent.model_sent, true, RESEND_MODEL_AFTER) {
            agent.model_sent = Some(now);
            self.models_pushed += 1;
            publish(Message::Forecaster(self.model.model.to_bytes()));
        }
        if let Some(specialists) =
            specialists.filter(|wanted| has_specialists.is_some_and(|has| has != Some(wanted.id())))
        {
            let sent = agent.specialists_sent.filter(|(_, id)| *id == specialists.id()).map(|(at, _)| at);
            if self.connected && due(sent, true, RESEND_MODEL_AFTER) {
                agent.specialists_sent = Some((now, specialists.id()));
                publish(Message::Specialists(specialists));
            }
        }
    }
}
