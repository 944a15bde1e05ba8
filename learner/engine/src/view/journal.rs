//! The recent changes of the pods and workloads that exist. An entry is stored before its change is made; the webhook's, after.

mod entry;

pub use entry::{Cause, Entry, Outcome, Step};

use super::Cluster;
use crate::{IndexMap, cluster::WorkloadId};
use std::collections::BTreeMap;
use trimtab_common::units::{DAY, HOUR, Time};

/// Some ten days of the busiest pod. Older entries stay in the database.
const KEPT_FOR_EACH: usize = 500;

/// Each list has its oldest entry first.
#[derive(Debug, Default)]
pub struct Journal {
    resizes: IndexMap<String, Vec<Entry>>,
    steps: IndexMap<WorkloadId, Vec<Entry>>,
    /// These two by ID.
    pending: BTreeMap<u64, Entry>,
    moves: BTreeMap<u64, Move>,
    last_id: u64,
}

/// A move that is under way, or began in the last hour.
#[derive(Clone, Debug)]
pub struct Move {
    pub at: Time,
    pub cause: Cause,
    pub workload: WorkloadId,
    pub pod_uid: String,
    pub from: String,
    pub to: Option<String>,
    /// Its replacement is ready, and the eviction has been asked for.
    pub is_evicting: bool,
    /// Why that was last refused.
    pub refusal: Option<String>,
}

impl Move {
    pub fn new(at: Time, cause: Cause, workload: &WorkloadId, pod_uid: &str, from: &str, to: Option<&str>) -> Self {
        let (pod_uid, from, to) = (pod_uid.into(), from.into(), to.map(Into::into));
        Self { at, cause, workload: workload.clone(), pod_uid, from, to, is_evicting: false, refusal: None }
    }
}

impl Journal {
    pub fn new(entries: Vec<Entry>, now: Time) -> Self {
        let mut journal = Self::default();
        for entry in entries {
            // A clock that was set back leaves times in the future, and a wait that counts from one would not end.
            journal.add(Entry { at: entry.at.min(now), ..entry });
        }
        journal
    }

    pub fn next_id(&self) -> u64 {
        self.last_id + 1
    }

    pub fn add(&mut self, entry: Entry) {
        self.last_id = self.last_id.max(entry.id);
        if entry.outcome == Outcome::Pending {
            self.pending.insert(entry.id, entry.clone());
        }
        if let Some(Step::Move { uid, from, to }) = &entry.step {
            self.moves.insert(entry.id, Move::new(entry.at, entry.cause, &entry.workload, uid, from, to.as_deref()));
        }

        let list = self.list_for(&entry);
        list.push(entry);
        list.drain(..list.len().saturating_sub(KEPT_FOR_EACH));
    }

    /// Returns the entry, unless it had an outcome already.
    pub fn conclude(&mut self, id: u64, outcome: Outcome) -> Option<Entry> {
        let entry = Entry { outcome, ..self.pending.remove(&id)? };
        if let Some(listed) = self.list_for(&entry).iter_mut().rfind(|listed| listed.id == id) {
            listed.outcome = entry.outcome.clone();
        }
        Some(entry)
    }

    fn list_for(&mut self, entry: &Entry) -> &mut Vec<Entry> {
        match entry.step {
            None => self.resizes.entry(entry.pod_uid.clone()).or_default(),
            Some(_) => self.steps.entry(entry.workload.clone()).or_default(),
        }
    }

    /// Forgets what is gone, once its last change has an outcome.
    pub fn tidy(&mut self, cluster: &Cluster, now: Time) {
        let is_open = |entries: &[Entry]| entries.iter().any(|entry| entry.outcome == Outcome::Pending);
        self.resizes.retain(|uid, entries| cluster.pod(uid).is_some() || is_open(entries));
        self.steps.retain(|id, entries| {
            let is_node = id.namespace.is_empty() && cluster.node(&id.name).is_some();
            is_node || cluster.has_workload(id) || is_open(entries)
        });
        self.moves.retain(|id, recent| self.pending.contains_key(id) || now.since(recent.at) < HOUR);
    }

    pub fn resizes_of(&self, pod_uid: &str) -> &[Entry] {
        self.resizes.get(pod_uid).map_or(&[], Vec::as_slice)
    }

    pub fn steps_of(&self, workload: &WorkloadId) -> &[Entry] {
        self.steps.get(workload).map_or(&[], Vec::as_slice)
    }

    pub fn pending(&self) -> &BTreeMap<u64, Entry> {
        &self.pending
    }

    pub fn pending_steps_of(&self, workload: &WorkloadId) -> impl DoubleEndedIterator<Item = &Entry> + use<'_> {
        self.steps_of(workload).iter().filter(|entry| entry.outcome == Outcome::Pending)
    }

    pub fn recent_moves(&self) -> impl Iterator<Item = &Move> {
        self.moves.values()
    }

    pub fn pending_moves(&self) -> impl Iterator<Item = &Move> {
        self.pending.keys().filter_map(|id| self.moves.get(id))
    }

    pub fn move_mut(&mut self, id: u64) -> Option<&mut Move> {
        self.moves.get_mut(&id)
    }

    /// How often in the last day a workload's replicas were put back after another writer had changed them.
    pub fn rescalings(&self, workload: &WorkloadId, now: Time) -> usize {
        let today = self.steps_of(workload).iter().rev().take_while(|entry| now.since(entry.at) < DAY);
        today.filter(|entry| entry.reapplied && entry.outcome == Outcome::Applied).count()
    }

    /// The scalings that were made, newest first, each with the count before and after.
    pub fn scalings(&self, workload: &WorkloadId) -> impl Iterator<Item = (&Entry, u32, u32)> + use<'_> {
        self.steps_of(workload).iter().rev().filter_map(|entry| match entry.step {
            Some(Step::Scale { from, to, .. }) if entry.outcome == Outcome::Applied => Some((entry, from, to)),
            _ => None,
        })
    }

    /// Where the unbroken run of scalings that ended at `count` began.
    pub fn replicas_before(&self, workload: &WorkloadId, mut count: u32) -> Option<u32> {
        let mut before = None;
        for (entry, from, to) in self.scalings(workload) {
            if entry.cause.is_urgent() || to != count {
                break;
            }
            if let Some(Step::Scale { original: Some(original), .. }) = entry.step {
                return Some(original);
            }
            (count, before) = (from, Some(from));
        }
        before
    }
}
