//! The learner's view of the cluster, in its own terms. Watches keep it current.

use crate::{
    graph::ServiceGraph,
    limits::Limits,
    moving::{Placement, Taint},
    policy::{Head, Hold, NodePolicy, WorkloadPolicy},
    power::{Note, PowerPlan},
    resolve::{Index, NodeRule, Subject},
    resources::{Amounts, PerResource, Resources, Sizes},
    sites::{Offer, Wishes},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    sync::Arc,
};
use trimtab_common::units::{Resource, Time};

pub type Labels = BTreeMap<String, String>;

/// Storage and network plugins, and whatever else a node cannot do without.
const SYSTEM_PRIORITY: i32 = 1_000_000_000;
static NO_LABELS: Labels = Labels::new();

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
    pub version: String,
    /// Of its pod template.
    pub pod_labels: Labels,
    /// `None` where the count is not the user's to set, as in a DaemonSet.
    pub replicas: Option<u32>,
    pub scaled: Option<Scaled>,
    /// The field manager that owns `replicas`.
    pub scaled_by: Option<String>,
    /// Its strategy is Recreate.
    pub one_at_a_time: bool,
}

/// The note that a workload carries while Trimtab has changed its replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scaled {
    pub from: u32,
    pub to: u32,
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
    pub created: Time,
    pub ip: Option<IpAddr>,
    pub placement: Placement,
    pub wishes: Wishes,
    /// The scheduler has found no node for it.
    pub unschedulable: bool,
    /// The webhook sized it. These are the fields that it added, which cannot be removed.
    pub admitted: Option<Sizes>,
    /// The other field manager that last wrote its resources.
    pub resized_by: Option<String>,
    /// The UID of the pod that Trimtab started this one to replace, until its ReplicaSet has it.
    pub replaces: Option<String>,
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
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub capacity: Amounts,
    pub allocatable: Amounts,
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
    Workload(Box<Workload>),
    Autoscaler(Autoscaler),
    WorkloadPolicy(Box<WorkloadPolicy>),
    NodePolicy(Box<NodePolicy>),
    Graph(Box<ServiceGraph>),
    PowerPlan(Box<PowerPlan>),
    Hold(Hold),
    /// With its namespace, and its kind and name.
    Limits((String, String), Limits),
}

