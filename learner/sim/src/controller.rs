//! Deployments: keeps each at its replicas, and places new pods.

use crate::{Pod, World, hooks::Hooks};
use std::collections::BTreeMap;
use trimtab_engine::{
    Admitted,
    cluster::{self, Workload, WorkloadId},
    effect::{Failure, Replace},
    resources::Sizes,
};

pub struct Deployment {
    pub object: Workload,
    /// An eviction may not leave fewer pods ready.
    pub min_available: usize,
    /// It cannot create pods for now.
    pub is_stalled: bool,
    pub template: Pod,
}

fn resize(pod: &mut cluster::Pod, sizes: &Sizes) {
    for container in &mut pod.containers {
        container.spec = sizes.get(&container.name).map_or(container.spec, |size| size.over(&container.spec));
    }
}

impl World {
    /// Its pods are created by [`Self::control`], unless it is of a kind with no `replicas`.
    pub fn deploy(&mut self, pod: &Pod, replicas: u32) {
        let id = pod.object.workload.clone();
        let object = Workload { replicas: (id.kind == "Deployment").then_some(replicas), id, ..Workload::default() };
        let template = pod.replica(pod.object.clone());
        self.workloads.insert(object.id.clone(), Deployment { object, min_available: 0, is_stalled: false, template });
    }

    /// Any pod of a workload that is not known yet serves as its template.
    pub(crate) fn adopt_workloads(&mut self) {
        let unknown = |world: &Self| {
            let pod = world.pods().find(|pod| !world.workloads.contains_key(&pod.object.workload))?;
            let count = world.pods().filter(|other| other.object.workload == pod.object.workload).count();
            Some((Pod::replica(pod, pod.object.clone()), count as u32))
        };
        while let Some((pod, count)) = unknown(self) {
            self.deploy(&pod, count);
        }
    }

    /// Gives a workload a new image. Its old pods go once as many new ones are ready.
    pub fn roll_out(&mut self, id: &WorkloadId, tag: &str) {
        let containers = self.workloads.get_mut(id).into_iter().flat_map(|it| &mut it.template.object.containers);
        containers.for_each(|it| (it.image, it.tag) = (tag.into(), tag.into()));
    }

    /// Creates the pods that each workload lacks, or deletes one.
    pub fn control(&mut self, hooks: &mut dyn Hooks) {
        let mut by_workload = BTreeMap::<_, Vec<_>>::new();
        for pod in self.nodes.values().flat_map(|node| &node.pods).filter(|pod| pod.object.replaces.is_none()) {
            by_workload.entry(&pod.object.workload).or_default().push(&pod.object);
        }
        let (mut surplus, mut lacking) = (Vec::new(), Vec::new());
        for (id, Deployment { object, is_stalled, template, .. }) in &self.workloads {
            let Some(wanted) = object.replicas.map(|count| count as usize) else { continue };
            let pods = by_workload.get(id).map_or(&[][..], Vec::as_slice).iter();
            let is_new = |pod: &&&cluster::Pod| pod.containers[0].tag == template.object.containers[0].tag;
            let (count, old) = (pods.clone().filter(is_new).count(), pods.clone().find(|pod| !is_new(pod)));
            if count >= wanted {
                self.pending.remove(id);
            }
            if count > wanted {
                let newest = pods.filter(is_new).max_by_key(|pod| (!pod.ready, pod.created, &pod.uid));
                surplus.extend(newest.map(|pod| pod.uid.clone()));
            } else if old.is_some() && pods.filter(|pod| pod.ready).count() > wanted {
                surplus.extend(old.map(|pod| pod.uid.clone()));
            } else if count < wanted && !is_stalled {
                lacking.extend(std::iter::repeat_n(template.object.clone(), wanted - count));
            }
        }
        surplus.iter().for_each(|uid| self.delete(uid));
        lacking.into_iter().for_each(|pod| self.create(pod, None, hooks));
    }

    /// A replacement that fits nowhere is not created. Another pod is Pending until a later try succeeds.
    fn create(&mut self, mut new: cluster::Pod, node: Option<&str>, hooks: &mut dyn Hooks) {
        self.created += 1;
        (new.name, new.node, new.created) =
            (format!("{}-{}", new.workload.name, self.created), String::new(), self.now);
        (new.uid, new.was_moved) = (new.name.clone(), node.is_some());
        if let Some(Admitted { sizes, originals, added }) = node.is_none().then(|| hooks.admit(&new)).flatten() {
            resize(&mut new, &sizes);
            (new.originals, new.admitted) = (originals, Some(added));
        }
        let is_named = |it: &crate::Node| node.is_none_or(|name| name == it.object.name);
        let open =
            self.nodes.values().filter(|it| is_named(it) && new.placement.admits(&it.object) && it.has_room(&new));
        let Some(name) = hooks.choose(&new, &open.collect::<Vec<_>>()).map(|it| it.object.name.clone()) else {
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
        let pod = self.workloads[&new.workload].template.replica(cluster::Pod { node: name.clone(), ..new });
        self.nodes.entry(name).and_modify(|node| node.pods.push(pod));
    }

    pub fn delete(&mut self, uid: &str) {
        self.nodes.values_mut().for_each(|node| node.pods.retain(|pod| pod.object.uid != uid));
    }

    pub(crate) fn replace(&mut self, change: Replace, hooks: &mut dyn Hooks) -> Result<(), Failure> {
        let id = self.pod(&change.pod.name).ok_or(Failure::Outdated)?.object.workload.clone();
        let mut new = cluster::Pod { replaces: Some(change.pod.uid), ..self.workloads[&id].template.object.clone() };
        if change.node.is_some() {
            resize(&mut new, &change.sizes);
            new.originals = change.originals;
        }
        self.create(new, change.node.as_deref(), hooks);
        Ok(())
    }

    pub fn evict(&mut self, name: &str) -> Result<(), Failure> {
        let evicted = self.pod(name).ok_or(Failure::Outdated)?.object.clone();
        let staying = self
            .pods()
            .map(|pod| &pod.object)
            .filter(|pod| pod.workload == evicted.workload && pod.uid != evicted.uid && pod.ready);
        if staying.count() < self.workloads[&evicted.workload].min_available {
            return Err(Failure::Refused("it would violate the pod's disruption budget".into()));
        }
        self.delete(&evicted.uid);
        self.tally.evictions += 1;
        Ok(())
    }
}
