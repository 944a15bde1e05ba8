//! The learner's database: history, journal and model in one SQLite file.
//!
//! Internal to Trimtab; not a stable API.

pub mod backup;
mod charts;
pub mod checkpoint;
mod connection;
mod reader;
mod samples;
mod schema;
mod timeline;
mod writer;

pub use reader::Reader;
pub use samples::Selection;
pub use writer::Writer;

use rusqlite::ErrorCode;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Record(#[from] serde_json::Error),
    #[error("it has format version {found}, and this learner reads up to {known}: upgrade the learner")]
    TooNew { found: usize, known: usize },
    #[error("it is not a Trimtab database")]
    Foreign,
    #[error("it is damaged: {0}")]
    Damaged(String),
    #[error("another learner holds {0}")]
    Locked(PathBuf),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Sqlite(error),
        }
    }
}
