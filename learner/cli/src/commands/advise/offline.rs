//! The adviser's cases, from a history that the learner has not seen.

use super::{entry::Entry, replay};
use crate::{output, source::Usage};
use anyhow::Result;
use rayon::prelude::*;
use std::collections::BTreeMap;
use trimtab_common::{
    forecast::Forecaster,
    units::{Resource, Time},
};
use trimtab_engine::{
    Settings,
    adviser::{Advice, Case, ContainerCase, LeftOut, Target},
    cluster::{Autoscaler, Container, Limits, WorkloadId},
    event::Object,
    policy::Rules,
    resources::{PerResource, RESOURCES, Resources},
};
use trimtab_repository::Repository;
use trimtab_usage::prometheus::Role;

/// The sidecars that well-known webhooks add. Only a manifest could tell of others.
const INJECTED: [&str; 17] = [
    "consul-dataplane",
    "daprd",
    "envoy-sidecar",
    "gke-gcsfuse-sidecar",
    "istio-init",
    "istio-proxy",
    "istio-validation",
    "jaeger-agent",
    "kuma-sidecar",
    "linkerd-debug",
    "linkerd-init",
    "linkerd-proxy",
    "otc-container",
    "queue-proxy",
    "traffic-agent",
    "vault-agent",
    "vault-agent-init",
];
/// Parts of the names of images that run a JVM.
const JVM_IMAGES: [&str; 14] = [
    "cassandra",
    "corretto",
    "elasticsearch",
    "java",
    "jdk",
    "jenkins",
    "jre",
    "kafka",
    "keycloak",
    "logstash",
    "opensearch",
    "temurin",
    "tomcat",
    "zookeeper",
];

pub struct Adviser<'a> {
    usage: &'a Usage,
    model: &'a Forecaster,
    autoscalers: Vec<&'a Autoscaler>,
    /// Each with its namespace, which is empty if any may be meant.
    limits: Vec<(&'a str, &'a Limits)>,
    settings: Settings,
    now: Time,
}

impl<'a> Adviser<'a> {
    pub fn new(usage: &'a Usage, model: &'a Forecaster, repository: Option<&'a Repository>) -> Self {
        let mut autoscalers: Vec<_> = usage.state.iter().flat_map(|state| &state.autoscalers).collect();
        let mut limits: Vec<_> =
            usage.state.iter().flat_map(|state| &state.limits).map(|(it, limits)| (it.as_str(), limits)).collect();
        for object in repository.iter().flat_map(|repository| &repository.others) {
            match object {
                Object::Autoscaler(scaler) => {
                    // The manifest has the last word on what it declares.
                    autoscalers.retain(|live| (&live.name, &live.target) != (&scaler.name, &scaler.target));
                    autoscalers.push(scaler);
                }
                Object::Limits((namespace, _), more) => limits.push((namespace, more)),
                _ => {}
            }
        }
        let now = RESOURCES.iter().filter_map(|it| usage.traces[*it].times.last()).max().copied().unwrap_or_default();
        Self { usage, model, autoscalers, limits, settings: Settings::default(), now }
    }

