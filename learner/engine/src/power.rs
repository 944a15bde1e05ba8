//! A `PowerPlan`: which nodes may be switched off and how, and how that is going.

pub(crate) mod cycle;
pub(crate) mod inertia;
pub mod rhythm;

use crate::{
    cluster::{Cluster, Node, WorkloadId},
    policy::{Head, PolicyStatus},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, net::SocketAddr, time::Duration};
use trimtab_common::units::{MINUTE, Time};
use trimtab_power::Problem;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PowerPlan {
    pub head: Head,
    pub terms: Terms,
    /// By node. No other node is ever switched off.
    pub switches: BTreeMap<String, Switch>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub spare: f64,
    /// How long a node must have been unneeded.
    pub quiet_for: Duration,
    pub wake_ahead: Duration,
    pub min_on: Duration,
    pub min_off: Duration,
    /// How often one node may be switched off. Waking is never refused.
    pub switches_per_day: u32,
    pub drain_timeout: Duration,
    /// From its agent's end to the cut of its power.
    pub shutdown_grace: Duration,
    pub wake_timeout: Duration,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            spare: 0.2,
            quiet_for: 10 * MINUTE,
            wake_ahead: 10 * MINUTE,
            min_on: 30 * MINUTE,
            min_off: 10 * MINUTE,
            switches_per_day: 4,
            drain_timeout: 10 * MINUTE,
            shutdown_grace: MINUTE,
            wake_timeout: 5 * MINUTE,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    /// The node's own shutdown is its only way off.
    WakeOnLan {
        mac: [u8; 6],
        to: SocketAddr,
    },
    Http {
        on: Call,
        off: Option<Call>,
        authorize: bool,
    },
    Mqtt {
        broker: String,
        topic: String,
        on: String,
        off: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub method: String,
    pub url: String,
    pub body: Option<String>,
}

impl Switch {
    pub fn cuts_power(&self) -> bool {
        matches!(self, Self::Http { off: Some(_), .. } | Self::Mqtt { .. })
    }
}

/// What a node carries for as long as Trimtab keeps it cordoned. The two are written together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub state: State,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Draining,
    Stopping,
    Off,
    Waking,
    /// It did not wake.
    Failed,
}

impl Node {
    pub fn is_in(&self, state: State) -> bool {
        self.power.is_some_and(|note| note.state == state)
    }

    /// Trimtab has shut it down, and it is not back.
    pub fn is_asleep(&self) -> bool {
        self.power.is_some_and(|note| note.state != State::Draining)
    }

    /// Under this, the journal files its switches.
    pub fn id(&self) -> WorkloadId {
        WorkloadId { namespace: String::new(), kind: "Node".into(), name: self.name.clone() }
    }

    /// What it will be like once it is awake and uncordoned.
    pub(crate) fn awake(&self) -> Self {
        let is_of_state = |key: &String| key.starts_with("node.kubernetes.io/");
        let taints =
            self.taints.iter().filter(|taint| self.power.is_none() || !taint.key.as_ref().is_some_and(is_of_state));
        Self { closed: self.closed && self.power.is_none(), taints: taints.cloned().collect(), ..self.clone() }
    }
}

impl Cluster {
    /// One plan answers for the cluster: an enforced one before another, then the oldest.
    pub fn power_plan(&self) -> Option<&PowerPlan> {
        self.power_plans.values().max_by_key(|plan| plan.head.quota_rank())
    }
}

/// The cluster as the planner gets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    pub problem: Problem,
    /// By node, why it stays on.
    pub kept_on: BTreeMap<String, String>,
    /// What is assumed rather than known.
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PowerStatus {
    #[serde(flatten)]
    pub status: PolicyStatus,
    /// When the first period began, and the seconds that each lasts.
    pub planned_at: Option<Time>,
    pub periods: Vec<u64>,
    pub watt_hours: Option<f64>,
    pub all_on_watt_hours: Option<f64>,
    pub nodes: Vec<NodePower>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodePower {
    pub name: String,
    /// `None` is on.
    pub state: Option<State>,
    pub watts: Option<f64>,
    /// For each period.
    pub on: Vec<bool>,
    /// Why it is not as planned, or cannot be off.
    pub reason: Option<String>,
}
