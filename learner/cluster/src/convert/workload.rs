//! Deployments, StatefulSets and DaemonSets, and the note in which they carry their original replicas.

use super::{controller, is_ignored, note, other_writer};
use k8s_openapi::{
    api::apps::v1::{DaemonSet, Deployment, StatefulSet},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use trimtab_engine::{
    cluster::{Workload, WorkloadId},
    event::Object,
};

pub const SCALED: &str = "trimtab.dev/original-replicas";

/// All that policies need to know of one.
pub fn workload(kind: &str, meta: ObjectMeta, template: Option<ObjectMeta>) -> Option<Workload> {
    Some(Workload {
        ignored: is_ignored(&meta) || template.as_ref().is_some_and(is_ignored),
        operated: controller(&meta).is_some(),
        scaled: note::read(&meta, SCALED),
        scaled_by: other_writer(&meta, |fields| fields.pointer("/f:spec/f:replicas").is_some()),
        id: WorkloadId { namespace: meta.namespace?, kind: kind.to_owned(), name: meta.name? },
        version: meta.resource_version.unwrap_or_default(),
        labels: meta.labels.unwrap_or_default(),
        pod_labels: template.and_then(|template| template.labels).unwrap_or_default(),
        replicas: None,
        one_at_a_time: false,
    })
}

pub fn deployment(Deployment { metadata, spec, .. }: Deployment) -> Option<Object> {
    let spec = spec?;
    let one_at_a_time = spec.strategy.and_then(|strategy| strategy.type_).is_some_and(|kind| kind == "Recreate");
    let (replicas, workload) =
        (spec.replicas.map(i32::unsigned_abs), workload("Deployment", metadata, spec.template.metadata)?);
    Some(Object::Workload(Box::new(Workload { replicas, one_at_a_time, ..workload })))
}

pub fn stateful_set(StatefulSet { metadata, spec, .. }: StatefulSet) -> Option<Object> {
    let spec = spec?;
    let (replicas, workload) =
        (spec.replicas.map(i32::unsigned_abs), workload("StatefulSet", metadata, spec.template.metadata)?);
    Some(Object::Workload(Box::new(Workload { replicas, ..workload })))
}

pub fn daemon_set(DaemonSet { metadata, spec, .. }: DaemonSet) -> Option<Object> {
    Some(Object::Workload(workload("DaemonSet", metadata, spec?.template.metadata)?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_engine::cluster::Scaled;

    #[test]
    fn version_1_of_the_note_on_replicas_is_read() {
        let annotations = serde_json::json!({SCALED: r#"{"version":1,"from":3,"to":2}"#});
        let meta = serde_json::json!({"name": "cart", "namespace": "shop", "annotations": annotations});
        let read = workload("Deployment", serde_json::from_value(meta).unwrap(), None).unwrap();
        assert_eq!(read.scaled, Some(Scaled { from: 3, to: 2 }));
    }
}
