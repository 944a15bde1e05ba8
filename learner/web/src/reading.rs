//! The routes that only read.

use crate::{Learner, Question, Refusal, ask};
use axum::{Json, body::Body, extract::Query, http::header, response::IntoResponse};
use serde::{Deserialize, Serialize};
use trimtab_engine::{
    adviser::Advice,
    cluster::WorkloadId,
    policy::Reference,
    report::{CallGraph, Explanation, Preview, Status},
    resources::PerResource,
    view::Entry,
    view::PowerOutlook,
};
use trimtab_sizing::trace::Trace;

#[derive(Serialize, Deserialize)]
pub struct AdviceList {
    pub workloads: Vec<Advice>,
}

#[derive(Serialize, Deserialize)]
pub struct EntryList {
    /// Newest first.
    pub entries: Vec<Entry>,
}

/// The parts of an answer that is too large to hold at once.
pub type Download = tokio::sync::mpsc::Receiver<std::io::Result<Vec<u8>>>;

#[derive(Deserialize)]
pub struct History {
    #[serde(flatten)]
    pub traces: PerResource<Trace>,
    /// How many containers match, but did not fit.
    #[serde(default)]
    pub left_out: usize,
}

/// Chooses containers by names such as `shop/cart/app`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    pub namespace: Option<String>,
    /// Any part of the name.
    pub workload: Option<String>,
}

impl Selection {
    pub fn selects(&self, name: &str) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| name.split('/').next() == Some(namespace))
            && self.workload.as_ref().is_none_or(|part| name.contains(part))
    }
}

#[derive(Deserialize)]
pub struct Proposed {
    policy: String,
}

/// What would follow from a policy. It changes nothing
#[utoipa::path(get, path = "/api/v1/preview", params(("policy" = String, Query, description = "Its manifest, as JSON")),
    responses((status = OK, body = Object, description = "Its `status`, the `others` that it would change, and its `workloads`"),
        (status = UNPROCESSABLE_ENTITY, body = String, description = "What is wrong with it")))]
pub async fn preview(learner: Learner, Query(Proposed { policy }): Query<Proposed>) -> Result<Json<Preview>, Refusal> {
    let manifest = serde_json::from_str(&policy).map_err(|error| Refusal::Invalid(format!("policy: {error}")))?;
    ask(learner, |reply| Question::Preview(manifest, reply)).await.map(Json)
}

/// What is saved and what is at risk
#[utoipa::path(get, path = "/api/v1/status", responses((status = OK, body = Object, description = "As `trimtab status -o json`")))]
pub async fn status(learner: Learner) -> Result<Json<Status>, Refusal> {
    ask(learner, Question::Status).await.map(Json)
}

/// By this a command knows whether its kubeconfig is for the learner's cluster.
#[derive(Serialize, Deserialize)]
pub struct Installation {
    pub namespace: String,
    pub lease_uid: String,
}

/// Where the learner is installed
#[utoipa::path(get, path = "/api/v1/installation",
    responses((status = OK, body = Object, description = "Its `namespace` and `lease_uid`, or null for the demo")))]
pub async fn installation(learner: Learner) -> Result<Json<Option<Installation>>, Refusal> {
    ask(learner, Question::Installation).await.map(Json)
}

/// Sizes for the manifest of every container
#[utoipa::path(get, path = "/api/v1/advice", responses((status = OK, body = Object, description = "As `trimtab advise -o json`")))]
pub async fn advice(learner: Learner) -> Result<Json<AdviceList>, Refusal> {
    ask(learner, Question::Advice).await.map(Json)
}

/// Who governs a workload, and what agents are doing to it
#[utoipa::path(get, path = "/api/v1/explanation",
    params(("namespace" = String, Query), ("kind" = String, Query), ("name" = String, Query)),
    responses((status = OK, body = Object, description = "Its `policy`, and sentences under `governed` and `agent`; or null")))]
pub async fn explanation(learner: Learner, Query(id): Query<WorkloadId>) -> Result<Json<Option<Explanation>>, Refusal> {
    ask(learner, |reply| Question::Explanation(id, reply)).await.map(Json)
}

/// Changes, with their reasons
#[utoipa::path(get, path = "/api/v1/journal",
    params(("namespace" = Option<String>, Query), ("kind" = Option<String>, Query), ("name" = Option<String>, Query)),
    responses((status = OK, body = Object, description = "The latest 1,000 `entries` of the workloads that match")))]
pub async fn journal(learner: Learner, Query(workload): Query<Reference>) -> Result<Json<EntryList>, Refusal> {
    ask(learner, |reply| Question::Journal(workload, reply)).await.map(Json)
}

/// Samples of use
#[utoipa::path(get, path = "/api/v1/history",
    params(("namespace" = Option<String>, Query), ("workload" = Option<String>, Query)),
    responses((status = OK, body = Object, description = "`times` and `columns`, for `cpu` and `memory`")))]
pub async fn history(learner: Learner, Query(selection): Query<Selection>) -> Result<impl IntoResponse, Refusal> {
    let mut parts = ask(learner, |reply| Question::History(selection, reply)).await?;
    let body = Body::from_stream(futures::stream::poll_fn(move |context| parts.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}

/// Who has been seen to call whom
#[utoipa::path(get, path = "/api/v1/calls", responses((status = OK, body = Object, description = "As `trimtab graph -o json`")))]
pub async fn calls(learner: Learner) -> Result<Json<CallGraph>, Refusal> {
    ask(learner, Question::Calls).await.map(Json)
}

/// The next day as `trimtab plan` solves it
#[utoipa::path(get, path = "/api/v1/power-outlook", responses((status = OK, body = Object, description = "The `problem`, the nodes that are `kept_on`, and `assumptions`")))]
pub async fn power(learner: Learner) -> Result<Json<PowerOutlook>, Refusal> {
    ask(learner, Question::PowerOutlook).await.map(Json)
}

/// Whether the process runs
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = String, description = "It does")))]
pub async fn alive() -> &'static str {
    "ok\n"
}

/// Whether the learner has listed the cluster and reached the broker
#[utoipa::path(get, path = "/readyz", responses(
    (status = OK, body = String, description = "It has"), (status = SERVICE_UNAVAILABLE, body = String, description = "What is missing")))]
pub async fn ready(learner: Learner) -> Result<&'static str, Refusal> {
    ask(learner, Question::Ready).await.map(|()| "ok\n")
}
