//! What is known of each container beside its use, most of it from kube-state-metrics.

mod objects;
mod pods;

use super::{
    PrometheusError, Source,
    client::Client,
    gather::{Container, Gathered, Run},
    query::Queries,
};
use objects::Objects;
use pods::Pods;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use trimtab_common::units::{Bytes, Millicores, Time};
use trimtab_engine::{
    cluster::{Autoscaler, Limits, WorkloadId},
    resources::{PerResource, Resources},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// By the name of its column.
    pub containers: BTreeMap<String, Facts>,
    pub autoscalers: Vec<Autoscaler>,
    /// By namespace.
    pub limits: BTreeMap<String, Limits>,
    /// In millicores and bytes.
    pub largest_node: Option<PerResource<u64>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub kind: Option<String>,
    /// Two workloads have this name at once.
    pub has_two_kinds: bool,
    /// Whether its workload exists and still has such a container, if that is known.
    pub exists: Option<bool>,
    pub replicas: Option<u32>,
    pub role: Role,
    /// In the pod that ran last.
    pub declared: Option<Resources>,
    /// The sizes of that pod's other init containers.
    pub unmeasured: Vec<Resources>,
    pub image: String,
    /// It exports a JVM's metrics.
    pub is_jvm: bool,
    pub uses_gpu: bool,
    /// The peak of its memory without cache.
    pub held: Option<Bytes>,
    /// Oldest first: when, how many, and at what limit.
    pub kills: Vec<(Time, u32, Option<Bytes>)>,
    /// Likewise: when, in what share of periods, and at what limit.
    pub throttling: Vec<(Time, f64, Millicores)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Main,
    /// An init container that keeps running.
    Sidecar,
    Init,
}

fn parts(column: &str) -> [&str; 3] {
    let mut parts = column.splitn(3, '/');
    [(); 3].map(|()| parts.next().unwrap_or_default())
}

fn last_run(container: &Container) -> Option<(&String, &Run)> {
    container.last_runs.iter().max_by_key(|(_, run)| *run)
}

pub async fn fetch(
    client: &Client,
    queries: &Queries,
    gathered: &Gathered,
    source: &Source,
) -> Result<State, PrometheusError> {
    // The pod of each workload that ran last, by its namespace, name and kind.
    let mut newest = HashMap::<_, &Run>::new();
    let mut wanted = BTreeSet::new();
    for (column, container) in &gathered.containers {
        let ([namespace, workload, _], Some((kind, run))) = (parts(column), last_run(container)) else { continue };
        let latest = newest.entry((namespace, workload, kind)).or_insert(run);
        *latest = run.max(latest);
        wanted.extend(container.kills.iter().chain(&container.throttling).map(|it| (namespace, it.pod.as_str())));
    }
    wanted.extend(newest.iter().map(|((namespace, ..), run)| (*namespace, run.pod.as_str())));

    let pods = Pods::fetch(client, queries, source, &wanted).await?;
    let objects = Objects::fetch(client, queries, source.until).await?;
    let mut containers = BTreeMap::new();
    for (column, container) in &gathered.containers {
        let (names @ [namespace, workload, _], Some((kind, _))) = (parts(column), last_run(container)) else {
            continue;
        };
        let id = WorkloadId { namespace: namespace.into(), kind: kind.clone(), name: workload.into() };
        containers.insert(
            column.clone(),
            facts(names, container, &id, newest[&(namespace, workload, kind)], &pods, &objects),
        );
    }
    Ok(State {
        containers,
        autoscalers: objects.autoscalers,
        limits: objects.limits,
        largest_node: objects.largest_node,
    })
}

fn facts(
    [namespace, _, name]: [&str; 3],
    container: &Container,
    id: &WorkloadId,
    newest: &Run,
    pods: &Pods,
    objects: &Objects,
) -> Facts {
    let (pod, run) = (pods.get(namespace, &newest.pod), &container.last_runs[&id.kind]);
    let spec = pod.and_then(|pod| pod.get(name));
    let sizes_in = |pod: &str| Some(pods.get(namespace, pod)?.get(name)?.sizes).or(spec.map(|spec| spec.sizes));
    // A container that is in no newer pod has been renamed or removed.
    let is_removed = spec.is_none() && run.last < newest.last && run.pod != newest.pod;
    let kills = container.kills.iter().rev();
    let throttling = container.throttling.iter().rev();

    Facts {
        kind: Some(id.kind.clone()).filter(|kind| !kind.is_empty()),
        has_two_kinds: container
            .last_runs
            .iter()
            .any(|(kind, other)| *kind != id.kind && !kind.is_empty() && other.last == run.last),
        exists: if is_removed { Some(false) } else { objects.exists(id) },
        replicas: objects.replicas.get(id).copied(),
        role: match spec.map_or(Role::Main, |spec| spec.role) {
            // Older versions of kube-state-metrics do not give the restart policy.
            Role::Init if run.last == newest.last && !id.is_job() && pods.lacks_policies => Role::Sidecar,
            role => role,
        },
        declared: spec.filter(|_| pods.has_sizes).map(|spec| spec.sizes),
        unmeasured: pod
            .iter()
            .flat_map(|pod| pod.iter())
            .filter(|(other, it)| it.role == Role::Init && *other != name)
            .map(|(_, it)| it.sizes)
            .collect(),
        image: spec.map(|spec| spec.image.clone()).unwrap_or_default(),
        is_jvm: pods.is_jvm(namespace, &newest.pod, name),
        uses_gpu: spec.is_some_and(|spec| spec.uses_gpu),
        held: container.held.filter(|held| held.0 > 0),
        kills: kills
            .map(|it| (it.at, (it.amount as u32).max(1), sizes_in(&it.pod).and_then(|sizes| sizes.memory_limit)))
            .collect(),
        throttling: throttling.filter_map(|it| Some((it.at, it.amount, sizes_in(&it.pod)?.cpu_limit?))).collect(),
    }
}
