//! A pod and its containers.

use super::{ARCH, Hints, Labels, Node, Placement, Safeguards, WorkloadId};
use crate::resources::{PerResource, Resources, Sizes};
use std::net::IpAddr;
use trimtab_common::units::{Bytes, Millicores, Resource, Size, Time};
use trimtab_placement::fleet::Amounts;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub uid: String,
    pub name: String,
    /// Its `resourceVersion`, on which a write is conditional.
    pub version: String,
    pub workload: WorkloadId,
    pub labels: Labels,
    pub ignored: bool,
    /// Empty until it is scheduled.
    pub node: String,
    pub priority: i32,
    pub ready: bool,
    pub terminating: bool,
    /// It has pod-level resources, which cannot be resized.
    pub sized_as_a_whole: bool,
    /// Its containers and native sidecars.
    pub containers: Vec<Container>,
    pub plain_init: Vec<Resources>,
    pub overhead: Size,
    pub uses_gpu: bool,
    /// What the fields that Trimtab changed were before.
    pub originals: Sizes,
    pub safeguards: Safeguards,
    /// The kubelet has put off or refused the last resize.
    pub resize_pending: bool,
    pub created: Time,
    pub ip: Option<IpAddr>,
    pub placement: Placement,
    pub hints: Hints,
    /// The scheduler has found no node for it.
    pub unschedulable: bool,
    /// The webhook sized it. These are the fields that it added, which cannot be removed.
    pub admitted: Option<Sizes>,
    /// The other field manager that last wrote its resources.
    pub resized_by: Option<String>,
    /// The UID of the pod that Trimtab started this one to replace, until its ReplicaSet has it.
    pub replaces: Option<String>,
    /// Trimtab started it, to move another pod to this node.
    pub was_moved: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub name: String,
    /// The ID of the image that it runs, which a reused tag does not hide. Empty before its first start.
    pub image: String,
    /// That image as the spec names it.
    pub tag: String,
    pub sidecar: bool,
    pub spec: Resources,
    /// What the kubelet has applied, where it says.
    pub applied: Option<Resources>,
    pub running: Option<Run>,
    pub restarts: u32,
    pub last_kill: Option<Kill>,
    pub restarts_on_resize: PerResource<bool>,
    /// By its manifest, it reads its memory limit at start and sizes itself by it, as a JVM does.
    pub follows_limit: bool,
    /// A probe ends it if it starts too slowly.
    pub must_start_in_time: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: String,
    pub since: Time,
}

/// A run that ended out of memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Kill {
    pub run: Run,
    pub at: Time,
}

impl Container {
    pub fn in_force(&self) -> Resources {
        self.applied.map_or(self.spec, |applied| applied.over(&self.spec))
    }
}

impl Pod {
    /// What the scheduler counts for this pod, were its containers sized by `size`.
    pub fn reserves(&self, resource: Resource, size: impl Fn(&Container) -> u64) -> u64 {
        let sum =
            |all: bool| self.containers.iter().filter(|c| all || c.sidecar).map(&size).fold(0, u64::saturating_add);
        let init = self.plain_init.iter().map(|init| init.request(resource).saturating_add(sum(false))).max();
        sum(true).max(init.unwrap_or(0)).saturating_add(self.overhead.get(resource))
    }

    pub fn is_guaranteed(&self) -> bool {
        self.containers.iter().map(|container| &container.spec).chain(&self.plain_init).all(Resources::is_guaranteed)
    }

    /// The fields that the webhook gave a container whose manifest lacks them.
    pub fn added(&self, container: &Container) -> Resources {
        self.admitted.as_ref().and_then(|added| added.get(&container.name)).copied().unwrap_or_default()
    }

    /// The pod that its controller would create in its place.
    pub fn successor(&self) -> Self {
        let containers = self.containers.iter().map(|container| {
            let (declared, added) = (self.declared(container), self.added(container));
            let spec = Resources::from_fn(|field| declared.get(field).filter(|_| added.get(field).is_none()));
            Container { spec, applied: None, running: None, ..container.clone() }
        });
        let node = if self.workload.kind == "DaemonSet" { self.node.clone() } else { String::new() };
        let (uid, originals, admitted) = Default::default();
        Self { containers: containers.collect(), node, uid, originals, admitted, ..self.clone() }
    }

    /// The container's resources before Trimtab changed any.
    pub fn declared(&self, container: &Container) -> Resources {
        self.originals.get(&container.name).map_or(container.spec, |originals| originals.over(&container.spec))
    }

    /// The same of all its containers.
    pub fn declared_sizes(&self) -> Sizes {
        self.containers.iter().map(|container| (container.name.clone(), self.declared(container))).collect()
    }

    pub fn requests(&self) -> PerResource<u64> {
        PerResource::from_fn(|resource| self.reserves(resource, |container| container.spec.request(resource)))
    }

    pub fn demand(&self) -> Amounts {
        let (PerResource { cpu, memory }, bandwidth) = (self.requests(), self.hints.bandwidth);
        Amounts { cpu: Millicores(cpu), memory: Bytes(memory), bandwidth }
    }

    /// On a board the GPU has no memory of its own, and its buffers are charged to no cgroup.
    pub fn has_gpu_buffers_on(&self, node: &Node) -> bool {
        self.uses_gpu && node.labels.get(ARCH).is_none_or(|arch| arch != "amd64")
    }

    /// `NAMESPACE/NAME`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.workload.namespace, self.name)
    }

    /// Whether the scheduler may give it this node.
    pub fn may_get(&self, node: &Node) -> bool {
        if self.node.is_empty() {
            self.placement.admits(node) && !self.is_shut_out_of(node)
        } else {
            self.node == node.name
        }
    }

    pub fn tenant(&self) -> &str {
        self.hints.tenant.as_ref().unwrap_or(&self.workload.namespace)
    }

    /// Whether the node is dedicated to another tenant. Its own pods and the cluster's run there all the same.
    pub fn is_shut_out_of(&self, node: &Node) -> bool {
        node.dedicated_to().is_some_and(|tenant| tenant != self.tenant())
            && !self.belongs_to_node()
            && !self.workload.is_in_system_namespace()
    }

    /// A DaemonSet's or a static pod. It goes down with its node, and is no reason to keep that on.
    pub fn belongs_to_node(&self) -> bool {
        matches!(self.workload.kind.as_str(), "DaemonSet" | "Node")
    }
}
