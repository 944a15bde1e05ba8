//! What users declare: policies, and the holds that `pause` and `revert` leave.

use crate::{
    cluster::{Labels, WorkloadId},
    resources::PerResource,
};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, time::Duration};
use trimtab_common::units::{DAY, Time};

/// What both kinds of policy have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Head {
    pub uid: String,
    /// `None` for a `NodePolicy`.
    pub namespace: Option<String>,
    pub name: String,
    pub generation: i64,
    pub created: Time,
    pub enforce: bool,
    pub priority: i32,
    pub exclude: Vec<Reference>,
    pub forbids_resize: bool,
    /// Why it cannot be acted on. Such a policy only advises.
    pub fault: Option<String>,
}

impl Head {
    pub fn is_enforced(&self) -> bool {
        self.enforce && self.fault.is_none()
    }

    pub fn excludes(&self, workload: &WorkloadId) -> bool {
        self.exclude.iter().any(|reference| reference.matches(workload))
    }

    /// The greater wins: the higher priority, then the older.
    pub fn rank(&self) -> impl Ord + use<'_> {
        (self.priority, Reverse(self.created), Reverse(&self.name))
    }
}

/// Names a workload. A part that is left out matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub namespace: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
}

impl Reference {
    pub fn matches(&self, workload: &WorkloadId) -> bool {
        let fits =
            |part: &Option<String>, actual: &str| part.as_ref().is_none_or(|part| part.eq_ignore_ascii_case(actual));
        fits(&self.namespace, &workload.namespace)
            && fits(&self.kind, &workload.kind)
            && fits(&self.name, &workload.name)
    }

    /// Whether this matches everything that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        self.matches(&other.named())
    }

    /// With an empty text for each part that is left out.
    pub fn named(&self) -> WorkloadId {
        let [namespace, kind, name] =
            [&self.namespace, &self.kind, &self.name].map(|part| part.clone().unwrap_or_default());
        WorkloadId { namespace, kind, name }
    }
}

/// A label selector: every term must hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(pub Vec<Term>);

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub key: String,
    /// `None` asks only that the label exists.
    pub values: Option<Vec<String>>,
    pub negated: bool,
}

impl Selector {
    /// Each label is looked up in `sources` in order.
    pub fn matches(&self, sources: &[&Labels]) -> bool {
        self.0.iter().all(|term| {
            let value = sources.iter().find_map(|labels| labels.get(&term.key));
            value.is_some_and(|value| term.values.as_ref().is_none_or(|values| values.contains(value))) != term.negated
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Manage {
    Off,
    #[default]
    Requests,
    RequestsAndLimits,
}

/// In the resource's own unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: Option<u64>,
    pub max: Option<u64>,
}

/// How the containers under a policy are treated.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub manage: PerResource<Manage>,
    pub manage_containers: BTreeMap<String, PerResource<Manage>>,
    pub bounds: PerResource<Bounds>,
    /// A rescue may raise a memory limit to this many times the declared one.
    pub rescue_factor: f64,
    /// How much history lowering a limit needs.
    pub lower_limits_after: Duration,
}

impl Rules {
    pub const DEFAULT: Self = Self {
        manage: PerResource { cpu: Manage::Requests, memory: Manage::Requests },
        manage_containers: BTreeMap::new(),
        bounds: PerResource { cpu: Bounds { min: None, max: None }, memory: Bounds { min: None, max: None } },
        rescue_factor: 2.0,
        lower_limits_after: Duration::from_secs(7 * DAY.as_secs()),
    };

    pub fn manage_of(&self, container: &str) -> PerResource<Manage> {
        *self.manage_containers.get(container).unwrap_or(&self.manage)
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkloadPolicy {
    pub head: Head,
    pub target: Reference,
    pub selector: Selector,
    pub rules: Rules,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePolicy {
    pub head: Head,
    pub selector: Selector,
    pub quota: PerResource<Option<Quota>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quota {
    /// In the resource's own unit.
    Limit(u64),
    OfCapacity(f64),
    /// Of the use measured before the policy acted; a share of current use would ratchet to nothing.
    OfUsage(f64),
}

/// Keeps Trimtab off some workloads, or all, until it is deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub name: String,
    pub scope: Reference,
    pub revert: Option<Revert>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Revert {
    All,
    Since(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    Advising,
    Applied,
    Disabled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyStatus {
    pub namespace: Option<String>,
    pub name: String,
    pub generation: i64,
    pub phase: Phase,
    pub reason: String,
    /// How many workloads or nodes it governs.
    pub matched: usize,
}
