//! The `ServiceGraph` resource.

use super::{Mode, PolicyStatus};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Deployments of this namespace that are scaled together.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "trimtab.dev", version = "v1alpha1", kind = "ServiceGraph", namespaced)]
#[kube(
    status = "PolicyStatus",
    category = "trimtab",
    doc = "Scales services that call each other ahead of their load."
)]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Services", type_ = "integer", json_path = ".status.matched"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[serde(rename_all = "camelCase")]
pub struct ServiceGraphSpec {
    /// Only Enforce changes anything.
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub algorithm: Algorithm,
    /// Where its model is trained.
    #[serde(default)]
    pub training: Training,
    /// Left out, they are the Deployments that are seen to call each other.
    #[schemars(length(min = 1, max = 64))]
    pub services: Option<Vec<Service>>,
    pub latency: Option<LatencyGoal>,
    /// From a new pod to its readiness, until that has been measured. The default is 10s.
    pub boot_time: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Algorithm {
    #[default]
    Maddpg,
    Semaddpg,
    Sac,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Training {
    #[default]
    Learner,
    Job,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    /// Of its Deployment.
    #[schemars(length(min = 1, max = 253), pattern("^[a-z0-9][-a-z0-9.]*$"))]
    pub name: String,
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 10_000))]
    pub min_replicas: u32,
    #[schemars(range(min = 1, max = 10_000))]
    pub max_replicas: u32,
    /// If no service has any, those that are seen count.
    #[schemars(length(max = 64))]
    pub calls: Option<Vec<Call>>,
    /// PromQL for its requests a second, in which $namespace and $name stand for its own. Left out, its load is CPU.
    #[schemars(length(min = 1, max = 4096))]
    pub rate: Option<String>,
    /// The load that saturates a replica, in cores or requests a second. Left out, it follows from the CPU request.
    pub capacity: Option<f64>,
    /// What a request takes here when nothing waits, such as 5ms.
    pub service_time: Option<String>,
}

fn one() -> u32 {
    1
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Call {
    pub service: String,
    /// Calls for each request, for simulations of this file. The default is 1. In a cluster it is measured.
    pub ratio: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct LatencyGoal {
    /// For a request through the whole graph, such as 200ms.
    pub goal: String,
    /// PromQL for that latency in seconds.
    #[schemars(length(min = 1, max = 4096))]
    pub query: Option<String>,
}
