//! The learner's HTTP API. It only reads; every change goes through the Kubernetes API.
//!
//! Internal to Trimtab; not a stable API.

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::Response,
    routing::get,
};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use subtle::ConstantTimeEq;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use trimtab_engine::{advice::Advice, journal::Entry, policy::Reference, resources::PerResource, status::Status};
use trimtab_sizing::trace::Trace;

/// Not `Authorization`, which the API server's proxy keeps for itself.
pub const TOKEN_HEADER: &str = "x-trimtab-token";

pub type Reply<T> = oneshot::Sender<Result<T, String>>;

/// What a request asks of the learner.
pub enum Question {
    Status(Reply<Status>),
    Advice(Reply<AdviceList>),
    Journal(Reference, Reply<EntryList>),
    History(Reply<History>),
}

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

type Learner = State<mpsc::Sender<Question>>;
type Answer<T> = Result<Json<T>, (StatusCode, String)>;

/// Serves until the runtime ends. With no token, anyone who can connect may read.
pub fn serve(listener: TcpListener, token: Option<String>) -> mpsc::Receiver<Question> {
    let (learner, questions) = mpsc::channel(16);
    let router = Router::new()
        .route("/api/v1/status", get(|learner| ask(learner, Question::Status)))
        .route("/api/v1/advice", get(|learner| ask(learner, Question::Advice)))
        .route("/api/v1/history", get(|learner| ask(learner, Question::History)))
        .route(
            "/api/v1/journal",
            get(|learner, Query(workload)| ask(learner, |reply| Question::Journal(workload, reply))),
        )
        .route_layer(middleware::from_fn_with_state(Arc::new(token), check_token))
        .route("/healthz", get(|| async { "ok\n" }))
        .route("/", get(|| async { "Trimtab's learner. See /api/v1/status, advice, journal and history.\n" }))
        .with_state(learner);
    tokio::spawn(async { axum::serve(listener, router).await });
    questions
}

async fn ask<T>(State(learner): Learner, question: impl FnOnce(Reply<T>) -> Question) -> Answer<T> {
    let busy = || (StatusCode::SERVICE_UNAVAILABLE, "the learner is busy; try again".to_owned());
    let (reply, answer) = oneshot::channel();
    learner.try_send(question(reply)).map_err(|_| busy())?;
    answer.await.map_err(|_| busy())?.map(Json).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error))
}

async fn check_token(
    State(token): State<Arc<Option<String>>>,
    request: Request,
    next: Next,
) -> Result<Response, (StatusCode, String)> {
    let given = request.headers().get(TOKEN_HEADER).map_or(&[][..], |value| value.as_bytes());
    match token.as_deref() {
        Some(token) if !bool::from(token.as_bytes().ct_eq(given)) => {
            Err((StatusCode::UNAUTHORIZED, format!("give the learner's token in {TOKEN_HEADER}")))
        }
        _ => Ok(next.run(request).await),
    }
}
