//! Every change, with its reason and the old values. An entry is stored before its change is made; the webhook's, after.

use crate::{
    IndexMap,
    cluster::{Container, Pod, WorkloadId},
    resources::{Field, Resources, Sizes, show},
};
use serde::{Deserialize, Serialize};
use std::fmt;
use trimtab_common::units::{DAY, Time};

/// Some ten days of the busiest pod. Older entries stay in the database.
const KEPT_PER_POD: usize = 500;

/// Where two want the same pod, the earlier wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Revert,
    Rescue,
    Rollback,
    Kill,
    Withdrawal,
    Start,
    Quota,
    /// Of replicas, by a `ServiceGraph`.
    Scaling,
    Sizing,
    /// Of a move, for a pod past its hard latency limit.
    Latency,
    /// Of a node that is switched, and the moves of its drain.
    Power,
    /// Of a new pod's sizes, and of a restart to get them.
    Admission,
}

impl Cause {
    /// Urgent changes do not wait for another to land, nor count against the daily limit.
    pub fn is_urgent(self) -> bool {
        !matches!(self, Self::Quota | Self::Scaling | Self::Sizing | Self::Latency | Self::Power | Self::Admission)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "state", content = "error")]
pub enum Outcome {
    /// Stored, and perhaps applied.
    Pending,
    Applied,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: u64,
    pub at: Time,
    pub workload: WorkloadId,
    pub pod: String,
    /// Empty for a [`Step`], which is filed under its workload.
    pub pod_uid: String,
    pub cause: Cause,
    pub reason: String,
    /// Both hold only the fields that change.
    pub from: Sizes,
    pub to: Sizes,
    pub outcome: Outcome,
    /// What it is, if it is no resize.
    pub step: Option<Step>,
    /// It puts back what another writer undid.
    pub reapplied: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "kind")]
pub enum Step {
    Scale {
        from: u32,
        to: u32,
    },
    /// A replacement starts, and then the pod with this UID is evicted. With no `to`, the scheduler places it.
    Move {
        uid: String,
        from: String,
        to: Option<String>,
    },
    Evict,
    /// Agents begin to hold the limits in the entry's `to`.
    Cap,
    /// They stop.
    Uncap,
    /// Of a node, which stands in for the workload.
    Power {
        on: bool,
    },
}

/// After this many reapplications in a day, Trimtab stops fighting.
const FIGHT: usize = 3;

pub(crate) fn reapplied(entries: &[Entry], now: Time) -> usize {
    let today = entries.iter().rev().take_while(|entry| now.since(entry.at) < DAY);
    today.filter(|entry| entry.reapplied && entry.outcome == Outcome::Applied).count()
}

pub(crate) fn is_fight(entries: &[Entry], now: Time) -> bool {
    reapplied(entries, now) >= FIGHT
}

/// Whether a field is not what Trimtab last made it.
pub(crate) fn is_field_undone(entries: &[Entry], container: &Container, field: Field) -> bool {
    let last = entries.iter().rfind(|entry| entry.touches(&container.name, field));
    last.is_some_and(|last| {
        last.outcome == Outcome::Applied && last.to[&container.name].get(field) != container.spec.get(field)
    })
}

pub(crate) fn is_undone(entries: &[Entry], pod: &Pod) -> bool {
    pod.containers
        .iter()
        .any(|container| Field::ALL.into_iter().any(|field| is_field_undone(entries, container, field)))
}

impl Entry {
    pub(crate) fn of_step(id: u64, at: Time, workload: &WorkloadId, cause: Cause, step: Step, reason: String) -> Self {
        let (pod, pod_uid, from, to) = Default::default();
        let (workload, outcome) = (workload.clone(), Outcome::Pending);
        Self { id, at, workload, pod, pod_uid, cause, reason, from, to, outcome, step: Some(step), reapplied: false }
    }

    pub fn touches(&self, container: &str, field: Field) -> bool {
        !matches!(self.outcome, Outcome::Failed(_)) && self.to.get(container).is_some_and(|to| to.get(field).is_some())
    }
}

/// What changed, as in `app: cpu request 500m → 120m`.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(Step::Scale { from, to }) => return write!(f, "replicas {from} → {to}"),
            Some(Step::Move { from, to: Some(to), .. }) => return write!(f, "node {from} → {to}"),
            Some(Step::Move { .. } | Step::Evict) => return f.write_str("replaced by a new pod"),
            Some(Step::Power { on }) => return f.write_str(if *on { "switched on" } else { "switched off" }),
            Some(Step::Uncap) => return f.write_str("quota lifted"),
            Some(Step::Cap) => f.write_str("quota of ")?,
            None => {}
        }
        let containers = self.to.iter().map(|(name, to)| {
            let changes = to.fields().map(|(field, to)| {
                let from = self.from.get(name).and_then(|from| from.get(field));
                let from = from.map(|from| format!("{} → ", show(field.resource(), from))).unwrap_or_default();
                format!("{field} {from}{}", show(field.resource(), to))
            });
            format!("{name}: {}", changes.collect::<Vec<_>>().join(", "))
        });
        f.write_str(&containers.collect::<Vec<_>>().join("; "))
    }
}

/// What a container's changed fields were at `time`, going by its pod's entries.
pub(crate) fn as_of(entries: &[Entry], container: &str, time: Time) -> Resources {
    Resources::from_fn(|field| {
        let mut later = entries.iter().filter(|entry| entry.at >= time && entry.cause != Cause::Revert);
        later.find(|entry| entry.touches(container, field))?.from.get(container)?.get(field)
    })
}

/// The entries of the pods and workloads that exist, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    by_pod: IndexMap<String, Vec<Entry>>,
    by_workload: IndexMap<WorkloadId, Vec<Entry>>,
    last_id: u64,
}

impl Journal {
    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub fn add(&mut self, entry: Entry) {
        self.last_id = self.last_id.max(entry.id);
        let entries = match entry.step {
            None => self.by_pod.entry(entry.pod_uid.clone()).or_default(),
            Some(_) => self.by_workload.entry(entry.workload.clone()).or_default(),
        };
        entries.push(entry);
        entries.drain(..entries.len().saturating_sub(KEPT_PER_POD));
    }

    pub fn of(&self, pod_uid: &str) -> &[Entry] {
        self.by_pod.get(pod_uid).map_or(&[], Vec::as_slice)
    }

    pub fn steps_of(&self, workload: &WorkloadId) -> &[Entry] {
        self.by_workload.get(workload).map_or(&[], Vec::as_slice)
    }

    pub fn steps(&self) -> impl Iterator<Item = &Entry> {
        self.by_workload.values().flatten()
    }

    pub fn retain_steps(&mut self, exists: impl Fn(&WorkloadId) -> bool) {
        self.by_workload
            .retain(|id, entries| exists(id) || entries.iter().any(|entry| entry.outcome == Outcome::Pending));
    }

    pub fn pending(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.by_pod
            .values_mut()
            .chain(self.by_workload.values_mut())
            .flatten()
            .filter(|entry| entry.outcome == Outcome::Pending)
    }

    /// Forgets pods that are gone, once their last change has an outcome.
    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.by_pod.retain(|uid, entries| exists(uid) || entries.last().is_some_and(|e| e.outcome == Outcome::Pending));
    }
}