    /// In the order of `entries`.
    pub fn advice(&self, entries: &[Entry<'_>]) -> Result<Vec<Advice>> {
        let mut workloads = BTreeMap::<_, Vec<_>>::new();
        for (position, entry) in entries.iter().enumerate() {
            let Target { namespace, kind, workload, .. } = entry.target.clone();
            let id = WorkloadId { namespace, kind: kind.unwrap_or_default(), name: workload };
            workloads.entry(id).or_default().push((position, entry));
        }

        let bar = output::progress("Sizing", entries.len() as u64)?;
        let each = workloads.par_iter().flat_map_iter(|(id, own)| {
            let (positions, entries): (Vec<usize>, Vec<_>) = own.iter().copied().unzip();
            let advice = self.of_workload(id, &entries);
            bar.inc(entries.len() as u64);
            positions.into_iter().zip(advice)
        });
        let all: BTreeMap<_, _> = each.collect();
        bar.finish_and_clear();
        Ok(all.into_values().collect())
    }

    fn of_workload(&self, id: &WorkloadId, entries: &[&Entry<'_>]) -> Vec<Advice> {
        let is_here = |namespace: &str| namespace.is_empty() || id.namespace.is_empty() || namespace == id.namespace;
        let limits = self.limits.iter().filter(|(namespace, _)| is_here(namespace));
        let scalers = self.autoscalers.iter().filter(|it| {
            it.target.name == id.name
                && is_here(&it.target.namespace)
                && (id.kind.is_empty() || it.target.kind == id.kind)
        });

        let room = self.usage.state.as_ref().and_then(|state| state.largest_node);
        let learned: Vec<_> = entries
            .iter()
            .map(|entry| (self.container(entry), replay::series(entry, room, self.model, self.now)))
            .collect();
        let containers = entries.iter().zip(&learned).map(|(entry, (container, series))| ContainerCase {
            name: entry.name.into(),
            container,
            declared: entry.facts.declared,
            series,
            rescued: None,
            left_out: self.left_out(entry, entries.len()),
        });
        let running = entries.iter().filter(|entry| entry.facts.role != Role::Init);
        let case = Case {
            workload: id,
            containers: containers.collect(),
            unmeasured: &entries.iter().flat_map(|entry| entry.facts.unmeasured.clone()).collect::<Vec<Resources>>(),
            has_gpu_buffers: entries.iter().any(|entry| entry.facts.uses_gpu),
            autoscalers: PerResource::from_fn(|it| {
                Some(scalers.clone().find(|scaler| scaler.scales_on(it))?.name.as_str())
            }),
            thresholds: PerResource::from_fn(|resource| {
                scalers.clone().flat_map(|scaler| &scaler.thresholds).filter(|it| it.resource == resource).collect()
            }),
            declared: running.map(|it| (it.target.container.clone(), it.facts.declared.unwrap_or_default())).collect(),
            rules: &Rules::default(),
            limits: &limits.fold(Limits::default(), |all, (_, more)| all.and(more)),
            replicas: entries[0].facts.replicas.unwrap_or(1),
            room,
            settings: &self.settings,
            now: self.now,
        };

        let mut all = case.advice();
        for (advice, entry) in all.iter_mut().zip(entries) {
            if entry.reads_zero(Resource::Cpu) {
                advice.notes.push("its cpu is left alone: it reads zero throughout, so it may not be measured".into());
            }
            if entry.reads_zero(Resource::Memory) {
                advice
                    .notes
                    .push("its memory is left alone: it reads zero, as on a node with no memory controller".into());
            }
        }
        all
    }

    fn container(&self, entry: &Entry<'_>) -> Container {
        let image = entry.facts.image.to_lowercase();
        let image = image.rsplit('/').next().unwrap_or_default();
        Container {
            name: entry.target.container.clone(),
            sidecar: entry.facts.role == Role::Sidecar,
            follows_limit: entry.facts.is_jvm
                || (JVM_IMAGES.iter().any(|part| image.contains(part)) && !image.contains("exporter")),
            ..Container::default()
        }
    }

    fn left_out(&self, entry: &Entry<'_>, containers: usize) -> Option<LeftOut> {
        // A mesh's gateway has that container in its manifest, and no other.
        if containers > 1 && INJECTED.contains(&entry.target.container.as_str()) && !entry.is_in_manifest {
            return Some(LeftOut::Injected);
        }
        if entry.facts.role == Role::Init {
            return Some(LeftOut::InitContainer);
        }
        if entry.facts.has_two_kinds {
            return Some(LeftOut::TwoKinds);
        }
        if entry.facts.exists.is_none() && !entry.is_in_manifest && entry.has_stopped() {
            return Some(LeftOut::Stopped);
        }
        // The pods of a Deployment would have told by their names.
        (self.usage.state.is_some() && entry.target.kind.is_none()).then_some(LeftOut::UnknownKind)
    }
}
