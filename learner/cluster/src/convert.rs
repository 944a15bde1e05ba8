//! From Kubernetes objects to the engine's view of them.

mod pod;
mod policy;
pub mod quantity;

pub use pod::{ORIGINALS, originals_annotation, pod, workload_of};
pub use policy::{hold, node_policy, workload_policy};

use k8s_openapi::{
    api::{autoscaling::v2::HorizontalPodAutoscaler, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::{self as meta, ObjectMeta},
};
use trimtab_common::units::Time;
use trimtab_engine::{
    cluster::{self, Autoscaler, Object, Workload, WorkloadId},
    resources::PerResource,
};

fn time(time: &meta::Time) -> Time {
    Time(time.0.as_second())
}

/// Any value but "false" counts, since a user who writes the annotation at all wants Trimtab to keep off.
fn is_ignored(meta: &ObjectMeta) -> bool {
    let value = meta.annotations.as_ref().and_then(|annotations| annotations.get("trimtab.dev/ignore"));
    value.is_some_and(|value| !value.eq_ignore_ascii_case("false"))
}

fn controller(meta: &ObjectMeta) -> Option<&meta::OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

pub fn node(node: Node) -> Option<Object> {
    let status = node.status.unwrap_or_default();
    Some(Object::Node(cluster::Node {
        name: node.metadata.name?,
        labels: node.metadata.labels.unwrap_or_default(),
        capacity: quantity::amounts(&status.capacity),
        allocatable: quantity::amounts(&status.allocatable.or(status.capacity)),
    }))
}

pub fn workload(kind: &str, meta: ObjectMeta) -> Option<Object> {
    Some(Object::Workload(Workload {
        ignored: is_ignored(&meta),
        operated: controller(&meta).is_some(),
        id: WorkloadId { namespace: meta.namespace?, kind: kind.to_owned(), name: meta.name? },
        labels: meta.labels.unwrap_or_default(),
    }))
}

pub fn autoscaler(scaler: HorizontalPodAutoscaler) -> Option<Object> {
    let spec = scaler.spec?;
    let scaled_on = |name: String| {
        spec.metrics.iter().flatten().any(|metric| {
            metric.resource.as_ref().is_some_and(|source| source.name == name)
                || metric.container_resource.as_ref().is_some_and(|source| source.name == name)
        })
    };
    let on = PerResource::from_fn(|resource| scaled_on(resource.to_string()));
    let target = spec.scale_target_ref;
    let target = WorkloadId { namespace: scaler.metadata.namespace?, kind: target.kind, name: target.name };
    Some(Object::Autoscaler(Autoscaler { name: scaler.metadata.name?, target, on }))
}
