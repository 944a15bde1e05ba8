//! Scaling: the state of a graph goes down each step, and votes come up.

use crate::scaling::View;
use serde::{Deserialize, Serialize};

/// All the scaled services that a node hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Relay {
    /// The number of the step.
    pub sequence: u64,
    pub services: Vec<HostedService>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostedService {
    pub workload: String,
    /// The UIDs of its ready pods on this node.
    pub pods: Vec<String>,
    /// The ID of the actor to run.
    pub actor: Option<u32>,
    /// Otherwise it runs in shadow, and its count changes nothing.
    pub in_charge: bool,
    /// As of the last step.
    pub view: View,
    pub upstream: Option<f32>,
    /// The load that this node cannot see: on other nodes, or queued at callers.
    pub unseen: f32,
    /// Whether the CPU demand of its pods adds to that. Otherwise its load is a rate of requests.
    pub counts_cpu: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub workload: String,
    /// Of the relay that it answers.
    pub sequence: u64,
    /// Cores since the last vote: wanted, and used.
    pub load: f32,
    pub served: f32,
    /// The local replicas that those cover.
    pub replicas: u32,
    /// The actor's ID, and the replicas that it wants for the whole service.
    pub desired: Option<(u32, u32)>,
}
