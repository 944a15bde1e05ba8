//! While the journal cannot be written, orders lift and loosen a node's quotas, but begin and tighten none.

use crate::view::View;
use trimtab_common::wire::Orders;

pub fn shape(view: &View, node: &str, orders: &mut Orders) {
    let Some(last) = view.agents.get(node).and_then(|agent| agent.orders.as_ref()) else { return };
    if !view.can_journal {
        orders.cpu_quota = looser(orders.cpu_quota, last.cpu_quota);
        orders.memory_quota = looser(orders.memory_quota, last.memory_quota);
    }
}

fn looser<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    Some(one?.max(other?))
}

#[cfg(test)]
mod tests;
