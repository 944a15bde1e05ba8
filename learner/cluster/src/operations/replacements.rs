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
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, EvictParams, Patch, PostParams, Preconditions},
};
use serde_json::{Value, json};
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

fn refused(why: impl ToString) -> Failure {
    Failure::Refused(why.to_string())
}

pub async fn replace(client: &Client, change: &Replace) -> Result<(), Failure> {
    let old = api(client, &change.pod).get(&change.pod.name).await.map_err(failure)?;
    let owner = old.owner_references().iter().find(|owner| owner.kind == "ReplicaSet");
    let owner = owner.ok_or_else(|| refused("no ReplicaSet owns it"))?;

    let untyped = |kind| Api::<DynamicObject>::namespaced_with(client.clone(), &change.pod.namespace, &kind);
    let set = untyped(ApiResource::erase::<ReplicaSet>(&())).get(&owner.name).await.map_err(failure)?;
    let pod = replacement(&set.data["spec"]["template"], owner, change)?;

    let params = PostParams { field_manager: params().field_manager, dry_run: false };
    untyped(ApiResource::erase::<Pod>(&())).create(&params, &pod).await.map(drop).map_err(failure)
}

/// The template may have fields that are newer than the types here. So the types only work out the changes, which are
/// then made to the template's own JSON.
fn replacement(template: &Value, owner: &OwnerReference, change: &Replace) -> Result<DynamicObject, Failure> {
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    let before: Pod = serde_json::from_value(pod.clone()).map_err(refused)?;
    let mut after = before.clone();
    make_replacement(&mut after, owner, change)?;

    json_patch::patch(&mut pod, &json_patch::diff(&json!(before), &json!(after))).map_err(refused)?;
    serde_json::from_value(pod).map_err(refused)
}

/// The new pod lacks its template's hash, so that its ReplicaSet does not count it. Services and budgets do.
fn make_replacement(pod: &mut Pod, owner: &OwnerReference, change: &Replace) -> Result<(), Failure> {
    let hash = pod.labels_mut().remove(TEMPLATE_HASH).ok_or_else(|| refused("no Deployment owns it"))?;
    let deployment = owner.name.strip_suffix(&format!("-{hash}")).unwrap_or(&owner.name).to_owned();
    let (meta, spec) = (&mut pod.metadata, pod.spec.get_or_insert_default());

    meta.name = None;
    meta.generate_name = Some(format!("{}-", owner.name));
    // Owned but not controlled: it goes if its Deployment does.
    meta.owner_references =
        Some(vec![OwnerReference { controller: None, block_owner_deletion: None, ..owner.clone() }]);
    let annotations = meta.annotations.get_or_insert_default();
    let replaces = Replaces { uid: change.pod.uid.clone(), deployment, hash, adopted: false };
    annotations.insert(REPLACES.into(), note::text(replaces));
    set_sizes(spec, &change.sizes);

    let Some(node) = &change.node else { return Ok(()) };
    if spec.node_name.is_some() {
        return Err(refused("its template names a node"));
    }
    steer(spec, node);
    annotations.insert(STEERED.into(), node.clone());
    annotations.extend(originals_annotation("", &change.originals).map(|originals| (ORIGINALS.into(), originals)));
    Ok(())
}

pub async fn evict(client: &Client, pod: &PodRef, replacement: Option<&PodRef>) -> Result<(), Failure> {
    let params = EvictParams { delete_options: Some(only(pod, None)), ..EvictParams::default() };
    match api(client, pod).evict(&pod.name, &params).await {
        // A disruption budget forbids it, or two of them match.
        Err(error) if matches!(code(&error), Some(429 | 500)) => return Err(Failure::Refused(message(&error))),
        result => result.map_err(failure)?,
    };
    // The ReplicaSet starts a pod for the evicted one, and takes that back on adopting the replacement. Failing here only delays that.
    if let Some(replacement) = replacement {
        drop(adopt(client, replacement).await);
    }
    Ok(())
}

pub async fn adopt(client: &Client, replacement: &PodRef) -> kube::Result<()> {
    let pods = api(client, replacement);
    let Some(noted) = note::read::<Replaces>(&pods.get(&replacement.name).await?.metadata, REPLACES) else {
        return Ok(());
    };
    let labels = json!({TEMPLATE_HASH: noted.hash});
    let annotations = json!({REPLACES: note::text(Replaces { adopted: true, ..noted })});
    let patch = json!({"metadata": {"uid": replacement.uid, "labels": labels, "annotations": annotations}});
    pods.patch(&replacement.name, &params(), &Patch::Merge(patch)).await.map(drop)
}

/// Not if it has changed, since it may have been adopted.
pub async fn discard(client: &Client, replacement: &PodRef) -> kube::Result<()> {
    api(client, replacement)
        .delete(&replacement.name, &only(replacement, Some(replacement.version.clone())))
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_common::units::Millicores;
    use trimtab_engine::resources::Resources;

    #[test]
    fn a_replacement_keeps_the_fields_that_the_types_here_do_not_have() {
        let container = json!({
            "name": "app", "resources": {"requests": {"cpu": "1"}},
            "restartPolicyRules": [{"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}],
            "env": [{"name": "A", "valueFrom": {"fileKeyRef": {"volumeName": "v", "path": "p", "key": "A"}}}],
        });
        let spec = json!({"containers": [container], "hostnameOverride": "till", "notInventedYet": {"a": 1}});
        let template = json!({"metadata": {"labels": {"app": "web", TEMPLATE_HASH: "abc"}}, "spec": spec});
        let change = Replace {
            entry: 1,
            pod: PodRef { namespace: "shop".into(), name: "web-abc-x".into(), uid: "old".into(), version: "1".into() },
            node: Some("pi".into()),
            sizes: [("app".into(), Resources { cpu_request: Some(Millicores(250)), ..Resources::default() })].into(),
            originals: Default::default(),
        };
        let owner = OwnerReference { name: "web-abc".into(), ..OwnerReference::default() };
        let pod = json!(replacement(&template, &owner, &change).unwrap());

        let mut expected = spec;
        expected["containers"][0]["resources"]["requests"]["cpu"] = json!("250m");
        let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["pi"]}]}]);
        expected["affinity"] =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        assert_eq!(pod["spec"], expected);
        assert_eq!(pod["metadata"]["labels"], json!({"app": "web"}));
    }
}
