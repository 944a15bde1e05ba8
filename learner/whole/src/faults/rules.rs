//! The safety rules of docs/architecture.md, by their numbers, as an onlooker who sees everything can check them.

use super::{
    cluster::{MOST_CORES, MOST_HELD, MOST_REPLICAS, Setting, WARM_UP},
    weather::LATEST,
};
use crate::parts::START;
use std::collections::{BTreeMap, VecDeque};
use trimtab_agent_core::Limit;
use trimtab_common::units::{Bytes, Millicores, Resource, Time};
use trimtab_engine::{
    cluster::{Pod, WorkloadId},
    effect::{Effect, Operation, PodRef, Resize},
    policy::Allow,
    resources::{Field, Resources},
};
use trimtab_sim::{Power, Rig, World};

macro_rules! check {
    ($holds:expr, $($broken:tt)*) => {
        if !$holds {
            return Err(format!($($broken)*));
        }
    };
}

#[derive(Default)]
pub struct Rules {
    /// By pod, what it has held since the oldest reading that may still be on its way.
    held: BTreeMap<String, VecDeque<(Time, Bytes)>>,
}

fn declared(world: &World, id: &WorkloadId) -> Resources {
    world.workloads[id].template.object.containers[0].spec
}

/// What the policies that reach a workload allow between them.
fn allowed(setting: &Setting, id: &WorkloadId) -> Option<Allow> {
    let own = setting.shop.filter(|_| id.namespace == "shop");
    let either = |a: Allow, b: Allow| Allow {
        resize: true,
        moves: a.moves || b.moves,
        scale: a.scale || b.scale,
        restart: a.restart || b.restart,
    };
    own.into_iter().chain(setting.nodes).reduce(either).filter(|_| !is_exempt(id))
}

fn is_exempt(id: &WorkloadId) -> bool {
    id.namespace == "kube-system" || id.name == "ignored"
}

