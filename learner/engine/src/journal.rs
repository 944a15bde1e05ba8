//! Every change, with its reason and the old values. An entry is stored before its change is made.

use crate::{
    cluster::WorkloadId,
    resources::{Field, Resources, Sizes, show},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};
use trimtab_common::units::Time;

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
    Sizing,
}

impl Cause {
    /// Urgent changes do not wait for another to land, nor count against the daily limit.
    pub fn is_urgent(self) -> bool {
        self != Self::Sizing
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
    pub pod_uid: String,
    pub cause: Cause,
    pub reason: String,
    /// Both hold only the fields that change.
    pub from: Sizes,
    pub to: Sizes,
    pub outcome: Outcome,
}

impl Entry {
    pub fn touches(&self, container: &str, field: Field) -> bool {
        !matches!(self.outcome, Outcome::Failed(_)) && self.to.get(container).is_some_and(|to| to.get(field).is_some())
    }
}

/// What changed, as in `app: cpu request 500m → 120m`.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let containers = self.to.iter().map(|(name, to)| {
            let changes = to.fields().map(|(field, to)| {
                let from = self.from.get(name).and_then(|from| from.get(field)).unwrap_or(0);
                format!("{field} {} → {}", show(field.resource(), from), show(field.resource(), to))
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

/// The entries of the pods that exist, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    by_pod: BTreeMap<String, Vec<Entry>>,
    last_id: u64,
}

impl Journal {
    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub fn add(&mut self, entry: Entry) {
        self.last_id = self.last_id.max(entry.id);
        let entries = self.by_pod.entry(entry.pod_uid.clone()).or_default();
        entries.push(entry);
        entries.drain(..entries.len().saturating_sub(KEPT_PER_POD));
    }

    pub fn of(&self, pod_uid: &str) -> &[Entry] {
        self.by_pod.get(pod_uid).map_or(&[], Vec::as_slice)
    }

    pub fn pending(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.by_pod.values_mut().flatten().filter(|entry| entry.outcome == Outcome::Pending)
    }

    /// Forgets pods that are gone, once their last change has an outcome.
    pub fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.by_pod.retain(|uid, entries| exists(uid) || entries.last().is_some_and(|e| e.outcome == Outcome::Pending));
    }
}
