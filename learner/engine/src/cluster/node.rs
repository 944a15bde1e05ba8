//! A node.

use super::{Drains, Labels, Taint, WorkloadId};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::{BitsPerSecond, Size, Time};

pub const TENANT: &str = "trimtab.dev/tenant";
pub const DEDICATED_TO: &str = "trimtab.dev/dedicated-to";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub capacity: Size,
    /// What the scheduler and the kubelet let pods request. See [`Self::room`] for what they can have.
    pub allocatable: Size,
    /// What runs outside its pods takes this much, as its agent measures.
    pub system: Size,
    /// Cordoned, or not ready.
    pub closed: bool,
    pub cordoned: bool,
    pub ready: bool,
    pub ready_since: Option<Time>,
    pub power: Option<PowerNote>,
    pub drains: Drains,
    /// Its `resourceVersion`.
    pub version: String,
    pub max_pods: Option<u32>,
    pub addresses: Vec<String>,
    pub taints: Vec<Taint>,
    /// It has a `PreferNoSchedule` taint.
    pub reluctant: bool,
    pub offer: Offer,
}

/// From a node's annotations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    pub price: Option<f32>,
    pub watts: Option<f64>,
    pub bandwidth: Option<BitsPerSecond>,
    /// By user. The empty name stands for any other.
    pub latencies: BTreeMap<String, Duration>,
    pub faults: Vec<String>,
}

/// What a node carries from its drain until it is back. It is written together with the cordon.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PowerNote {
    pub state: PowerState,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PowerState {
    Draining,
    Stopping,
    Off,
    Waking,
    /// It did not wake.
    Failed,
}

impl Node {
    /// What it can give its pods. Where the kubelet reserves enough for the system, that is `allocatable`.
    pub fn room(&self) -> Size {
        Size {
            cpu: self.allocatable.cpu.min(self.capacity.cpu - self.system.cpu),
            memory: self.allocatable.memory.min(self.capacity.memory - self.system.memory),
        }
    }

    /// Tells apart the nodes on which one DaemonSet is likely to behave differently.
    pub fn class(&self) -> String {
        const TELLING: [&str; 4] =
            ["trimtab.dev/node-class", "board", "node.kubernetes.io/instance-type", "kubernetes.io/arch"];
        let labels = TELLING.iter().filter_map(|key| self.labels.get(*key)).map(|value| format!("{value}-"));
        // Firmware keeps a little memory, and not the same on every board of a model.
        let gibibytes = self.capacity.memory.0.div_ceil(1 << 30).next_power_of_two();
        format!("{}{}cpu-{gibibytes}Gi", labels.collect::<String>(), self.capacity.cpu.cores())
    }

    /// Liqo's stand-in for a whole other cluster.
    pub fn is_virtual(&self) -> bool {
        self.labels.get("liqo.io/type").is_some_and(|kind| kind == "virtual-node")
    }

    /// Nodes without the label are one site with no name.
    pub fn site(&self, label: &str) -> &str {
        if self.is_virtual() { &self.name } else { self.labels.get(label).map_or("", String::as_str) }
    }

    pub fn is_foreign_to(&self, tenant: &str) -> bool {
        self.labels.get(TENANT).map_or(self.is_virtual(), |own| own != tenant)
    }

    /// The only tenant whose pods it runs.
    pub fn dedicated_to(&self) -> Option<&str> {
        self.labels.get(DEDICATED_TO).map(String::as_str)
    }

    pub fn is_in(&self, state: PowerState) -> bool {
        self.power.is_some_and(|note| note.state == state)
    }

    /// Trimtab has shut it down, and it is not back.
    pub fn is_asleep(&self) -> bool {
        self.power.is_some_and(|note| note.state != PowerState::Draining)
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
