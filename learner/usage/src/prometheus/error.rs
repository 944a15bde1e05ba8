//! What can go wrong in asking Prometheus, and what to do about it.

use super::{MAX_STEPS, query};

/// No `url` in here has a password.
#[derive(Debug, thiserror::Error)]
pub enum PrometheusError {
    #[error("the Prometheus URL is not valid: {0}; write it like http://prometheus:9090")]
    Url(String),
    #[error("--prometheus-header number {0} is not valid; write it like 'X-Scope-OrgID: tenant'")]
    Header(usize),
    #[error("--prometheus-selector {0:?} is not valid; write it like 'cluster=\"east\"', with both kinds of quotes")]
    Selector(String),
    #[error("the step must be at least a second, and the span from 1 to {MAX_STEPS} steps")]
    Range,
    #[error("cannot reach Prometheus at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error(
        "Prometheus at {url} refused access ({status}); check the bearer token or user:password@ in the URL, or name \
         a tenant with --prometheus-header"
    )]
    Denied { url: String, status: String },
    #[error("{url} does not answer like Prometheus ({status}); check the port and the path prefix")]
    NotPrometheus { url: String, status: String },
    #[error("Prometheus at {url} failed the query: {message}")]
    Failed { url: String, message: String },
    #[error("Prometheus at {url} gives an incomplete answer, which would make the advice too low: {warning}")]
    Partial { url: String, warning: String },
    #[error("Prometheus at {url} has too much to return ({cause}); ask for one --namespace, or a shorter --history")]
    TooMuch { url: String, cause: String },
    #[error(
        "Prometheus at {url} holds several clusters, whose label {label} is one of {values:?}; choose one with \
         --prometheus-selector '{label}={:?}'", values[0]
    )]
    Clusters { url: String, label: &'static str, values: Vec<String> },
    #[error(
        "Prometheus at {url} has no series of {} or {} {scope}; check that it scrapes the kubelets' \
         /metrics/cadvisor and keeps the labels namespace, pod and container",
        query::CPU,
        query::MEMORY
    )]
    NoSeries { url: String, scope: String },
}
