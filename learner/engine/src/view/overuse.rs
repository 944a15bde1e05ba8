//! By how much a node's pods exceed its quotas.

use super::{LEEWAY, PodView, Replicas, Trial, View};
use crate::{cluster::Node, resources::PerResource};
use trimtab_common::{remedy::Action, units::Resource};

pub struct Overuse<'a> {
    pub node: &'a Node,
    /// Of the pods under the node's quotas, and no others.
    pub workloads: Vec<Replicas<'a>>,
    /// How much they want beyond each quota that they exceed, in the resource's own unit.
    pub excess: PerResource<Option<f64>>,
    /// The share of its use that is left to a pod that the quota does not spare.
    pub shares: PerResource<f64>,
}

impl<'a> Overuse<'a> {
    /// `None` if the pods fit.
    pub fn of(view: &'a View, node: &'a Node) -> Option<Self> {
        let quotas = view.quotas_of(node);
        if quotas == PerResource::default() {
            return None;
        }

        let workloads = Replicas::among(view.pods_under_quota(node));
        let pods = || workloads.iter().flat_map(|replicas| &replicas.pods);
        let (mut excess, mut shares) = (PerResource::default(), PerResource { cpu: 1.0, memory: 1.0 });
        for resource in [Resource::Cpu, Resource::Memory] {
            let Some(quota) = quotas[resource].map(|quota| quota as f64) else { continue };
            let wanted: f64 = pods().map(|pod| pod.firm_need(resource)).sum();
            if wanted <= quota * LEEWAY {
                continue;
            }
            let spared = pods().filter(|pod| resource == Resource::Cpu && pod.is_high_priority());
            let spared: f64 = spared.map(|pod| pod.need(resource)).sum();
            let all: f64 = pods().map(|pod| pod.need(resource)).sum();
            excess[resource] = Some(wanted - quota);
            shares[resource] = ((quota - spared) / (all - spared).max(1.0)).clamp(0.02, 1.0);
        }
        (excess != PerResource::default()).then_some(Self { node, workloads, excess, shares })
    }

    pub fn pods(&self) -> impl Iterator<Item = &PodView<'a>> {
        self.workloads.iter().flat_map(|replicas| &replicas.pods)
    }
}

impl Replicas<'_> {
    /// Taking this action now, when they are left these `shares` of their use.
    pub fn trial(&self, action: Action, shares: PerResource<f64>) -> Trial {
        let used = PerResource::from_fn(|resource| self.need(resource));
        Trial { at: self.view().now, squeeze: self.squeeze(self.count(), used, shares), action }
    }
}
