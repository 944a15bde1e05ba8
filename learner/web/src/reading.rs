//! The routes that only read.

use crate::{Learner, Question, Refusal, ask};
use axum::{Json, extract::Query};
use serde::{Deserialize, Serialize};
use trimtab_engine::{
    advice::Advice, journal::Entry, policy::Reference, power::Outlook, resources::PerResource, status::Status,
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

pub type History = PerResource<Trace>;

/// What is saved and what is at risk
#[utoipa::path(get, path = "/api/v1/status", responses((status = OK, body = Object, description = "As `trimtab status -o json`")))]
pub async fn status(learner: Learner) -> Result<Json<Status>, Refusal> {
    ask(learner, Question::Status).await.map(Json)
}

/// Sizes for every running container
#[utoipa::path(get, path = "/api/v1/advice", responses((status = OK, body = Object, description = "As `trimtab advise -o json`")))]
pub async fn advice(learner: Learner) -> Result<Json<AdviceList>, Refusal> {
    ask(learner, Question::Advice).await.map(Json)
}

/// Changes, with their reasons
#[utoipa::path(get, path = "/api/v1/journal",
    params(("namespace" = Option<String>, Query), ("kind" = Option<String>, Query), ("name" = Option<String>, Query)),
    responses((status = OK, body = Object, description = "The latest 1,000 `entries` of the workloads that match")))]
pub async fn journal(learner: Learner, Query(workload): Query<Reference>) -> Result<Json<EntryList>, Refusal> {
    ask(learner, |reply| Question::Journal(workload, reply)).await.map(Json)
}

/// Samples of use
#[utoipa::path(get, path = "/api/v1/history", responses((status = OK, body = Object, description = "`times` and `columns`, for `cpu` and `memory`")))]
pub async fn history(learner: Learner) -> Result<Json<History>, Refusal> {
    ask(learner, Question::History).await.map(Json)
}

/// The next day as `trimtab plan` solves it
#[utoipa::path(get, path = "/api/v1/power-outlook", responses((status = OK, body = Object, description = "The `problem`, the nodes that are `kept_on`, and `assumptions`")))]
pub async fn power(learner: Learner) -> Result<Json<Outlook>, Refusal> {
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
