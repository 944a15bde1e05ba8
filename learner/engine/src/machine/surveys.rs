//! How far each site is from each user: measured by a few of its agents, or else as its nodes declare.

use super::Engine;
use crate::{cluster::Pod, effect::Effect, policy::Hold};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use trimtab_common::{
    units::{HOUR, MINUTE, Time},
    wire::{Distance, MOST_USERS, Message, SURVEY_PATIENCE},
};
use trimtab_placement::fleet::Intent;

pub const EVERY: Duration = Duration::from_secs(5);
const SURVEYORS: usize = 3;
const FRESH: Duration = Duration::from_secs(20);
/// While a site is silent or asleep, its last readings are better than what it declares.
const KEPT: Duration = HOUR;
/// An agent that has never answered, and leaves so many unanswered, is too old for surveys. It is asked again now and then, in case of an upgrade.
const GIVES_UP_AFTER: u32 = 3;
const TRIES_AGAIN: Duration = Duration::from_secs(10 * MINUTE.as_secs());

#[derive(Debug, Default)]
pub struct Surveys {
    last: Time,
    /// By address, then node.
    readings: BTreeMap<String, BTreeMap<String, Reading>>,
    /// By node: how many in a row, and when the last went out.
    unanswered: BTreeMap<String, (u32, Time)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    at: Time,
    reached: bool,
    /// Of the last time that it did.
    took: Option<Duration>,
}

impl Engine {
    /// Why a pod's wishes are not followed.
    pub(super) fn fault_of(&self, pod: &Pod) -> Option<String> {
        let is_known = |user: &&String| {
            self.settings.users.address_of(user).is_some()
                || self.cluster.nodes.values().any(|node| node.offer.latencies.contains_key(*user))
        };
        let unknown = pod.wishes.user.as_ref().filter(|user| !is_known(user)).map(|user| {
            format!("trimtab.dev/user: {user:?} is no user that an administrator has named, nor an IP:PORT in an allowed network")
        });
        pod.wishes.fault.clone().or(unknown)
    }

    pub(super) fn intent_of(&self, pod: &Pod) -> Intent {
        let intent = pod.wishes.intent;
        if intent.is_given() && self.fault_of(pod).is_none() { intent } else { Intent::default() }
    }

    pub(super) fn survey(&mut self, now: Time) {
        if !self.connected || now.since(self.surveys.last) < EVERY {
            return;
        }
        let (users, pods) = (&self.settings.users, self.cluster.pods().chain(self.cluster.waiting.values()));
        let mut by_namespace = BTreeMap::<_, BTreeSet<_>>::new();
        for (pod, user) in pods.filter_map(|pod| Some((pod, pod.wishes.user.as_ref()?))) {
            by_namespace.entry(&pod.workload.namespace).or_default().extend(users.address_of(user));
        }
        // Namespaces take turns, so that none can crowd out the others' users.
        let in_turn: BTreeSet<_> = by_namespace.into_values().flat_map(|all| all.into_iter().enumerate()).collect();
        let (all, mut seen) =
            (users.named.values().cloned().chain(in_turn.into_iter().map(|it| it.1)), BTreeSet::new());
        let addresses: Vec<_> = all.filter(|it| seen.insert(it.clone())).take(MOST_USERS).collect();
        let Surveys { last, readings, unanswered } = &mut self.surveys;
        *last = now;
        readings.retain(|address, _| addresses.contains(address));
        unanswered.retain(|node, _| self.cluster.nodes.contains_key(node));
        if addresses.is_empty() || self.cluster.holds.values().any(Hold::covers_all) {
            return;
        }
        for address in &addresses {
            readings.entry(address.clone()).or_default().retain(|node, _| self.cluster.nodes.contains_key(node));
        }
        let mut asked = BTreeMap::<&str, usize>::new();
        for node in self.cluster.nodes.values().filter(|node| !node.is_virtual()) {
            let is_heard = self.agents.get(&node.name).is_some_and(|agent| agent.current(now).is_some());
            let is_deaf = unanswered
                .get(&node.name)
                .is_some_and(|(count, at)| *count >= GIVES_UP_AFTER && now.since(*at) < TRIES_AGAIN)
                && !readings.values().any(|by_node| by_node.contains_key(&node.name));
            let asked = asked.entry(node.site(&self.settings.site_label)).or_default();
            if is_heard && !is_deaf && *asked < SURVEYORS {
                *asked += 1;
                let (count, at) = unanswered.entry(node.name.clone()).or_default();
                (*count, *at) = (count.saturating_add(1), now);
                self.effects
                    .push(Effect::Publish { node: node.name.clone(), message: Message::Survey(addresses.clone()) });
            }
        }
    }

    pub(super) fn take_distances(&mut self, node: &str, distances: Vec<Distance>, now: Time) {
        if !self.cluster.nodes.contains_key(node) {
            return;
        }
        self.surveys.unanswered.remove(node);
        for Distance { address, micros } in distances {
            let Some(readings) = self.surveys.readings.get_mut(&address) else { continue };
            let (reading, took) =
                (readings.entry(node.into()).or_default(), micros.map(|it| Duration::from_micros(it.into())));
            *reading = Reading { at: now, reached: took.is_some(), took: took.or(reading.took) };
        }
    }

    /// By site. One that is left out is unknown.
    pub(super) fn latencies(&self, user: Option<&str>, now: Time) -> BTreeMap<&str, Duration> {
        let (label, mut by_site) = (&self.settings.site_label, BTreeMap::new());
        for node in self.cluster.nodes.values() {
            let declared = [user.unwrap_or_default(), ""].into_iter().find_map(|user| node.offer.latencies.get(user));
            if let Some(declared) = declared {
                by_site.entry(node.site(label)).and_modify(|most| *most = *declared.max(most)).or_insert(*declared);
            }
        }
        let address = user.and_then(|user| self.settings.users.address_of(user));
        let readings = address.and_then(|address| self.surveys.readings.get(&address));
        let fresh = || readings.into_iter().flatten().filter(|(_, reading)| now.since(reading.at) < FRESH);
        // A user whom nobody reaches is down, which says nothing about the sites.
        let is_up = fresh().any(|(_, reading)| reading.reached);
        // Fresh readings come last, and so win.
        let mut measured = BTreeMap::<(bool, &str), Vec<Duration>>::new();
        let kept = readings.into_iter().flatten().filter(|(_, reading)| now.since(reading.at) < KEPT);
        for (node, reading) in kept.filter_map(|(name, reading)| Some((self.cluster.nodes.get(name)?, reading))) {
            let took = if is_up && !reading.reached { Some(SURVEY_PATIENCE) } else { reading.took };
            let key = (now.since(reading.at) < FRESH, node.site(label));
            took.into_iter().for_each(|took| measured.entry(key).or_default().push(took));
        }
        for ((_, site), mut times) in measured {
            times.sort();
            by_site.insert(site, times[times.len() / 2]);
        }
        by_site
    }
}
