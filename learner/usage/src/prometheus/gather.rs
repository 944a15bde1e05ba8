//! Folds the series of pods into one column per workload container.

use super::{
    client::Series,
    labels::{self, Clusters, Labels, PodContainer},
    owners::Owners,
};
use std::collections::{BTreeMap, HashMap, HashSet};
use trimtab_common::units::{Bytes, Resource, Time};
use trimtab_engine::resources::{PerResource, RESOURCES};
use trimtab_sizing::trace::{Column, Trace, Values};

/// Of each container, the latest pods with each kind of trouble. Older ones would add nothing.
const MOST_TROUBLES: usize = 4;

pub struct Gathered {
    pub owners: Owners,
    pub clusters: Clusters,
    /// By the name of its column.
    pub containers: BTreeMap<String, Container>,
    pub times: Vec<Time>,
    step: u64,
    labels: Labels,
}

#[derive(Default)]
pub struct Container {
    values: PerResource<Option<Values>>,
    /// For each kind of workload that has had this name, the pod that ran last. An unknown kind is empty.
    pub last_runs: BTreeMap<String, Run>,
    pub held: Option<Bytes>,
    /// Newest first. The amount is a count, or a share of periods.
    pub kills: Vec<Trouble>,
    pub throttling: Vec<Trouble>,
}

/// The later one is the greater, and of two that ran to the end, the one that began later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub last: Time,
    first: Time,
    pub pod: String,
}

pub struct Trouble {
    pub pod: String,
    pub at: Time,
    pub amount: f64,
}

impl Gathered {
    /// `times` are `step` seconds apart.
    pub fn new(times: Vec<Time>, step: u64, labels: Labels) -> Self {
        Self {
            owners: Owners::default(),
            clusters: Clusters::default(),
            containers: BTreeMap::new(),
            times,
            step,
            labels,
        }
    }

    /// The size of a trace.
    pub fn cells(&self) -> usize {
        self.containers.len() * self.times.len()
    }

    /// The nearest row, because query front ends move the start to a multiple of the step.
    fn row(&self, seconds: f64) -> usize {
        ((seconds - self.times[0].0 as f64) / self.step as f64).round() as usize
    }

    fn container(&mut self, [namespace, pod, container]: &PodContainer, first: Time, last: Time) -> &mut Container {
        let workload = self.owners.workload(namespace, pod);
        let found = self.containers.entry(format!("{namespace}/{}/{container}", workload.name)).or_default();
        let run = Run { last, first, pod: pod.clone() };
        let latest = found.last_runs.entry(workload.kind.unwrap_or_default().into()).or_insert_with(|| run.clone());
        *latest = run.max(latest.clone());
        found
    }

    /// Of a container that has had samples.
    fn known(&mut self, [namespace, pod, container]: &PodContainer) -> Option<&mut Container> {
        self.containers.get_mut(&format!("{namespace}/{}/{container}", self.owners.workload(namespace, pod).name))
    }

    /// A counter that fell at one of `glitches` may have leapt in the step before, so neither step counts.
    pub fn add_usage(&mut self, resource: Resource, series: &[Series], glitches: &[Series]) {
        let mut spoilt = HashMap::<_, HashSet<_>>::new();
        for series in glitches {
            let rows = series.values.iter().map(|point| self.row(point.0)).flat_map(|row| [row.saturating_sub(1), row]);
            spoilt.entry(self.labels.read(series)).or_default().extend(rows);
        }

        let rows = self.times.len();
        for series in series {
            // The caller gives up at this size, so the rest need not be held.
            if self.cells() > crate::MAX_CELLS {
                return;
            }
            self.clusters.note(series);
            let key = self.labels.read(series);
            let spoilt = spoilt.get(&key);
            let samples = series.values.iter().filter_map(|point| Some((self.row(point.0), point.1? as f32)));
            let samples: Vec<_> =
                samples.filter(|(row, _)| *row < rows && spoilt.is_none_or(|rows| !rows.contains(row))).collect();
            let Some((first, last)) = samples.first().zip(samples.last()) else { continue };

            let container = self.container(&key, self.times[first.0], self.times[last.0]);
            let values = container.values[resource].get_or_insert_with(|| Values::missing(rows));
            for (row, value) in samples {
                values.set(row, Some(values.get(row).map_or(value, |other| other.max(value))));
            }
        }
    }

    pub fn add_held(&mut self, series: &[Series]) {
        for series in series {
            if let Some(container) = self.known(&self.labels.read(series)) {
                container.held = container.held.max(series.amount().map(|bytes| Bytes(bytes as u64)));
            }
        }
    }

    /// `killed` have an OOM kill as their last end, which may be an earlier one if they have no `restarts`.
    pub fn add_kills(&mut self, at: Time, killed: &[Series], restarts: &[Series], events: &[Series]) {
        let restarts: HashMap<_, _> =
            restarts.iter().map(|series| (labels::of_state(series), series.amount())).collect();
        let mut counts: BTreeMap<_, _> =
            events.iter().map(|series| (self.labels.read(series), series.amount())).collect();
        for key in killed.iter().map(labels::of_state) {
            let count = counts.entry(key.clone()).or_default();
            *count = restarts.get(&key).copied().flatten().or(*count);
        }

        for (key, count) in counts {
            // It may have died before any sample.
            let container = match self.known(&key) {
                Some(container) => container,
                None => self.container(&key, at, at),
            };
            note(&mut container.kills, &key, at, count.unwrap_or(0.0), |sum, more| sum + more);
        }
    }

    pub fn add_throttling(&mut self, at: Time, series: &[Series]) {
        for series in series {
            let key = self.labels.read(series);
            if let Some((container, share)) = self.known(&key).zip(series.amount()) {
                note(&mut container.throttling, &key, at, share.min(1.0), f64::max);
            }
        }
    }

    /// Each starts at its first sample and ends at its last, since the span asked for often exceeds what is kept.
    pub fn into_traces(self) -> PerResource<Trace> {
        let mut traces = PerResource::<Trace>::default();
        for (name, mut container) in self.containers {
            for resource in RESOURCES {
                let column = container.values[resource].take().map(|values| Column { name: name.clone(), values });
                traces[resource].columns.extend(column);
            }
        }

        for resource in RESOURCES {
            let Trace { times, columns } = &mut traces[resource];
            let start = columns.iter().filter_map(|it| it.values.iter().position(|value| value.is_some())).min();
            let end = columns.iter().filter_map(|it| it.values.iter().rposition(|value| value.is_some())).max();
            let Some((start, end)) = start.zip(end) else { continue };
            *times = self.times[start..=end].into();
            columns.iter_mut().for_each(|column| column.values.crop(start..end + 1));
        }
        traces
    }
}

fn note(troubles: &mut Vec<Trouble>, [_, pod, _]: &PodContainer, at: Time, amount: f64, join: fn(f64, f64) -> f64) {
    if let Some(known) = troubles.iter_mut().find(|known| known.pod == *pod) {
        // A pod goes on showing its last kill, long after the restart.
        if known.amount == 0.0 {
            known.at = at;
        }
        known.amount = join(known.amount, amount);
    } else if troubles.len() < MOST_TROUBLES {
        troubles.push(Trouble { pod: pod.clone(), at, amount });
    }
}
