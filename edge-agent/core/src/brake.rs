//! The one place that decides a container's `memory.high`, from what each job wants of it.

use crate::{Limit, Memory, Write, agent::Plan, mark};
use trimtab_common::units::Bytes;

/// The lower one holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    /// Just under its limit, to buy time for a rescue.
    pub rescue: Option<Bytes>,
    /// Where it would use up its node or a quota.
    pub slowing: Option<Bytes>,
}

/// Any other `memory.high` belongs to the kubelet's memory QoS.
pub fn is_ours_to_set(id: &str, memory: Memory, plan: &Plan<'_>) -> bool {
    memory.high.is_some_and(|high| high.finite().is_none_or(mark::is_marked) || plan.ledger.brakes.contains(id))
}

pub fn set(id: &str, memory: Memory, wants: Wants, plan: &mut Plan<'_>) {
    if !is_ours_to_set(id, memory, plan) {
        return;
    }
    if wants.rescue.is_some() {
        plan.ledger.brakes.insert(id.to_owned());
    }

    let to = wants.rescue.into_iter().chain(wants.slowing.map(mark::marked)).min().map_or(Limit::Max, Limit::At);
    if memory.high != Some(to) {
        plan.write(id, Write::MemoryHigh { to, reclaims: Limit::At(memory.current) > to });
    }
}
