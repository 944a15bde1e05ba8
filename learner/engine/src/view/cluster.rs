//! The cluster's objects, with their indexes. Watches keep it current.

use crate::{
    IndexMap,
    cluster::{Autoscaler, Job, Labels, Limits, Node, Pod, Service, Workload, WorkloadId},
    event::Object,
    policy::Subject,
    resources::PerResource,
};
use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

/// Storage and network plugins, and whatever else a node cannot do without.
const SYSTEM_PRIORITY: i32 = 1_000_000_000;
static NO_LABELS: Labels = Labels::new();

/// By UID.
type Pods = BTreeMap<String, Arc<Pod>>;

#[derive(Debug, Default)]
pub struct Cluster {
    pods: IndexMap<String, Arc<Pod>>,
    /// Those with no node are under the empty name.
    pods_by_node: BTreeMap<String, Pods>,
    pods_by_workload: IndexMap<WorkloadId, Pods>,
    replacements: Pods,
    pods_with_hints: Pods,
    nodes: BTreeMap<String, Node>,
    workloads: IndexMap<WorkloadId, Workload>,
    /// By target and name, and the target of each by namespace and name.
    autoscalers: IndexMap<WorkloadId, BTreeMap<String, Autoscaler>>,
    autoscaler_targets: BTreeMap<(String, String), WorkloadId>,
    services: BTreeMap<IpAddr, Service>,
    /// By UID.
    jobs: BTreeMap<String, Job>,
    /// By namespace, then name.
    limits: BTreeMap<String, BTreeMap<String, Limits>>,
}

fn each(pods: Option<&Pods>) -> impl Iterator<Item = &Pod> + Clone {
    pods.into_iter().flat_map(BTreeMap::values).map(Arc::as_ref)
}

impl Cluster {
    pub fn put(&mut self, object: Object) {
        match object {
            Object::Pod(pod) => drop(self.put_pod(pod.into())),
            Object::Node(node) => drop(self.nodes.insert(node.name.clone(), node)),
            Object::Workload(workload) => drop(self.workloads.insert(workload.id.clone(), *workload)),
            Object::Autoscaler(scaler) => {
                self.remove_autoscaler(&scaler);
                let target = scaler.target.clone();
                self.autoscaler_targets.insert((target.namespace.clone(), scaler.name.clone()), target.clone());
                self.autoscalers.entry(target).or_default().insert(scaler.name.clone(), scaler);
            }
            Object::Service(service) => {
                self.services.extend(service.addresses.iter().map(|address| (*address, service.clone())));
            }
            Object::Job(job) => drop(self.jobs.insert(job.uid.clone(), *job)),
            Object::Limits((namespace, name), limits) => {
                self.limits.entry(namespace).or_default().insert(name, limits);
            }
            _ => {}
        }
    }

    pub fn remove(&mut self, object: &Object) {
        match object {
            Object::Pod(pod) => drop(self.remove_pod(&pod.uid)),
            Object::Node(node) => drop(self.nodes.remove(&node.name)),
            Object::Workload(workload) => drop(self.workloads.swap_remove(&workload.id)),
            Object::Autoscaler(scaler) => self.remove_autoscaler(scaler),
            Object::Service(service) => service.addresses.iter().for_each(|address| _ = self.services.remove(address)),
            Object::Job(job) => drop(self.jobs.remove(&job.uid)),
            Object::Limits((namespace, name), _) => {
                self.limits.get_mut(namespace).and_then(|all| all.remove(name));
                self.limits.retain(|_, all| !all.is_empty());
            }
            _ => {}
        }
    }

    /// Returns the pod as it was.
    pub(super) fn put_pod(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let old = self.remove_pod(&pod.uid);
        self.pods_by_node.entry(pod.node.clone()).or_default().insert(pod.uid.clone(), pod.clone());
        self.pods_by_workload.entry(pod.workload.clone()).or_default().insert(pod.uid.clone(), pod.clone());
        if pod.replaces.is_some() {
            self.replacements.insert(pod.uid.clone(), pod.clone());
        }
        if pod.hints.user.is_some() || pod.hints.intent.hard.is_some() {
            self.pods_with_hints.insert(pod.uid.clone(), pod.clone());
        }
        self.pods.insert(pod.uid.clone(), pod);
        old
    }

    fn remove_pod(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let pod = self.pods.swap_remove(uid)?;
        let is_emptied = |pods: &mut Pods| pods.remove(uid).is_some() && pods.is_empty();
        if self.pods_by_node.get_mut(&pod.node).is_some_and(is_emptied) {
            self.pods_by_node.remove(&pod.node);
        }
        if self.pods_by_workload.get_mut(&pod.workload).is_some_and(is_emptied) {
            self.pods_by_workload.swap_remove(&pod.workload);
        }
        self.replacements.remove(uid);
        self.pods_with_hints.remove(uid);
        Some(pod)
    }

