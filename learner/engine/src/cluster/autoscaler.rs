//! A HorizontalPodAutoscaler, and the load at which it scales.
//!
//! A target of 50% on a request of 400m is a *threshold* of 200m. A smaller request would lower it, and only add
//! replicas. With the target written as an `averageValue` of 200m, the request is free to be sized.

use super::WorkloadId;
use crate::resources::{Field, Sizes};
use serde::{Deserialize, Serialize};
use trimtab_common::units::Resource;

/// The controller acts only on use that is so many percent of its target.
const ACTS_AT: u64 = 110;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Autoscaler {
    pub name: String,
    pub target: WorkloadId,
    pub version: String,
    /// Its metrics of CPU and memory, in their order.
    pub thresholds: Vec<Threshold>,
    /// What would undo a change of its targets, or fail over one, such as KEDA or Flux.
    pub owner: Option<String>,
    /// Another writer has changed a target that Trimtab had set.
    pub is_undone: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threshold {
    pub resource: Resource,
    pub scope: Scope,
    /// In percent of the request, if it was declared so.
    pub utilization: Option<u32>,
    /// In the resource's own unit. If there is one, it is in force.
    pub average_value: Option<u64>,
}

/// Whose use counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Pod,
    Container(String),
    /// Prometheus does not tell.
    Unknown,
}

impl Autoscaler {
    pub fn scales_on(&self, resource: Resource) -> bool {
        self.thresholds.iter().any(|threshold| threshold.resource == resource)
    }

    /// Whether it carries a note of Trimtab's.
    pub fn is_changed(&self) -> bool {
        self.is_undone || self.thresholds.iter().any(Threshold::is_retargeted)
    }
}

impl Threshold {
    pub fn percent(resource: Resource, percent: u32) -> Self {
        Self { resource, scope: Scope::Pod, utilization: Some(percent), average_value: None }
    }

    /// Trimtab has turned its percentage into an amount.
    pub fn is_retargeted(&self) -> bool {
        self.utilization.is_some() && self.average_value.is_some()
    }

    pub fn covers(&self, container: &str) -> bool {
        !matches!(&self.scope, Scope::Container(name) if name != container)
    }

    /// Whether it was declared as a share of this container's request.
    pub fn reads_request_of(&self, container: &str) -> bool {
        self.utilization.is_some() && self.covers(container)
    }

    /// What its containers request together. `None` if one of them does not.
    pub fn requested(&self, pod: &Sizes) -> Option<u64> {
        if self.scope == Scope::Unknown && pod.len() > 1 {
            return None;
        }
        let own = pod.iter().filter(|(name, _)| self.covers(name));
        own.map(|(_, size)| size.get(Field::Request(self.resource))).sum::<Option<u64>>().filter(|sum| *sum > 0)
    }

    /// The use of a replica that its owner wants it held at.
    pub fn amount(&self, declared: &Sizes) -> Option<u64> {
        match self.utilization {
            Some(percent) => Some((self.requested(declared)?.saturating_mul(percent.into()) / 100).max(1)),
            None => self.average_value,
        }
    }

    /// With less CPU than this, a replica on a full node could not reach the threshold, and none would be added.
    fn least_request(&self, container: &str, declared: &Sizes) -> Option<u64> {
        let (amount, requested) = (self.amount(declared)?, self.requested(declared)?);
        if self.resource == Resource::Memory || !self.covers(container) {
            return Some(0);
        }
        let own = declared.get(container)?.request(self.resource);
        Some(own.saturating_mul(amount).saturating_mul(ACTS_AT).div_ceil(requested.saturating_mul(100)).min(own))
    }
}

/// How low a container's request may go under these thresholds of one resource. `None` if that is not known.
pub fn least_request(thresholds: &[&Threshold], container: &str, declared: &Sizes) -> Option<u64> {
    let each: Option<Vec<_>> = thresholds.iter().map(|it| it.least_request(container, declared)).collect();
    each?.into_iter().max()
}

/// Whether a request is so far from what is `needed` that a change of the target pays.
pub fn is_worth_retargeting(resource: Resource, declared: u64, needed: u64) -> bool {
    let least = match resource {
        Resource::Cpu => 25,
        Resource::Memory => 16 << 20,
    };
    declared.abs_diff(needed) >= least.max(declared / 10)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::Resources;
    use trimtab_common::units::Millicores;

    fn pod(requests: &[(&str, Option<u64>)]) -> Sizes {
        let size = |request: Option<u64>| Resources { cpu_request: request.map(Millicores), ..Resources::default() };
        requests.iter().map(|(name, request)| (name.to_string(), size(*request))).collect()
    }

    #[test]
    fn a_percentage_is_of_the_whole_pod_or_of_one_container() {
        let (pod, of_pod) = (pod(&[("app", Some(400)), ("proxy", Some(100))]), Threshold::percent(Resource::Cpu, 50));
        let of_app = Threshold { scope: Scope::Container("app".into()), ..of_pod.clone() };
        assert_eq!((of_pod.amount(&pod), of_app.amount(&pod)), (Some(250), Some(200)));
        assert_eq!(["app", "proxy"].map(|name| least_request(&[&of_pod], name, &pod)), [Some(220), Some(55)]);
        assert_eq!(["app", "proxy"].map(|name| least_request(&[&of_app], name, &pod)), [Some(220), Some(0)]);
    }

    #[test]
    fn a_threshold_is_unknown_without_every_request_or_without_its_scope() {
        let of_pod = Threshold::percent(Resource::Cpu, 50);
        assert_eq!(of_pod.amount(&pod(&[("app", Some(400)), ("proxy", None)])), None);
        let unknown = Threshold { scope: Scope::Unknown, ..of_pod };
        assert_eq!(unknown.amount(&pod(&[("app", Some(400))])), Some(200));
        assert_eq!(unknown.amount(&pod(&[("app", Some(400)), ("proxy", Some(100))])), None);
    }
}
