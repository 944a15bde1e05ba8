//! Relays each graph's state to the nodes that host its services, and counts what comes back.

use super::{Engine, graphs::Flight};
use crate::{
    cluster::{Container, Pod, WorkloadId},
    effect::Effect,
    graph::ServiceGraph,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use trimtab_common::{
    scaling::{EXPIRY, STEP},
    units::{Millicores, Time},
    wire::{HostedService, Message, Relay, Vote},
};
use trimtab_scaling::autoscaler::{DecidedBy, Measurement, Observation};

/// An agent votes at its next tick, a second later at most.
const POLL_LASTS: Duration = Duration::from_secs(2);
/// Where a node does not vote, a report this young tells its load.
const REPORT_LASTS: Duration = Duration::from_secs(30);
const RESEND_ACTOR_AFTER: Duration = Duration::from_secs(30);

/// The ready pods of each workload in a graph, by node.
pub type Hosts = BTreeMap<WorkloadId, BTreeMap<String, Vec<Pod>>>;

#[derive(Debug, Default)]
pub struct Poll {
    sequence: u64,
    opened: Option<Time>,
    /// By node: the workloads that it was asked about.
    asked: BTreeMap<String, BTreeSet<String>>,
    /// The last of each node on each workload.
    votes: BTreeMap<(String, String), Vote>,
    /// By node and actor.
    actors_sent: BTreeMap<(String, u32), Time>,
}

impl Poll {
    fn vote(&self, node: &str, id: &WorkloadId) -> Option<&Vote> {
        self.votes.get(&(node.to_owned(), id.to_string()))
    }
}

impl Engine {
    pub(super) fn hosts(&self) -> Hosts {
        let mut hosts: Hosts =
            self.cluster.graphs.values().flat_map(ServiceGraph::workloads).map(|id| (id, BTreeMap::new())).collect();
        // Kubernetes soon calls the pods of a silent node unready, though they may well serve on.
        let serves =
            |pod: &Pod| pod.ready || self.agents.get(&pod.node).is_some_and(|it| it.facts.silent_since.is_some());
        for pod in self.cluster.pods().filter(|pod| !pod.terminating) {
            if let Some(nodes) = hosts.get_mut(&pod.workload).filter(|_| serves(pod)) {
                nodes.entry(pod.node.clone()).or_default().push(pod.clone());
            }
        }
        hosts
    }

    /// Begins a step, if one is due.
    pub(super) fn open_poll(&mut self, now: Time) {
        let sequence = sequence_at(now);
        if sequence == self.poll.sequence {
            return;
        }
        self.poll.votes.retain(|_, vote| sequence.abs_diff(vote.sequence) < EXPIRY.into());
        self.poll.actors_sent.retain(|_, sent| now.since(*sent) < RESEND_ACTOR_AFTER);
        let (hosts, mut relays) = (self.hosts(), BTreeMap::<&String, Vec<HostedService>>::new());
        let mut lacked = BTreeMap::new();
        for (graph, flight) in
            self.cluster.graphs.iter().filter_map(|(key, graph)| Some((graph, self.flights.get(key)?)))
        {
            for ((id, member), (_, decision)) in graph.workloads().zip(&graph.spec.members).zip(&flight.last) {
                // A graph that only advises must not take the votes of one that acts.
                if self.cluster.graph_of(&id).is_some_and(|owner| owner.head.uid != graph.head.uid) {
                    continue;
                }
                let (actor, counts_cpu) = (flight.autoscaler.actor(), member.rate.is_none());
                let each: Vec<_> = hosts[&id].iter().map(|(node, pods)| self.cores_on(node, &id, pods, now)).collect();
                let in_charge = graph.head.enforce
                    && decision.by == DecidedBy::Votes
                    && self.cluster.obstacle(graph, &id).is_none();
                let all = total(&hosts[&id], &each).map_or(0.0, |[load, _]| load);
                for ((node, pods), own) in hosts[&id].iter().zip(each) {
                    let (relay, workload) = (relays.entry(node).or_default(), id.to_string());
                    let elsewhere = all - own.map_or(all * share(pods, &hosts[&id]), |[load, _]| load);
                    let unseen = if counts_cpu { elsewhere + decision.queued } else { decision.load.unwrap_or(0.0) };
                    let has = self.poll.vote(node, &id).and_then(|vote| vote.desired).map(|(actor, _)| actor);
                    lacked.extend(actor.filter(|it| has != Some(it.id)).map(|it| ((node.clone(), it.id), &it.network)));
                    let (pods, view, upstream) =
                        (pods.iter().map(|pod| pod.uid.clone()).collect(), decision.view, decision.upstream);
                    if relay.iter().all(|hosted| hosted.workload != workload) {
                        relay.push(HostedService {
                            workload,
                            pods,
                            actor: actor.map(|it| it.id),
                            in_charge,
                            view,
                            upstream,
                            unseen,
                            counts_cpu,
                        });
                    }
                }
            }
        }
        (self.poll.sequence, self.poll.opened) = (sequence, Some(now));
        self.poll.asked.clear();
        for (node, services) in relays.into_iter().filter(|_| self.connected) {
            self.poll.asked.insert(node.clone(), services.iter().map(|it| it.workload.clone()).collect());
            self.effects
                .push(Effect::Publish { node: node.clone(), message: Message::Relay(Relay { sequence, services }) });
        }
        lacked.retain(|key, _| self.connected && !self.poll.actors_sent.contains_key(key));
        for ((node, id), network) in lacked {
            self.poll.actors_sent.insert((node.clone(), id), now);
            self.models_pushed += 1;
            self.effects.push(Effect::Publish { node, message: Message::Actor(network.to_bytes()) });
        }
    }

    /// Whether it is time to decide, which it is once in each step.
    pub(super) fn close_poll(&mut self, now: Time) -> bool {
        let poll = &mut self.poll;
        let has_voted = |node: &String, workload: &String| {
            poll.votes.get(&(node.clone(), workload.clone())).is_some_and(|vote| vote.sequence == poll.sequence)
        };
        let is_complete = poll.asked.iter().all(|(node, all)| all.iter().all(|workload| has_voted(node, workload)));
        let is_over = sequence_at(now) != poll.sequence;
        poll.opened.take_if(|opened| is_complete || is_over || now.since(*opened) > POLL_LASTS).is_some()
    }

    /// A node votes only on what it was asked about, and one that was asked nothing is told so.
    pub(super) fn take_votes(&mut self, node: &str, votes: Vec<Vote>, now: Time) {
        let sequence = sequence_at(now);
        let Some(asked) = self.poll.asked.get(node).filter(|_| !self.flights.is_empty()) else {
            let is_known = self.synced && self.cluster.nodes.contains_key(node);
            let message = Message::Relay(Relay { sequence, services: Vec::new() });
            return self.effects.extend(is_known.then(|| Effect::Publish { node: node.to_owned(), message }));
        };
        for vote in votes.into_iter().filter(|vote| asked.contains(&vote.workload)) {
            let is_fresh = self.poll.sequence.checked_sub(vote.sequence).is_some_and(|age| age < EXPIRY.into());
            let is_sound = [vote.load, vote.served].iter().all(|cores| (0.0..1e5).contains(cores));
            let key = (node.to_owned(), vote.workload.clone());
            if is_fresh && is_sound && self.poll.votes.get(&key).is_none_or(|last| last.sequence < vote.sequence) {
                self.poll.votes.insert(key, vote);
            }
        }
    }

    /// What a workload's pods on one node want and use: by its vote, or else by its report.
    fn cores_on(&self, node: &str, id: &WorkloadId, pods: &[Pod], now: Time) -> Option<[f32; 2]> {
        let reported = || {
            let agent = self.agents.get(node).filter(|agent| agent.online)?;
            let (_, report) = agent.report.as_ref().filter(|(at, _)| now.since(*at) <= REPORT_LASTS)?;
            let ours = report.containers.iter().filter(|it| pods.iter().any(|pod| pod.uid == it.pod_uid));
            let each = ours.filter_map(|it| it.cpu).map(|cpu| [cpu.demand, cpu.usage].map(|it| it.cores() as f32));
            each.reduce(|sum, one| [sum[0] + one[0], sum[1] + one[1]])
        };
        self.poll.vote(node, id).map(|vote| [vote.load, vote.served]).or_else(reported)
    }

    pub(super) fn observations(
        &self,
        graph: &ServiceGraph,
        flight: &Flight,
        hosts: &Hosts,
        now: Time,
    ) -> Vec<Observation> {
        let observation = |(id, member): (WorkloadId, &trimtab_scaling::spec::Member)| {
            let nodes = &hosts[&id];
            let each: Vec<_> = nodes.iter().map(|(node, pods)| self.cores_on(node, &id, pods, now)).collect();
            let (cores, rate) = (total(nodes, &each), flight.metric(Some(&member.name), now));
            let ordered = self.cluster.workloads.get(&id).and_then(|workload| workload.replicas).unwrap_or(0);
            let measure = match member.rate {
                // With no replicas there is no load, and the others' history goes on.
                _ if ordered == 0 => Some(Measurement::default()),
                None => cores.map(|[load, served]| Measurement { load, served, cores: Some(load) }),
                Some(_) => rate.map(|load| Measurement { load, served: load, cores: cores.map(|[load, _]| load) }),
            };
            let desired = |node: &String| {
                let (actor, desired) = self.poll.vote(node, &id)?.desired?;
                (flight.autoscaler.actor()?.id == actor && measure.is_some()).then_some(desired)
            };
            let requested = |it: &Container| it.spec.cpu_request.or(it.spec.cpu_limit).unwrap_or_default();
            let newest = nodes.values().flatten().max_by_key(|pod| pod.created);
            let cores_each = newest.map(|pod| pod.containers.iter().map(requested).sum::<Millicores>().cores() as f32);
            Observation {
                running: nodes.values().map(Vec::len).sum::<usize>() as u32,
                ordered,
                cores_each: cores_each.filter(|cores| *cores > 0.0),
                is_complete: measure.is_some() && (member.rate.is_some() || each.iter().all(Option::is_some)),
                measure,
                vote: nodes.keys().filter_map(desired).max(),
                lacks_a_vote: nodes.keys().any(|node| desired(node).is_none()),
            }
        };
        graph.workloads().zip(&graph.spec.members).map(observation).collect()
    }
}

fn sequence_at(now: Time) -> u64 {
    now.0.unsigned_abs() / STEP.as_secs()
}

fn share(pods: &[Pod], nodes: &BTreeMap<String, Vec<Pod>>) -> f32 {
    pods.len() as f32 / nodes.values().map(Vec::len).sum::<usize>() as f32
}

/// The pods of a silent node are taken to be like the others.
fn total(nodes: &BTreeMap<String, Vec<Pod>>, each: &[Option<[f32; 2]>]) -> Option<[f32; 2]> {
    let heard = || nodes.values().zip(each).filter_map(|(pods, cores)| Some((share(pods, nodes), (*cores)?)));
    let covered = heard().map(|(share, _)| share).reduce(|a, b| a + b)?;
    Some([0, 1].map(|part| heard().map(|(_, cores)| cores[part]).sum::<f32>() / covered))
}
