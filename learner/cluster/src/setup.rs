//! Reaching a cluster and making it ready for Trimtab.

use crate::{Client, Error, MANAGER, code, crd, failed};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Config, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
    runtime::wait::{await_condition, conditions},
};
use std::time::Duration;
use trimtab_engine::ResizeSupport;

/// By the current kubeconfig, or the service account inside a cluster.
pub async fn connect() -> Result<Client, Error> {
    let mut config = Config::infer().await.map_err(|error| Error::Config(error.into()))?;
    config.connect_timeout = Some(Duration::from_secs(10));
    // A resize must not be repeated late, and a learner's pod that is down should be reported at once.
    config.default_retry = false;
    Client::try_from(config).map_err(failed("use the kubeconfig"))
}

pub async fn resize_support(client: &Client) -> Result<ResizeSupport, Error> {
    let version = client.apiserver_version().await.map_err(failed("reach the API server"))?;
    // Some vendors write "33+".
    Ok(match version.minor.trim_end_matches('+').parse() {
        Ok(..33u32) => ResizeSupport::None,
        Ok(33) => ResizeSupport::NoMemoryLimitCuts,
        _ => ResizeSupport::Full,
    })
}

/// It may exist, or be none of our business; either way the first write into it tells more than this would.
pub async fn try_to_create_namespace(client: &Client, name: &str) {
    let namespace =
        Namespace { metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() }, ..Namespace::default() };
    drop(Api::all(client.clone()).create(&PostParams::default(), &namespace).await);
}

/// Installs or upgrades Trimtab's resources. Without the right to, it relies on whoever applied `deploy/crds.yaml`.
pub async fn install_definitions(client: &Client) -> Result<(), Error> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for definition in crd::definitions() {
        let name = definition.name_any();
        match api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(definition)).await {
            Err(error) if code(&error) == Some(403) => continue,
            result => result.map_err(failed("install the resource definitions"))?,
        };
        let established = await_condition(api.clone(), &name, conditions::is_crd_established());
        // If it takes longer, the first use says so.
        drop(tokio::time::timeout(Duration::from_secs(10), established).await);
    }
    Ok(())
}
