//! Takes each `ServiceGraph` through its steps: relay the state, wait for the votes, decide.

use super::{Engine, graph_models::Training};
use crate::{
    cluster::{Pod, WorkloadId},
    graph::{Metric, ServiceGraph},
    query::Query,
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    scaling::{EXPIRY, STEP},
    units::{MINUTE, Time},
};
use trimtab_scaling::autoscaler::{Autoscaler, DecidedBy, Decision, Observation};

/// A pod that took longer was waiting for something else than its own start.
const LONGEST_BOOT: Duration = Duration::from_secs(10 * MINUTE.as_secs());

#[derive(Debug)]
pub struct Flight {
    pub autoscaler: Autoscaler,
    /// Of the last step, for each service.
    pub last: Vec<(Observation, Decision)>,
    /// By service; the latency has none.
    pub metrics: BTreeMap<Option<String>, (Time, Result<f64, String>)>,
    pub training: Training,
}

impl Flight {
    pub fn metric(&self, service: Option<&String>, now: Time) -> Option<f32> {
        let (_, answer) = self.metrics.get(&service.cloned()).filter(|(at, _)| now.since(*at) <= EXPIRY * STEP)?;
        answer.as_ref().ok().map(|value| *value as f32).filter(|value| value.is_finite() && *value >= 0.0)
    }
}

impl Engine {
    pub(super) fn fly_graphs(&mut self, now: Time) {
        if self.cluster.graphs.is_empty() && self.flights.is_empty() && self.graph_models.is_empty() {
            return;
        }
        self.follow_graphs(now);
        if self.close_poll(now) {
            let hosts = self.hosts();
            for (key, graph) in &self.cluster.graphs {
                let Some(flight) = self.flights.get(key) else { continue };
                let observations = self.observations(graph, flight, &hosts, now);
                let latency = flight.metric(None, now);
                self.flights.entry(key.clone()).and_modify(|flight| {
                    flight.last =
                        observations.iter().copied().zip(flight.autoscaler.step(&observations, latency)).collect();
                });
            }
            self.train_graphs(now);
        }
        self.open_poll(now);
    }

    /// Gives each usable graph a flight, and ends the others.
    fn follow_graphs(&mut self, now: Time) {
        let mut before = std::mem::take(&mut self.flights);
        for (key, graph) in self.cluster.graphs.iter().filter(|(_, graph)| self.cluster.fault_of(graph).is_none()) {
            let known =
                before.remove(key).and_then(|mut flight| flight.autoscaler.update_spec(&graph.spec).then_some(flight));
            let flight = known.unwrap_or_else(|| {
                let mut autoscaler =
                    Autoscaler::new(graph.spec.clone(), self.settings.warm_up.div_duration_f64(STEP) as usize);
                let is_restored = self.graph_models.get(key).is_some_and(|model| autoscaler.take(model).is_ok());
                Flight {
                    autoscaler,
                    last: Vec::new(),
                    metrics: BTreeMap::new(),
                    training: Training::new(is_restored, now),
                }
            });
            self.flights.insert(key.clone(), flight);
        }
        self.store_graph_models();
    }

    pub(super) fn note_boot(&mut self, pod: &Pod, now: Time) {
        let was_starting = || self.cluster.pod_on(&pod.node, &pod.uid).is_some_and(|before| !before.ready);
        let is_first_start = pod.containers.iter().all(|container| container.restarts == 0);
        if !self.flights.is_empty()
            && pod.ready
            && is_first_start
            && now.since(pod.created) < LONGEST_BOOT
            && was_starting()
        {
            for (key, _) in self.cluster.graphs.iter().filter(|(_, graph)| graph.has(&pod.workload)) {
                self.flights.entry(key.clone()).and_modify(|flight| flight.autoscaler.booted(now.since(pod.created)));
            }
        }
    }

    /// PromQL to ask each step. Each answer comes back as [`crate::effect::Event::Metric`].
    pub fn graph_queries(&self) -> BTreeMap<Metric, Query> {
        let mut queries = BTreeMap::new();
        for (key, ServiceGraph { head, spec, .. }) in
            self.cluster.graphs.iter().filter(|it| self.flights.contains_key(it.0))
        {
            let rates = spec.members.iter().map(|member| (Some(member.name.clone()), &member.rate));
            for (service, query) in rates.chain([(None, &spec.latency_query)]) {
                let Some(query) = query else { continue };
                let namespace = head.namespace.as_deref().unwrap_or_default();
                let query = Query::new(head, query, namespace, service.as_ref().unwrap_or(&head.name));
                queries.insert(Metric { graph: key.clone(), service }, query);
            }
        }
        queries
    }

    pub(super) fn take_metric(&mut self, Metric { graph, service }: Metric, answer: Result<f64, String>, now: Time) {
        self.flights.entry(graph).and_modify(|flight| drop(flight.metrics.insert(service, (now, answer))));
    }

    /// The replicas that a workload's graph wants, and why. `Some(None)` is a graph that wants them left as they are.
    pub(super) fn graph_wish(&self, id: &WorkloadId) -> Option<Option<(u32, String)>> {
        let graph = self.cluster.graph_of(id)?;
        let wish = || {
            let flight = self.flights.get(&graph.key()).filter(|_| self.cluster.obstacle(graph, id).is_none())?;
            let place = flight.autoscaler.spec().members.iter().position(|member| member.name == id.name)?;
            let ((observation, decision), member) = (flight.last.get(place)?, &flight.autoscaler.spec().members[place]);
            let by = match decision.by {
                DecidedBy::Rule => "the HPA rule".into(),
                DecidedBy::Votes => format!("the agents' votes for {}", observation.vote?),
                DecidedBy::Sac => "SAC".into(),
            };
            let unit = if member.rate.is_some() { "requests a second" } else { "cores" };
            let load = decision.load.map_or("an unknown load".into(), |load| format!("a load of {load:.2} {unit}"));
            // A decision is about the count that it saw.
            (self.cluster.workloads.get(id)?.replicas == Some(observation.ordered))
                .then(|| (decision.replicas, format!("graph {}, by {by}, at {load}", graph.head.name)))
        };
        Some(wish())
    }
}
