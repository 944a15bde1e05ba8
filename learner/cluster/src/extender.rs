//! The scheduler extender. When it fails or is slow, the scheduler goes on without it.

use crate::convert;
use axum::{
    Json, Router,
    body::Bytes,
    extract::{self, DefaultBodyLimit, FromRequest, Path, State},
    http::StatusCode,
    routing::post,
};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use subtle::ConstantTimeEq;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use trimtab_engine::{
    cluster::{self},
    event::Object,
};

const PATIENCE: Duration = Duration::from_secs(1);
/// Room for the largest pod, and 5,000 names.
const MAX_BODY: usize = 8 << 20;

pub struct Question {
    pub pod: cluster::Pod,
    pub nodes: Vec<String>,
    pub reply: Reply,
}

pub enum Reply {
    /// The nodes that the pod must not get, each with the reason.
    Filter(oneshot::Sender<BTreeMap<String, String>>),
    Scores(oneshot::Sender<BTreeMap<String, u8>>),
}

#[derive(Deserialize)]
struct Request {
    #[serde(rename = "Pod", alias = "pod")]
    pod: Pod,
    /// With `nodeCacheCapable` the scheduler sends names, and otherwise a list of whole nodes.
    #[serde(rename = "NodeNames", alias = "nodenames")]
    names: Option<Vec<String>>,
    #[serde(rename = "Nodes", alias = "nodes")]
    list: Option<List>,
    /// By node, the pods that preemption would evict. Only a scheduler with `nodeCacheCapable` sends these.
    #[serde(rename = "NodeNameToMetaVictims")]
    victims: Option<BTreeMap<String, Value>>,
}

#[derive(Deserialize)]
struct List {
    items: Option<Vec<Value>>,
}

struct Extender {
    secret: Option<String>,
    learner: mpsc::Sender<Question>,
}

/// The scheduler can send no token, so the `secret` is the first part of its `urlPrefix`.
pub fn serve(listener: TcpListener, secret: Option<String>) -> mpsc::Receiver<Question> {
    let (learner, questions) = mpsc::channel(64);
    let router = Router::new().route("/{*path}", post(answer)).layer(DefaultBodyLimit::max(MAX_BODY));
    let router = router.with_state(Arc::new(Extender { secret, learner }));
    tokio::spawn(trimtab_listener::serve(listener, None, router, trimtab_listener::Limits::default()));
    questions
}

impl Extender {
    /// A pod that cannot be read gets an empty answer, which changes nothing.
    async fn ask<T: Default>(
        &self,
        pod: Pod,
        nodes: &[String],
        kind: fn(oneshot::Sender<T>) -> Reply,
    ) -> Result<T, StatusCode> {
        let Some(Object::Pod(pod)) = convert::pod(pod) else { return Ok(T::default()) };
        let (reply, answer) = oneshot::channel();
        drop(self.learner.try_send(Question { pod: *pod, nodes: nodes.into(), reply: kind(reply) }));
        tokio::time::timeout(PATIENCE, answer).await.ok().and_then(Result::ok).ok_or(StatusCode::SERVICE_UNAVAILABLE)
    }
}

fn name_of(node: &Value) -> &str {
    node["metadata"]["name"].as_str().unwrap_or_default()
}

async fn answer(
    State(extender): State<Arc<Extender>>,
    Path(path): Path<String>,
    request: extract::Request,
) -> Result<Json<Value>, StatusCode> {
    let (given, verb) = path.rsplit_once('/').unwrap_or(("", &path));
    if extender.secret.as_ref().is_some_and(|secret| !bool::from(secret.as_bytes().ct_eq(given.as_bytes()))) {
        return Err(StatusCode::UNAUTHORIZED);
    }

    // Only now, so that a client without the secret cannot fill the memory with bodies.
    let body = Bytes::from_request(request, &()).await.map_err(|rejection| rejection.status())?;
    let Request { pod, names, list, victims } =
        serde_json::from_slice(&body).map_err(|_| StatusCode::UNPROCESSABLE_ENTITY)?;
    let mut items = list.and_then(|list| list.items);
    let mut names = names.unwrap_or_else(|| items.iter().flatten().map(|node| name_of(node).into()).collect());
    match verb {
        "filter" => {
            let refused = extender.ask(pod, &names, Reply::Filter).await?;
            names.retain(|name| !refused.contains_key(name));
            items.iter_mut().for_each(|items| items.retain(|node| !refused.contains_key(name_of(node))));
            // Unresolvable, since no preemption brings a site nearer.
            let list = items.map(|items| json!({"items": items}));
            Ok(Json(json!({"NodeNames": names, "Nodes": list, "FailedAndUnresolvableNodes": refused})))
        }
        "prioritize" => {
            let scores = extender.ask(pod, &names, Reply::Scores).await?;
            Ok(Json(names.iter().map(|name| json!({"Host": name, "Score": scores.get(name).unwrap_or(&0)})).collect()))
        }
        // The filter never sees a node that is full, so its pods would be evicted for a pod that may not go there.
        "preempt" => {
            let mut victims = victims.ok_or(StatusCode::UNPROCESSABLE_ENTITY)?;
            let refused = extender.ask(pod, &victims.keys().cloned().collect::<Vec<_>>(), Reply::Filter).await?;
            victims.retain(|name, _| !refused.contains_key(name));
            Ok(Json(json!({"NodeNameToMetaVictims": victims})))
        }
        _ => Err(StatusCode::NOT_FOUND),
    }
}
