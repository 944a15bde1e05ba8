//! Sites, and what pods and nodes say about where a pod should go.

use crate::{
    cluster::{Node, Pod, WorkloadId},
    resources::PerResource,
};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, net::SocketAddr, time::Duration};
use trimtab_common::units::{BitsPerSecond, Bytes, Millicores, Time};
use trimtab_placement::fleet::{self, Amounts, Intent};

pub const TENANT: &str = "trimtab.dev/tenant";

/// From a pod's annotations. If one of them has a fault, all count as absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wishes {
    pub intent: Intent,
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub bandwidth: BitsPerSecond,
    pub fault: Option<String>,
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

/// The endpoints that an administrator lets agents measure.
#[derive(Clone, Debug, Default)]
pub struct Users {
    /// Each name's `HOST:PORT`.
    pub named: BTreeMap<String, String>,
    pub networks: Vec<IpNet>,
}

impl Users {
    /// A pod's own text is never a host name, which could come to mean any address.
    pub fn address_of(&self, user: &str) -> Option<String> {
        let allowed = |address: &SocketAddr| self.networks.iter().any(|net| net.contains(&address.ip().to_canonical()));
        self.named.get(user).cloned().or_else(|| user.parse().ok().filter(allowed).map(|it| it.to_string()))
    }
}

impl Node {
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
}

impl Pod {
    pub fn requests(&self) -> PerResource<u64> {
        PerResource::from_fn(|resource| self.reserves(resource, |container| container.spec.request(resource)))
    }

    pub fn demand(&self) -> Amounts {
        let (PerResource { cpu, memory }, bandwidth) = (self.requests(), self.wishes.bandwidth);
        Amounts { cpu: Millicores(cpu), memory: Bytes(memory), bandwidth }
    }

    pub fn tenant(&self) -> &str {
        self.wishes.tenant.as_ref().unwrap_or(&self.workload.namespace)
    }

    /// It belongs to its node, and is no reason to keep that on.
    pub fn is_fixture(&self) -> bool {
        matches!(self.workload.kind.as_str(), "DaemonSet" | "Node")
    }
}

/// The record of a pod that the scheduler placed with Trimtab's scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placed {
    pub at: Time,
    pub workload: WorkloadId,
    pub pod: String,
    pub node: String,
    pub site: String,
    pub latency: Option<Duration>,
    pub asked: fleet::Pod,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_named_users_and_addresses_in_allowed_networks_are_measured() {
        let named = [("office".into(), "gateway.example:443".into())].into();
        let users = Users { named, networks: vec!["192.0.2.0/24".parse().unwrap()] };
        assert_eq!(users.address_of("office").unwrap(), "gateway.example:443");
        assert_eq!(users.address_of("192.0.2.7:80").unwrap(), "192.0.2.7:80");
        for refused in ["gateway.example:443", "198.51.100.1:80", "[::ffff:198.51.100.1]:80", "192.0.2.7", ""] {
            assert_eq!(users.address_of(refused), None, "{refused}");
        }
    }
}
