//! How commands find the learner through the kubeconfig: it leaves its address and token in a Secret,
//! so whoever may read that Secret may read its API.

use crate::{Client, Error, MANAGER, failed, message};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{
    Api, Config,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use std::time::Duration;

const SECRET: &str = "trimtab-learner";

#[derive(Clone, Debug)]
pub struct Announcement {
    /// A URL, or for a learner in a pod, a path on the API server that proxies to it.
    pub address: String,
    pub token: String,
}

pub fn pod_address(namespace: &str, pod: &str, port: u16) -> String {
    format!("/api/v1/namespaces/{namespace}/pods/{pod}:{port}/proxy")
}

pub async fn announce(client: &Client, namespace: &str, learner: &Announcement) -> Result<(), Error> {
    let metadata = ObjectMeta { name: Some(namespace.into()), ..ObjectMeta::default() };
    // It may exist, or be none of our business; either way the Secret's own error tells more.
    drop(
        Api::all(client.clone()).create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() }).await,
    );
    let data = json!({"address": learner.address, "token": learner.token});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "stringData": data});
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let written = secrets.patch(SECRET, &PatchParams::apply(MANAGER).force(), &Patch::Apply(secret)).await;
    written.map(drop).map_err(failed("announce the learner"))
}

pub async fn find(client: &Client, namespace: &str) -> Result<Announcement, Error> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let data = secrets.get_opt(SECRET).await.map_err(failed("look for the learner"))?.and_then(|secret| secret.data);
    let text = |key: &str| String::from_utf8(data.as_ref()?.get(key)?.0.clone()).ok();
    let found = text("address").zip(text("token")).map(|(address, token)| Announcement { address, token });
    found.ok_or_else(|| Error::NoLearner(namespace.to_owned()))
}

impl Announcement {
    /// `header` carries the token. `cluster` is used only to reach a pod, so its credentials go nowhere else.
    pub async fn get<T: DeserializeOwned>(
        &self,
        cluster: Option<&Client>,
        header: &str,
        path: &str,
    ) -> Result<T, Error> {
        let unreachable = |message: String| Error::Unreachable { address: self.address.clone(), message };
        let (client, path) = match cluster.filter(|_| self.address.starts_with('/')) {
            Some(cluster) => (cluster.clone(), format!("{}{path}", self.address)),
            None => {
                let url =
                    self.address.parse().map_err(|error: http::uri::InvalidUri| unreachable(error.to_string()))?;
                (Client::try_from(Config::new(url)).map_err(|error| unreachable(message(&error)))?, path.to_owned())
            }
        };
        let request = http::Request::get(path).header(header, &self.token).body(Vec::new());
        let answer = client.request(request.map_err(|error| unreachable(error.to_string()))?);
        let answer = tokio::time::timeout(Duration::from_secs(120), answer).await;
        answer.map_err(|_| unreachable("timed out".into()))?.map_err(|error| unreachable(message(&error)))
    }
}
