//! The policies in force on a node.

use crate::{
    cluster::Node,
    policy::NodePolicy,
    resources::{PerResource, RESOURCES},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct NodeRule<'a> {
    pub quota: PerResource<Option<&'a NodePolicy>>,
    /// One with no quota, which only right-sizes.
    pub plain: Option<&'a NodePolicy>,
}

impl<'a> NodeRule<'a> {
    pub fn among(policies: impl Iterator<Item = &'a NodePolicy> + Clone, node: &Node) -> Self {
        let best = |wanted: &dyn Fn(&NodePolicy) -> bool| {
            let selected = policies.clone().filter(|policy| wanted(policy) && policy.selects(node));
            selected.max_by_key(|policy| policy.head.quota_rank())
        };
        Self {
            quota: PerResource::from_fn(|resource| best(&|policy| policy.head.quota[resource].is_some())),
            plain: best(&|policy| policy.head.quota == PerResource::default()),
        }
    }

    pub fn with_quota(&self) -> impl Iterator<Item = &'a NodePolicy> + use<'a> {
        RESOURCES.map(|resource| self.quota[resource]).into_iter().flatten()
    }
}
