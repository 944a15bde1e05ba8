//! Deployments: keeps each at its replicas, and places new pods.

use crate::{Pod, World};
use trimtab_engine::{
    Admitted,
    cluster::{self, Workload},
    effect::{Failure, Replace},
    resources::{RESOURCES, Sizes},
};

pub struct Deployment {
    pub object: Workload,
    /// An eviction may not leave fewer pods ready.
    pub min_available: usize,
    /// It cannot create pods for now.
    pub is_stalled: bool,
    pub(crate) template: Pod,
}

/// What the webhook does to a new pod.
pub type Webhook<'a> = &'a dyn Fn(&cluster::Pod) -> Option<Admitted>;

fn resize(pod: &mut cluster::Pod, sizes: &Sizes) {
    for container in &mut pod.containers {
        container.spec = sizes.get(&container.name).map_or(container.spec, |size| size.over(&container.spec));
    }
}

impl World {
    /// Any pod of a workload that is not known yet serves as its template.
    pub(crate) fn adopt_workloads(&mut self) {
        for pod in self.nodes.values().flat_map(|node| &node.pods) {
            let id = &pod.object.workload;
            if !self.workloads.contains_key(id) {
                let count = self.pods().filter(|other| other.object.workload == *id).count() as u32;
                let object = Workload {
                    id: id.clone(),
                    replicas: (id.kind == "Deployment").then_some(count),
                    ..Workload::default()
                };
                self.workloads.insert(
                    id.clone(),
                    Deployment { object, min_available: 0, is_stalled: false, template: pod.twin(pod.object.clone()) },
                );
            }
        }
    }

    pub fn control(&mut self, webhook: Webhook<'_>) {
        for id in self.workloads.keys().cloned().collect::<Vec<_>>() {
            let Some(wanted) = self.workloads[&id].object.replicas else { continue };
            let counted = self.pods().map(|pod| &pod.object).filter(|pod| pod.workload == id && pod.replaces.is_none());
            let counted: Vec<_> = counted.map(|pod| ((!pod.ready, pod.created), pod.uid.clone())).collect();
            if counted.len() >= wanted as usize {
                self.pending.remove(&id);
            }
            match counted.iter().max() {
                Some((_, uid)) if counted.len() > wanted as usize => self.delete(uid),
                _ if counted.len() < wanted as usize && !self.workloads[&id].is_stalled => {
                    self.create(self.workloads[&id].template.object.clone(), None, webhook)
                }
                _ => {}
            }
        }
    }

    /// A replacement that fits nowhere is not created. Another pod is Pending until a later try succeeds.
    fn create(&mut self, mut new: cluster::Pod, node: Option<&str>, webhook: Webhook<'_>) {
        self.created += 1;
        (new.name, new.node, new.created) =
            (format!("{}-{}", new.workload.name, self.created), String::new(), self.now);
        new.uid = new.name.clone();
        if let Some(Admitted { sizes, originals, added }) = node.is_none().then(|| webhook(&new)).flatten() {
            resize(&mut new, &sizes);
            (new.originals, new.admitted) = (originals, Some(added));
        }
        let left = |node: &crate::Node| {
            let each = RESOURCES.map(|resource| {
                let pods = node.pods.iter().map(|pod| &pod.object).chain([&new]);
                node.object
                    .allocatable
                    .get(resource)
                    .checked_sub(pods.map(|pod| pod.reserves(resource, |c| c.spec.request(resource))).sum())
            });
            each[0].and(each[1])
        };
        let open = self
            .nodes
            .values()
            .filter(|it| node.is_none_or(|name| name == it.object.name) && new.placement.admits(&it.object));
        let Some((_, name)) = open.filter_map(|node| Some((left(node)?, node.object.name.clone()))).max() else {
            if new.replaces.is_none() {
                self.pending.entry(new.workload.clone()).or_insert(cluster::Pod {
                    unschedulable: true,
                    ready: false,
                    ..new
                });
            }
            return;
        };
        self.pending.remove(&new.workload);
        let pod = self.workloads[&new.workload].template.twin(cluster::Pod { node: name.clone(), ..new });
        self.nodes.entry(name).and_modify(|node| node.pods.push(pod));
    }

    pub fn delete(&mut self, uid: &str) {
        self.nodes.values_mut().for_each(|node| node.pods.retain(|pod| pod.object.uid != uid));
    }

    pub(crate) fn replace(&mut self, change: Replace, webhook: Webhook<'_>) -> Result<(), Failure> {
        let id = self.pod(&change.pod.name).ok_or(Failure::Outdated)?.object.workload.clone();
        let mut new = cluster::Pod { replaces: Some(change.pod.uid), ..self.workloads[&id].template.object.clone() };
        if change.node.is_some() {
            resize(&mut new, &change.sizes);
            new.originals = change.originals;
        }
        self.create(new, change.node.as_deref(), webhook);
        Ok(())
    }

    pub(crate) fn evict(&mut self, name: &str) -> Result<(), Failure> {
        let evicted = self.pod(name).ok_or(Failure::Outdated)?.object.clone();
        let staying = self
            .pods()
            .map(|pod| &pod.object)
            .filter(|pod| pod.workload == evicted.workload && pod.uid != evicted.uid && pod.ready);
        if staying.count() < self.workloads[&evicted.workload].min_available {
            return Err(Failure::Refused("it would violate the pod's disruption budget".into()));
        }
        self.delete(&evicted.uid);
        Ok(())
    }
}
