//! A `ServiceGraph`: some Deployments that are scaled together, and how that is going.

use crate::{
    cluster::{Cluster, WorkloadId},
    policy::{Head, Phase, PolicyStatus},
};
use serde::{Deserialize, Serialize};
use trimtab_scaling::{shadow::Comparison, spec::Spec};

/// Past this many, the newest are disabled.
pub const MOST_GRAPHS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceGraph {
    pub head: Head,
    /// Checked, unless the head has a fault.
    pub spec: Spec,
    /// Its model is trained by a Kubernetes Job, not within the learner.
    pub trains_in_job: bool,
}

/// A graph's latency, or the rate of one of its services.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Metric {
    pub graph: String,
    pub service: Option<String>,
}

impl ServiceGraph {
    /// `NAMESPACE/NAME`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.head.namespace.as_deref().unwrap_or_default(), self.head.name)
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadId> {
        self.spec.members.iter().map(|member| WorkloadId {
            namespace: self.head.namespace.clone().unwrap_or_default(),
            kind: "Deployment".into(),
            name: member.name.clone(),
        })
    }

    pub fn has(&self, id: &WorkloadId) -> bool {
        self.head.namespace.as_ref() == Some(&id.namespace)
            && id.kind == "Deployment"
            && self.spec.members.iter().any(|member| member.name == id.name)
    }
}

impl Cluster {
    /// The graph in `Enforce` mode that answers for a workload's replicas: of several, the oldest.
    pub fn graph_of(&self, id: &WorkloadId) -> Option<&ServiceGraph> {
        self.graphs.values().filter(|graph| graph.head.enforce && graph.has(id)).max_by_key(|graph| graph.head.rank())
    }

    /// Why a graph cannot act at all.
    pub fn fault_of(&self, graph: &ServiceGraph) -> Option<String> {
        let older = self.graphs.values().filter(|other| other.head.rank() > graph.head.rank()).count();
        graph.head.fault.clone().or((older >= MOST_GRAPHS).then(|| format!("a cluster can have {MOST_GRAPHS} graphs")))
    }

    /// Why a graph leaves one of its services alone.
    pub fn obstacle(&self, graph: &ServiceGraph, id: &WorkloadId) -> Option<(Phase, String)> {
        let name = &id.name;
        let Some(workload) = self.workloads.get(id) else {
            return Some((Phase::Pending, format!("the Deployment {name} is missing")));
        };
        let rival = self.graph_of(id).filter(|owner| graph.head.enforce && owner.head.uid != graph.head.uid);
        match self.scaler_of(workload).or(rival.map(|it| format!("the ServiceGraph {}", it.head.name))) {
            Some(other) => Some((Phase::Conflicting, format!("{name} is left alone, because {other} scales it"))),
            None if workload.ignored => Some((Phase::Pending, format!("{name} is annotated trimtab.dev/ignore"))),
            None => (workload.replicas == Some(0))
                .then(|| (Phase::Pending, format!("{name} is scaled to zero, and stays so"))),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphStatus {
    #[serde(flatten)]
    pub status: PolicyStatus,
    pub model: Option<u32>,
    pub model_in_charge: bool,
    /// The model against the HPA rule, on the graph's recent history.
    pub shadow: Option<Comparison>,
    pub boot_seconds: u64,
    pub services: Vec<ServiceStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceStatus {
    pub name: String,
    pub replicas: u32,
    pub wanted: u32,
    /// `rule`, `votes` or `sac`.
    pub by: String,
    /// In cores, or requests a second.
    pub load: Option<f32>,
    pub per_replica: f32,
    /// The highest, also of a model in shadow.
    pub vote: Option<u32>,
    #[serde(default)]
    pub calls: Vec<String>,
}
