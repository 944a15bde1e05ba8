//! The resources of `trimtab.dev/v1alpha1`. Doc comments here become their descriptions in the API.
// Each printer column names its type, which clippy takes for a repeated attribute.
#![expect(clippy::duplicated_attributes)]

pub mod graph;
pub mod power;
mod preset;
mod rules;

pub use preset::Preset;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, Time},
};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn definitions() -> [CustomResourceDefinition; 5] {
    [WorkloadPolicy::crd(), NodePolicy::crd(), graph::ServiceGraph::crd(), power::PowerPlan::crd(), Pause::crd()].map(
        |definition| {
            let mut json = serde_json::json!(definition);
            // Deleting a definition deletes all its policies, so a tool that applies these must not prune them.
            json["metadata"]["annotations"] = serde_json::json!({
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "helm.sh/resource-policy": "keep",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            });
            json.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec")
                .into_iter()
                .for_each(rules::add);
            serde_json::from_value(json).expect("the rules are parts of a schema")
        },
    )
}

/// How Trimtab treats workloads in this namespace.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "trimtab.dev", version = "v1alpha1", kind = "WorkloadPolicy", plural = "workloadpolicies", namespaced)]
#[kube(status = "PolicyStatus", category = "trimtab", doc = "Right-sizes and rescues workloads in one namespace.")]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Workloads", type_ = "integer", json_path = ".status.matched"))]
#[kube(printcolumn(name = "Reapplied", type_ = "integer", json_path = ".status.reapplied"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[serde(rename_all = "camelCase")]
pub struct WorkloadPolicySpec {
    /// The workloads to govern. With no target and no selector, the whole namespace.
    pub target: Option<Target>,
    /// Matches the labels of a pod or of its workload.
    pub selector: Option<LabelSelector>,
    #[serde(flatten)]
    pub common: Common,
    pub manage: Option<ManageSpec>,
    /// Bounds on requests and limits alike, rescues included.
    pub bounds: Option<Pair<Bounds>>,
    pub rescue: Option<Rescue>,
    /// How many days of history lowering a limit needs. The default is 7.
    #[schemars(range(min = 0, max = 90))]
    pub lower_limits_after_days: Option<f64>,
}

