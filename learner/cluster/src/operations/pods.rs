//! Writes to a pod: its sizes and its notes.

use super::{failure, params};
use crate::{
    Client,
    convert::{ORIGINALS, SAFEGUARDS, note, originals_annotation, quantity},
};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::{Value, json};
use trimtab_engine::{
    cluster::Safeguards,
    effect::{Failure, PodRef, Resize},
    resources::Sizes,
};

pub(super) fn api(client: &Client, pod: &PodRef) -> Api<Pod> {
    Api::namespaced(client.clone(), &pod.namespace)
}

/// Returns the pod's new version.
pub async fn annotate(
    client: &Client,
    pod: &PodRef,
    originals: &Sizes,
    safeguards: &Safeguards,
) -> kube::Result<Option<String>> {
    let annotations =
        json!({ORIGINALS: originals_annotation(&pod.uid, originals), SAFEGUARDS: note::text_unless_empty(safeguards)});
    let patch = json!({"metadata": {"resourceVersion": pod.version, "annotations": annotations}});
    Ok(api(client, pod).patch(&pod.name, &params(), &Patch::Merge(patch)).await?.resource_version())
}

pub async fn retry(client: &Client, pod: &PodRef) -> kube::Result<()> {
    let patch = json!({"metadata": {"uid": pod.uid, "annotations": {"trimtab.dev/retried": pod.version}}});
    api(client, pod).patch(&pod.name, &params(), &Patch::Merge(patch)).await.map(drop)
}

/// Both writes are conditional on the version that the decision was made on.
pub async fn resize(client: &Client, change: &Resize) -> Result<(), Failure> {
    let version = annotate(client, &change.pod, &change.originals, &change.safeguards).await.map_err(failure)?;
    let lists = [("containers", &change.containers), ("initContainers", &change.sidecars)];
    let spec = lists.into_iter().filter(|(_, sizes)| !sizes.is_empty()).map(|(list, sizes)| {
        let entries = sizes.iter().map(|(name, size)| json!({"name": name, "resources": quantity::requirements(size)}));
        (list, entries.collect::<Value>())
    });
    let patch = json!({"metadata": {"resourceVersion": version}, "spec": spec.collect::<Value>()});
    api(client, &change.pod)
        .patch_resize(&change.pod.name, &params(), &Patch::Strategic(patch))
        .await
        .map(drop)
        .map_err(failure)
}

pub fn set_sizes(spec: &mut PodSpec, sizes: &Sizes) {
    for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
        let Some(wanted) = sizes.get(&container.name).map(quantity::requirements) else { continue };
        let resources = container.resources.get_or_insert_default();
        for (list, wanted) in [(&mut resources.requests, wanted.requests), (&mut resources.limits, wanted.limits)] {
            wanted.into_iter().for_each(|wanted| list.get_or_insert_default().extend(wanted));
        }
    }
}
