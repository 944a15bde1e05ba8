//! Starts a pod in place of another, and ends one of the two.

use super::{
    failure, params,
    pods::{api, set_sizes},
};
use crate::{
    Client, code,
    convert::{ORIGINALS, REPLACES, Replaces, STEERED, TEMPLATE_HASH, note, originals_annotation, placement},
    message,
};
use k8s_openapi::{
    api::{
        apps::v1::ReplicaSet,
        core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Pod, PodSpec},
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, EvictParams, Patch, PostParams, Preconditions},
};
use serde_json::json;
use trimtab_engine::effect::{Failure, PodRef, Replace};

fn only(pod: &PodRef, resource_version: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: Some(pod.uid.clone()), resource_version })
}

/// By affinity, not by binding, so that the scheduler still checks all that it knows.
fn steer(spec: &mut PodSpec, node: &str) {
    let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let terms =
        &mut affinity.required_during_scheduling_ignored_during_execution.get_or_insert_default().node_selector_terms;
    terms.extend(terms.is_empty().then(NodeSelectorTerm::default));
    let there =
        NodeSelectorRequirement { key: placement::NAME.into(), operator: "In".into(), values: Some(vec![node.into()]) };
    terms.iter_mut().for_each(|term| term.match_fields.get_or_insert_default().push(there.clone()));
}

/// The new pod lacks its template's hash, so that its ReplicaSet does not count it. Services and budgets do.
pub async fn replace(client: &Client, change: &Replace) -> Result<(), Failure> {
    let refused = |why: &str| Failure::Refused(why.into());
    let old = api(client, &change.pod).get(&change.pod.name).await.map_err(failure)?;
    let owner = old
        .owner_references()
        .iter()
        .find(|owner| owner.kind == "ReplicaSet")
        .ok_or_else(|| refused("no ReplicaSet owns it"))?;
    let set =
        Api::<ReplicaSet>::namespaced(client.clone(), &change.pod.namespace).get(&owner.name).await.map_err(failure)?;
    let template = set.spec.and_then(|spec| spec.template).unwrap_or_default();
    let (mut meta, mut spec) = (template.metadata.unwrap_or_default(), template.spec.unwrap_or_default());
    let hash =
        meta.labels.get_or_insert_default().remove(TEMPLATE_HASH).ok_or_else(|| refused("no Deployment owns it"))?;
    let deployment = owner.name.strip_suffix(&format!("-{hash}")).unwrap_or(&owner.name).to_owned();

    set_sizes(&mut spec, &change.sizes);
    let annotations = meta.annotations.get_or_insert_default();
    annotations.insert(
        REPLACES.into(),
        note::text(Replaces { uid: change.pod.uid.clone(), deployment, hash, adopted: false }),
    );
    if let Some(node) = &change.node {
        spec.node_name.as_ref().map_or(Ok(()), |_| Err(refused("its template names a node")))?;
        steer(&mut spec, node);
        annotations.insert(STEERED.into(), node.clone());
        annotations.extend(originals_annotation("", &change.originals).map(|originals| (ORIGINALS.into(), originals)));
    }
    // Owned but not controlled: it goes if its Deployment does.
    let owners = vec![OwnerReference { controller: None, block_owner_deletion: None, ..owner.clone() }];
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-", owner.name)),
        name: None,
        owner_references: Some(owners),
        ..meta
    };
    let params = PostParams { field_manager: params().field_manager, dry_run: false };
    api(client, &change.pod)
        .create(&params, &Pod { metadata, spec: Some(spec), status: None })
        .await
        .map(drop)
        .map_err(failure)
}

pub async fn evict(client: &Client, pod: &PodRef, heir: Option<&PodRef>) -> Result<(), Failure> {
    let params = EvictParams { delete_options: Some(only(pod, None)), ..EvictParams::default() };
    match api(client, pod).evict(&pod.name, &params).await {
        // A disruption budget forbids it, or two of them match.
        Err(error) if matches!(code(&error), Some(429 | 500)) => return Err(Failure::Refused(message(&error))),
        result => result.map_err(failure)?,
    };
    // The ReplicaSet starts a pod for the evicted one, and takes that back on adopting the heir. Failing here only delays that.
    if let Some(heir) = heir {
        drop(adopt(client, heir).await);
    }
    Ok(())
}

pub async fn adopt(client: &Client, heir: &PodRef) -> kube::Result<()> {
    let pods = api(client, heir);
    let Some(noted) = note::read::<Replaces>(&pods.get(&heir.name).await?.metadata, REPLACES) else {
        return Ok(());
    };
    let labels = json!({TEMPLATE_HASH: noted.hash});
    let annotations = json!({REPLACES: note::text(Replaces { adopted: true, ..noted })});
    let patch = json!({"metadata": {"uid": heir.uid, "labels": labels, "annotations": annotations}});
    pods.patch(&heir.name, &params(), &Patch::Merge(patch)).await.map(drop)
}

/// Not if it has changed, since it may have been adopted.
pub async fn discard(client: &Client, heir: &PodRef) -> kube::Result<()> {
    api(client, heir).delete(&heir.name, &only(heir, Some(heir.version.clone()))).await.map(drop)
}
