//! The kinds that have a pod template, and the note in which they carry their original replicas.

use super::{controller, is_ignored, note, other_writer, pod};
use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, Deployment, StatefulSet},
        batch::v1::CronJob,
        core::v1::{PodStatus, PodTemplateSpec},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_engine::{
    cluster::{Workload, WorkloadId},
    event::Object,
};

pub const SCALED: &str = "trimtab.dev/original-replicas";

/// Of Argo Rollouts.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "argoproj.io", version = "v1alpha1", kind = "Rollout", namespaced, schema = "disabled")]
pub struct RolloutSpec {
    /// The API server does not check it as it does a Deployment's, and one odd Rollout must not stop the watch.
    #[serde(default)]
    template: Value,
}

pub fn workload(kind: &str, meta: ObjectMeta, template: PodTemplateSpec) -> Option<Workload> {
    let (template, spec) = (template.metadata, template.spec.filter(|spec| !spec.containers.is_empty()));
    Some(Workload {
        ignored: is_ignored(&meta) || template.as_ref().is_some_and(is_ignored),
        operated: controller(&meta).is_some(),
        scaled: note::read(&meta, SCALED),
        scaled_by: other_writer(&meta, |fields| fields.pointer("/f:spec/f:replicas").is_some()),
        id: WorkloadId { namespace: meta.namespace?, kind: kind.to_owned(), name: meta.name? },
        version: meta.resource_version.unwrap_or_default(),
        labels: meta.labels.unwrap_or_default(),
        pod_labels: template.and_then(|template| template.labels).unwrap_or_default(),
        template: spec.map(|spec| pod::template(&spec, &PodStatus::default())),
        replicas: None,
        one_at_a_time: false,
    })
}

pub fn deployment(Deployment { metadata, spec, .. }: Deployment) -> Option<Object> {
    let spec = spec?;
    let one_at_a_time = spec.strategy.and_then(|strategy| strategy.type_).is_some_and(|kind| kind == "Recreate");
    let (replicas, workload) = (spec.replicas.map(i32::unsigned_abs), workload("Deployment", metadata, spec.template)?);
    Some(Object::Workload(Box::new(Workload { replicas, one_at_a_time, ..workload })))
}

pub fn stateful_set(StatefulSet { metadata, spec, .. }: StatefulSet) -> Option<Object> {
    let spec = spec?;
    let (replicas, workload) =
        (spec.replicas.map(i32::unsigned_abs), workload("StatefulSet", metadata, spec.template)?);
    Some(Object::Workload(Box::new(Workload { replicas, ..workload })))
}

pub fn daemon_set(DaemonSet { metadata, spec, .. }: DaemonSet) -> Option<Object> {
    Some(Object::Workload(workload("DaemonSet", metadata, spec?.template)?.into()))
}

pub fn cron_job(CronJob { metadata, spec, .. }: CronJob) -> Option<Object> {
    Some(Object::Workload(workload("CronJob", metadata, spec?.job_template.spec?.template)?.into()))
}

pub fn rollout(Rollout { metadata, spec }: Rollout) -> Option<Object> {
    let template = serde_json::from_value(spec.template).unwrap_or_default();
    Some(Object::Workload(workload("Rollout", metadata, template)?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_engine::cluster::Scaled;

    #[test]
    fn version_1_of_the_note_on_replicas_is_read() {
        let annotations = serde_json::json!({SCALED: r#"{"version":1,"from":3,"to":2}"#});
        let meta = serde_json::json!({"name": "cart", "namespace": "shop", "annotations": annotations});
        let read = workload("Deployment", serde_json::from_value(meta).unwrap(), PodTemplateSpec::default()).unwrap();
        assert_eq!(read.scaled, Some(Scaled { from: 3, to: 2 }));
    }
}