impl Rules {
    /// Of what the learner is about to do.
    pub fn before(&self, effect: &Effect, rig: &Rig, setting: &Setting) -> Result<(), String> {
        let Effect::Cluster(operation) = effect else { return Ok(()) };
        let find = |wanted: &PodRef| rig.world.pods().map(|pod| &pod.object).find(|pod| pod.uid == wanted.uid);
        let is_change = matches!(operation, Operation::Resize(_) | Operation::Replace(_) | Operation::Evict { .. })
            || matches!(operation, Operation::Scale { workload, version, replicas, .. }
                if rig.world.workloads.get(workload).is_some_and(|it| it.object.version == *version && it.object.replicas != Some(*replicas)));
        let is_stored = operation.entry().map_or(!is_change, |id| rig.is_journalled(id));
        check!(is_stored, "rule 6: not in the journal: {operation:?}");
        match operation {
            Operation::Resize(resize) => {
                let current = find(&resize.pod).filter(|pod| pod.version == resize.pod.version);
                current.map_or(Ok(()), |pod| self.resize(pod, resize, rig, setting))
            }
            Operation::Replace(change) => find(&change.pod).map_or(Ok(()), |pod| {
                let allow = allowed(setting, &pod.workload).unwrap_or_default();
                let may = match change.node {
                    Some(_) => allow.moves || (setting.has_power_plan && !is_exempt(&pod.workload)),
                    None => allow.restart,
                };
                check!(may && pod.placement.pinned.is_none(), "rule 3: {} may not be replaced", pod.name);
                Ok(())
            }),
            Operation::Scale { workload, replicas, .. } => {
                let in_graph = setting.has_graph && workload.namespace == "mesh";
                let may = in_graph || allowed(setting, workload).is_some_and(|it| it.scale);
                check!(may, "rules 7 and 8: {workload} may not be scaled");
                check!(*replicas > 0 && (!in_graph || *replicas <= MOST_REPLICAS), "rule 5: {replicas} of {workload}");
                Ok(())
            }
            Operation::Mark(mark) => {
                check!(setting.has_power_plan && mark.node != "a", "rule 2: {} may not be cordoned", mark.node);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn resize(&self, pod: &Pod, resize: &Resize, rig: &Rig, setting: &Setting) -> Result<(), String> {
        let (name, old, declared) = (&pod.name, pod.containers[0].spec, declared(&rig.world, &pod.workload));
        let new = resize.containers.get("app").map_or(old, |change| change.over(&old));
        let held = self.held.get(&pod.uid).and_then(|lately| lately.iter().map(|(_, held)| *held).min());
        check!(
            new.memory_limit.is_none() || new.memory_limit >= held,
            "rule 1: {name} holds {held:?}, and gets {new:?}"
        );
        check!(allowed(setting, &pod.workload).is_some(), "rules 2 and 8: {name} is not managed");
        let is_added = Field::ALL.into_iter().any(|field| old.get(field).is_none() && new.get(field).is_some());
        check!(!is_added, "rule 3: {name} gets a new field: {new:?}");
        let keeps_limits = new.cpu_limit == old.cpu_limit && new.memory_limit >= declared.memory_limit;
        check!(keeps_limits || setting.may_set_limits, "rule 3: a limit of {name} is cut: {new:?}");
        let is_early = rig.now().max(rig.world.now).since(START) < WARM_UP / 2;
        check!(!is_early && new.fields().all(|(_, amount)| amount > 0), "rule 4: {name} gets {new:?} on no data");
        let most = [(Resource::Cpu, Millicores::from_cores(MOST_CORES).0), (Resource::Memory, MOST_HELD.0)];
        let is_bounded =
            most.iter().all(|(resource, most)| new.request(*resource) <= (3 * most).max(old.request(*resource)));
        check!(is_bounded, "rule 5: {name} gets {new:?}");
        Ok(())
    }

    pub fn after_step(&mut self, world: &mut World, setting: &Setting) -> Result<(), String> {
        let now = world.now;
        for pod in world.pods() {
            let (object, lately) = (&pod.object, self.held.entry(pod.object.uid.clone()).or_default());
            lately.push_back((now, pod.held()));
            lately.retain(|(at, _)| now.since(*at) <= 2 * LATEST);
            let (noted, declared) = (object.declared(&object.containers[0]), declared(world, &object.workload));
            check!(declared.over(&noted) == noted, "rule 6: {} has lost its old sizes: {noted:?}", object.name);
        }
        for node in world.nodes.values_mut() {
            let name = &node.object.name;
            check!(node.power == Power::On || node.pods.is_empty(), "power: {name} is off with pods on it");
            check!(node.power != Power::Off || node.object.power.is_some(), "power: {name} is off, and forgotten");
            for pod in node.pods.iter_mut().filter(|pod| allowed(setting, &pod.object.workload).is_none()) {
                check!(is_untouched(pod), "rule 2: an agent has written to {}", pod.object.name);
            }
        }
        check!(world.tally.unclean_cuts == 0, "power: a running node was cut");
        Ok(())
    }
}

/// Its cgroup is as the kubelet made it.
fn is_untouched(pod: &mut trimtab_sim::Pod) -> bool {
    let spec = pod.object.containers[0].in_force();
    pod.cgroup(0).is_none_or(|it| {
        let cores = it.bandwidth.cores().map(Millicores::from_cores);
        it.high == Limit::Max && it.max.finite() == spec.memory_limit && cores == spec.cpu_limit
    })
}

/// Rule 6, once no policy is left. A memory limit that is still needed stays, as does a request that has no room to grow.
pub fn undone(world: &World) -> Result<(), String> {
    for pod in world.pods() {
        let (object, declared) = (&pod.object, declared(world, &pod.object.workload));
        let spec = object.containers[0].spec;
        let is_needed =
            spec.memory_limit > declared.memory_limit && Some(pod.held().times(1.4)) > declared.memory_limit;
        let node = &world.nodes[&object.node];
        let lacks_room = |resource: Resource| {
            let taken: u64 = node.pods.iter().map(|pod| pod.object.requests()[resource]).sum();
            taken - spec.request(resource) + declared.request(resource) > node.object.allocatable.get(resource)
        };
        // A resize cannot change the class, so the limits of a Guaranteed pod stay with its requests.
        let is_guaranteed = declared.is_guaranteed() && spec.is_guaranteed();
        let kept = Resources::from_fn(|field| {
            spec.get(field).filter(|_| match field {
                Field::Request(resource) => lacks_room(resource),
                Field::Limit(resource) if is_guaranteed && lacks_room(resource) => true,
                Field::Limit(resource) => resource == Resource::Memory && is_needed,
            })
        });
        check!(kept.over(&declared).over(&spec) == spec, "rule 6: {} is left at {spec:?}", object.name);
        check!(object.replaces.is_none(), "rule 6: the replacement {} is left over", object.name);
    }
    for workload in world.workloads.values().map(|it| &it.object) {
        let declared = if ["roomy", "front"].contains(&workload.id.name.as_str()) { 2 } else { 1 };
        check!(
            workload.replicas == Some(declared),
            "rule 6: {} is left at {:?} replicas",
            workload.id,
            workload.replicas
        );
    }
    let is_left = |node: &&trimtab_sim::Node| node.power != Power::On || node.object.cordoned;
    world
        .nodes
        .values()
        .find(is_left)
        .map_or(Ok(()), |node| Err(format!("rule 6: {} is left off or cordoned", node.object.name)))
}
