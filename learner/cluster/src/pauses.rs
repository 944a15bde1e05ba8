//! `pause`, `revert` and `resume`. They only write `Pause` objects, so they work while the learner is down.

use crate::{Client, Error, MANAGER, code, convert, crd, failed, setup};
use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1 as meta,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use trimtab_engine::{
    cluster::WorkloadId,
    event::Object,
    policy::{Pause, Revert},
};

pub async fn place(client: &Client, pause: &Pause) -> Result<(), Error> {
    let scope = pause.scope.clone();
    let workload = crd::Reference { namespace: scope.namespace, kind: scope.kind, name: scope.name };
    let since = |revert| match revert {
        Revert::All => None,
        Revert::Since(time) => Some(meta::Time(Timestamp::from_second(time.0).unwrap_or_default())),
    };
    let spec = crd::PauseSpec {
        workload: workload.name.is_some().then_some(workload),
        node: pause.node.clone(),
        uninstall: pause.uninstall.then_some(true),
        revert: pause.revert.map(|revert| crd::RevertSpec { since: since(revert) }),
    };
    let (api, patch) = (Api::<crd::Pause>::all(client.clone()), Patch::Apply(crd::Pause::new(&pause.name, spec)));
    let params = PatchParams::apply(MANAGER).force();
    let mut result = api.patch(&pause.name, &params, &patch).await;
    if result.as_ref().is_err_and(|error| code(error) == Some(404)) {
        setup::install_definitions(client).await?;
        result = api.patch(&pause.name, &params, &patch).await;
    }
    result.map(drop).map_err(failed("write the Pause object"))
}

/// The workloads that have a pod.
pub async fn workloads(client: &Client, namespace: Option<&str>) -> Result<Vec<WorkloadId>, Error> {
    let pods = namespace.map_or_else(|| Api::<Pod>::all(client.clone()), |name| Api::namespaced(client.clone(), name));
    let pods = pods.list(&ListParams::default()).await.map_err(failed("list the pods"))?;
    Ok(pods.iter().filter_map(|pod| convert::workload_of(&pod.metadata)).collect())
}

pub async fn has_node(client: &Client, name: &str) -> Result<bool, Error> {
    let found = Api::<Node>::all(client.clone()).get_metadata_opt(name).await;
    Ok(found.map_err(failed("look for the node"))?.is_some())
}

pub async fn list(client: &Client) -> Result<Vec<Pause>, Error> {
    let pauses = match Api::<crd::Pause>::all(client.clone()).list(&ListParams::default()).await {
        Err(error) if code(&error) == Some(404) => return Ok(Vec::new()),
        result => result.map_err(failed("list the Pause objects"))?,
    };
    let pauses = pauses.into_iter().filter_map(convert::pause);
    Ok(pauses.filter_map(|object| if let Object::Pause(pause) = object { Some(pause) } else { None }).collect())
}

pub async fn lift(client: &Client, pause: &Pause) -> Result<(), Error> {
    let api = Api::<crd::Pause>::all(client.clone());
    api.delete(&pause.name, &DeleteParams::default()).await.map(drop).map_err(failed("delete the Pause object"))
}
