//! What a policy is told of itself.

use super::Head;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Advising,
    Applied,
    /// A writer outside Trimtab keeps undoing it.
    Conflicting,
    Disabled,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyStatus {
    #[serde(skip)]
    pub uid: String,
    pub namespace: Option<String>,
    pub name: String,
    pub generation: i64,
    pub phase: Phase,
    pub reason: String,
    /// How many workloads or nodes it governs.
    pub matched: usize,
    /// How often in the last day a change had to be made again.
    pub reapplied: u64,
    /// Which policy beats it, and over what.
    #[serde(default)]
    pub conflict: Option<String>,
    /// Why a quota of its is not met.
    pub unmet: Option<String>,
    /// Which pod needs a restart to get its size, and why.
    pub waiting_for_restart: Option<String>,
}

impl PolicyStatus {
    pub(crate) fn new(head: &Head, phase: Phase, reason: String, matched: usize) -> Self {
        let (uid, namespace, name) = (head.uid.clone(), head.namespace.clone(), head.name.clone());
        Self { uid, namespace, name, generation: head.generation, phase, reason, matched, ..Self::default() }
    }
}
