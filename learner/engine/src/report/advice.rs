//! The adviser's cases, from what the learner knows.

use super::{Reporter, offload, risks};
use crate::{
    adviser::{Advice, Case, ContainerCase, LeftOut},
    cluster::{Template, Workload, WorkloadId},
    resources::{PerResource, Resources, Sizes},
    view::{PodView, SeriesKey, View},
};
use std::collections::{BTreeMap, BTreeSet};

impl Reporter<'_> {
    /// For every container that runs or has a history, whether or not a policy acts on it.
    pub fn advice(self) -> Vec<Advice> {
        let (cluster, adviser) = (&self.view.cluster, Adviser::new(self.view));
        let ids: BTreeSet<_> =
            cluster.pods().map(|pod| &pod.workload).chain(cluster.workloads().map(|it| &it.id)).collect();
        ids.into_iter().flat_map(|id| adviser.advice(id)).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Adviser<'a> {
    view: &'a View,
    /// Of the largest node.
    most_room: PerResource<u64>,
}

impl<'a> Adviser<'a> {
    pub fn new(view: &'a View) -> Self {
        let most = |resource| view.cluster.nodes().map(|node| node.room().get(resource)).max().unwrap_or(u64::MAX);
        Self { view, most_room: PerResource::from_fn(most) }
    }

    pub fn advice(self, id: &WorkloadId) -> Vec<Advice> {
        // A DaemonSet has a history for each kind of node.
        let mut by_class = BTreeMap::<_, Vec<_>>::new();
        for pod in self.view.pods_of(id) {
            by_class.entry((id.kind == "DaemonSet").then(|| pod.node.class())).or_default().push(pod);
        }
        if by_class.is_empty() {
            return self.view.cluster.workload(id).map(|workload| self.of_idle(workload)).unwrap_or_default();
        }

        let mut all = Vec::new();
        for mut pods in by_class.into_values() {
            pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
            let measured = pods[0].containers.iter().filter(|container| container.series.is_some());
            for (mut advice, container) in self.case_of(&pods[0], &pods).advice().into_iter().zip(measured) {
                advice.notes.extend(risks::dangers(&pods[0], container));
                let replicas = pods.iter().flat_map(|pod| pod.containers.iter().map(move |it| (pod, it)));
                let same = replicas.filter(|(_, it)| it.name == container.name);
                advice.offload = same.map(|(pod, it)| offload::of_container(pod, it)).sum();
                all.push(advice);
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    pub fn sizes(self, pod: &PodView<'_>) -> Sizes {
        let case = self.case_of(pod, &[]);
        case.containers.iter().map(|it| it.container.name.clone()).zip(case.sizes()).collect()
    }

    fn case_of<'b>(self, pod: &'b PodView<'b>, replicas: &[PodView<'_>]) -> Case<'b> {
        let (view, workload) = (pod.view, pod.view.cluster.workload(&pod.workload));
        let template = workload.and_then(|workload| workload.template.as_ref());
        let in_template = |name: &str| template.map(|it| it.containers.iter().find(|it| it.name == name));
        let declared = pod.containers.iter().map(|container| {
            // The pod also has what its namespace's defaults gave it.
            let added = pod.added(container);
            let in_pod =
                Resources::from_fn(|field| container.declared.get(field).filter(|_| added.get(field).is_none()));
            let sizes = in_template(&container.name).flatten().map_or(in_pod, |it| it.spec.defaulted().over(&in_pod));
            (container.name.clone(), sizes)
        });
        let declared: Sizes = declared.collect();

        let containers = pod.containers.iter().filter_map(|container| {
            let same = replicas.iter().flat_map(|pod| &pod.containers).filter(|it| it.name == container.name);
            let rescued = same.filter_map(|it| {
                let limit = it.spec.memory_limit.max(it.memory().and_then(|memory| memory.rescued));
                limit.filter(|_| limit > it.declared.memory_limit)
            });
            let is_injected = in_template(&container.name) == Some(None);
            Some(ContainerCase {
                name: SeriesKey::of(pod, container, pod.node).to_string(),
                container: container.object,
                declared: declared.get(&container.name).copied(),
                series: container.series?,
                rescued: rescued.max(),
                left_out: if is_injected { Some(LeftOut::Injected) } else { left_out(workload, pod.sized_as_a_whole) },
            })
        });
        Case {
            workload: &pod.object.workload,
            containers: containers.collect(),
            unmeasured: template.map_or(&pod.object.plain_init, |template| &template.plain_init),
            has_gpu_buffers: pod.has_gpu_buffers(),
            autoscalers: PerResource::from_fn(|resource| pod.autoscaler_on(resource)),
            thresholds: PerResource::from_fn(|resource| view.thresholds_on(&pod.workload, resource)),
            declared,
            rules: pod.governance.rules,
            limits: &pod.limits,
            replicas: workload.and_then(|it| it.replicas).unwrap_or(replicas.len() as u32),
            room: Some(self.room_for(pod)),
            settings: &view.settings,
            now: view.now,
        }
    }

    fn room_for(self, pod: &PodView<'_>) -> PerResource<u64> {
        if pod.placement.pinned.is_some() || pod.belongs_to_node() {
            return self.view.cluster.free_on(pod.node) + pod.requests();
        }
        // The nodes that it may choose are most likely of one kind.
        let is_choosy = pod.placement.any_of.iter().any(|selector| !selector.0.is_empty());
        if is_choosy { pod.node.room().into() } else { self.most_room }
    }

    /// Such as a CronJob between its runs.
    fn of_idle(self, workload: &Workload) -> Vec<Advice> {
        let (view, id) = (self.view, &workload.id);
        let Some(Template { containers, plain_init, uses_gpu, sized_as_a_whole }) = &workload.template else {
            return Vec::new();
        };
        let declared = containers.iter().map(|it| (it.name.clone(), it.spec.defaulted())).collect();
        let containers = containers.iter().filter_map(|container| {
            let key = SeriesKey { workload: id.clone(), container: container.name.clone(), node_class: None };
            Some(ContainerCase {
                name: key.to_string(),
                container,
                declared: Some(container.spec.defaulted()),
                series: view.history.series_at(&key)?,
                rescued: None,
                left_out: left_out(Some(workload), *sized_as_a_whole),
            })
        });

        let Some(governance) = view.governance_of_next_pod(id) else { return Vec::new() };
        let case = Case {
            workload: id,
            containers: containers.collect(),
            unmeasured: plain_init,
            has_gpu_buffers: *uses_gpu,
            autoscalers: PerResource::from_fn(|resource| view.autoscaler_on(id, resource)),
            thresholds: PerResource::from_fn(|resource| view.thresholds_on(id, resource)),
            declared,
            rules: governance.rules,
            limits: &view.cluster.limits_in(&id.namespace),
            replicas: 1,
            room: Some(self.most_room),
            settings: &view.settings,
            now: view.now,
        };
        case.advice()
    }
}

fn left_out(workload: Option<&Workload>, sized_as_a_whole: bool) -> Option<LeftOut> {
    match workload {
        Some(workload) if workload.ignored => Some(LeftOut::Ignored),
        Some(workload) if workload.operated => Some(LeftOut::Operated),
        _ => sized_as_a_whole.then_some(LeftOut::PodResources),
    }
}