/// How Trimtab treats the pods of some nodes.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "trimtab.dev", version = "v1alpha1", kind = "NodePolicy", plural = "nodepolicies")]
#[kube(
    status = "PolicyStatus",
    category = "trimtab",
    doc = "Protects each selected node, or holds its pods to a quota."
)]
#[kube(printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.matched"))]
#[kube(printcolumn(name = "Reapplied", type_ = "integer", json_path = ".status.reapplied"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"))]
#[serde(rename_all = "camelCase")]
pub struct NodePolicySpec {
    /// Left out, every node.
    pub node_selector: Option<LabelSelector>,
    /// Only the node of this name.
    pub node_name: Option<String>,
    /// The agent holds the board under it by tightening the CPU quota. Where policies overlap, the lowest holds.
    pub ceiling: Option<Ceiling>,
    /// Keeps each node from running out of memory, at last by ending the container that takes it. `{}` turns it on.
    pub protect: Option<Protect>,
    #[serde(flatten)]
    pub common: Common,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Protect {
    /// The memory that k3s and the node's other services keep, such as 600Mi. Left out, it is measured.
    pub reserve: Option<Amount>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Ceiling {
    /// In degrees Celsius.
    #[schemars(range(min = 30, max = 110))]
    pub temperature: Option<f64>,
    /// Of the whole board.
    #[schemars(range(min = 1, max = 1000))]
    pub watts: Option<f64>,
}

/// Keeps Trimtab off some workloads, or all, for as long as it exists.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "trimtab.dev", version = "v1alpha1", kind = "Pause", category = "trimtab")]
#[kube(doc = "The emergency stop: no resizes, throttles, brakes or rescues until it is deleted.")]
pub struct PauseSpec {
    /// Left out, every workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<Reference>,
    /// Only the pods on the node of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Agents also erase what they have stored. `trimtab uninstall` sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uninstall: Option<bool>,
    /// Also undo what Trimtab changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revert: Option<RevertSpec>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct RevertSpec {
    /// Only the changes made since then. Left out, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Common {
    /// Only Enforce changes anything.
    #[serde(default)]
    pub mode: Mode,
    /// Where policies overlap the higher wins, then the older.
    #[serde(default)]
    pub priority: i32,
    #[schemars(length(max = 1000))]
    pub exclude: Option<Vec<Reference>>,
    /// The operations that Trimtab may use. The default is Resize.
    pub allow: Option<Vec<Operation>>,
    /// For each workload, or for all managed pods of each node together. Left out, they are only right-sized.
    pub quota: Option<Pair<Quota>>,
    /// When a change counts as harm, and is rolled back.
    pub latency: Option<Latency>,
    /// When nothing is to be cut, moved or restarted. Raises and rescues go on.
    #[schemars(length(max = 50))]
    pub busy_hours: Option<Vec<BusyHours>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BusyHours {
    /// A time of day, such as "08:00".
    #[schemars(regex(pattern = TIME_OF_DAY))]
    pub from: String,
    /// One before `from` is on the next day.
    #[schemars(regex(pattern = TIME_OF_DAY))]
    pub to: String,
    /// The days on which they begin, such as Mon. Left out, every day.
    #[schemars(length(max = 7))]
    pub days: Option<Vec<String>>,
    /// Such as Europe/Berlin or UTC.
    pub time_zone: String,
}

const TIME_OF_DAY: &str = "^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Mode {
    #[default]
    Advise,
    Enforce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Operation {
    Resize,
    Move,
    Scale,
    Restart,
    Offload,
}

impl Operation {
    pub const ALL: [Self; 5] = [Self::Resize, Self::Move, Self::Scale, Self::Restart, Self::Offload];
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Target {
    pub kind: Option<String>,
    pub name: Option<String>,
    /// The same as the policy's own selector.
    pub selector: Option<LabelSelector>,
}

/// Names workloads. A part that is left out matches anything.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct Reference {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Pair<T> {
    pub cpu: Option<T>,
    pub memory: Option<T>,
}

/// What Trimtab may change. The default is Requests.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub struct ManageSpec {
    pub cpu: Option<Manage>,
    pub memory: Option<Manage>,
    /// Exceptions for single containers.
    pub containers: Option<Vec<ManageContainer>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct ManageContainer {
    pub name: String,
    pub cpu: Option<Manage>,
    pub memory: Option<Manage>,
}

/// Requests, RequestsAndLimits or Off.
// Any value passes the schema, because kubectl reads a bare `Off` in YAML as false.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Manage(pub serde_json::Value);

/// A number or a quantity, such as 0.5, 500m or 512Mi.
// The usual int-or-string schema would refuse 0.5.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Amount(pub serde_json::Value);

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Bounds {
    pub min: Option<Amount>,
    pub max: Option<Amount>,
}

/// Exactly one of the three.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Quota {
    /// An amount for each pod of a workload, or for a node.
    pub limit: Option<Amount>,
    /// A share of the node's capacity, up to 1.
    pub of_capacity: Option<f64>,
    /// A share of the use measured before the policy acted; it may exceed 1.
    pub of_usage: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rescue {
    /// A rescue may raise a memory limit to this many times the declared one. The default is 2; 1 forbids rescues.
    #[schemars(range(min = 1, max = 64))]
    pub max_factor: Option<f64>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    /// The share by which latency may rise. The default is 0.2.
    pub max_increase: Option<f64>,
    /// PromQL for the latency in seconds. $namespace and $name stand for the workload's.
    #[schemars(length(min = 1, max = 4096))]
    pub query: Option<String>,
    /// A ready-made query.
    pub preset: Option<Preset>,
    /// An HTTP request that the agent sends to each pod every second.
    pub probe: Option<Probe>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Probe {
    #[schemars(range(min = 1))]
    pub port: u16,
    /// The default is /.
    #[schemars(length(max = 1024), pattern("^/[!-~]*$"))]
    pub path: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// Pending, Advising, Applied, Conflicting or Disabled.
    pub phase: Option<String>,
    pub reason: Option<String>,
    /// How many workloads or nodes it governs.
    pub matched: Option<i64>,
    /// How often in the last day a change had to be made again.
    pub reapplied: Option<i64>,
    pub observed_generation: Option<i64>,
    pub conditions: Option<Vec<Condition>>,
}
