//! Where the fleet's authority is kept, what is published of it, and what Kubernetes says of a node that asks.

use crate::{Client, Error, MANAGER, code, convert, failed};
use k8s_openapi::{
    ByteString,
    api::{
        authentication::v1::{TokenReview, TokenReviewSpec},
        core::v1::{ConfigMap, Node, Secret},
    },
};
use kube::{
    Api,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use serde_json::json;
use trimtab_authority::{Authority, NodeState};
use trimtab_common::units::Time;
use trimtab_engine::{cluster::PowerState, event::Object};

pub(crate) const SECRET: &str = "trimtab-authority";
pub(crate) const BROKER_SECRET: &str = "trimtab-broker";
pub(crate) const CONFIG_MAP: &str = "trimtab-ca";
const KEY: &str = "authority.json";
const AUDIENCE: &str = "trimtab";
const NODE_OF_TOKEN: &str = "authentication.kubernetes.io/node-name";

/// The learner's namespace.
#[derive(Clone)]
pub struct Store {
    client: Client,
    namespace: String,
}

fn content(secret: &Secret) -> Result<Option<Authority>, Error> {
    let json = secret.data.as_ref().and_then(|data| data.get(KEY));
    Ok(json.map(|json| Authority::from_json(&String::from_utf8_lossy(&json.0))).transpose()?)
}

impl Store {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { client: client.clone(), namespace: namespace.to_owned() }
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn secret(&self) -> Result<Secret, Error> {
        Ok(self.secrets().get_opt(SECRET).await.map_err(failed("read the authority"))?.unwrap_or_default())
    }

    pub async fn load(&self) -> Result<Option<Authority>, Error> {
        content(&self.secret().await?)
    }

    /// Stores what `change` makes of it. Another writer's change in between is never lost.
    pub async fn update(
        &self,
        mut change: impl FnMut(Option<Authority>) -> Result<Authority, Error>,
    ) -> Result<Authority, Error> {
        loop {
            let mut secret = self.secret().await?;
            let old = content(&secret)?;
            let new = change(old.clone())?;
            if old.as_ref() == Some(&new) {
                return Ok(new);
            }
            secret.data = Some([(KEY.into(), ByteString(new.to_json().into()))].into());
            let params = PostParams { field_manager: Some(MANAGER.into()), dry_run: false };
            let written = match secret.metadata.name.replace(SECRET.into()) {
                Some(_) => self.secrets().replace(SECRET, &params, &secret).await,
                None => self.secrets().create(&params, &secret).await,
            };
            if written.as_ref().err().and_then(code) != Some(409) {
                return written.map(|_| new).map_err(failed("store the authority"));
            }
        }
    }

    /// The certificate for agents, and the files for the broker.
    pub async fn publish(&self, authority: &Authority) -> Result<(), Error> {
        let (params, cannot) = (PatchParams::apply(MANAGER).force(), failed("publish the authority"));
        let data = json!({"ca.crt": authority.certificate()});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG_MAP}, "data": data});
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        maps.patch(CONFIG_MAP, &params, &Patch::Apply(map)).await.map_err(&cannot)?;
        let files = authority.broker_files()?;
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": BROKER_SECRET}, "stringData": files});
        self.secrets().patch(BROKER_SECRET, &params, &Patch::Apply(secret)).await.map(drop).map_err(&cannot)
    }

    /// `None` if the cluster has no such node.
    pub async fn node_state(&self, name: &str) -> Result<Option<NodeState>, Error> {
        // The learner has the right to list nodes, and not to get one.
        let only = ListParams::default().fields(&format!("metadata.name={name}"));
        let nodes = Api::<Node>::all(self.client.clone()).list(&only).await.map_err(failed("look for the node"))?;
        let Some(node) = nodes.into_iter().next() else { return Ok(None) };

        let created = Time(node.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second()));
        let Some(Object::Node(node)) = convert::node(node) else { return Ok(None) };
        Ok(Some(NodeState { created, ready_since: node.ready_since, is_waking: node.is_in(PowerState::Waking) }))
    }

    /// The node that a token of this service account is bound to.
    pub async fn node_of(&self, token: &str, account: &str) -> Result<String, Error> {
        let spec = TokenReviewSpec { audiences: Some(vec![AUDIENCE.into()]), token: Some(token.into()) };
        let (reviews, review) = (Api::all(self.client.clone()), TokenReview { spec, ..TokenReview::default() });
        let review = reviews.create(&PostParams::default(), &review).await.map_err(failed("review the token"))?;
        let name = format!("system:serviceaccount:{}:{account}", self.namespace);
        let is_for_us = |audiences: &Option<Vec<String>>| audiences.iter().flatten().any(|it| it == AUDIENCE);
        let status = review.status.filter(|it| it.authenticated == Some(true) && is_for_us(&it.audiences));
        let user = status.and_then(|status| status.user).filter(|user| user.username.as_ref() == Some(&name));
        let node = user.and_then(|user| user.extra?.remove(NODE_OF_TOKEN)?.pop());
        node.ok_or_else(|| Error::Refused(format!("its token is not one of {name}, for {AUDIENCE}, bound to a node")))
    }
}
