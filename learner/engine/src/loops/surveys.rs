//! Has a few agents of each site measure the way to each user.

use super::{Loop, Outbox};
use crate::view::{Observation, SURVEY_EVERY, Update, View};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use trimtab_common::{
    units::{MINUTE, Time},
    wire::MOST_USERS,
};

const SURVEYORS: usize = 3;
/// An agent that has never answered, and leaves so many unanswered, is too old for surveys.
const GIVES_UP_AFTER: u32 = 3;
/// In case it has been upgraded.
const TRIES_AGAIN: Duration = Duration::from_secs(10 * MINUTE.as_secs());

#[derive(Debug, Default)]
pub struct Surveys {
    last: Time,
    /// By node: how many in a row, and when the last went out.
    unanswered: BTreeMap<String, (u32, Time)>,
}

impl Loop for Surveys {
    fn observe(&mut self, observation: &Observation, _view: &View, _out: &mut Outbox) {
        if let Observation::SurveyAnswered { node } = observation {
            self.unanswered.remove(node);
        }
    }

    fn each_tick(&mut self, view: &View, out: &mut Outbox) {
        if !view.is_connected || view.now.since(self.last) < SURVEY_EVERY {
            return;
        }
        self.last = view.now;
        self.unanswered.retain(|node, _| view.cluster.node(node).is_some());
        let addresses = addresses(view);
        out.update(Update::Surveyed(addresses.clone()));
        if addresses.is_empty() || view.policies.pauses().covers_all() {
            return;
        }

        let mut asked_in_site = BTreeMap::<&str, usize>::new();
        for node in view.cluster.nodes().filter(|node| !node.is_virtual() && view.report_of(&node.name).is_some()) {
            let asked = asked_in_site.entry(view.site_of(node)).or_default();
            let (count, at) = self.unanswered.get(&node.name).copied().unwrap_or_default();
            let is_too_old =
                count >= GIVES_UP_AFTER && view.now.since(at) < TRIES_AGAIN && !view.has_answered_a_survey(&node.name);
            if *asked < SURVEYORS && !is_too_old {
                *asked += 1;
                self.unanswered.insert(node.name.clone(), (count.saturating_add(1), view.now));
                out.send_survey(&node.name, addresses.clone());
            }
        }
    }
}

/// The named users first. Then namespaces take turns, so that none can crowd out the others' users.
fn addresses(view: &View) -> Vec<String> {
    let (users, mut by_namespace) = (&view.settings.users, BTreeMap::<_, BTreeSet<_>>::new());
    for pod in view.cluster.pods_with_hints() {
        let address = pod.hints.user.as_ref().and_then(|user| users.address_of(user));
        by_namespace.entry(&pod.workload.namespace).or_default().extend(address);
    }
    let in_turn: BTreeSet<_> = by_namespace.into_values().flat_map(|all| all.into_iter().enumerate()).collect();

    let all = users.named.values().cloned().chain(in_turn.into_iter().map(|(_, address)| address));
    let mut seen = BTreeSet::new();
    all.filter(|address| seen.insert(address.clone())).take(MOST_USERS).collect()
}

#[cfg(test)]
mod tests;
