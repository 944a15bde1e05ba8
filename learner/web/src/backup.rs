//! The database out and in, as a stream.

use crate::{Learner, Question, Refusal, ask};
use axum::{Json, body::Body, http::header, response::IntoResponse};
use futures::TryStreamExt;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::{ReaderStream, StreamReader};

/// Past this an upload is cut, and then refused as damaged.
const MOST_BYTES: u64 = 32 << 30;

pub type Upload = Box<dyn AsyncRead + Send + Unpin>;

/// A copy of the database
#[utoipa::path(get, path = "/api/v1/backup", responses((status = OK, description = "A SQLite file")))]
pub async fn download(learner: Learner) -> Result<impl IntoResponse, Refusal> {
    let file = ask(learner, Question::Backup).await?;
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 64 << 10));
    Ok(([(header::CONTENT_TYPE, "application/vnd.sqlite3")], body))
}

/// Replace the database with a backup
#[utoipa::path(put, path = "/api/v1/backup", request_body(content_type = "application/vnd.sqlite3"), responses(
    (status = OK, description = "The learner starts again from it"),
    (status = UNPROCESSABLE_ENTITY, body = String, description = "Why it is unusable; nothing has changed")))]
pub async fn upload(learner: Learner, body: Body) -> Result<Json<()>, Refusal> {
    let reader = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)).take(MOST_BYTES);
    ask(learner, |reply| Question::Restore(Box::new(reader), reply)).await.map(Json)
}
