//! Pods, and the notes that they carry.

use super::{controller, hints::hints, is_ignored, note, other_writer, placement, quantity, time};
use k8s_openapi::{
    api::core::v1::{self as core, ContainerStatus, PodStatus, ResourceRequirements},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use trimtab_engine::{
    cluster::{Container, Kill, Pod, Run, Template, WorkloadId},
    event::Object,
    resources::{PerResource, Sizes},
};

pub const ORIGINALS: &str = "trimtab.dev/original";
pub const SAFEGUARDS: &str = "trimtab.dev/safeguards";
pub const ADMITTED: &str = "trimtab.dev/admitted";
pub const REPLACES: &str = "trimtab.dev/replaces";
pub const STEERED: &str = "trimtab.dev/steered-to";
pub const TEMPLATE_HASH: &str = "pod-template-hash";
const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";

type Requirements = BTreeMap<String, ResourceRequirements>;

#[derive(Serialize, Deserialize)]
struct Originals {
    /// A copy of the annotation on another pod means nothing. Empty if it was written before the pod had one.
    uid: String,
    containers: Requirements,
}

/// The fields that the webhook gave a pod whose manifest lacks them.
#[derive(Serialize, Deserialize)]
pub struct Added {
    added: Requirements,
}

#[derive(Serialize, Deserialize)]
pub struct Replaces {
    pub uid: String,
    pub deployment: String,
    /// With this label, its ReplicaSet adopts it.
    pub hash: String,
    /// From then on, a missing label is someone else's doing, as when a pod is set aside for debugging.
    #[serde(default)]
    pub adopted: bool,
}

fn requirements(sizes: &Sizes) -> Requirements {
    sizes.iter().map(|(name, size)| (name.clone(), quantity::requirements(size))).collect()
}

fn sizes(requirements: &Requirements) -> Sizes {
    requirements.iter().map(|(name, size)| (name.clone(), quantity::resources(size))).collect()
}

impl Added {
    pub fn of(sizes: &Sizes) -> Self {
        Self { added: requirements(sizes) }
    }
}

/// `None` when there is nothing to note, which as a patch removes the annotation.
pub fn originals_annotation(uid: &str, sizes: &Sizes) -> Option<String> {
    (!sizes.is_empty()).then(|| note::text(Originals { uid: uid.to_owned(), containers: requirements(sizes) }))
}

fn originals(meta: &ObjectMeta) -> Option<Sizes> {
    let noted: Originals = note::read(meta, ORIGINALS)?;
    (noted.uid.is_empty() || Some(&noted.uid) == meta.uid.as_ref()).then(|| sizes(&noted.containers))
}

/// Deployments, Rollouts and CronJobs name what they make after themselves, which saves watching ReplicaSets and Jobs.
pub fn workload_of(meta: &ObjectMeta) -> Option<WorkloadId> {
    let label = |name: &str| meta.labels.as_ref()?.get(name);
    let hash = label(TEMPLATE_HASH);
    let replaces = note::read::<Replaces>(meta, REPLACES).filter(|it| !it.adopted || hash.is_some());
    let is_minute = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    let (kind, name) =
        match controller(meta).map(|owner| (owner.kind.as_str(), owner.name.as_str(), owner.name.rsplit_once('-'))) {
            None => replaces
                .as_ref()
                .map_or(("Pod", meta.name.as_deref()?), |replaces| ("Deployment", &replaces.deployment)),
            Some(("ReplicaSet", _, Some((deployment, end)))) if hash.is_some_and(|hash| hash == end) => {
                ("Deployment", deployment)
            }
            Some(("ReplicaSet", _, Some((rollout, end)))) if label(ROLLOUT_HASH).is_some_and(|hash| hash == end) => {
                ("Rollout", rollout)
            }
            Some(("Job", _, Some((cron_job, end)))) if is_minute(end) => ("CronJob", cron_job),
            Some((kind, name, _)) => (kind, name),
        };
    Some(WorkloadId { namespace: meta.namespace.clone()?, kind: kind.to_owned(), name: name.to_owned() })
}

/// One that is being created, and so has no identity yet. A DaemonSet's says by its affinity which node it is for.
pub fn new_pod(mut new: core::Pod, namespace: Option<String>) -> Option<Pod> {
    let meta = &mut new.metadata;
    (meta.namespace, meta.uid, meta.resource_version) = (namespace, Some(String::new()), Some(String::new()));
    meta.name.get_or_insert_default();
    let spec = new.spec.as_mut()?;
    let named = match placement::required_terms(spec) {
        [only] => only
            .match_fields
            .iter()
            .flatten()
            .find(|field| field.operator == "In")
            .and_then(|field| field.values.as_ref()?.first().cloned()),
        _ => None,
    };
    spec.node_name = spec.node_name.take().or(named);
    if let Object::Pod(pod) = pod(new)? { Some(*pod) } else { None }
}

/// A pod that has finished holds nothing, and is left out, unless it is a replacement that must be cleared away.
pub fn pod(pod: core::Pod) -> Option<Object> {
    let (meta, spec, status) = (pod.metadata, pod.spec?, pod.status.unwrap_or_default());
    let replaces = note::read::<Replaces>(&meta, REPLACES)
        .filter(|it| !it.adopted && !meta.labels.iter().any(|all| all.contains_key(TEMPLATE_HASH)))
        .map(|Replaces { uid, .. }| uid);
    let was_moved = meta.annotations.iter().any(|all| all.contains_key(STEERED));
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) && replaces.is_none() {
        return None;
    }
    let is = |kind: &str| status.conditions.iter().flatten().any(|found| found.type_ == kind && found.status == "True");
    let Template { containers, plain_init, uses_gpu, sized_as_a_whole } = template(&spec, &status);
    Some(Object::Pod(Box::new(Pod {
        workload: workload_of(&meta)?,
        originals: originals(&meta).unwrap_or_default(),
        safeguards: note::read(&meta, SAFEGUARDS).unwrap_or_default(),
        ignored: is_ignored(&meta),
        node: spec.node_name.clone().unwrap_or_default(),
        created: meta.creation_timestamp.as_ref().map(time).unwrap_or_default(),
        ip: status.pod_ip.as_ref().and_then(|ip| ip.parse().ok()),
        placement: placement::placement(&spec, was_moved),
        was_moved,
        admitted: note::read(&meta, ADMITTED).map(|Added { added }| sizes(&added)),
        resized_by: other_writer(&meta, |fields| fields["f:spec"].to_string().contains("f:resources")),
        replaces,
        hints: hints(&meta),
        unschedulable: status.conditions.iter().flatten().any(|it| it.reason.as_deref() == Some("Unschedulable")),
        priority: spec.priority.unwrap_or(0),
        ready: is("Ready"),
        resize_pending: is("PodResizePending"),
        terminating: meta.deletion_timestamp.is_some(),
        sized_as_a_whole,
        containers,
        plain_init,
        uses_gpu,
        overhead: quantity::amounts(&spec.overhead),
        uid: meta.uid?,
        name: meta.name?,
        version: meta.resource_version?,
        labels: meta.labels.unwrap_or_default(),
    })))
}

