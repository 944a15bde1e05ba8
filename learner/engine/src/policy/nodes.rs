//! The policies in force on a node.

use crate::{
    cluster::Node,
    policy::NodePolicy,
    resources::{PerResource, RESOURCES},
};
use trimtab_common::{units::Time, wire::Ceiling};

#[derive(Clone, Copy, Debug, Default)]
pub struct NodeRule<'a> {
    pub quota: PerResource<Option<&'a NodePolicy>>,
    /// Those with the lowest ceiling of temperature, and of power.
    ceilings: [Option<&'a NodePolicy>; 2],
    /// One with no quota, no ceiling and no `protect`, which only right-sizes.
    pub plain: Option<&'a NodePolicy>,
}

impl<'a> NodeRule<'a> {
    pub fn among(policies: impl Iterator<Item = &'a NodePolicy> + Clone, node: &Node) -> Self {
        let best = |wanted: &dyn Fn(&NodePolicy) -> bool| {
            let selected = policies.clone().filter(|policy| wanted(policy) && policy.selects(node));
            selected.max_by_key(|policy| policy.head.quota_rank())
        };
        let lowest = |of: fn(&Ceiling) -> Option<f32>| {
            let set = policies.clone().filter_map(|policy| Some((of(&policy.ceiling)?, policy)));
            set.filter(|(_, policy)| policy.selects(node)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, policy)| policy)
        };
        Self {
            ceilings: [lowest(|ceiling| ceiling.celsius), lowest(|ceiling| ceiling.watts)],
            quota: PerResource::from_fn(|resource| best(&|policy| policy.head.quota[resource].is_some())),
            plain: best(&|policy| {
                policy.head.quota == PerResource::default() && !policy.ceiling.is_set() && policy.protect.is_none()
            }),
        }
    }

    pub fn ceiling(&self) -> Ceiling {
        let [heat, power] = self.ceilings.map(|policy| policy.map(|policy| policy.ceiling).unwrap_or_default());
        Ceiling { celsius: heat.celsius, watts: power.watts }
    }

    pub fn is_busy(&self, now: Time) -> bool {
        self.with_quota().chain(self.plain).any(|policy| policy.head.is_busy(now))
    }

    pub fn with_ceiling(&self) -> impl Iterator<Item = &'a NodePolicy> + use<'a> {
        self.ceilings.into_iter().flatten()
    }

    /// A ceiling is held as a CPU quota, so it counts.
    pub fn with_quota(&self) -> impl Iterator<Item = &'a NodePolicy> + use<'a> {
        RESOURCES.map(|resource| self.quota[resource]).into_iter().flatten().chain(self.with_ceiling())
    }
}
