//! What users have declared, and who governs what.

mod governance;
mod graph;
mod hours;
mod index;
mod nodes;
mod pause;
mod policies;
mod power_plan;
mod query;
mod status;

pub(crate) use governance::Governance;
pub use graph::{MOST_GRAPHS, Metric, ServiceGraph};
pub use hours::BusyHours;
pub(crate) use index::Ruling;
pub use index::Subject;
pub(crate) use nodes::NodeRule;
pub use pause::{Pause, Pauses, Revert};
pub use policies::Policies;
pub use power_plan::{Call, PowerPlan, Switch, Terms};
pub use query::Query;
pub use status::{Phase, PolicyStatus};

use crate::{
    cluster::{Node, Selector, WorkloadId},
    resources::{Bounds, PerResource, Quota},
};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, time::Duration};
use trimtab_common::{
    remedy::Action,
    units::{Bytes, DAY, Time},
    wire::Ceiling,
};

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
    pub allow: Allow,
    /// It spells out what it allows, rather than take the default.
    pub lists_allowed: bool,
    pub quota: PerResource<Option<Quota>>,
    pub latency: Latency,
    pub busy_hours: Vec<BusyHours>,
    /// Why it cannot be acted on. Such a policy only advises.
    pub fault: Option<String>,
    /// Its spec as JSON, for editing.
    pub source: String,
}

impl Head {
    pub fn is_enforced(&self) -> bool {
        self.enforce && self.fault.is_none()
    }

    pub fn is_busy(&self, now: Time) -> bool {
        self.busy_hours.iter().any(|hours| hours.contain(now))
    }

    pub fn excludes(&self, workload: &WorkloadId) -> bool {
        self.exclude.iter().any(|reference| reference.matches(workload))
    }

    /// The greater wins: the higher priority, then the older.
    pub fn rank(&self) -> impl Ord + use<'_> {
        (self.priority, Reverse(self.created), Reverse(&self.name))
    }

    /// A policy that only advises never keeps a quota from being enforced.
    pub fn quota_rank(&self) -> impl Ord + use<'_> {
        (self.is_enforced(), self.rank())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allow {
    pub resize: bool,
    pub moves: bool,
    pub scale: bool,
    /// Replacing pods whose size cannot be changed in place.
    pub restart: bool,
    /// Moving idle memory to zram.
    pub offload: bool,
}

impl Default for Allow {
    fn default() -> Self {
        Self { resize: true, moves: false, scale: false, restart: false, offload: false }
    }
}

impl Allow {
    pub const ALL: Self = Self { resize: true, moves: true, scale: true, restart: true, offload: true };

    pub fn and(self, other: Self) -> Self {
        Self {
            resize: self.resize && other.resize,
            moves: self.moves && other.moves,
            scale: self.scale && other.scale,
            restart: self.restart && other.restart,
            offload: self.offload && other.offload,
        }
    }

    pub fn has(self, action: Action) -> bool {
        match action {
            Action::Resize => self.resize,
            Action::Migrate => self.moves,
            Action::ScaleUp | Action::ScaleDown => self.scale,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Latency {
    pub max_increase: f64,
    pub source: Option<Source>,
}

impl Latency {
    pub const DEFAULT: Self = Self { max_increase: 0.2, source: None };
}

impl Default for Latency {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// PromQL for seconds, in which `$namespace` and `$name` stand for the workload's.
    Query(String),
    Probe {
        port: u16,
        path: String,
    },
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Manage {
    Off,
    #[default]
    Requests,
    RequestsAndLimits,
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
    pub node: Option<String>,
    pub ceiling: Ceiling,
    pub protect: Option<Protect>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Protect {
    /// For the node's own services. `None` has it measured.
    pub reserve: Option<Bytes>,
}

impl NodePolicy {
    pub fn selects(&self, node: &Node) -> bool {
        self.node.as_ref().is_none_or(|name| *name == node.name) && self.selector.matches(&[&node.labels])
    }
}