/// A workload's template has no `status`.
pub fn template(spec: &core::PodSpec, status: &PodStatus) -> Template {
    let (sidecars, plain_init): (Vec<_>, Vec<_>) =
        spec.init_containers.iter().flatten().partition(|init| init.restart_policy.as_deref() == Some("Always"));
    let all = spec.containers.iter().map(|spec| (spec, false)).chain(sidecars.into_iter().map(|spec| (spec, true)));
    let plain_init = plain_init.iter().map(|init| init.resources.as_ref().map(quantity::resources).unwrap_or_default());
    Template {
        containers: all.map(|(spec, sidecar)| container(spec, sidecar, status)).collect(),
        plain_init: plain_init.map(|sizes| sizes.defaulted()).collect(),
        uses_gpu: placement::uses_gpu(spec),
        sized_as_a_whole: spec.resources.as_ref().is_some_and(|whole| !quantity::resources(whole).is_empty()),
    }
}

fn container(spec: &core::Container, sidecar: bool, pod: &PodStatus) -> Container {
    let statuses = if sidecar { &pod.init_container_statuses } else { &pod.container_statuses };
    let status = statuses.iter().flatten().find(|status| status.name == spec.name);
    let restarts_on = |resource: String| {
        let mut policies = spec.resize_policy.iter().flatten();
        policies.any(|policy| policy.resource_name == resource && policy.restart_policy == "RestartContainer")
    };
    Container {
        name: spec.name.clone(),
        image: status.map(|status| status.image_id.clone()).unwrap_or_default(),
        tag: spec.image.clone().unwrap_or_default(),
        sidecar,
        spec: spec.resources.as_ref().map(quantity::resources).unwrap_or_default(),
        applied: status.and_then(|status| status.resources.as_ref()).map(quantity::resources),
        running: status.and_then(running),
        restarts: status.map_or(0, |status| status.restart_count.unsigned_abs()),
        last_kill: status.and_then(last_kill),
        restarts_on_resize: PerResource::from_fn(|resource| restarts_on(resource.to_string())),
        follows_limit: follows_limit(spec),
        must_start_in_time: spec.liveness_probe.is_some() || spec.startup_probe.is_some(),
    }
}

