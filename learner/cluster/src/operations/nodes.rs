//! Writes to nodes: the cordon, and the note that says that it is Trimtab's.

use super::{failure, params, record};
use crate::{
    Client, Error, MANAGER,
    convert::{POWER, note},
    failed,
};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, Patch},
    runtime::events::Recorder,
};
use serde_json::json;
use trimtab_engine::{
    effect::{Failure, Mark},
    power::{Note, State},
};

/// One write, so that no node is ever cordoned without its note.
async fn write(client: &Client, name: &str, version: Option<&str>, note: Option<Note>) -> kube::Result<Node> {
    let metadata = json!({"resourceVersion": version, "annotations": {POWER: note.map(note::text)}});
    let patch = json!({"metadata": metadata, "spec": {"unschedulable": note.map(|_| true)}});
    Api::<Node>::all(client.clone()).patch(name, &params(), &Patch::Merge(patch)).await
}

pub async fn mark(client: &Client, mark: &Mark) -> Result<(), Failure> {
    let node = write(client, &mark.node, Some(&mark.version), mark.note).await.map_err(failure)?;
    let reason = match mark.note.map(|note| note.state) {
        Some(state) => format!("Power{state:?}"),
        None => if mark.warning { "PowerOffUndone" } else { "PowerOn" }.into(),
    };
    drop(
        record(&Recorder::new(client.clone(), MANAGER.into()), &node.object_ref(&()), &reason, &mark.why, mark.warning)
            .await,
    );
    Ok(())
}

/// Lifts Trimtab's cordons without a learner. Returns the nodes that may still be off.
pub async fn release_nodes(client: &Client) -> Result<Vec<String>, Error> {
    let nodes =
        Api::<Node>::all(client.clone()).list(&ListParams::default()).await.map_err(failed("list the nodes"))?;
    let mut asleep = Vec::new();
    for (name, note) in
        nodes.iter().filter_map(|node| Some((node.name_any(), note::read::<Note>(&node.metadata, POWER)?)))
    {
        write(client, &name, None, None).await.map_err(failed("uncordon a node"))?;
        asleep.extend((note.state != State::Draining).then_some(name));
    }
    Ok(asleep)
}
