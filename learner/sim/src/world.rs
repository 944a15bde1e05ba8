//! The control plane: it takes the learner's operations, and tells it what changed.

use crate::{Deployment, Node, Pod, Tally, hooks::Hooks};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{units::Time, wire::Message};
use trimtab_engine::{
    cluster::{self, Workload, WorkloadId},
    effect::{Failure, Operation, PodRef, Resize},
    event::{Event, Object},
    resources::{Field, PerResource, RESOURCES, Sizes},
};

/// From a changed spec to the cgroup.
const KUBELET_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct PodEvent {
    pub pod: String,
    pub reason: &'static str,
    pub note: String,
}

#[derive(Default)]
pub struct World {
    pub now: Time,
    pub nodes: BTreeMap<String, Node>,
    pub tally: Tally,
    pub events: Vec<PodEvent>,
    /// The UIDs of the Pending pods that the scheduler was asked to look at again.
    pub retried: Vec<String>,
    pub workloads: BTreeMap<WorkloadId, Deployment>,
    pub(crate) created: u64,
    /// Those that fit nowhere at the last try, one for each workload.
    pub pending: BTreeMap<WorkloadId, cluster::Pod>,
    watched_nodes: BTreeMap<String, cluster::Node>,
    /// Each pod as the watch last showed it, by UID, and each workload.
    watched: BTreeMap<String, cluster::Pod>,
    watched_workloads: BTreeMap<WorkloadId, Workload>,
}

fn next(version: &str) -> String {
    (version.parse().unwrap_or(0u64) + 1).to_string()
}

impl World {
    pub fn new(now: Time, nodes: impl IntoIterator<Item = Node>) -> Self {
        let nodes = nodes.into_iter().map(|node| (node.object.name.clone(), node)).collect();
        Self { now, nodes, ..Self::default() }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.nodes.values().flat_map(|node| &node.pods)
    }

    pub fn pod(&mut self, name: &str) -> Option<&mut Pod> {
        self.nodes.values_mut().flat_map(|node| &mut node.pods).find(|pod| pod.object.name == name)
    }

    /// The requests of all pods, in each resource's own unit.
    pub fn reserved(&self) -> PerResource<u64> {
        PerResource::from_fn(|resource| {
            self.pods().map(|pod| pod.object.reserves(resource, |c| c.in_force().request(resource))).sum()
        })
    }

    /// Returns what the agents published, by node.
    pub fn step(&mut self, span: Duration) -> Vec<(String, Message)> {
        self.now = self.now + span;
        let mut published = Vec::new();
        for pod in self.nodes.values_mut().flat_map(|node| &mut node.pods) {
            pod.replicas = self.workloads.get(&pod.object.workload).and_then(|it| it.object.replicas).unwrap_or(1);
        }
        for (name, node) in &mut self.nodes {
            node.step(self.now, span, &mut self.tally);
            published.extend(node.outbox.drain(..).map(|message| (name.clone(), message)));
        }
        published
    }

    /// What a new watch starts with.
    pub fn list(&mut self) -> Vec<Event> {
        self.watched.clear();
        self.watched_workloads.clear();
        self.watched_nodes.clear();
        self.watch()
    }

    /// What has changed since the last call.
    pub fn watch(&mut self) -> Vec<Event> {
        self.adopt_workloads();
        let mut events = Vec::new();
        for node in self.nodes.values_mut().map(|node| &mut node.object) {
            if self.watched_nodes.get(&node.name) != Some(node) {
                node.version = next(&node.version);
                self.watched_nodes.insert(node.name.clone(), node.clone());
                events.push(Event::Put(Object::Node(node.clone())));
            }
        }
        for workload in self.workloads.values_mut().map(|it| &mut it.object) {
            if self.watched_workloads.get(&workload.id) != Some(workload) {
                workload.version = next(&workload.version);
                self.watched_workloads.insert(workload.id.clone(), workload.clone());
                events.push(Event::Put(Object::Workload(workload.clone().into())));
            }
        }
        let exists = |pod: &cluster::Pod| match self.nodes.get(&pod.node) {
            Some(node) => node.pods.iter().any(|other| other.object.uid == pod.uid),
            None => self.pending.get(&pod.workload).is_some_and(|it| it.uid == pod.uid),
        };
        events.extend(
            self.watched.extract_if(.., |_, pod| !exists(pod)).map(|(_, pod)| Event::Removed(Object::Pod(pod.into()))),
        );
        for pod in self
            .nodes
            .values_mut()
            .flat_map(|node| &mut node.pods)
            .map(|pod| &mut pod.object)
            .chain(self.pending.values_mut())
        {
            let before = self.watched.get(&pod.uid);
            if before != Some(pod) {
                pod.version = next(&pod.version);
                self.watched.insert(pod.uid.clone(), pod.clone());
                events.push(Event::Put(Object::Pod(Box::new(pod.clone()))));
            }
        }
        events
    }

