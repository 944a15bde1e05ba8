//! From Kubernetes objects to the engine's view of them.

mod autoscaler;
mod graph;
mod hints;
mod hours;
mod job;
mod keda;
pub mod limits;
pub mod note;
pub mod placement;
mod pod;
mod policy;
mod power;
pub mod quantity;
mod workload;

pub use autoscaler::{RETARGETED, Retargeted, autoscaler, targets};
pub use graph::service_graph;
pub use job::{STARTED, job};
pub use keda::scaled_object;
pub use pod::{
    ADMITTED, Added, ORIGINALS, REPLACES, Replaces, SAFEGUARDS, STEERED, TEMPLATE_HASH, new_pod, originals_annotation,
    pod, workload_of,
};
pub use policy::{node_policy, pause, workload_policy};
pub use power::{DRAINS, POWER, power_plan};
pub use workload::{SCALED, cron_job, daemon_set, deployment, rollout, stateful_set, workload};

use crate::crd::Mode;
use k8s_openapi::{
    api::core::v1::{Node, Service},
    apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta},
};
use trimtab_common::units::Time;
use trimtab_engine::{
    cluster::{self, Taint},
    event::Object,
    policy::Head,
};

fn time(time: &meta::Time) -> Time {
    Time(time.0.as_second())
}

/// The part of a head that policies and graphs share.
fn head(meta: ObjectMeta, mode: Mode, fault: Option<String>) -> Option<Head> {
    Some(Head {
        uid: meta.uid?,
        namespace: meta.namespace,
        name: meta.name?,
        generation: meta.generation.unwrap_or(0),
        created: meta.creation_timestamp.as_ref().map(time).unwrap_or_default(),
        enforce: mode == Mode::Enforce,
        fault,
        ..Head::default()
    })
}

/// Any value but "false" counts, since a user who writes the annotation at all wants Trimtab to keep off.
fn is_ignored(meta: &ObjectMeta) -> bool {
    let value = meta.annotations.as_ref().and_then(|annotations| annotations.get("trimtab.dev/ignore"));
    value.is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

fn controller(meta: &ObjectMeta) -> Option<&meta::OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// The last field manager other than Trimtab of the fields that `owns` looks for.
fn other_writer(meta: &ObjectMeta, owns: impl Fn(&serde_json::Value) -> bool) -> Option<String> {
    let others = meta.managed_fields.iter().flatten().filter(|entry| entry.manager.as_deref() != Some(crate::MANAGER));
    let owners = others.filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| owns(&fields.0)));
    owners.max_by_key(|entry| entry.time.as_ref().map(time))?.manager.clone()
}

pub fn node(node: Node) -> Option<Object> {
    let (offer, power) = (hints::offer(&node.metadata), note::read(&node.metadata, POWER));
    let drains = note::read(&node.metadata, DRAINS).unwrap_or_default();
    let (name, spec, status) = (node.metadata.name?, node.spec.unwrap_or_default(), node.status.unwrap_or_default());
    let ready =
        status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready" && condition.status == "True");
    let (cordoned, allocatable) = (spec.unschedulable == Some(true), status.allocatable.or(status.capacity.clone()));
    let (soft, taints): (Vec<_>, Vec<_>) =
        spec.taints.into_iter().flatten().partition(|taint| taint.effect == "PreferNoSchedule");
    let mut labels = node.metadata.labels.unwrap_or_default();
    labels.insert(placement::NAME.into(), name.clone());
    Some(Object::Node(cluster::Node {
        name,
        labels,
        closed: ready.is_none() || cordoned,
        cordoned,
        ready: ready.is_some(),
        ready_since: ready.and_then(|it| it.last_transition_time.as_ref()).map(time),
        power,
        drains,
        version: node.metadata.resource_version.unwrap_or_default(),
        max_pods: allocatable.as_ref().and_then(|all| all.get("pods")?.0.parse().ok()),
        addresses: status.addresses.into_iter().flatten().map(|it| it.address).collect(),
        offer,
        reluctant: !soft.is_empty(),
        taints: taints
            .into_iter()
            .map(|it| Taint { key: Some(it.key), value: Some(it.value.unwrap_or_default()), effect: Some(it.effect) })
            .collect(),
        capacity: quantity::amounts(&status.capacity),
        allocatable: quantity::amounts(&allocatable),
        system: Default::default(),
    }))
}

/// A headless one has no address, and callers reach its pods directly. One with no selector leads out of the cluster.
pub fn service(Service { metadata, spec, .. }: Service) -> Option<Object> {
    let spec = spec?;
    let addresses = spec.cluster_ips?.iter().flat_map(|address| address.parse()).collect();
    let selector = spec.selector.filter(|selector| !selector.is_empty())?;
    Some(Object::Service(cluster::Service { namespace: metadata.namespace?, addresses, selector }))
}
