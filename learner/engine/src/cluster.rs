//! The learner's view of the cluster, in its own terms. Watches keep it current.

use crate::{
    policy::{Hold, NodePolicy, WorkloadPolicy},
    resources::{Amounts, PerResource, Resources, Sizes},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};
use trimtab_common::units::{Resource, Time};

pub type Labels = BTreeMap<String, String>;

/// What owns a pod; for a bare pod, the pod itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkloadId {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl WorkloadId {
    /// The kinds whose pods come and go under one lasting name.
    pub const SIZED_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

    pub fn is_sized_kind(&self) -> bool {
        Self::SIZED_KINDS.contains(&self.kind.as_str())
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind.to_lowercase(), self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub id: WorkloadId,
    pub labels: Labels,
    pub ignored: bool,
    /// An operator owns it.
    pub operated: bool,
}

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
    pub overhead: Amounts,
    /// What the fields that Trimtab changed were before.
    pub originals: Sizes,
    /// The kubelet has put off or refused the last resize.
    pub resize_pending: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub name: String,
    /// The ID of the image that it runs, which a reused tag does not hide. Empty before its first start.
    pub image: String,
    pub sidecar: bool,
    pub spec: Resources,
    /// What the kubelet has applied, where it says.
    pub applied: Option<Resources>,
    pub running: Option<Run>,
    pub restarts: u32,
    pub last_kill: Option<Kill>,
    pub restarts_on_resize: PerResource<bool>,
    /// It reads its memory limit at start and sizes itself by it, as a JVM does.
    pub follows_limit: bool,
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

    pub fn would_be_guaranteed(&self, size: impl Fn(&Container) -> Resources) -> bool {
        self.containers.iter().map(size).chain(self.plain_init.iter().copied()).all(|size| size.is_guaranteed())
    }

    pub fn is_guaranteed(&self) -> bool {
        self.would_be_guaranteed(|container| container.spec)
    }

    /// The kubelet has applied the spec.
    pub fn is_settled(&self) -> bool {
        self.containers.iter().all(|container| container.in_force() == container.spec)
    }

    /// The container's resources before Trimtab changed any.
    pub fn declared(&self, container: &Container) -> Resources {
        self.originals.get(&container.name).map_or(container.spec, |originals| originals.over(&container.spec))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub capacity: Amounts,
    pub allocatable: Amounts,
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

/// A HorizontalPodAutoscaler. Its percentages are of the request, so that request is its to read and not ours to move.
#[derive(Clone, Debug, PartialEq)]
pub struct Autoscaler {
    pub name: String,
    pub target: WorkloadId,
    pub on: PerResource<bool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Pod(Box<Pod>),
    Node(Node),
    Workload(Workload),
    Autoscaler(Autoscaler),
    WorkloadPolicy(Box<WorkloadPolicy>),
    NodePolicy(NodePolicy),
    Hold(Hold),
}

#[derive(Debug, Default)]
pub struct Cluster {
    /// By node, then UID.
    pods: BTreeMap<String, BTreeMap<String, Pod>>,
    pub nodes: BTreeMap<String, Node>,
    pub workloads: BTreeMap<WorkloadId, Workload>,
    /// By namespace and name.
    pub autoscalers: BTreeMap<(String, String), Autoscaler>,
    /// By UID.
    pub workload_policies: BTreeMap<String, WorkloadPolicy>,
    pub node_policies: BTreeMap<String, NodePolicy>,
    pub holds: BTreeMap<String, Hold>,
}

impl Cluster {
    pub fn put(&mut self, object: Object) {
        match object {
            Object::Pod(pod) if pod.node.is_empty() => {}
            Object::Pod(pod) => drop(self.pods.entry(pod.node.clone()).or_default().insert(pod.uid.clone(), *pod)),
            Object::Node(node) => drop(self.nodes.insert(node.name.clone(), node)),
            Object::Workload(workload) => drop(self.workloads.insert(workload.id.clone(), workload)),
            Object::Autoscaler(scaler) => {
                drop(self.autoscalers.insert((scaler.target.namespace.clone(), scaler.name.clone()), scaler))
            }
            Object::WorkloadPolicy(policy) => drop(self.workload_policies.insert(policy.head.uid.clone(), *policy)),
            Object::NodePolicy(policy) => drop(self.node_policies.insert(policy.head.uid.clone(), policy)),
            Object::Hold(hold) => drop(self.holds.insert(hold.name.clone(), hold)),
        }
    }

    /// Takes the object as it was last put.
    pub fn remove(&mut self, object: Object) {
        match object {
            Object::Pod(pod) => {
                self.pods.entry(pod.node).and_modify(|pods| drop(pods.remove(&pod.uid)));
                self.pods.retain(|_, pods| !pods.is_empty());
            }
            Object::Node(node) => drop(self.nodes.remove(&node.name)),
            Object::Workload(workload) => drop(self.workloads.remove(&workload.id)),
            Object::Autoscaler(scaler) => drop(self.autoscalers.remove(&(scaler.target.namespace, scaler.name))),
            Object::WorkloadPolicy(policy) => drop(self.workload_policies.remove(&policy.head.uid)),
            Object::NodePolicy(policy) => drop(self.node_policies.remove(&policy.head.uid)),
            Object::Hold(hold) => drop(self.holds.remove(&hold.name)),
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().flat_map(BTreeMap::values)
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.pods.get(node).into_iter().flat_map(BTreeMap::values)
    }

    pub fn pod_on(&self, node: &str, uid: &str) -> Option<&Pod> {
        self.pods.get(node)?.get(uid)
    }

    pub fn pod_uids(&self) -> BTreeSet<&str> {
        self.pods().map(|pod| pod.uid.as_str()).collect()
    }

    /// The name of the autoscaler that scales a workload on this resource.
    pub fn autoscaler_of(&self, workload: &WorkloadId, resource: Resource) -> Option<&str> {
        self.autoscalers
            .values()
            .find(|scaler| scaler.on[resource] && scaler.target == *workload)
            .map(|scaler| &*scaler.name)
    }
}