    /// Returns the answer, for an operation that has one.
    pub fn operate(&mut self, operation: Operation, hooks: &mut dyn Hooks) -> Option<Event> {
        let entry = operation.entry();
        let result = self.carry_out(operation, hooks);
        entry.map(|entry| Event::Answered { entry, result })
    }

    fn carry_out(&mut self, operation: Operation, hooks: &mut dyn Hooks) -> Result<(), Failure> {
        match operation {
            Operation::Resize(resize) => self.admit(resize)?,
            Operation::Annotate { pod, originals, safeguards } => {
                let pod = &mut self.unchanged(&pod).ok_or(Failure::Outdated)?.object;
                (pod.originals, pod.safeguards) = (originals, *safeguards);
            }
            Operation::Event { pod, reason, note, .. } => self.events.push(PodEvent { pod: pod.name, reason, note }),
            Operation::Scale { workload, version, replicas, note, .. } => {
                let found =
                    self.workloads.get_mut(&workload).map(|it| &mut it.object).filter(|it| it.version == version);
                let found = found.ok_or(Failure::Outdated)?;
                self.tally.scalings += u64::from(found.replicas != Some(replicas));
                (found.replicas, found.scaled) = (Some(replicas), note);
            }
            Operation::Replace(change) => self.replace(change, hooks)?,
            Operation::Evict { pod, replacement, .. } => {
                self.evict(&pod.name)?;
                replacement.map_or(Ok(()), |replacement| self.carry_out(Operation::Adopt(replacement), hooks))?;
            }
            Operation::Adopt(replacement) => {
                self.pod(&replacement.name).ok_or(Failure::Outdated)?.object.replaces = None
            }
            Operation::Discard(replacement) => self.delete(&replacement.uid),
            Operation::PolicyStatus(_)
            | Operation::GraphStatus(_)
            | Operation::PowerStatus(_)
            | Operation::Webhook(_)
            | Operation::Confirm(_) => {}
            Operation::Retarget { .. } | Operation::StartJob { .. } => {
                return Err(Failure::Refused("there are no autoscalers and Jobs here".into()));
            }
            Operation::Mark(mark) => self.mark(mark)?,
            Operation::Retry(pod) => self.retried.push(pod.uid),
        }
        Ok(())
    }

    fn unchanged(&mut self, pod: &PodRef) -> Option<&mut Pod> {
        let watched = self.watched.get(&pod.uid).filter(|watched| watched.version == pod.version)?.clone();
        self.pod(&pod.name).filter(|found| found.object == watched)
    }

    fn admit(&mut self, resize: Resize) -> Result<(), Failure> {
        let pod = &mut self.unchanged(&resize.pod).ok_or(Failure::Outdated)?.object;
        (pod.originals, pod.safeguards) = (resize.originals, *resize.safeguards);
        self.resize(&resize.pod.name, &resize.containers.into_iter().chain(resize.sidecars).collect())
    }

    /// Changes a pod's spec, as anyone with access to the API may.
    pub fn resize(&mut self, pod: &str, sizes: &Sizes) -> Result<(), Failure> {
        let lands_at = self.now + KUBELET_DELAY;
        let pod = self.pod(pod).ok_or(Failure::Outdated)?;
        let mut new = pod.object.clone();
        for container in &mut new.containers {
            container.spec = sizes.get(&container.name).map_or(container.spec, |size| size.over(&container.spec));
        }
        let over_limit = |container: &cluster::Container| {
            let limit = |resource| container.spec.get(Field::Limit(resource)).unwrap_or(u64::MAX);
            RESOURCES.into_iter().any(|resource| container.spec.request(resource) > limit(resource))
        };
        if new.is_guaranteed() != pod.object.is_guaranteed() || new.containers.iter().any(over_limit) {
            return Err(Failure::Refused("the QoS class would change, or a request would pass its limit".into()));
        }
        (pod.object, pod.resize_at) = (new, Some(lands_at));
        self.tally.resizes += 1;
        Ok(())
    }
}
