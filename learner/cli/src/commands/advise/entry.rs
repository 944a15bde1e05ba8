//! One container of a history from files or Prometheus, with what is known of it.

use crate::source::Usage;
use std::collections::BTreeMap;
use trimtab_common::units::{HOUR, Resource, Time};
use trimtab_engine::{
    adviser::Target,
    resources::{PerResource, RESOURCES},
};
use trimtab_repository::Repository;
use trimtab_sizing::trace::{Column, Trace};
use trimtab_usage::prometheus::{Facts, Role};

pub struct Entry<'a> {
    pub name: &'a str,
    pub target: Target,
    pub facts: Facts,
    pub is_in_manifest: bool,
    /// Whatever says what is declared would also tell of OOM kills. Usage alone does not.
    pub would_show_kills: bool,
    traces: &'a PerResource<Trace>,
    columns: PerResource<Option<&'a Column>>,
}

/// In the order of the columns. Prometheus also knows of containers that died before any sample.
pub fn entries(usage: &Usage) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for (name, facts) in usage.state.iter().flat_map(|state| &state.containers) {
        entries.push(Entry::new(name, facts.clone(), &usage.traces));
    }

    let mut positions: BTreeMap<_, _> = entries.iter().map(|entry| entry.name).zip(0..).collect();
    for resource in RESOURCES {
        for column in &usage.traces[resource].columns {
            let position = *positions.entry(&column.name).or_insert(entries.len());
            if position == entries.len() {
                entries.push(Entry::new(&column.name, Facts::default(), &usage.traces));
            }
            entries[position].columns[resource] = Some(column);
        }
    }
    entries
}

impl<'a> Entry<'a> {
    /// Only a name such as `shop/cart/app` says where it runs. The learner's may end in `@` and a kind of node.
    fn new(name: &'a str, facts: Facts, traces: &'a PerResource<Trace>) -> Self {
        let parts = match name.split('/').collect::<Vec<_>>()[..] {
            [namespace, workload, container] => [namespace, workload, container.split('@').next().unwrap_or(container)],
            _ => ["", name, name],
        };
        let [namespace, workload, container] = parts.map(String::from);
        let (kind, sidecar) = (facts.kind.clone(), facts.role == Role::Sidecar);
        let target = Target { namespace, kind, workload, container, sidecar, ..Target::default() };
        let would_show_kills = facts.declared.is_some();
        Self { name, target, facts, is_in_manifest: false, would_show_kills, traces, columns: PerResource::default() }
    }

    pub fn samples(&self, resource: Resource) -> impl Iterator<Item = (Time, f64)> {
        self.columns[resource].into_iter().flat_map(move |column| self.traces[resource].samples(column))
    }

    pub fn reads_zero(&self, resource: Resource) -> bool {
        self.samples(resource).map(|(_, amount)| amount).reduce(f64::max) == Some(0.0)
    }

    /// It has been silent for over an hour, and for twice as long as ever before.
    pub fn has_stopped(&self) -> bool {
        RESOURCES.into_iter().all(|resource| {
            let times = || self.samples(resource).map(|(at, _)| at);
            let longest_gap = times().zip(times().skip(1)).map(|(at, next)| next.since(at)).max().unwrap_or_default();
            let silence = times().last().zip(self.traces[resource].times.last()).map(|(last, end)| end.since(last));
            silence.is_none_or(|silence| silence > HOUR.max(2 * longest_gap))
        })
    }

    /// Fills in what the history does not say.
    pub fn add_manifest(&mut self, repository: &Repository) {
        let Some((workload, container)) = repository.find(&self.target) else { return };
        self.is_in_manifest = true;
        self.target.kind = self.target.kind.take().or(workload.kind.clone());

        let facts = &mut self.facts;
        facts.uses_gpu |= workload.template.uses_gpu;
        if let Some(spec) = workload.template.containers.iter().find(|spec| spec.name == container.name) {
            facts.is_jvm |= spec.follows_limit;
            facts.image.clone_from(&spec.tag);
        }
        if facts.declared.is_none() {
            facts.declared = Some(container.sizes.defaulted());
            facts.role = if container.sidecar { Role::Sidecar } else { Role::Main };
            let others = workload.containers.iter().filter(|other| other.name != container.name);
            facts.unmeasured =
                others.map(|other| other.sizes.defaulted()).chain(workload.template.plain_init.clone()).collect();
        }
    }
}
