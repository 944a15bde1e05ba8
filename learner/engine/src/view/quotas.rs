//! A node's quotas as amounts.

use super::{PodView, View};
use crate::{
    cluster::Node,
    effect::Baseline,
    policy::NodePolicy,
    resources::{PerResource, Quota, RESOURCES},
};
use trimtab_common::units::Resource;

impl View {
    /// In each resource's own unit. One that is a share of a use which is not measured yet is left out.
    pub fn quotas_of(&self, node: &Node) -> PerResource<Option<u64>> {
        let rule = self.policies.node_rule(node);
        PerResource::from_fn(|resource| {
            let policy = rule.quota[resource]?;
            Some(match policy.head.quota[resource]? {
                Quota::Limit(amount) => amount,
                Quota::OfCapacity(share) => (node.capacity.get(resource) as f64 * share) as u64,
                Quota::OfUsage(share) => (self.baseline(policy, node, resource)? as f64 * share) as u64,
            })
        })
    }

    /// Those that are left out, each with its policy.
    pub fn unmeasured_quotas(&self, node: &Node) -> impl Iterator<Item = (Resource, &NodePolicy)> + use<'_> {
        let (rule, quotas) = (self.policies.node_rule(node), self.quotas_of(node));
        let unmeasured = RESOURCES.into_iter().filter(move |resource| quotas[*resource].is_none());
        unmeasured.filter_map(move |resource| Some((resource, rule.quota[resource]?)))
    }

    pub fn pods_under_quota<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = PodView<'a>> {
        self.pods_on(node).filter(|pod| pod.governance.under_quota)
    }

    fn baseline(&self, policy: &NodePolicy, node: &Node, resource: Resource) -> Option<u64> {
        let is_its = |baseline: &&Baseline| baseline.policy_uid == policy.head.uid && baseline.node == node.name;
        self.baselines.iter().filter(is_its).find_map(|baseline| baseline.usage[resource])
    }

    /// Returns whether any were dropped.
    pub(super) fn drop_unused_baselines(&mut self) -> bool {
        let count = self.baselines.len();
        self.baselines.retain(|baseline| {
            let is_its = |policy: &NodePolicy| policy.head.enforce && policy.head.uid == baseline.policy_uid;
            self.cluster.node(&baseline.node).is_some() && self.policies.node_policies().any(is_its)
        });
        self.baselines.len() < count
    }
}
