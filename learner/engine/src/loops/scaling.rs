//! Sets replicas: as a `ServiceGraph` or a quota's plan wants them, and back.
//!
//! Each step of a graph relays its state to the nodes, waits for their votes, and decides.

mod graph;
mod replicas;
mod training;
mod votes;

pub use graph::{GraphRun, Obstacle, obstacle};

use super::{Loop, Outbox};
use crate::{
    cluster::Pod,
    event::Event,
    policy::{Metric, Query},
    view::{Observation, View},
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::MINUTE;
use trimtab_scaling::{autoscaler::GraphHistory, shadow::GraphModel};
use votes::Poll;

/// A pod that took longer was waiting for something else than its own start.
const LONGEST_BOOT: Duration = Duration::from_secs(10 * MINUTE.as_secs());

/// The maps are by the graph's key.
#[derive(Debug, Default)]
pub struct Scaling {
    runs: BTreeMap<String, GraphRun>,
    stored_models: BTreeMap<String, GraphModel>,
    /// From before the start, until their graphs are listed.
    saved_histories: BTreeMap<String, GraphHistory>,
    poll: Poll,
}

impl Loop for Scaling {
    fn observe(&mut self, observation: &Observation, view: &View, out: &mut Outbox) {
        match observation {
            Observation::Votes { node, votes } => self.poll.take_votes(node, votes, view, out),
            Observation::Pod { before: Some(before), pod } if !before.ready && pod.ready => self.take_boot(pod, view),
            Observation::Other(Event::Metric(Metric { graph, service }, answer)) => {
                if let Some(run) = self.runs.get_mut(graph) {
                    run.metrics.insert(service.clone(), (view.now, answer.clone()));
                }
            }
            // A failure shows in the graph's status.
            Observation::Other(Event::GraphTrained(key, result)) => {
                drop(self.take_model(key, result.as_ref(), view, out))
            }
            _ => {}
        }
    }

    fn each_tick(&mut self, view: &View, out: &mut Outbox) {
        self.follow_graphs(view);
        self.store_models(view, out);
        if self.poll.close(view.now) {
            for (key, run) in &mut self.runs {
                run.decide(self.poll.observations(&view.policies.graphs()[key], run, view), view.now);
            }
            self.train_next(view, out);
        }
        self.poll.open(&self.runs, view, out);

        // Whatever the size of the cluster, a graph keeps its step.
        for (key, graph) in view.policies.graphs() {
            let own = graph
                .workloads()
                .filter(|id| view.policies.graph_of(id).is_some_and(|it| it.head.uid == graph.head.uid));
            for workload in own.filter_map(|id| view.cluster.workload(&id)) {
                let wanted = self.runs.get(key).and_then(|run| run.wanted(graph, workload, view));
                replicas::propose(workload, wanted, view, out);
            }
        }
    }

    fn each_round(&mut self, view: &View, out: &mut Outbox) {
        for workload in view.cluster.workloads().filter(|workload| view.policies.graph_of(&workload.id).is_none()) {
            replicas::propose(workload, replicas::wanted_by_plan(workload, view), view, out);
        }
    }
}

impl Scaling {
    pub fn new(stored_models: Vec<(String, GraphModel)>) -> Self {
        Self { stored_models: stored_models.into_iter().collect(), ..Self::default() }
    }

    pub fn histories(&self) -> BTreeMap<String, GraphHistory> {
        let running = self.runs.iter().map(|(key, run)| (key.clone(), run.autoscaler.history()));
        self.saved_histories.clone().into_iter().chain(running).collect()
    }

    pub fn resume(&mut self, histories: BTreeMap<String, GraphHistory>) {
        self.saved_histories = histories;
    }

    /// `None` unless the graph is usable.
    pub fn run(&self, key: &str) -> Option<&GraphRun> {
        self.runs.get(key)
    }

    /// PromQL to ask each step.
    pub fn queries(&self, view: &View) -> BTreeMap<Metric, Query> {
        let mut queries = BTreeMap::new();
        for (key, graph) in view.policies.graphs().iter().filter(|(key, _)| self.runs.contains_key(*key)) {
            let (head, namespace) = (&graph.head, graph.head.namespace.as_deref().unwrap_or_default());
            let rates = graph.spec.members.iter().map(|member| (Some(member.name.clone()), &member.rate));
            for (service, query) in rates.chain([(None, &graph.spec.latency_query)]) {
                let Some(query) = query else { continue };
                let query = Query::new(head, query, namespace, service.as_ref().unwrap_or(&head.name));
                queries.insert(Metric { graph: key.clone(), service }, query);
            }
        }
        queries
    }

    /// Gives each usable graph a run, and ends the others.
    fn follow_graphs(&mut self, view: &View) {
        let mut before = std::mem::take(&mut self.runs);
        for (key, graph) in view.policies.graphs() {
            if graph.spec.members.is_empty() || view.policies.fault_of(graph).is_some() {
                continue;
            }
            let known = before.remove(key).and_then(|mut run| run.autoscaler.update_spec(&graph.spec).then_some(run));
            let mut run = known.unwrap_or_else(|| GraphRun::new(graph, self.stored_models.get(key), view));
            if let Some(history) = self.saved_histories.remove(key) {
                run.autoscaler.resume(history);
            }
            self.runs.insert(key.clone(), run);
        }
        self.saved_histories.clear();
    }

    fn take_boot(&mut self, pod: &Pod, view: &View) {
        let took = view.now.since(pod.created);
        if took >= LONGEST_BOOT || pod.containers.iter().any(|container| container.restarts > 0) {
            return;
        }
        for (key, graph) in view.policies.graphs() {
            if let Some(run) = self.runs.get_mut(key)
                && graph.workloads().any(|id| id == pod.workload)
            {
                run.autoscaler.booted(took);
            }
        }
    }
}

#[cfg(test)]
mod tests;
