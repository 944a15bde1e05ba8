//! Raises the memory limit of a container that is about to hit it, and works the brake that buys the time.

use crate::{
    Limit, Memory, NodeReading, Reading, Write,
    agent::Plan,
    brake::{self, Wants},
    ledger::Rescue,
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    units::Bytes,
    wire::{ContainerOrder, Obstacle},
};

/// Shares of the limit. The brake sits above the trigger, so a container that it stalls is always due a rescue.
const TRIGGER: f64 = 0.85;
const BRAKE: f64 = 0.90;
/// With less than this held, what fills a container is mere cache.
const CACHE_FILLED: f64 = 0.70;
/// A multiple of every page size, so that a limit reads back as it was written.
const LARGEST_PAGE: Bytes = Bytes(64 * 1024);
/// How long the brake may hold a container while a resize lands. A brake gives way after some 25 s.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// How long the brake may squeeze the cache of a container that is not growing.
const LONGEST_SQUEEZE: Duration = Duration::from_secs(3);

/// Where the agent sets the brake under this limit.
pub fn brake_under(limit: Bytes) -> Bytes {
    limit.times(BRAKE).floor_to(LARGEST_PAGE)
}

impl Rescue {
    /// Whether a resize to this limit, of a container that holds so much, must leave the rescued limit instead.
    pub fn overrides(&self, limit: Bytes, held: Bytes) -> bool {
        limit < self.to && (!self.kept || held >= limit.times(TRIGGER))
    }
}

/// The memory that rescues may still hand out on this node.
pub struct Budget {
    node: Bytes,
    quota: Option<Bytes>,
}

impl Budget {
    /// `promised` is what earlier rescues granted and their containers have yet to use.
    pub fn new(node: &NodeReading, promised: Bytes, left_of_quota: Option<Bytes>) -> Self {
        let reserve = node.memory_total.times(0.05).max(Bytes::mib(100));
        Self { node: node.memory_available - reserve - promised, quota: left_of_quota.map(|left| left - promised) }
    }

    /// As much again if it can, since every further rescue is a stall. Half of the node's budget stays for others.
    fn offer(&self, limit: Bytes, ceiling: Bytes, under_quota: bool) -> Result<Bytes, Obstacle> {
        let quota = self.quota.filter(|_| under_quota).unwrap_or(Bytes(u64::MAX));
        let mut more = limit;
        for (room, obstacle) in [
            (ceiling - limit, Obstacle::Ceiling),
            (quota, Obstacle::NodeQuota),
            (self.node.times(0.5), Obstacle::NodeMemory),
        ] {
            more = more.min(room).floor_to(Bytes::mib(1));
            if more == Bytes(0) {
                return Err(obstacle);
            }
        }
        Ok(more)
    }

    fn spend(&mut self, more: Bytes, under_quota: bool) {
        self.node = self.node - more;
        self.quota = self.quota.map(|left| if under_quota { left - more } else { left });
    }
}

/// What is remembered about one container between looks.
#[derive(Clone, Debug, Default)]
pub struct RescueState {
    pub held: Bytes,
    pub obstacle: Option<Obstacle>,
    seen: bool,
    waiting_since: Option<Duration>,
    squeezed_since: Option<Duration>,
}

impl RescueState {
    /// Whether a brake would only take cache from a container that needs no rescue.
    fn is_full_of_cache(&mut self, now: Duration, memory: Memory, limit: Bytes, growth: Bytes) -> bool {
        let holds_under = |share| memory.held < limit.times(share);
        let squeezed = memory.current > limit.times(BRAKE - 0.03) && holds_under(TRIGGER) && growth < limit.times(0.02);
        self.squeezed_since = squeezed.then(|| self.squeezed_since.unwrap_or(now));
        self.squeezed_since.is_some_and(|since| now - since >= LONGEST_SQUEEZE)
            || (memory.current > limit.times(CACHE_FILLED + 0.1) && holds_under(CACHE_FILLED))
    }
}

/// One look at some of a node's containers.
pub struct RescuePass<'a> {
    now: Duration,
    may_brake: bool,
    budget: Budget,
    /// Pod limits written in this pass, which the readings of sibling containers do not show yet.
    pods: BTreeMap<&'a str, Bytes>,
}

impl<'a> RescuePass<'a> {
    pub fn new(now: Duration, node: &NodeReading, budget: Budget) -> Self {
        Self { now, may_brake: node.may_brake, budget, pods: BTreeMap::new() }
    }

