//! What the agent keeps on disk: its orders, and enough about its writes to undo them after a crash.

use crate::{Bandwidth, interventions::Interventions};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use trimtab_common::{
    units::Bytes,
    wire::{Briefing, Orders},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub orders: Orders,
    /// The orders were dropped by hand. Their sequence number stays, so that the broker's copy does not win.
    pub released: bool,
    pub ledger: Ledger,
    #[serde(default)]
    pub briefing: Briefing,
    #[serde(default)]
    pub interventions: Interventions,
}

/// By container ID. Entries hold what was there before, not the caps of the moment, so they change rarely.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub bandwidths: BTreeMap<String, Bandwidth>,
    /// Containers whose `memory.high` is ours to set and to clear.
    pub brakes: BTreeSet<String>,
    pub rescues: BTreeMap<String, Rescue>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rescue {
    pub from: Bytes,
    pub to: Bytes,
    /// The pod's limit with this rescue in it, if the pod has one.
    pub pod_to: Option<Bytes>,
    /// The spec's limit as the orders had it then. Orders that were stale then prove nothing later.
    pub ordered: Option<Bytes>,
    /// The container needed it when the agent let go. It may be in the spec by now, so it is never lowered.
    pub kept: bool,
}

impl Stored {
    /// Trimtab is being removed, and nothing is left to undo.
    pub fn is_retired(&self) -> bool {
        self.orders.retired && self.ledger.bandwidths.is_empty() && self.ledger.brakes.is_empty()
    }
}

impl Ledger {
    pub fn mentions(&self, id: &str) -> bool {
        self.bandwidths.contains_key(id) || self.brakes.contains(id) || self.rescues.contains_key(id)
    }

    /// Whether this records anything that `older` does not.
    pub(crate) fn adds_to(&self, older: &Self) -> bool {
        !self.brakes.is_subset(&older.brakes)
            || self.bandwidths.iter().any(|(id, entry)| older.bandwidths.get(id) != Some(entry))
            || self.rescues.iter().any(|(id, entry)| older.rescues.get(id) != Some(entry))
    }

    pub(crate) fn retain(&mut self, exists: impl Fn(&str) -> bool) {
        self.bandwidths.retain(|id, _| exists(id));
        self.brakes.retain(|id| exists(id));
        self.rescues.retain(|id, _| exists(id));
    }
}