impl Object {
    /// Of a policy.
    pub fn head_mut(&mut self) -> Option<&mut Head> {
        match self {
            Self::WorkloadPolicy(policy) => Some(&mut policy.head),
            Self::NodePolicy(policy) => Some(&mut policy.head),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Cluster {
    /// By node, then UID. Of the pods with no node, only replacements are kept.
    pods: BTreeMap<String, BTreeMap<String, Pod>>,
    /// All the pods with no node, by UID.
    pub waiting: BTreeMap<String, Pod>,
    pub nodes: BTreeMap<String, Node>,
    pub workloads: BTreeMap<WorkloadId, Workload>,
    /// By namespace and name.
    pub autoscalers: BTreeMap<(String, String), Autoscaler>,
    /// By UID.
    pub workload_policies: BTreeMap<String, Arc<WorkloadPolicy>>,
    /// Of those policies, as of the last [`Self::reindex`].
    pub index: Index,
    index_is_stale: bool,
    pub node_policies: BTreeMap<String, NodePolicy>,
    /// By key.
    pub graphs: BTreeMap<String, ServiceGraph>,
    /// By UID.
    pub power_plans: BTreeMap<String, PowerPlan>,
    pub holds: BTreeMap<String, Hold>,
    /// By namespace, then name.
    limits: BTreeMap<String, BTreeMap<String, Limits>>,
}

impl Cluster {
    pub fn put(&mut self, object: Object) {
        self.index_is_stale |= matches!(object, Object::WorkloadPolicy(_));
        match object {
            Object::Pod(pod) => {
                self.forget("", &pod.uid);
                self.waiting.extend(pod.node.is_empty().then(|| (pod.uid.clone(), (*pod).clone())));
                if !pod.node.is_empty() || pod.replaces.is_some() {
                    self.pods.entry(pod.node.clone()).or_default().insert(pod.uid.clone(), *pod);
                }
            }
            Object::Node(node) => drop(self.nodes.insert(node.name.clone(), node)),
            Object::Workload(workload) => drop(self.workloads.insert(workload.id.clone(), *workload)),
            Object::Autoscaler(scaler) => {
                drop(self.autoscalers.insert((scaler.target.namespace.clone(), scaler.name.clone()), scaler))
            }
            Object::WorkloadPolicy(policy) => {
                drop(self.workload_policies.insert(policy.head.uid.clone(), policy.into()))
            }
            Object::NodePolicy(policy) => drop(self.node_policies.insert(policy.head.uid.clone(), *policy)),
            Object::Graph(graph) => drop(self.graphs.insert(graph.key(), *graph)),
            Object::PowerPlan(plan) => drop(self.power_plans.insert(plan.head.uid.clone(), *plan)),
            Object::Hold(hold) => drop(self.holds.insert(hold.name.clone(), hold)),
            Object::Limits((namespace, name), limits) => {
                self.limits.entry(namespace).or_default().insert(name, limits);
            }
        }
    }

    /// Takes the object as it was last put.
    pub fn remove(&mut self, object: Object) {
        self.index_is_stale |= matches!(object, Object::WorkloadPolicy(_));
        match object {
            Object::Pod(pod) => self.forget(&pod.node, &pod.uid),
            Object::Node(node) => drop(self.nodes.remove(&node.name)),
            Object::Workload(workload) => drop(self.workloads.remove(&workload.id)),
            Object::Autoscaler(scaler) => drop(self.autoscalers.remove(&(scaler.target.namespace, scaler.name))),
            Object::WorkloadPolicy(policy) => drop(self.workload_policies.remove(&policy.head.uid)),
            Object::NodePolicy(policy) => drop(self.node_policies.remove(&policy.head.uid)),
            Object::Graph(graph) => drop(self.graphs.remove(&graph.key())),
            Object::PowerPlan(plan) => drop(self.power_plans.remove(&plan.head.uid)),
            Object::Hold(hold) => drop(self.holds.remove(&hold.name)),
            Object::Limits((namespace, name), _) => {
                if self.limits.get_mut(&namespace).is_some_and(|all| all.remove(&name).is_some() && all.is_empty()) {
                    self.limits.remove(&namespace);
                }
            }
        }
    }

    fn forget(&mut self, node: &str, uid: &str) {
        self.waiting.remove(uid);
        if self.pods.get_mut(node).is_some_and(|pods| pods.remove(uid).is_some() && pods.is_empty()) {
            self.pods.remove(node);
        }
    }

    /// Apart from `put`, so that listing many policies files them once.
    pub fn reindex(&mut self) {
        if std::mem::take(&mut self.index_is_stale) {
            self.index = Index::of(self.workload_policies.values());
        }
    }

    pub fn node_rule(&self, node: &Node) -> NodeRule<'_> {
        NodeRule::among(self.node_policies.values().filter(|policy| policy.head.is_enforced()), node)
    }

    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        let heads = self.workload_policies.values().map(|policy| &policy.head);
        heads.chain(self.node_policies.values().map(|policy| &policy.head))
    }

    pub fn is_any_policy_enforced(&self) -> bool {
        self.heads().any(Head::is_enforced)
    }

    pub fn subject<'a>(&'a self, pod: &'a Pod) -> Subject<'a> {
        let subject = self.subject_of(&pod.workload, &pod.labels);
        Subject {
            ignored: subject.ignored || pod.ignored,
            protected: subject.protected || pod.priority >= SYSTEM_PRIORITY,
            ..subject
        }
    }

    fn subject_of<'a>(&'a self, id: &'a WorkloadId, pod_labels: &'a Labels) -> Subject<'a> {
        let workload = self.workloads.get(id);
        let ownerless = matches!(id.kind.as_str(), "Pod" | "ReplicaSet" | "Job" | "CronJob");
        let operated = workload.map_or(!ownerless, |workload| workload.operated);
        let is_trimtab = ["app.kubernetes.io/part-of", "app.kubernetes.io/name"]
            .iter()
            .any(|key| pod_labels.get(*key).is_some_and(|value| value.starts_with("trimtab")));
        let in_system = matches!(id.namespace.as_str(), "kube-system" | "trimtab-system");
        Subject {
            id,
            labels: [pod_labels, workload.map_or(&NO_LABELS, |workload| &workload.labels)],
            ignored: workload.is_some_and(|workload| workload.ignored),
            protected: operated || is_trimtab || in_system,
        }
    }

    /// One for each workload, whether or not it has a pod.
    pub fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        let running: BTreeMap<_, _> = self.pods().map(|pod| (&pod.workload, self.subject(pod))).collect();
        let idle = self.workloads.values().filter(|workload| !running.contains_key(&workload.id));
        let idle: Vec<_> = idle.map(|workload| self.subject_of(&workload.id, &workload.pod_labels)).collect();
        running.into_values().chain(idle)
    }

    pub fn limits_in(&self, namespace: &str) -> Limits {
        let own = self.limits.get(namespace).into_iter().flat_map(BTreeMap::values);
        own.fold(Limits::default(), |all, limits| all.and(limits))
    }

    /// What else sets a workload's replicas, in words.
    pub fn scaler_of(&self, workload: &Workload) -> Option<String> {
        let autoscaler = self.autoscalers.values().find(|scaler| scaler.target == workload.id);
        // KEDA works through an autoscaler too, except at zero replicas and while paused.
        let keda = workload.scaled_by.as_ref().filter(|manager| manager.starts_with("keda")).map(|_| "KEDA".into());
        autoscaler.map(|scaler| format!("the autoscaler {}", scaler.name)).or(keda)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().flat_map(BTreeMap::values)
    }

    pub fn pod_count(&self) -> usize {
        self.pods.values().map(BTreeMap::len).sum()
    }

    /// Whether a hold names this node.
    pub fn is_paused(&self, node: &str) -> bool {
        self.holds.values().any(|hold| hold.node.as_deref() == Some(node))
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.pods.get(node).into_iter().flat_map(BTreeMap::values)
    }

    /// What the requests of its pods leave.
    pub fn free_on(&self, node: &Node) -> PerResource<u64> {
        PerResource::from_fn(|it| {
            self.pods_on(&node.name).fold(node.allocatable.get(it), |left, pod| left.saturating_sub(pod.requests()[it]))
        })
    }

    pub fn pod_on(&self, node: &str, uid: &str) -> Option<&Pod> {
        self.pods.get(node)?.get(uid)
    }

    pub fn pod_uids(&self) -> BTreeSet<&str> {
        self.pods().map(|pod| pod.uid.as_str()).collect()
    }

    /// The name of the autoscaler or graph that scales a workload on this resource.
    pub fn autoscaler_of(&self, workload: &WorkloadId, resource: Resource) -> Option<&str> {
        self.autoscalers
            .values()
            .find(|scaler| scaler.on[resource] && scaler.target == *workload)
            .map(|scaler| &*scaler.name)
            .or_else(|| self.graph_of(workload).filter(|_| resource == Resource::Cpu).map(|graph| &*graph.head.name))
    }
}
