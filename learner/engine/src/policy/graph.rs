//! A `ServiceGraph`: some Deployments that are scaled together.

use super::Head;
use crate::cluster::WorkloadId;
use trimtab_scaling::spec::Spec;

/// Past this many, the newest are disabled.
pub const MOST_GRAPHS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceGraph {
    pub head: Head,
    /// Checked, unless the head has a fault or no service has been found yet.
    pub spec: Spec,
    /// What its user wrote, if that leaves the calls to be found, and perhaps the services.
    pub written: Option<Spec>,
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

    pub fn finds_services(&self) -> bool {
        self.written.as_ref().is_some_and(|written| written.members.is_empty())
    }

    /// Without those that it has found, and only watches.
    pub fn scaled_workloads(&self) -> impl Iterator<Item = WorkloadId> {
        let all = self.workloads().zip(&self.spec.members);
        all.filter(|(_, member)| member.least < member.most || !self.finds_services()).map(|(id, _)| id)
    }

    pub fn workloads(&self) -> impl Iterator<Item = WorkloadId> {
        self.spec.members.iter().map(|member| WorkloadId {
            namespace: self.head.namespace.clone().unwrap_or_default(),
            kind: "Deployment".into(),
            name: member.name.clone(),
        })
    }
}
