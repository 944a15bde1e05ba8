//! The scenario files of `place` and `plan`. It has no I/O.
//!
//! ```text
//! text ─► written (shape, lines) ─► resolve (quantities, names) ─► Scenario
//! ```
//!
//! Internal to Trimtab; not a stable API.

pub mod quantity;
mod resolve;
mod written;

use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_common::units::{BitsPerSecond, Bytes, Millicores};

pub const MOST_BYTES: usize = 32 << 20;
/// Also the most sites, and the most tenants with caps.
pub const MOST_NODES: usize = 10_000;
pub const MOST_PODS: usize = 100_000;
pub const MOST_PERIODS: usize = 1_000;

/// What is wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(String);

/// Lists keep the order of the file, and refer to each other by index.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scenario {
    /// If the file lists none, those that its nodes name.
    pub sites: Vec<Site>,
    /// Never empty: a file without them has one, `all`, of 24 hours.
    pub periods: Vec<Period>,
    pub tenants: Vec<Tenant>,
    /// Never empty.
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    /// The share of demand to keep free on the nodes that are on.
    pub spare: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Site {
    pub name: String,
    pub tenant: Option<String>,
    pub latency: Option<Duration>,
    /// It does not show which of its nodes takes a pod.
    pub hidden: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Period {
    pub name: String,
    pub length: Duration,
}

/// The most that a tenant's pods may ask for at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    pub name: String,
    pub cpu: Option<Millicores>,
    pub memory: Option<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub cpu: Millicores,
    pub memory: Bytes,
    pub watts: Option<f64>,
    /// For an hour.
    pub price: Option<f64>,
    pub bandwidth: Option<BitsPerSecond>,
    pub site: Option<usize>,
    pub dedicated_to: Dedication,
    pub always_on: bool,
    pub max_pods: Option<u32>,
}

/// The tenant whose pods alone may use a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Dedication {
    #[default]
    Shared,
    Always(String),
    /// In order of period. The node is shared in those left out.
    ByPeriod(Vec<(usize, String)>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: String,
    pub cpu: Millicores,
    pub memory: Bytes,
    pub bandwidth: Option<BitsPerSecond>,
    pub tenant: Option<String>,
    pub latency: Intent,
    /// In order; `None` is all of them. For a job, its window.
    pub periods: Option<Vec<usize>>,
    /// Makes it a job, which runs this long without a break and starts when the planner likes.
    pub duration: Option<Duration>,
    pub shared: bool,
    pub movable: bool,
    /// Those that it may run on, in order; `None` is all of them.
    pub nodes: Option<Vec<usize>>,
    /// Pods with the same label never share a node.
    pub apart: Option<String>,
}

/// The latency that a pod's users should see, and the one that they must.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub soft: Option<Duration>,
    pub hard: Option<Duration>,
}

impl Intent {
    pub fn is_given(self) -> bool {
        self.soft.or(self.hard).is_some()
    }

    /// A latency that is unknown is within no limit.
    pub fn allows(self, latency: Option<Duration>) -> bool {
        self.hard.is_none_or(|hard| latency.is_some_and(|latency| latency <= hard))
    }

    pub fn is_met(self, latency: Option<Duration>) -> bool {
        Self { soft: None, hard: self.soft.or(self.hard) }.allows(latency)
    }
}

impl Scenario {
    /// Reads YAML or JSON.
    pub fn parse(text: &str) -> Result<Self, ScenarioError> {
        written::read(text).and_then(resolve::scenario).map_err(ScenarioError)
    }

    pub fn site_of(&self, node: &Node) -> Option<&Site> {
        self.sites.get(node.site?)
    }

    pub fn is_hidden(&self, node: &Node) -> bool {
        self.site_of(node).is_some_and(|site| site.hidden)
    }
}

impl Dedication {
    pub fn during(&self, period: usize) -> Option<&str> {
        match self {
            Self::Shared => None,
            Self::Always(tenant) => Some(tenant),
            Self::ByPeriod(tenants) => tenants.iter().find(|it| it.0 == period).map(|it| it.1.as_str()),
        }
    }
}
