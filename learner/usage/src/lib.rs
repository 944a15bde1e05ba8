//! Internal: usage files and Prometheus as sources of history.

pub mod file;
mod http;
pub mod prometheus;

pub use http::{http_client, http_client_with};

/// The most samples, missing ones included, that one trace may hold. Each takes 4 bytes.
const MAX_CELLS: usize = 50_000_000;
