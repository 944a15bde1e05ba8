//! Service graphs. One with a mistake in it keeps its services' replicas as they are, and says why.

use super::head;
use crate::crd::graph;
use std::time::Duration;
use trimtab_common::units::HOUR;
use trimtab_engine::{event::Object, policy::ServiceGraph};
use trimtab_scaling::{
    model::Algorithm,
    spec::{Member, Spec},
};

pub fn service_graph(graph::ServiceGraph { metadata, spec, .. }: graph::ServiceGraph) -> Option<Object> {
    let mut faults = Vec::new();
    let mut duration = |place: &str, text: Option<String>| {
        let text = text?;
        let read = humantime::parse_duration(&text).ok().filter(|it| (Duration::from_micros(1)..=HOUR).contains(it));
        faults.extend(
            read.is_none().then(|| format!("{place}: {text:.40} is not a time up to 1h, such as 200ms or 10s")),
        );
        read
    };
    let services = spec.services.unwrap_or_default();
    let uses_calls = !matches!(spec.algorithm, graph::Algorithm::Sac);
    let finds_calls = services.is_empty() || (uses_calls && services.iter().all(|service| service.calls.is_none()));
    let members = services.into_iter().map(|it| Member {
        service_time: duration(&format!("service {}: serviceTime", it.name), it.service_time),
        name: it.name,
        least: it.min_replicas,
        most: it.max_replicas,
        calls: it.calls.into_iter().flatten().map(|call| (call.service, call.ratio.unwrap_or(1.0) as f32)).collect(),
        rate: it.rate,
        capacity: it.capacity.map(|capacity| capacity as f32),
    });
    let (goal, latency_query) = spec.latency.map(|it| (it.goal, it.query)).unzip();
    let given = Spec {
        algorithm: match spec.algorithm {
            graph::Algorithm::Maddpg => Algorithm::Maddpg,
            graph::Algorithm::Semaddpg => Algorithm::Semaddpg,
            graph::Algorithm::Sac => Algorithm::Sac,
        },
        members: members.collect(),
        latency_goal: duration("latency.goal", goal),
        latency_query: latency_query.flatten(),
        boot: duration("bootTime", spec.boot_time),
    };
    let checked = if given.members.is_empty() { Ok(given.clone()) } else { given.checked() };
    let checked = checked.map_err(|fault| faults.push(fault));
    let head = head(metadata, spec.mode, faults.into_iter().next())?;
    let trains_in_job = spec.training == graph::Training::Job;
    let written = finds_calls.then(|| given.clone());
    Some(Object::Graph(Box::new(ServiceGraph { head, spec: checked.unwrap_or(given), written, trains_in_job })))
}
