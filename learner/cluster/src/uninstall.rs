//! What Trimtab itself has put into a cluster, and taking it out again.

use crate::{Client, Error, authority, code, crd, discovery, failed, lease, webhook};
use k8s_openapi::{
    api::{
        admissionregistration::v1::MutatingWebhookConfiguration,
        coordination::v1::Lease,
        core::v1::{ConfigMap, Secret},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject},
};
use std::{fmt, time::Duration};

pub struct Trace {
    api: Api<DynamicObject>,
    kind: String,
    name: String,
    /// A Helm release owns it, and deletes it in its own time.
    pub is_helms: bool,
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

fn place<K: Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>, name: &str) -> Trace {
    let resource = ApiResource::erase::<K>(&());
    let api = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    Trace { api, kind: resource.kind, name: name.to_owned(), is_helms: false }
}

/// In the order in which to remove them: policies go before the hold that keeps them from acting, and the Lease last.
pub async fn traces(client: &Client, namespace: &str) -> Result<Vec<Trace>, Error> {
    let definitions = crd::definitions().map(|it| place::<CustomResourceDefinition>(client, None, &it.name_any()));
    let secrets = [authority::SECRET, authority::BROKER_SECRET, discovery::SECRET];
    let places = definitions
        .into_iter()
        .chain([place::<MutatingWebhookConfiguration>(client, None, webhook::NAME)])
        .chain(secrets.map(|name| place::<Secret>(client, Some(namespace), name)))
        .chain([place::<ConfigMap>(client, Some(namespace), authority::CONFIG_MAP)])
        .chain([place::<Lease>(client, Some(namespace), lease::NAME)]);
    let mut traces = Vec::new();
    for trace in places {
        let found = trace.api.get_metadata_opt(&trace.name).await.map_err(failed("look for what Trimtab has left"))?;
        traces.extend(
            found.map(|it| Trace { is_helms: it.annotations().contains_key("meta.helm.sh/release-name"), ..trace }),
        );
    }
    Ok(traces)
}

impl Trace {
    /// Returns when it is gone.
    pub async fn remove(&self) -> Result<(), Error> {
        let cannot = failed("remove what Trimtab has left");
        match self.api.delete(&self.name, &DeleteParams::default()).await {
            Err(error) if code(&error) != Some(404) => return Err(cannot(error)),
            _ => {}
        }
        for _ in 0..240 {
            if self.api.get_metadata_opt(&self.name).await.map_err(&cannot)?.is_none() {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        Err(Error::Refused(format!("{self} is still there a minute after its deletion; it may have a finalizer")))
    }
}
