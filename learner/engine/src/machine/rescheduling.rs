//! Moves the pods that are past their hard latency limit.

use super::{Engine, destinations::Errand, surveys};
use crate::{
    case::Case,
    cluster::{Node, Pod},
    effect::{Effect, Operation},
    journal::{Cause, Outcome},
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::Time;

/// Long enough for a second measurement to agree with the first.
const CONFIRMED_AFTER: Duration = Duration::from_secs(surveys::EVERY.as_secs() + 1);
const MOVES_AT_ONCE: usize = 32;

/// A pod that is too far from its user.
#[derive(Clone, Debug)]
pub struct Astray {
    next_try: Time,
    /// Why it stays.
    pub obstacle: Option<String>,
}

impl Engine {
    pub(super) fn reschedule(&mut self, now: Time) {
        let mut by_user = BTreeMap::new();
        let bound = self
            .cluster
            .pods()
            .filter(|pod| pod.wishes.intent.hard.is_some() && pod.replaces.is_none() && !pod.terminating);
        let past = bound.filter_map(|pod| {
            let (user, node) = (pod.wishes.user.as_deref(), self.cluster.nodes.get(&pod.node)?);
            let latencies = by_user.entry(user).or_insert_with(|| self.latencies(user, now));
            let latency = *latencies.get(node.site(&self.settings.site_label))?;
            (Some(latency) > pod.wishes.intent.hard && self.fault_of(pod).is_none())
                .then(|| (pod.uid.clone(), (pod.clone(), latency)))
        });
        let past: BTreeMap<_, _> = past.collect();
        self.astray.retain(|uid, _| past.contains_key(uid));
        for (uid, (pod, latency)) in past {
            let astray = self.astray.entry(uid).or_insert(Astray { next_try: now + CONFIRMED_AFTER, obstacle: None });
            if now >= astray.next_try {
                astray.next_try = now + surveys::EVERY;
                self.bring_nearer(&pod, latency, now);
            }
        }
    }

    fn bring_nearer(&mut self, pod: &Pod, latency: Duration, now: Time) {
        let under_way =
            self.journal.steps().filter(|entry| entry.cause == Cause::Latency && entry.outcome == Outcome::Pending);
        let may_start = under_way.count() < MOVES_AT_ONCE && !self.is_being_replaced(pod);
        let Some(case) = self.case_of(pod, now).filter(|_| may_start) else { return };
        let reason = format!(
            "{latency:.1?} from its user is past its hard limit of {:.1?}",
            pod.wishes.intent.hard.unwrap_or_default()
        );
        let planned = self.nearer(&case).map(|to| self.replacement(&case, Some(to), Cause::Latency, reason.clone()));
        let obstacle = planned.as_ref().err().cloned();
        let before = self.astray.get_mut(&pod.uid).and_then(|astray| std::mem::replace(&mut astray.obstacle, obstacle));
        match planned {
            Ok((entry, operation)) => self.carry(entry, operation),
            Err(why) if before.is_none() => {
                let note = format!("{reason}, but {why}");
                self.effects.push(Effect::Cluster(Operation::Event {
                    pod: pod.into(),
                    reason: "PastHardLimit",
                    note,
                    warning: true,
                }));
            }
            Err(_) => {}
        }
    }

    fn nearer(&self, case: &Case<'_>) -> Result<&Node, String> {
        match case.governance {
            it if it.may_replace(Cause::Latency) => self.destination_for(case, Errand::Latency),
            it if it.held => Err("it is paused".into()),
            _ => Err("no policy in Enforce mode allows it to Move".into()),
        }
    }
}
