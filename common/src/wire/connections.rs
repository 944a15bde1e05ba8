//! Whom a node's pods connect to. An agent knows only addresses; the learner knows whose they are.

use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};

/// Of one node. Any more are left out.
pub const MOST_CALLS: usize = 2000;
pub const MOST_LISTENING_PORTS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Connections {
    /// Each is a caller, and the pod or Service that it has connected to.
    pub calls: Vec<(IpAddr, SocketAddr)>,
    pub pods: Vec<PodNetwork>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodNetwork {
    pub pod_uid: String,
    pub listening: Vec<u16>,
    /// Sent and received since its start.
    pub bytes: u64,
}