    /// `slowing` is where another job wants the brake.
    pub fn look(
        &mut self,
        reading: &'a Reading,
        order: Option<&ContainerOrder>,
        rescue: &mut RescueState,
        slowing: Option<Bytes>,
        plan: &mut Plan<'_>,
    ) {
        let Some(memory) = reading.memory else { return };
        let growth = if rescue.seen { memory.held - rescue.held } else { Bytes(0) };
        (rescue.held, rescue.seen, rescue.obstacle) = (memory.held, true, None);
        let id = reading.id.as_str();
        let guarded = order.and_then(|order| Some((order, order.rescue_ceiling?, memory.max.finite()?)));
        let Some((order, ceiling, found)) = guarded else {
            brake::set(id, memory, Wants { rescue: None, slowing }, plan);
            return self.undo_writes(reading, memory, plan);
        };

        let in_spec = |rescue: &Rescue| order.memory_limit >= Some(rescue.to) && order.memory_limit != rescue.ordered;
        if plan.ledger.rescues.get(id).is_some_and(in_spec) {
            plan.ledger.rescues.remove(id);
        }
        let earlier = plan.ledger.rescues.get(id).copied();
        let mut limit = found.max(earlier.map_or(found, |rescue| rescue.to));
        plan.reapplied += u64::from(limit > found);
        let pod_found = self.pod_limit(reading, memory);
        let mut pod_limit = pod_found.map(|pod| pod.max(limit).max(earlier.and_then(|r| r.pod_to).unwrap_or(pod)));

        let has_brake = self.may_brake && brake::is_ours_to_set(id, memory, plan);
        // Without a brake, only looking ahead buys time.
        let braked = has_brake && memory.high != Some(Limit::Max);
        let expected = if braked { memory.held } else { memory.held + growth.min(limit.times(0.15)) };
        let near = expected >= limit.times(TRIGGER);
        let offer = self.budget.offer(limit, ceiling, order.under_quota);
        let must_wait = near && braked && order.resizing && offer.is_ok();
        rescue.waiting_since = must_wait.then(|| rescue.waiting_since.unwrap_or(self.now));
        if near && rescue.waiting_since.is_none_or(|since| self.now - since >= LONGEST_WAIT) {
            match offer {
                Ok(more) => {
                    self.budget.spend(more, order.under_quota);
                    let to = limit + more;
                    pod_limit = pod_limit.map(|pod| pod + more);
                    let from = earlier.map_or(limit, |rescue| rescue.from);
                    let rescue = Rescue { from, to, pod_to: pod_limit, ordered: order.memory_limit, kept: false };
                    plan.ledger.rescues.insert(id.to_owned(), rescue);
                    plan.urgent = true;
                    limit = to;
                }
                Err(obstacle) => rescue.obstacle = Some(obstacle),
            }
        }

        // A container's limit has no effect until its pod's is as high.
        if pod_limit > pod_found {
            self.set_pod_limit(reading, pod_limit, plan);
        }
        if limit > found {
            plan.write(id, Write::MemoryMax(limit));
        }
        let may_raise = self.budget.offer(limit, ceiling, order.under_quota).is_ok();
        let wants_brake = !rescue.is_full_of_cache(self.now, memory, limit, growth) && has_brake && may_raise;
        brake::set(id, memory, Wants { rescue: wants_brake.then(|| brake_under(limit)), slowing }, plan);
    }

    /// Undoes our writes, except for a limit that the container now needs.
    fn undo_writes(&mut self, reading: &'a Reading, memory: Memory, plan: &mut Plan<'_>) {
        let id = reading.id.as_str();
        plan.ledger.brakes.remove(id);
        let Some(rescue) = plan.ledger.rescues.get(id).copied() else { return };
        if memory.max != Limit::At(rescue.to) {
            plan.ledger.rescues.remove(id);
        } else if rescue.kept || memory.held >= rescue.from.times(CACHE_FILLED) {
            plan.ledger.rescues.insert(id.to_owned(), Rescue { kept: true, ..rescue });
        } else {
            plan.write(id, Write::MemoryMax(rescue.from));
            let pod_limit = self.pod_limit(reading, memory).filter(|pod| Some(*pod) >= rescue.pod_to);
            self.set_pod_limit(reading, pod_limit.map(|pod| pod - (rescue.to - rescue.from)), plan);
            plan.ledger.rescues.remove(id);
        }
    }

    fn pod_limit(&self, reading: &Reading, memory: Memory) -> Option<Bytes> {
        self.pods.get(reading.pod_uid.as_str()).copied().or(memory.pod_max.and_then(Limit::finite))
    }

    fn set_pod_limit(&mut self, reading: &'a Reading, limit: Option<Bytes>, plan: &mut Plan<'_>) {
        if let Some(limit) = limit {
            self.pods.insert(&reading.pod_uid, limit);
            plan.write(&reading.id, Write::PodMemoryMax(limit));
        }
    }
}
