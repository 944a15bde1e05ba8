//! Folds the series of pods into one column per workload container.

use super::{Current, Fetched, client::Series, owners::Owners};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use trimtab_common::units::{Bytes, Millicores, Resource, Time};
use trimtab_sizing::trace::{Column, Trace};

type Columns = BTreeMap<String, Vec<Option<f32>>>;

#[derive(Default)]
pub struct Gathered {
    pub owners: Owners,
    times: Vec<Time>,
    step: u64,
    cpu: Columns,
    memory: Columns,
    kinds: BTreeMap<String, BTreeSet<String>>,
    /// Each pod's container: its column, and the last row in which it ran.
    seen: HashMap<[String; 3], (String, usize)>,
}

impl Gathered {
    /// `times` are `step` seconds apart.
    pub fn new(times: Vec<Time>, step: u64) -> Self {
        Self { times, step, ..Self::default() }
    }

    /// The size of the larger trace.
    pub fn cells(&self) -> usize {
        self.cpu.len().max(self.memory.len()) * self.times.len()
    }

    pub fn add(&mut self, resource: Resource, series: &[Series]) {
        let rows = self.times.len();
        let first = self.times.first().map_or(0.0, |time| time.0 as f64);
        for series in series {
            // The caller gives up at this size, so the rest need not be held.
            if self.cells() > crate::MAX_CELLS {
                return;
            }
            let key @ [namespace, pod, container] = &container(series);
            let workload = self.owners.workload(namespace, pod);
            let name = format!("{namespace}/{}/{container}", workload.name);
            // The nearest row, because query front ends move the start to a multiple of the step.
            let samples: Vec<_> = (series.values.iter())
                .filter_map(|point| Some((((point.0 - first) / self.step as f64).round() as usize, point.1? as f32)))
                .filter(|(row, _)| *row < rows)
                .collect();
            let Some((last, _)) = samples.last().copied() else { continue };

            let columns = if resource == Resource::Cpu { &mut self.cpu } else { &mut self.memory };
            let values = columns.entry(name.clone()).or_insert_with(|| vec![None; rows]);
            for (row, value) in samples {
                values[row] = Some(values[row].map_or(value, |other| other.max(value)));
            }
            self.kinds.entry(name.clone()).or_default().extend(workload.kind.map(str::to_owned));
            let seen = self.seen.entry(key.clone()).or_insert((name, last));
            seen.1 = seen.1.max(last);
        }
    }

    pub fn finish(self, requests: &[Series], limits: &[Series]) -> Fetched {
        let current = self.current(requests, limits);
        // Two kinds under one name are two workloads, and a patch must not go to the wrong one.
        let kinds = self.kinds.into_iter().filter(|(_, kinds)| kinds.len() == 1);
        let kinds = kinds.filter_map(|(name, mut kinds)| Some((name, kinds.pop_first()?)));
        let kinds = kinds.filter(|(_, kind)| matches!(kind.as_str(), "Deployment" | "StatefulSet" | "DaemonSet"));
        let (cpu, memory) = (trace(&self.times, self.cpu), trace(&self.times, self.memory));
        Fetched { cpu, memory, current, kinds: kinds.collect() }
    }

    /// The sizes of each workload's pod that ran last: finished pods stay listed, with the sizes of their day.
    fn current(&self, requests: &[Series], limits: &[Series]) -> BTreeMap<String, Current> {
        let mut pods: HashMap<_, Current> = HashMap::new();
        for (is_limit, series) in requests.iter().map(|s| (false, s)).chain(limits.iter().map(|s| (true, s))) {
            let value = series.value.and_then(|point| point.1);
            let bytes = value.map(|bytes| Bytes(bytes as u64));
            let sizes = pods.entry(container(series)).or_default();
            match (series.label("resource"), is_limit) {
                ("cpu", false) => sizes.cpu_request = value.map(Millicores::from_cores),
                ("memory", false) => sizes.memory_request = bytes,
                ("memory", true) => sizes.memory_limit = bytes,
                _ => {}
            }
        }
        let mut latest = BTreeMap::new();
        for (key, (name, row)) in &self.seen {
            let candidate = (*row, pods.get(key).copied());
            let best = latest.entry(name).or_insert(candidate);
            *best = candidate.max(*best);
        }
        latest.into_iter().filter_map(|(name, (_, sizes))| Some((name.clone(), sizes?))).collect()
    }
}

fn container(series: &Series) -> [String; 3] {
    ["namespace", "pod", "container"].map(|label| series.label(label).to_owned())
}

/// Starts at the first sample and ends at the last, since the span asked for often exceeds what Prometheus keeps.
fn trace(times: &[Time], columns: Columns) -> Trace {
    let start = columns.values().filter_map(|values| values.iter().position(Option::is_some)).min();
    let end = columns.values().filter_map(|values| values.iter().rposition(Option::is_some)).max();
    let Some((start, end)) = start.zip(end) else { return Trace::default() };
    let columns = columns.into_iter().map(|(name, values)| Column { name, values: values[start..=end].to_vec() });
    Trace { times: times[start..=end].to_vec(), columns: columns.collect() }
}
