//! Writes to nodes: the cordon, and the note that says that it is Trimtab's.

use super::{failure, params, record};
use crate::{
    Client, Error, MANAGER,
    convert::{DRAINS, POWER, note},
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
    cluster::{Drains, PowerNote, PowerState},
    effect::{Failure, Mark},
};

/// One write, so that no node is ever cordoned without its note.
async fn write(
    client: &Client,
    name: &str,
    version: Option<&str>,
    note: Option<PowerNote>,
    cordon: bool,
    drains: &Drains,
) -> kube::Result<Node> {
    let annotations = json!({POWER: note.map(note::text), DRAINS: note::text_unless_empty(drains)});
    let metadata = json!({"resourceVersion": version, "annotations": annotations});
    let patch = json!({"metadata": metadata, "spec": {"unschedulable": cordon.then_some(true)}});
    Api::<Node>::all(client.clone()).patch(name, &params(), &Patch::Merge(patch)).await
}

pub async fn mark(client: &Client, mark: &Mark) -> Result<(), Failure> {
    let node =
        write(client, &mark.node, Some(&mark.version), mark.note, mark.cordon, &mark.drains).await.map_err(failure)?;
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

/// Lifts Trimtab's cordons and notes without a learner. Returns the nodes that may still be off.
pub async fn release_nodes(client: &Client) -> Result<Vec<String>, Error> {
    let api = Api::<Node>::all(client.clone());
    let nodes = api.list(&ListParams::default()).await.map_err(failed("list the nodes"))?;
    let mut asleep = Vec::new();
    for node in nodes {
        let name = node.name_any();
        if let Some(note) = note::read::<PowerNote>(&node.metadata, POWER) {
            write(client, &name, None, None, false, &Drains::default()).await.map_err(failed("uncordon a node"))?;
            asleep.extend((note.state != PowerState::Draining).then_some(name));
        } else if node.annotations().contains_key(DRAINS) {
            let patch = Patch::Merge(json!({"metadata": {"annotations": {DRAINS: null}}}));
            api.patch(&name, &params(), &patch).await.map_err(failed("remove a note from a node"))?;
        }
    }
    Ok(asleep)
}
