//! Training a graph's model elsewhere: its simulation out, and the model in.

use crate::{Learner, Question, Refusal, ask};
use axum::{
    Json,
    body::Bytes,
    extract::Path,
    response::{IntoResponse, Response},
};
use trimtab_scaling::shadow::Simulation;

/// Room for the largest model file, as JSON.
pub const MAX_BODY: usize = 5 << 20;

/// The simulation that is fitted to a ServiceGraph's history
#[utoipa::path(get, path = "/api/v1/graphs/{namespace}/{name}/simulation",
    params(("namespace" = String, Path), ("name" = String, Path)),
    responses((status = OK, body = Object, description = "Its `graph` and its `loads`"),
        (status = NOT_FOUND, body = String, description = "There is no such graph, or too little history")))]
pub async fn simulation(
    learner: Learner,
    Path((namespace, name)): Path<(String, String)>,
) -> Result<Json<Simulation>, Refusal> {
    ask(learner, |reply| Question::Simulation(format!("{namespace}/{name}"), reply)).await.map(Json)
}

/// Offer a ServiceGraph a model, as `trimtab train --graph` does
#[utoipa::path(put, path = "/api/v1/graphs/{namespace}/{name}/model", request_body = Object,
    params(("namespace" = String, Path), ("name" = String, Path)),
    responses((status = OK, description = "It runs in shadow"),
        (status = UNPROCESSABLE_ENTITY, body = String, description = "Why it does not fit")))]
pub async fn offer(
    learner: Learner,
    Path((namespace, name)): Path<(String, String)>,
    body: Bytes,
) -> Result<Response, Response> {
    let Json(model) = Json::from_bytes(&body).map_err(IntoResponse::into_response)?;
    Ok(ask(learner, |reply| Question::GraphModel(format!("{namespace}/{name}"), model, reply))
        .await
        .map(Json)
        .into_response())
}
