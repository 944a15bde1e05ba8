//! What owns pods, and what sets their number.

use super::{Container, Labels};
use crate::resources::Resources;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What owns a pod; for a bare pod, the pod itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkloadId {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl WorkloadId {
    /// The kinds that have a pod template, and whose pods come and go under one lasting name.
    pub const KINDS: [&str; 5] = ["Deployment", "StatefulSet", "DaemonSet", "Rollout", "CronJob"];

    pub fn is_job(&self) -> bool {
        matches!(self.kind.as_str(), "Job" | "CronJob")
    }

    pub fn is_in_system_namespace(&self) -> bool {
        matches!(self.namespace.as_str(), "kube-system" | "trimtab-system")
    }

    pub fn is_lasting(&self) -> bool {
        Self::KINDS.contains(&self.kind.as_str())
    }

    /// Its pods run until they are replaced.
    pub fn is_service(&self) -> bool {
        self.is_lasting() && !self.is_job()
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind.to_lowercase(), self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub id: WorkloadId,
    pub labels: Labels,
    pub ignored: bool,
    /// An operator owns it.
    pub operated: bool,
    pub version: String,
    /// Of its pod template.
    pub pod_labels: Labels,
    pub template: Option<Template>,
    /// `None` where the count is not the user's to set, as in a DaemonSet.
    pub replicas: Option<u32>,
    pub scaled: Option<Scaled>,
    /// The field manager that owns `replicas`.
    pub scaled_by: Option<String>,
    /// Its strategy is Recreate.
    pub one_at_a_time: bool,
}

/// What a workload declares of its pods, before any webhook has seen them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    /// With native sidecars.
    pub containers: Vec<Container>,
    pub plain_init: Vec<Resources>,
    pub uses_gpu: bool,
    pub sized_as_a_whole: bool,
}

/// The note that a workload carries while Trimtab has changed its replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scaled {
    pub from: u32,
    pub to: u32,
}
