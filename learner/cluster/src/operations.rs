//! Carries out what the engine has admitted.

use crate::{
    Client, MANAGER, code,
    convert::{ORIGINALS, originals_annotation, quantity},
    crd, message,
};
use futures::{StreamExt, stream};
use k8s_openapi::{
    api::core::v1::{ObjectReference, Pod},
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    runtime::events::{self, EventType, Recorder},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::sync::mpsc;
use trimtab_engine::{
    effect::{Event, Failure, Operation, PodRef, Resize},
    policy::{Phase, PolicyStatus},
    resources::Sizes,
};

/// A resize rests on a reading, so one that is late is not made.
const DEADLINE: Duration = Duration::from_secs(5);
const RESIZES_AT_ONCE: usize = 32;
const NOTICES_WAITING: usize = 4096;

/// Resizes go at once, and never wait behind events and statuses, which go in order.
pub struct Operator {
    client: Client,
    slots: std::sync::Arc<tokio::sync::Semaphore>,
    notices: mpsc::Sender<Operation>,
    results: mpsc::Sender<Event>,
}

impl Operator {
    /// The result of each resize is sent to `results`.
    pub fn start(client: Client, results: mpsc::Sender<Event>) -> Self {
        let (notices, mut waiting) = mpsc::channel(NOTICES_WAITING);
        let (writer, recorder) = (client.clone(), Recorder::new(client.clone(), MANAGER.into()));
        tokio::spawn(async move {
            stream::poll_fn(|context| waiting.poll_recv(context))
                .for_each(|notice| post(&writer, &recorder, notice))
                .await;
        });
        Self { client, slots: tokio::sync::Semaphore::new(RESIZES_AT_ONCE).into(), notices, results }
    }

    pub fn submit(&self, operation: Operation) {
        let Operation::Resize(change) = operation else {
            return self
                .notices
                .try_send(operation)
                .unwrap_or_else(|_| tracing::warn!("the API server is behind; event dropped"));
        };
        let (client, slots, results) = (self.client.clone(), self.slots.clone(), self.results.clone());
        tokio::spawn(async move {
            let result = match tokio::time::timeout(DEADLINE, slots.acquire()).await {
                Ok(_slot) => {
                    tokio::time::timeout(DEADLINE, resize(&client, &change)).await.unwrap_or(Err(Failure::Unknown))
                }
                Err(_) => Err(Failure::Outdated),
            };
            results.send(Event::Resized { entry: change.entry, result }).await
        });
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

/// Returns the pod's new version.
async fn annotate(client: &Client, pod: &PodRef, originals: &Sizes) -> kube::Result<Option<String>> {
    let annotations = json!({ORIGINALS: originals_annotation(&pod.uid, originals)});
    let patch = json!({"metadata": {"resourceVersion": pod.version, "annotations": annotations}});
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace);
    Ok(pods.patch(&pod.name, &params(), &Patch::Merge(patch)).await?.resource_version())
}

/// Both writes are conditional on the version that the decision was made on.
async fn resize(client: &Client, change: &Resize) -> Result<(), Failure> {
    let failure = |error: kube::Error| match code(&error) {
        Some(404 | 409) => Failure::Outdated,
        Some(400..500) => Failure::Refused(message(&error)),
        _ => Failure::Unknown,
    };
    let version = annotate(client, &change.pod, &change.originals).await.map_err(failure)?;
    let lists = [("containers", &change.containers), ("initContainers", &change.sidecars)];
    let spec = lists.into_iter().filter(|(_, sizes)| !sizes.is_empty()).map(|(list, sizes)| {
        let entries = sizes.iter().map(|(name, size)| json!({"name": name, "resources": quantity::requirements(size)}));
        (list, entries.collect::<Value>())
    });
    let patch = json!({"metadata": {"resourceVersion": version}, "spec": spec.collect::<Value>()});
    let pods = Api::<Pod>::namespaced(client.clone(), &change.pod.namespace);
    pods.patch_resize(&change.pod.name, &params(), &Patch::Strategic(patch)).await.map(drop).map_err(failure)
}

/// Tries for a while, since the engine says each thing once.
async fn post(client: &Client, recorder: &Recorder, notice: Operation) {
    for pause in [1, 4, 15, 0] {
        let attempt = async {
            match &notice {
                Operation::Annotate { pod, originals } => annotate(client, pod, originals).await.map(drop),
                Operation::Event { pod, reason, note, warning } => record(recorder, pod, reason, note, *warning).await,
                Operation::PolicyStatus(status) => match &status.namespace {
                    Some(namespace) => {
                        set_status(Api::<crd::WorkloadPolicy>::namespaced(client.clone(), namespace), status).await
                    }
                    None => set_status(Api::<crd::NodePolicy>::all(client.clone()), status).await,
                },
                Operation::Resize(_) => Ok(()),
            }
        };
        match tokio::time::timeout(2 * DEADLINE, attempt).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) if matches!(code(&error), Some(404 | 409)) => return,
            Ok(Err(error)) if matches!(code(&error), Some(400..500)) => {
                return tracing::warn!("refused: {}", message(&error));
            }
            _ => tokio::time::sleep(Duration::from_secs(pause)).await,
        }
    }
    tracing::warn!("the API server does not answer; an event or a status is lost");
}

async fn record(recorder: &Recorder, pod: &PodRef, reason: &str, note: &str, warning: bool) -> kube::Result<()> {
    let regarding = ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.namespace.clone()),
        name: Some(pod.name.clone()),
        uid: Some(pod.uid.clone()),
        ..ObjectReference::default()
    };
    // The recorder folds events with one action into the first, and the API allows 128 and 1,024 bytes.
    let event = events::Event {
        type_: if warning { EventType::Warning } else { EventType::Normal },
        reason: reason.into(),
        action: note[..note.floor_char_boundary(128)].into(),
        note: Some(note[..note.floor_char_boundary(1024)].into()),
        secondary: None,
    };
    recorder.publish(&event, &regarding).await
}

async fn set_status<K>(api: Api<K>, status: &PolicyStatus) -> kube::Result<()>
where
    K: kube::core::object::HasStatus<Status = crd::PolicyStatus> + Clone + DeserializeOwned + std::fmt::Debug,
{
    let phase = format!("{:?}", status.phase);
    let ready = if matches!(status.phase, Phase::Applied | Phase::Advising) { "True" } else { "False" };
    let old = api.get_status(&status.name).await?.status().and_then(|old| old.conditions.clone());
    let unchanged = old.into_iter().flatten().find(|old| old.type_ == "Ready" && old.status == ready);
    let condition = Condition {
        type_: "Ready".into(),
        status: ready.into(),
        reason: phase.clone(),
        message: status.reason.clone(),
        observed_generation: Some(status.generation),
        last_transition_time: unchanged.map_or_else(|| Time(Timestamp::now()), |old| old.last_transition_time),
    };
    let new = crd::PolicyStatus {
        phase: Some(phase),
        reason: Some(status.reason.clone()),
        matched: status.matched.try_into().ok(),
        observed_generation: Some(status.generation),
        conditions: Some(vec![condition]),
    };
    api.patch_status(&status.name, &params(), &Patch::Merge(json!({"status": new}))).await.map(drop)
}
