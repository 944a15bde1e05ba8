//! Carries out what the engine has admitted.

mod autoscalers;
mod jobs;
mod nodes;
pub(crate) mod pods;
mod policies;
mod replacements;

pub use jobs::release_jobs;
pub use nodes::release_nodes;
pub use policies::{apply as apply_policy, delete as delete_policy, put as put_policy};

use crate::{
    Client, MANAGER, code,
    convert::{SCALED, note},
    message,
    webhook::Registration,
};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ObjectReference};
use kube::{
    Api,
    api::{Patch, PatchParams},
    runtime::events::{self, EventType, Recorder},
};
use serde_json::json;
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{Semaphore, mpsc},
    time::timeout,
};
use trimtab_engine::{
    cluster::{Scaled, WorkloadId},
    effect::{Failure, Operation, PodRef},
    event::Event,
};

/// A change rests on a reading, so one that is late is not made.
const DEADLINE: Duration = Duration::from_secs(5);
const CHANGES_AT_ONCE: usize = 32;
const NOTICES_WAITING: usize = 4096;

pub struct Operator {
    client: Client,
    slots: Arc<Semaphore>,
    notices: mpsc::Sender<Operation>,
    results: mpsc::Sender<Event>,
}

/// What an operation may have to wait for.
#[derive(Debug, PartialEq)]
enum Lane {
    /// Nothing, since it gives a node or a pod back. The engine asks again for as long as it is not done.
    AtOnce,
    /// A free slot.
    Change,
    /// The notices before it.
    Notice,
}

fn lane(operation: &Operation) -> Lane {
    match operation {
        Operation::Mark(_) | Operation::Adopt(_) | Operation::Discard(_) | Operation::Retry(_) => Lane::AtOnce,
        Operation::Confirm(_) | Operation::StartJob { .. } => Lane::AtOnce,
        Operation::Resize(_)
        | Operation::Scale { .. }
        | Operation::Retarget { .. }
        | Operation::Replace(_)
        | Operation::Evict { .. } => Lane::Change,
        Operation::Annotate { .. }
        | Operation::Event { .. }
        | Operation::PolicyStatus(_)
        | Operation::GraphStatus(_)
        | Operation::PowerStatus(_)
        | Operation::Webhook(_) => Lane::Notice,
    }
}

impl Operator {
    /// The result of each operation with a journal entry is sent to `results`.
    pub fn start(client: Client, webhook: Option<Registration>, results: mpsc::Sender<Event>) -> Self {
        let (notices, mut waiting) = mpsc::channel(NOTICES_WAITING);
        let (writer, recorder) = (client.clone(), Recorder::new(client.clone(), MANAGER.into()));
        tokio::spawn(async move {
            while let Some(notice) = waiting.recv().await {
                post(&writer, &recorder, webhook.as_ref(), notice).await;
            }
        });
        Self { client, slots: Semaphore::new(CHANGES_AT_ONCE).into(), notices, results }
    }

    pub fn submit(&self, operation: Operation) {
        let slots = match lane(&operation) {
            Lane::AtOnce => None,
            Lane::Change => Some(self.slots.clone()),
            Lane::Notice => {
                if self.notices.try_send(operation).is_err() {
                    tracing::warn!("the API server is behind; event dropped");
                }
                return;
            }
        };

        let (client, results) = (self.client.clone(), self.results.clone());
        tokio::spawn(async move {
            let result = change_in_time(&client, &operation, slots.as_deref()).await;
            match (operation.entry(), result) {
                (Some(entry), result) => drop(results.send(Event::Answered { entry, result }).await),
                (None, Err(Failure::Refused(why))) => tracing::warn!("refused: {why}"),
                (None, _) => {}
            }
        });
    }
}

