//! A node.

use super::Labels;
use crate::{moving::Taint, power::Note, sites::Offer};
use trimtab_common::units::{Size, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub capacity: Size,
    pub allocatable: Size,
    /// Cordoned, or not ready.
    pub closed: bool,
    pub cordoned: bool,
    pub ready: bool,
    pub ready_since: Option<Time>,
    pub power: Option<Note>,
    /// Its `resourceVersion`.
    pub version: String,
    pub max_pods: Option<u32>,
    pub addresses: Vec<String>,
    pub taints: Vec<Taint>,
    /// It has a `PreferNoSchedule` taint.
    pub reluctant: bool,
    pub offer: Offer,
}

impl Node {
    /// Tells apart the nodes on which one DaemonSet is likely to behave differently.
    pub fn class(&self) -> String {
        const TELLING: [&str; 4] =
            ["trimtab.dev/node-class", "board", "node.kubernetes.io/instance-type", "kubernetes.io/arch"];
        let labels = TELLING.iter().filter_map(|key| self.labels.get(*key)).map(|value| format!("{value}-"));
        // Firmware keeps a little memory, and not the same on every board of a model.
        let gibibytes = self.capacity.memory.0.div_ceil(1 << 30).next_power_of_two();
        format!("{}{}cpu-{gibibytes}Gi", labels.collect::<String>(), self.capacity.cpu.cores())
    }
}
