//! Which pods may have idle memory moved to zram, and what that frees.

use super::{ContainerView, PodView, View};
use crate::{cluster::Node, policy::Manage};
use trimtab_common::{
    units::{Bytes, Resource},
    wire::{NoOffload, Zram},
};

impl View {
    /// `None` if its agent has not said.
    pub fn zram_of(&self, node: &Node) -> Option<Result<Zram, NoOffload>> {
        self.agents.get(&node.name)?.details.as_ref()?.zram
    }
}

impl ContainerView<'_> {
    /// Net of what its pages take in zram.
    pub fn freed(&self) -> Bytes {
        self.offload.map(|offload| offload.freed()).unwrap_or_default()
    }

    /// What offload would free in all, by what has stayed idle or out.
    pub fn could_free(&self) -> Option<Bytes> {
        let (offload, spare) = (self.offload?, self.series?.memo.spare?);
        Some(offload.anonymous.times(f64::from(spare.share * (1.0 - offload.compression))))
    }
}

impl PodView<'_> {
    /// Whether its policies allow it, whatever its node can do.
    pub fn may_offload(&self, container: &ContainerView<'_>) -> bool {
        let governance = &self.governance;
        if governance.paused || self.view.is_uninstalling || self.manage(container, Resource::Memory) == Manage::Off {
            return false;
        }
        let by_own_policy = governance.policy.is_some_and(|head| head.allow.offload);
        if self.is_guaranteed() {
            return by_own_policy && self.is_named_by_its_policy();
        }
        let by_node_quota = governance.node_quota.memory.is_some() && governance.allowed_for_node().offload;
        let by_protect = !governance.ignored && self.allowed_by_protect().is_some_and(|allow| allow.offload);
        by_own_policy || by_node_quota || by_protect
    }

    pub fn is_offloaded(&self, container: &ContainerView<'_>) -> bool {
        matches!(self.view.zram_of(self.node), Some(Ok(_))) && self.may_offload(container)
    }

    /// What its request need not cover: it is free now, and has stayed so through a day of its workload.
    pub fn freed_for_good(&self, container: &ContainerView<'_>) -> Bytes {
        let is_proven = container.series.and_then(|series| series.memo.spare).is_some_and(|spare| spare.is_proven);
        if !is_proven || !self.is_offloaded(container) || container.is_rolled_back(self.view.now) {
            return Bytes(0);
        }
        container.freed().min(container.could_free().unwrap_or_default())
    }

    /// No request is cut below this: what it holds now, less what is freed for good.
    pub fn least_memory_request(&self, container: &ContainerView<'_>) -> Option<u64> {
        Some((container.memory()?.held - self.freed_for_good(container)).ceil_to(Bytes::mib(1)).0)
    }

    /// What it must take of a quota: its held memory, less what offload has freed or is about to.
    pub fn firm_memory(&self, container: &ContainerView<'_>) -> Option<Bytes> {
        let is_under_way = self.is_offloaded(container) && container.offload.is_some_and(|offload| offload.is_moving);
        let expected = container.could_free().filter(|_| is_under_way).unwrap_or_default();
        Some(container.memory()?.held - container.freed().max(expected))
    }
}
