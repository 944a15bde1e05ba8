//! The adviser's cases, from a history that the learner has not seen.

use crate::{output, source::Usage};
use anyhow::Result;
use rayon::prelude::*;
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    forecast::Forecaster,
    units::{Bytes, HOUR, Millicores, Resource, Time},
};
use trimtab_engine::{
    Settings,
    adviser::{Advice, Case, ContainerCase, LeftOut, Target},
    cluster::{Autoscaler, Container, Limits, WorkloadId},
    event::Object,
    policy::Rules,
    resources::{Floor, PerResource, RESOURCES, Resources},
    view::{Memo, Series},
};
use trimtab_repository::Repository;
use trimtab_sizing::trace::Column;
use trimtab_usage::prometheus::{Facts, Role, State};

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

/// One container of the history.
pub struct Entry<'a> {
    name: &'a str,
    pub target: Target,
    columns: PerResource<Option<&'a Column>>,
    facts: Facts,
    is_in_manifest: bool,
}

/// In the order of the columns. Prometheus also knows of containers that died before any sample.
pub fn entries(usage: &Usage) -> Vec<Entry<'_>> {
    let (mut entries, mut positions) = (Vec::new(), BTreeMap::new());
    let known = usage.state.iter().flat_map(|state| state.containers.keys()).map(|name| (name, None));
    let columns = RESOURCES
        .into_iter()
        .flat_map(|it| usage.traces[it].columns.iter().map(move |column| (&column.name, Some((it, column)))));
    for (name, column) in known.chain(columns) {
        let position = *positions.entry(name).or_insert(entries.len());
        if position == entries.len() {
            let facts = usage.state.as_ref().and_then(|state| state.containers.get(name)).cloned().unwrap_or_default();
            let (target, columns) = (target(name, &facts), PerResource::default());
            entries.push(Entry { name, target, columns, facts, is_in_manifest: false });
        }
        if let Some((resource, column)) = column {
            entries[position].columns[resource] = Some(column);
        }
    }
    entries
}

/// Only a name such as `shop/cart/app` says where it runs. The learner's may end in `@` and a kind of node.
fn target(name: &str, facts: &Facts) -> Target {
    let [namespace, workload, container] = match name.split('/').collect::<Vec<_>>()[..] {
        [namespace, workload, container] => [namespace, workload, container.split('@').next().unwrap_or(container)],
        _ => ["", name, name],
    }
    .map(String::from);
    Target {
        namespace,
        kind: facts.kind.clone(),
        workload,
        container,
        sidecar: facts.role == Role::Sidecar,
        ..Target::default()
    }
}

