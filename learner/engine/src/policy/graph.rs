//! A `ServiceGraph`: some Deployments that are scaled together.

use super::Head;
use crate::cluster::WorkloadId;
use trimtab_scaling::spec::Spec;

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
}
