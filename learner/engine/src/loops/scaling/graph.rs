//! One `ServiceGraph` at work.

use super::training::Training;
use crate::{
    change::Reason,
    cluster::{Workload, WorkloadId},
    policy::ServiceGraph,
    view::View,
};
use std::collections::BTreeMap;
use trimtab_common::{
    scaling::{EXPIRY, STEP},
    units::Time,
};
use trimtab_scaling::{
    autoscaler::{Autoscaler, Decision, Observation},
    shadow::GraphModel,
};

#[derive(Debug)]
pub struct GraphRun {
    pub autoscaler: Autoscaler,
    /// Of the last step, for each service.
    pub last: Vec<(Observation, Decision)>,
    /// By service; the latency has none.
    pub metrics: BTreeMap<Option<String>, (Time, Result<f64, String>)>,
    pub training: Training,
}

/// Why a graph leaves one of its services alone.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    Missing,
    Autoscaler(String),
    OlderGraph(String),
    Ignored,
    ScaledToZero,
}

pub fn obstacle(view: &View, graph: &ServiceGraph, id: &WorkloadId) -> Option<Obstacle> {
    let Some(workload) = view.cluster.workload(id) else { return Some(Obstacle::Missing) };
    if let Some(scaler) = view.cluster.autoscalers_of(id).next() {
        return Some(Obstacle::Autoscaler(scaler.name.clone()));
    }
    if let Some(owner) = view.policies.graph_of(id)
        && graph.head.enforce
        && owner.head.uid != graph.head.uid
    {
        return Some(Obstacle::OlderGraph(owner.head.name.clone()));
    }
    if workload.ignored {
        return Some(Obstacle::Ignored);
    }
    (workload.replicas == Some(0)).then_some(Obstacle::ScaledToZero)
}

impl GraphRun {
    pub(super) fn new(graph: &ServiceGraph, stored: Option<&GraphModel>, view: &View) -> Self {
        let mut autoscaler = Autoscaler::new(graph.spec.clone(), view.settings.warm_up.div_duration_f64(STEP) as usize);
        let has_model = stored.is_some_and(|model| autoscaler.take(model).is_ok());
        Self { autoscaler, last: Vec::new(), metrics: BTreeMap::new(), training: Training::new(has_model, view.now) }
    }

    pub(super) fn metric(&self, service: Option<&String>, now: Time) -> Option<f32> {
        let (at, answer) = self.metrics.get(&service.cloned())?;
        let value = *answer.as_ref().ok()? as f32;
        (now.since(*at) <= EXPIRY * STEP && value.is_finite() && value >= 0.0).then_some(value)
    }

    pub(super) fn decide(&mut self, observations: Vec<Observation>, now: Time) {
        let decisions = self.autoscaler.step(&observations, self.metric(None, now));
        self.last = observations.into_iter().zip(decisions).collect();
    }

    /// The replicas that it wants for one of its services. `None` leaves them as they are.
    pub(super) fn wanted(&self, graph: &ServiceGraph, workload: &Workload, view: &View) -> Option<(u32, Reason)> {
        let mut services = self.autoscaler.spec().members.iter().zip(&self.last);
        let (member, (observation, decision)) = services.find(|(member, _)| member.name == workload.id.name)?;
        // A decision is about the count that it saw.
        if workload.replicas != Some(observation.ordered) || obstacle(view, graph, &workload.id).is_some() {
            return None;
        }
        let (name, is_rate) = (graph.head.name.clone(), member.rate.is_some());
        Some((
            decision.replicas,
            Reason::Graph { name, by: decision.by, vote: observation.vote, load: decision.load, is_rate },
        ))
    }
}