impl Entry<'_> {
    pub fn name(&self) -> &str {
        self.name
    }

    pub fn is_gone(&self) -> bool {
        self.facts.exists == Some(false)
    }

    /// Fills in what the history does not say.
    pub fn add_manifest(&mut self, repository: &Repository) {
        let Some((workload, container)) = repository.find(&self.target) else { return };
        let facts = &mut self.facts;
        self.is_in_manifest = true;
        self.target.kind = self.target.kind.take().or(workload.kind.clone());
        facts.uses_gpu |= workload.template.uses_gpu;
        if let Some(spec) = workload.template.containers.iter().find(|spec| spec.name == container.name) {
            facts.is_jvm |= spec.follows_limit;
            facts.image.clone_from(&spec.tag);
        }
        if facts.declared.is_none() {
            facts.declared = Some(container.sizes.defaulted());
            facts.role = if container.sidecar { Role::Sidecar } else { Role::Main };
            let others = workload.containers.iter().filter(|other| other.name != container.name);
            facts.plain_init =
                others.map(|other| other.sizes.defaulted()).chain(workload.template.plain_init.clone()).collect();
        }
    }
}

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
                Object::Autoscaler(scaler) => autoscalers.push(scaler),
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

        let learned: Vec<_> = entries.iter().map(|entry| (self.container(entry), self.series(entry))).collect();
        let containers = entries.iter().zip(&learned).map(|(entry, (container, series))| ContainerCase {
            name: entry.name.into(),
            container,
            declared: entry.facts.declared,
            series,
            rescued: None,
            left_out: self.left_out(entry, entries.len()),
        });
        let case = Case {
            workload: id,
            containers: containers.collect(),
            unmeasured: &entries.iter().flat_map(|entry| entry.facts.plain_init.clone()).collect::<Vec<Resources>>(),
            has_gpu_buffers: entries.iter().any(|entry| entry.facts.uses_gpu),
            autoscalers: PerResource::from_fn(|it| Some(scalers.clone().find(|scaler| scaler.on[it])?.name.as_str())),
            rules: &Rules::default(),
            limits: &limits.fold(Limits::default(), |all, (_, more)| all.and(more)),
            replicas: entries[0].facts.replicas.unwrap_or(1),
            room: self.state().and_then(|state| state.largest_node),
            settings: &self.settings,
            now: self.now,
        };

        let mut all = case.advice();
        for (advice, entry) in all.iter_mut().zip(entries) {
            let values = || entry.columns.memory.iter().flat_map(|column| column.values.iter().flatten());
            if values().next().is_some() && values().all(|bytes| bytes == 0.0) {
                advice
                    .notes
                    .push("its memory is left alone: it reads zero, as on a node with no memory controller".into());
            }
        }
        all
    }

    fn state(&self) -> Option<&State> {
        self.usage.state.as_ref()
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
        if entry.facts.exists.is_none() && !entry.is_in_manifest && self.has_stopped(entry) {
            return Some(LeftOut::Stopped);
        }
        // The pods of a Deployment would have told by their names.
        (self.state().is_some() && entry.target.kind.is_none()).then_some(LeftOut::UnknownKind)
    }

    /// It has been silent for twice as long as ever before.
    fn has_stopped(&self, entry: &Entry<'_>) -> bool {
        RESOURCES.into_iter().all(|resource| {
            let (trace, Some(column)) = (&self.usage.traces[resource], entry.columns[resource]) else { return true };
            let times = || trace.samples(column).map(|(at, _)| at);
            let longest_gap = times().zip(times().skip(1)).map(|(at, next)| next.since(at)).max().unwrap_or_default();
            let silence = times().last().zip(trace.times.last()).map(|(last, end)| end.since(last));
            silence.is_none_or(|silence| silence > HOUR.max(2 * longest_gap))
        })
    }

    /// What the learner would have made of the same time.
    fn series(&self, entry: &Entry<'_>) -> Series {
        let mut series = Series::new(self.memo(&entry.facts), self.now);
        let samples = |resource: Resource| {
            let trace = &self.usage.traces[resource];
            entry.columns[resource].into_iter().flat_map(|column| trace.samples(column))
        };
        let is_possible = |resource: Resource, amount: f64| {
            let unit = if resource == Resource::Cpu { 1000.0 } else { 1.0 };
            self.state()
                .and_then(|state| state.largest_node)
                .is_none_or(|node| amount * unit <= 1.25 * node[resource] as f64)
        };

        // No process runs in zero bytes: it is not running, or not measured.
        let is_measured = samples(Resource::Memory).any(|(_, bytes)| bytes > 0.0);
        let absent: Vec<_> =
            samples(Resource::Memory).filter(|(_, bytes)| *bytes == 0.0 && is_measured).map(|(at, _)| at).collect();
        let withheld = throttled_share(&entry.facts);
        for (at, cores) in samples(Resource::Cpu).filter(|(_, cores)| is_possible(Resource::Cpu, *cores)) {
            if cores > 0.0 || absent.binary_search(&at).is_err() {
                series.sizers.cpu.observe(at, cores * (1.0 + withheld), Some(self.model));
            }
        }

        // As in a report, cache counts up to a quarter of what is held. The rest only keeps sizes from being cut.
        let (counted, mut peak) = (entry.facts.held.map_or(f64::MAX, |held| held.times(1.25).0 as f64), 0.0_f64);
        for (at, bytes) in
            samples(Resource::Memory).filter(|(_, bytes)| *bytes > 0.0 && is_possible(Resource::Memory, *bytes))
        {
            series.sizers.memory.observe(at, bytes.min(counted), Some(self.model));
            peak = peak.max(bytes);
        }
        series.memo.active_cache =
            (peak > counted).then(|| self.lasting(Bytes((peak - counted) as u64).ceil_to(Bytes::mib(1)).0));
        series.learned = series.sizers.memory.observed();
        series
    }

    fn lasting(&self, amount: u64) -> Floor {
        Floor { amount, until: self.now + Duration::from_secs(1) }
    }

    fn memo(&self, facts: &Facts) -> Memo {
        let mut memo = Memo::default();
        for (at, count, limit) in &facts.kills {
            memo.note_kills(*count, *limit, *at);
        }
        // However long ago they were, the limit that ended them is not cut again.
        let ended_them = facts.kills.iter().filter_map(|(.., limit)| *limit).max().map(|limit| limit.times(2.0));
        memo.limit_floors.memory = ended_them.map(|limit| self.lasting(limit.0));
        for (at, _, limit) in &facts.throttling {
            memo.note_throttling(*limit, *at);
        }
        memo
    }
}

/// Under its present limit. Its demand is so much more than its use.
fn throttled_share(facts: &Facts) -> f64 {
    let limit = facts.declared.and_then(|declared| declared.cpu_limit).unwrap_or(Millicores(u64::MAX));
    facts.throttling.iter().filter(|(.., then)| *then >= limit).map(|(_, share, _)| *share).fold(0.0, f64::max)
}
