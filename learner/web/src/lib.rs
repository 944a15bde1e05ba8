//! The learner's HTTP API. What it changes, it changes through a policy or a specialist.
//!
//! Internal to Trimtab; not a stable API.

mod access;
mod backup;
mod graphs;
mod metrics;
mod placement;
mod reading;
mod remedies;

pub use access::TOKEN_HEADER;
pub use backup::Upload;
pub use placement::{Material, PlacedList};
pub use reading::{AdviceList, EntryList, History};
pub use remedies::Policy;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post, put},
};
use std::sync::Arc;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use trimtab_common::remedy::{Action, Squeeze};
use trimtab_engine::{Inquiry, Prediction, Suggestion, policy::Reference, power::Outlook, status::Status};
use trimtab_placement::model::Model;
use trimtab_scaling::shadow::{GraphModel, Simulation};
use utoipa::OpenApi;

const MAX_BODY: usize = 16 << 10;

/// Why a request gets no answer.
#[derive(Debug)]
pub enum Refusal {
    Invalid(String),
    NotFound(String),
    Unavailable(String),
}

pub type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

/// What a request asks of the learner.
pub enum Question {
    Ready(Reply<()>),
    Status(Reply<Status>),
    Advice(Reply<AdviceList>),
    Journal(Reference, Reply<EntryList>),
    History(Reply<History>),
    Predict(String, Squeeze, Reply<Prediction>),
    /// With the right action, and the reward.
    Feedback(String, Action, f64, Reply<Prediction>),
    SetLimits(Policy, Reply<()>),
    /// Both with a graph's `NAMESPACE/NAME`.
    Simulation(String, Reply<Simulation>),
    GraphModel(String, GraphModel, Reply<()>),
    Suggest(Box<Inquiry>, Reply<Suggestion>),
    PowerOutlook(Reply<Outlook>),
    Placed(Reply<PlacedList>),
    PlacementMaterial(Reply<Material>),
    PlacementModel(Box<Model>, Reply<()>),
    Backup(Reply<std::fs::File>),
    Restore(Upload, Reply<()>),
}

type Learner = State<mpsc::Sender<Question>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Trimtab", description = "The learner. If it has a token, send that as a bearer token."),
    paths(
        reading::status,
        reading::advice,
        reading::journal,
        reading::history,
        reading::power,
        reading::alive,
        reading::ready,
        backup::download,
        backup::upload,
        graphs::simulation,
        graphs::offer,
        placement::suggest,
        placement::placed,
        placement::material,
        placement::offer,
        metrics::serve,
        remedies::set_limits,
        remedies::predict,
        remedies::feedback
    )
)]
struct Api;

/// Serves until the runtime ends. With no token, the listener must be on loopback.
pub fn serve(listener: TcpListener, token: Option<String>) -> mpsc::Receiver<Question> {
    let (learner, questions) = mpsc::channel(64);
    let router = Router::new()
        .route("/api/v1/status", get(reading::status))
        .route("/api/v1/advice", get(reading::advice))
        .route("/api/v1/history", get(reading::history))
        .route("/api/v1/power-outlook", get(reading::power))
        .route("/api/v1/journal", get(reading::journal))
        .route("/api/v1/backup", get(backup::download).put(backup::upload))
        .route("/api/v1/graphs/{namespace}/{name}/simulation", get(graphs::simulation))
        .route(
            "/api/v1/graphs/{namespace}/{name}/model",
            put(graphs::offer).layer(DefaultBodyLimit::max(graphs::MAX_BODY)),
        )
        .route("/api/v1/suggest", post(placement::suggest).layer(DefaultBodyLimit::max(placement::MAX_BODY)))
        .route("/api/v1/placements", get(placement::placed))
        .route(
            "/api/v1/placement-model",
            get(placement::material).put(placement::offer).layer(DefaultBodyLimit::max(placement::MAX_BODY)),
        )
        .route("/metrics", get(metrics::serve))
        .route("/set-limits", put(remedies::set_limits))
        .route("/predict", post(remedies::predict))
        .route("/feedback", post(remedies::feedback))
        .route_layer(middleware::from_fn_with_state(Arc::new(token), access::check))
        .route("/healthz", get(reading::alive))
        .route("/readyz", get(reading::ready))
        .route("/openapi.json", get(|| async { Json(Api::openapi()) }))
        .route("/", get(|| async { "Trimtab's learner. Its routes are in /openapi.json.\n" }))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(learner);
    tokio::spawn(async { axum::serve(listener, router).await });
    questions
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Invalid(why) => (StatusCode::UNPROCESSABLE_ENTITY, why),
            Self::NotFound(why) => (StatusCode::NOT_FOUND, why),
            Self::Unavailable(why) => (StatusCode::SERVICE_UNAVAILABLE, why),
        }
        .into_response()
    }
}

async fn ask<T>(State(learner): Learner, question: impl FnOnce(Reply<T>) -> Question) -> Result<T, Refusal> {
    let busy = || Refusal::Unavailable("the learner is busy, or is standing by for another; try again".into());
    let (reply, answer) = oneshot::channel();
    learner.try_send(question(reply)).map_err(|_| busy())?;
    answer.await.map_err(|_| busy())?
}
