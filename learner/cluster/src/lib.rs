//! Everything that speaks to the Kubernetes API: resources, watches and operations.
//!
//! Internal to Trimtab; not a stable API.

pub mod authority;
mod convert;
pub mod crd;
pub mod discovery;
pub mod extender;
pub mod lease;
pub mod manifests;
pub mod operations;
pub mod patch;
pub mod pauses;
pub mod setup;
pub mod training;
pub mod uninstall;
pub mod watch;
pub mod webhook;

pub use convert::quantity;
pub use kube::Client;

/// The field manager of everything that Trimtab writes.
const MANAGER: &str = "trimtab";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no cluster to talk to; set KUBECONFIG (on k3s, /etc/rancher/k3s/k3s.yaml)")]
    Config(#[source] Box<kube::config::InferConfigError>),
    #[error("cannot {doing}: {message}")]
    Api { doing: &'static str, message: String },
    #[error(transparent)]
    Authority(#[from] trimtab_authority::Error),
    #[error("{0}")]
    Refused(String),
    #[error("no learner has announced itself in namespace {0}; start `trimtab run`, or give --learner-namespace")]
    NoLearner(String),
    #[error("the learner at {address} does not answer; is `trimtab run` running? ({message})")]
    Unreachable { address: String, message: String },
}

/// An API error in a line: the server's own words where it has some.
fn message(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        // Such as "connection refused", which is several errors deep.
        other => {
            let causes = std::iter::successors(std::error::Error::source(other), |cause| cause.source());
            causes.last().map_or_else(|| other.to_string(), ToString::to_string)
        }
    }
}

fn failed(doing: &'static str) -> impl Fn(kube::Error) -> Error {
    move |error| Error::Api { doing, message: message(&error) }
}

fn code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}
