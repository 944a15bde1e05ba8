//! Does for a node's memory what its agent cannot: it moves a pod that the agent slows, and warns of a leak hours
//! ahead and restarts it.

use super::{Loop, Outbox, destinations::Destinations};
use crate::{
    change::{Change, Reason, Refusal},
    cluster::Node,
    gate,
    view::{Cause, LeakForecast, PodView, View},
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    units::{HOUR, MINUTE, Time},
    wire::Shortage,
};

pub const LEAK: &str = "MemoryLeak";
const RESTARTS_AHEAD: Duration = HOUR;
/// Between restarts of one workload, whether they worked or not.
const RESTS_FOR: Duration = Duration::from_secs(20 * MINUTE.as_secs());
const WARNS_EVERY: Duration = Duration::from_secs(6 * HOUR.as_secs());

#[derive(Debug, Default)]
pub struct Protection {
    /// By node.
    looked_at: BTreeMap<String, Time>,
    /// By pod UID.
    warned_at: BTreeMap<String, Time>,
}

impl Loop for Protection {
    fn each_round(&mut self, view: &View, _out: &mut Outbox) {
        self.looked_at.retain(|_, at| *at <= view.now && view.now.since(*at) < MINUTE);
        self.warned_at.retain(|_, at| view.now.since(*at) < WARNS_EVERY);
    }

    fn each_node(&mut self, node: &Node, view: &View, out: &mut Outbox) {
        move_slowed_pod(node, view, out);

        if self.looked_at.contains_key(&node.name) {
            return;
        }
        self.looked_at.insert(node.name.clone(), view.now);
        for (pod, forecast) in view.leaks_on(node) {
            if !self.warned_at.contains_key(&pod.uid) {
                self.warned_at.insert(pod.uid.clone(), view.now);
                out.warn(&pod, LEAK, warning(&pod, &forecast));
            }
            if forecast.last_chance.since(view.now) <= RESTARTS_AHEAD && pod.workload.is_service() && has_rested(&pod) {
                out.propose(Change::Replace { pod_uid: pod.uid.clone(), to: None }, Reason::Leak(forecast));
            }
        }
    }
}

fn move_slowed_pod(node: &Node, view: &View, out: &mut Outbox) {
    let details = view.agents.get(&node.name).and_then(|agent| agent.details.as_ref());
    if !details.is_some_and(|details| details.containers.iter().any(|it| it.slowed.is_some())) {
        return;
    }
    if view.journal.pending_moves().any(|it| it.from == node.name) {
        return;
    }

    for pod in view.pods_on(node) {
        // Its own quota would follow it.
        let for_quota = match pod.containers.iter().find_map(|container| pod.slowed(container)) {
            Some(Shortage::Node) => false,
            Some(Shortage::NodeQuota) => true,
            Some(Shortage::OwnQuota) | None => continue,
        };
        let reason = Reason::Slowed { node: node.name.clone(), for_quota };
        if let Ok(to) = Destinations::new(view, reason.cause()).choose(&pod) {
            return out.propose(Change::Replace { pod_uid: pod.uid.clone(), to: Some(to.name.clone()) }, reason);
        }
    }
}

fn has_rested(pod: &PodView<'_>) -> bool {
    let last = pod.view.journal.steps_of(&pod.workload).iter().rfind(|entry| entry.cause == Cause::Leak);
    last.is_none_or(|entry| pod.view.now.since(entry.at) >= RESTS_FOR)
}

/// With the remedy.
pub fn warning(pod: &PodView<'_>, forecast: &LeakForecast) -> String {
    let remedy = match gate::consent::to_replace(pod, Cause::Leak) {
        _ if !pod.workload.is_service() => "End it before then".into(),
        Ok(()) => "Trimtab restarts it before then".into(),
        Err(Refusal::NoPolicyAllowsMove) => {
            "Restart it before then, or let a policy do that with allow: [Restart]".into()
        }
        Err(refusal) => format!("Restart it before then; Trimtab does not, since {refusal}"),
    };
    format!("{forecast}. {remedy}")
}

#[cfg(test)]
mod tests;