/// `containerd://abc` is `abc` in the cgroup tree.
fn bare_id(id: &Option<String>) -> Option<String> {
    id.as_ref()?.rsplit('/').next().map(str::to_owned)
}

fn running(status: &ContainerStatus) -> Option<Run> {
    let since = status.state.as_ref()?.running.as_ref()?.started_at.as_ref().map(time).unwrap_or_default();
    Some(Run { id: bare_id(&status.container_id)?, since })
}

fn last_kill(status: &ContainerStatus) -> Option<Kill> {
    let ended =
        [&status.state, &status.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())?;
    let at = time(ended.finished_at.as_ref().filter(|_| ended.reason.as_deref() == Some("OOMKilled"))?);
    let id = bare_id(&ended.container_id).unwrap_or_else(|| format!("{}-{}", status.name, at.0));
    Some(Kill { run: Run { id, since: ended.started_at.as_ref().map_or(at, time) }, at })
}

/// Whether the manifest shows a JVM, or hands the container its own memory limit.
fn follows_limit(spec: &core::Container) -> bool {
    let by_variable = spec.env.iter().flatten().any(|variable| {
        let source = variable.value_from.as_ref().and_then(|from| from.resource_field_ref.as_ref());
        ["JAVA_", "JDK_", "JVM_"].iter().any(|prefix| variable.name.contains(prefix))
            || source.is_some_and(|source| source.resource == "limits.memory")
    });
    let mut words = spec.command.iter().chain(&spec.args).flatten().flat_map(|argument| argument.split_whitespace());
    by_variable || words.any(|word| word.rsplit('/').next() == Some("java") || word.starts_with("-XX:"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;
    use trimtab_common::units::{Bytes, Millicores, Resource, Time};

    fn convert(annotation: &str) -> Pod {
        let cpu = |amount: &str| json!({"requests": {"cpu": amount}});
        let manifest = json!({
            "metadata": {
                "name": "cart-6f7bd-x", "namespace": "shop", "uid": "u1", "resourceVersion": "5",
                "labels": {"pod-template-hash": "6f7bd"}, "annotations": {ORIGINALS: annotation},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart-6f7bd", "uid": "r", "controller": true}],
            },
            "spec": {
                "nodeName": "pi",
                "initContainers": [
                    {"name": "migrate", "resources": cpu("250m")},
                    {"name": "proxy", "restartPolicy": "Always", "resources": cpu("100m")},
                ],
                "containers": [{"name": "app", "command": ["sh", "-c", "exec /jre/bin/java -jar app.jar"], "resources": cpu("300m")}],
            },
            "status": {"containerStatuses": [{
                "name": "app", "image": "i", "imageID": "", "ready": true, "restartCount": 1, "containerID": "containerd://new",
                "state": {"running": {"startedAt": "1970-01-01T00:01:00Z"}},
                "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled", "containerID": "containerd://old",
                    "startedAt": "1970-01-01T00:00:10Z", "finishedAt": "1970-01-01T00:00:50Z"}},
            }]},
        });
        let Some(Object::Pod(pod)) = pod(serde_json::from_value(manifest).unwrap()) else { panic!("not a pod") };
        *pod
    }

    #[test]
    fn a_native_sidecar_is_a_container_and_a_plain_init_container_is_not() {
        let pod = convert("");
        assert_eq!(pod.workload.to_string(), "shop/deployment/cart");
        assert_eq!(
            pod.containers.iter().map(|c| (&*c.name, c.sidecar)).collect::<Vec<_>>(),
            [("app", false), ("proxy", true)]
        );
        assert_eq!(pod.reserves(Resource::Cpu, |container| container.spec.request(Resource::Cpu)), 400);
        assert_eq!(pod.reserves(Resource::Cpu, |_| 10), 260);
    }

    #[test]
    fn the_pods_of_a_rollout_belong_to_it_and_not_to_their_replica_set() {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart-6f7bd", "uid": "r", "controller": true});
        let meta = json!({"namespace": "shop", "labels": {ROLLOUT_HASH: "6f7bd"}, "ownerReferences": [owner]});
        assert_eq!(workload_of(&serde_json::from_value(meta).unwrap()).unwrap().to_string(), "shop/rollout/cart");
    }

    #[test]
    fn a_kill_and_a_jvm_are_recognised() {
        let pod = convert("");
        assert_eq!(
            pod.containers[0].last_kill,
            Some(Kill { run: Run { id: "old".into(), since: Time(10) }, at: Time(50) })
        );
        assert!(pod.containers[0].follows_limit && !pod.containers[1].follows_limit);
    }

    #[test]
    fn a_pod_with_the_gpu_is_known_by_its_runtime_class_device_or_variable_and_is_tied_to_its_node() {
        let visible =
            |value| json!({"containers": [{"name": "a", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": value}]}]});
        for (spec, uses_gpu) in [
            (json!({"runtimeClassName": "nvidia", "containers": []}), true),
            (json!({"containers": [{"name": "a", "resources": {"limits": {"nvidia.com/gpu": "1"}}}]}), true),
            (visible("all"), true),
            (visible("void"), false),
            (json!({"runtimeClassName": "crun", "containers": []}), false),
        ] {
            let manifest = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            let pod = new_pod(manifest, Some("shop".into())).unwrap();
            assert_eq!((pod.uses_gpu, pod.placement.pinned.is_some()), (uses_gpu, uses_gpu), "{spec}");
        }
    }

    #[test]
    fn a_version_1_annotation_is_read_on_its_own_pod_only() {
        let sample =
            r#"{"version":1,"uid":"u1","containers":{"app":{"limits":{"memory":"64Mi"},"requests":{"cpu":"500m"}}}}"#;
        let originals = convert(sample).originals;
        assert_eq!(
            (originals["app"].cpu_request, originals["app"].memory_limit),
            (Some(Millicores(500)), Some(Bytes::mib(64)))
        );
        assert_eq!(originals_annotation("u1", &originals).as_deref(), Some(sample));
        assert!(convert(&sample.replace("u1", "u2")).originals.is_empty());
    }

    #[test]
    fn version_1_of_the_notes_on_a_new_pod_is_read() {
        let annotations = json!({
            ADMITTED: r#"{"version":1,"added":{"app":{"requests":{"cpu":"20m"}}}}"#,
            REPLACES: r#"{"version":1,"uid":"old","deployment":"cart","hash":"6f7bd"}"#,
        });
        let manifest = json!({"metadata": {"annotations": annotations}, "spec": {"containers": []}});
        let pod = new_pod(serde_json::from_value(manifest).unwrap(), Some("shop".into())).unwrap();
        assert_eq!((&*pod.workload.to_string(), pod.replaces.as_deref()), ("shop/deployment/cart", Some("old")));
        assert_eq!(pod.admitted.unwrap()["app"].cpu_request, Some(Millicores(20)));
    }
}