    fn remove_autoscaler(&mut self, scaler: &Autoscaler) {
        let key = (scaler.target.namespace.clone(), scaler.name.clone());
        let Some(target) = self.autoscaler_targets.remove(&key) else { return };
        if self.autoscalers.get_mut(&target).is_some_and(|all| all.remove(&scaler.name).is_some() && all.is_empty()) {
            self.autoscalers.swap_remove(&target);
        }
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name)
    }

    pub(super) fn node_mut(&mut self, name: &str) -> Option<&mut Node> {
        self.nodes.get_mut(name)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> + Clone {
        self.nodes.values()
    }

    pub fn workload(&self, id: &WorkloadId) -> Option<&Workload> {
        self.workloads.get(id)
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.values()
    }

    pub fn replicas_of(&self, id: &WorkloadId) -> Option<u32> {
        self.workload(id)?.replicas
    }

    /// Whether it has an object of its own, or a pod.
    pub fn has_workload(&self, id: &WorkloadId) -> bool {
        self.workloads.contains_key(id) || self.pods_by_workload.contains_key(id)
    }

    pub fn pod(&self, uid: &str) -> Option<&Pod> {
        self.pods.get(uid).map(Arc::as_ref)
    }

    pub fn pod_on(&self, node: &str, uid: &str) -> Option<&Pod> {
        self.pod(uid).filter(|pod| pod.node == node)
    }

    /// Those that have a node.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods_by_node.iter().filter(|(node, _)| !node.is_empty()).flat_map(|(_, pods)| each(Some(pods)))
    }

    pub fn pod_count(&self) -> usize {
        self.pods.len() - self.pods_by_node.get("").map_or(0, BTreeMap::len)
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> + Clone + use<'_> {
        each(self.pods_by_node.get(node))
    }

    pub fn unscheduled_pods(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.pods_on("")
    }

    /// With or without a node.
    pub fn pods_of(&self, id: &WorkloadId) -> impl Iterator<Item = &Pod> + Clone + use<'_> {
        each(self.pods_by_workload.get(id))
    }

    /// Where an Event about a workload goes.
    pub fn newest_pod_of(&self, id: &WorkloadId) -> Option<&Pod> {
        self.pods_of(id).max_by_key(|pod| (!pod.node.is_empty(), pod.created))
    }

    /// The pods that Trimtab has started to replace others, until their ReplicaSets have them.
    pub fn replacements(&self) -> impl Iterator<Item = &Pod> {
        each(Some(&self.replacements))
    }

    /// Those that name a user, or have a hard latency limit.
    pub fn pods_with_hints(&self) -> impl Iterator<Item = &Pod> {
        each(Some(&self.pods_with_hints))
    }

    pub fn autoscalers_of(&self, id: &WorkloadId) -> impl Iterator<Item = &Autoscaler> + use<'_> {
        self.autoscalers.get(id).into_iter().flat_map(BTreeMap::values)
    }

    pub fn autoscalers(&self) -> impl Iterator<Item = &Autoscaler> {
        self.autoscalers.values().flat_map(BTreeMap::values)
    }

    pub fn autoscaler(&self, target: &WorkloadId, name: &str) -> Option<&Autoscaler> {
        self.autoscalers.get(target)?.get(name)
    }

    pub fn service_at(&self, address: IpAddr) -> Option<&Service> {
        self.services.get(&address)
    }

    /// Only those that can wait.
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values()
    }

    pub fn job(&self, uid: &str) -> Option<&Job> {
        self.jobs.get(uid)
    }

    pub fn limits_in(&self, namespace: &str) -> Limits {
        let own = self.limits.get(namespace).into_iter().flat_map(BTreeMap::values);
        own.fold(Limits::default(), |all, limits| all.and(limits))
    }

    /// What the requests of its pods leave.
    pub fn free_on(&self, node: &Node) -> PerResource<u64> {
        PerResource::from(node.room()) - self.pods_on(&node.name).map(Pod::requests).sum()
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
        Subject {
            id,
            labels: [pod_labels, workload.map_or(&NO_LABELS, |workload| &workload.labels)],
            ignored: workload.is_some_and(|workload| workload.ignored),
            protected: operated || is_trimtab || id.is_in_system_namespace(),
        }
    }

    /// One for each workload, whether or not it has a pod. A pod that is ignored does not speak for the others.
    pub fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        let speakers = self.pods_by_workload.values().filter_map(|pods| each(Some(pods)).min_by_key(|pod| pod.ignored));
        let running: BTreeMap<_, _> = speakers.map(|pod| (&pod.workload, self.subject(pod))).collect();
        let idle = self.workloads().filter(|workload| !self.pods_by_workload.contains_key(&workload.id));
        running.into_values().chain(idle.map(|workload| self.subject_of(&workload.id, &workload.pod_labels)))
    }
}
