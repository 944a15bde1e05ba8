//! Says who scales each graph, and what stands in the way.

use super::{Engine, graphs::Flight};
use crate::{
    fight,
    graph::{GraphStatus, ServiceGraph, ServiceStatus},
    journal,
    policy::{Phase, PolicyStatus},
};
use trimtab_common::{scaling::STEP, units::Time};
use trimtab_scaling::autoscaler::{Autoscaler, DecidedBy};

/// With no figures that change each step, since each new text is a write.
fn who_decides(flight: &Flight, now: Time) -> String {
    let (autoscaler, algorithm) = (&flight.autoscaler, flight.autoscaler.spec().algorithm);
    let why = match (autoscaler.model(), &autoscaler.out_of_range, &flight.training.failure) {
        (Some(model), ..) if autoscaler.is_model_in_charge() => return format!("{algorithm} {:08x} decides", model.id),
        (Some(_), Some((service, _)), _) => format!("the load of {service} is beyond what the model was trained on"),
        (Some(model), ..) if model.comparison.is_some() => {
            format!("{algorithm} {:08x} is in shadow, and does not beat it", model.id)
        }
        (Some(model), ..) => format!("{algorithm} {:08x} is in shadow", model.id),
        _ if flight.training.is_running(now) => "a model is being trained".into(),
        (.., Some(failure)) => format!("training failed: {failure}"),
        _ => "there is too little history for a model".into(),
    };
    format!("the HPA rule decides: {why}")
}

impl Engine {
    fn graph_troubles(&self, graph: &ServiceGraph, flight: &Flight, now: Time) -> Vec<(Option<Phase>, String)> {
        let mut troubles = Vec::new();
        for (place, id) in graph.workloads().enumerate() {
            let (name, last) = (&id.name, flight.last.get(place));
            let fights = journal::is_fight(self.journal.steps_of(&id), now);
            let workload = self.cluster.workloads.get(&id);
            if let Some((phase, why)) = self.cluster.obstacle(graph, &id) {
                troubles.push((Some(phase), why));
            } else if let Some(workload) = workload.filter(|_| fights) {
                troubles.push((Some(Phase::Conflicting), format!("{name}: {}", fight::over_replicas(workload))));
            } else if last.is_some_and(|(it, _)| it.running > 0) && !flight.autoscaler.knows_capacity(place) {
                troubles
                    .push((Some(Phase::Pending), format!("{name} needs a CPU request, or a capacity in the graph")));
            } else if last.is_some_and(|(it, _)| !it.is_complete) {
                troubles.push((None, format!("the load of {name} is not all known, so it is not scaled down")));
            } else if flight.autoscaler.is_model_in_charge() && last.is_some_and(|(_, it)| it.by == DecidedBy::Rule) {
                troubles.push((None, format!("no agent votes on {name}, so the rule decides for it")));
            }
        }
        for (service, (_, answer)) in &flight.metrics {
            let what = service.as_ref().map_or("its latency".into(), |name| format!("the rate of {name}"));
            troubles.extend(answer.as_ref().err().map(|why| (None, format!("{what} is unknown: {why}"))));
        }
        let spec = &graph.spec;
        let is_blind = spec.latency_query.is_none() && spec.members.iter().all(|it| it.service_time.is_none());
        let hint = "the latency goal needs latency.query or service times";
        troubles.extend((spec.latency_goal.is_some() && is_blind).then(|| (None, hint.into())));
        troubles
    }

    fn graph_status(&self, key: &str, graph: &ServiceGraph, now: Time) -> GraphStatus {
        let (head, flight) = (&graph.head, self.flights.get(key));
        let (phase, reason) = match (self.cluster.fault_of(graph), flight) {
            (Some(fault), _) => (Phase::Disabled, format!("{fault}; replicas stay as they are")),
            (None, None) => (Phase::Pending, "it has just been seen".into()),
            (None, Some(flight)) => {
                let troubles = self.graph_troubles(graph, flight, now);
                let worst = troubles.iter().filter_map(|(phase, _)| *phase).max_by_key(|it| *it == Phase::Conflicting);
                let texts: Vec<_> =
                    troubles.into_iter().map(|(_, text)| text).chain([who_decides(flight, now)]).collect();
                (worst.unwrap_or(if head.enforce { Phase::Applied } else { Phase::Advising }), texts.join("; "))
            }
        };
        let reapplied = graph.workloads().map(|id| journal::reapplied(self.journal.steps_of(&id), now) as u64).sum();
        let last = flight.iter().flat_map(|flight| flight.autoscaler.spec().members.iter().zip(&flight.last));
        let services = last.map(|(member, (observation, decision))| ServiceStatus {
            name: member.name.clone(),
            replicas: observation.ordered,
            wanted: decision.replicas,
            by: format!("{:?}", decision.by).to_lowercase(),
            load: decision.load,
            per_replica: decision.view.profile.per_replica,
            vote: observation.vote,
            calls: member.calls.iter().map(|(callee, _)| callee.clone()).collect(),
        });
        let autoscaler = flight.map(|flight| &flight.autoscaler);
        GraphStatus {
            status: PolicyStatus {
                uid: head.uid.clone(),
                namespace: head.namespace.clone(),
                name: head.name.clone(),
                generation: head.generation,
                phase,
                reason,
                matched: graph.workloads().filter(|id| self.cluster.workloads.contains_key(id)).count(),
                reapplied,
                ..PolicyStatus::default()
            },
            model: autoscaler.and_then(Autoscaler::model).map(|model| model.id),
            model_in_charge: autoscaler.is_some_and(Autoscaler::is_model_in_charge),
            shadow: autoscaler.and_then(|autoscaler| autoscaler.model()?.comparison),
            boot_seconds: autoscaler.map_or(0, |autoscaler| autoscaler.graph().boot as u64 * STEP.as_secs()),
            services: services.collect(),
        }
    }

    pub(super) fn graph_statuses(&self, now: Time) -> impl Iterator<Item = GraphStatus> {
        self.cluster.graphs.iter().map(move |(key, graph)| self.graph_status(key, graph, now))
    }
}