async fn change_in_time(client: &Client, operation: &Operation, slots: Option<&Semaphore>) -> Result<(), Failure> {
    let _slot = match slots {
        Some(slots) => Some(timeout(DEADLINE, slots.acquire()).await.map_err(|_| Failure::Outdated)?),
        None => None,
    };
    timeout(DEADLINE, change(client, operation)).await.unwrap_or(Err(Failure::Unknown))
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

fn failure(error: kube::Error) -> Failure {
    match code(&error) {
        Some(404 | 409 | 429) => Failure::Outdated,
        Some(400..500) => Failure::Refused(message(&error)),
        _ => Failure::Unknown,
    }
}

async fn change(client: &Client, operation: &Operation) -> Result<(), Failure> {
    match operation {
        Operation::Resize(resize) => pods::resize(client, resize).await,
        Operation::Mark(mark) => nodes::mark(client, mark).await,
        Operation::Replace(replace) => replacements::replace(client, replace).await,
        Operation::Evict { pod, replacement, .. } => replacements::evict(client, pod, replacement.as_ref()).await,
        Operation::Scale { entry, workload, version, replicas, note } => {
            scale(client, workload, version, entry.map(|_| *replicas), *note).await.map_err(failure)
        }
        Operation::Retarget { namespace, name, version, thresholds, .. } => {
            autoscalers::retarget(client, namespace, name, version, thresholds).await.map_err(failure)
        }
        Operation::StartJob { namespace, name, version, why, .. } => {
            jobs::start(client, namespace, name, Some(version), why).await.map_err(failure)
        }
        Operation::Retry(pod) => pods::retry(client, pod).await.map_err(failure),
        Operation::Adopt(pod) => replacements::adopt(client, pod).await.map_err(failure),
        Operation::Discard(pod) => replacements::discard(client, pod).await.map_err(failure),
        _ => Ok(()),
    }
}

/// The note goes on before the replicas change, and comes off after they are back. With no journal entry, only it changes.
async fn scale(
    client: &Client,
    id: &WorkloadId,
    version: &str,
    replicas: Option<u32>,
    note: Option<Scaled>,
) -> kube::Result<()> {
    let api = Api::<Deployment>::namespaced(client.clone(), &id.namespace);
    let annotate = async |version: Option<&str>| {
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {SCALED: note.map(note::text)}}});
        api.patch(&id.name, &params(), &Patch::Merge(patch)).await.map(drop)
    };
    let set = async |version: Option<&str>| {
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": replicas}});
        api.patch_scale(&id.name, &params(), &Patch::Merge(patch)).await.map(drop)
    };
    // The Deployment's controller answers any write with one of its own, so only the first can be conditional.
    if replicas.is_none() {
        annotate(Some(version)).await
    } else if note.is_some() {
        annotate(Some(version)).await?;
        set(None).await
    } else {
        set(Some(version)).await?;
        annotate(None).await
    }
}

/// Tries for a while, since the engine says most things once.
async fn post(client: &Client, recorder: &Recorder, webhook: Option<&Registration>, notice: Operation) {
    for pause in [1, 4, 15, 0] {
        let attempt = async {
            match &notice {
                Operation::Annotate { pod, originals, safeguards } => {
                    pods::annotate(client, pod, originals, safeguards).await.map(drop)
                }
                Operation::Event { pod, reason, note, warning } => {
                    record(recorder, &reference(pod), reason, note, *warning).await
                }
                Operation::PolicyStatus(status) => policies::set_status(client, recorder, status).await,
                Operation::GraphStatus(status) => policies::set_graph_status(client, recorder, status).await,
                Operation::PowerStatus(status) => policies::set_power_status(client, recorder, status).await,
                Operation::Webhook(wanted) => crate::webhook::register(client, webhook.filter(|_| *wanted)).await,
                _ => Ok(()),
            }
        };
        match timeout(2 * DEADLINE, attempt).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) if matches!(code(&error), Some(404 | 409)) => return,
            Ok(Err(error)) if matches!(code(&error), Some(400..429)) => {
                return tracing::warn!("refused: {}", message(&error));
            }
            _ => tokio::time::sleep(Duration::from_secs(pause)).await,
        }
    }
    tracing::warn!("the API server does not answer; an event or a status is lost");
}

fn reference(PodRef { namespace, name, uid, .. }: &PodRef) -> ObjectReference {
    let [api_version, kind, namespace, name, uid] =
        ["v1", "Pod", namespace, name, uid].map(|text| Some(text.to_owned()));
    ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
}

async fn record(
    recorder: &Recorder,
    regarding: &ObjectReference,
    reason: &str,
    note: &str,
    warning: bool,
) -> kube::Result<()> {
    // The recorder folds events with one action into the first, and the API allows 128 and 1,024 bytes.
    let event = events::Event {
        type_: if warning { EventType::Warning } else { EventType::Normal },
        reason: reason.into(),
        action: note[..note.floor_char_boundary(128)].into(),
        note: Some(note[..note.floor_char_boundary(1024)].into()),
        secondary: None,
    };
    recorder.publish(&event, regarding).await
}

#[cfg(test)]
mod tests;
