//! How far each site is from each user: measured by a few of its agents, or else as its nodes declare.

use super::{Cluster, View};
use crate::cluster::Pod;
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    units::{HOUR, Time},
    wire::{Distance, SURVEY_PATIENCE},
};
use trimtab_placement::fleet::Intent;

pub const SURVEY_EVERY: Duration = Duration::from_secs(5);
const FRESH: Duration = Duration::from_secs(20);
/// While a site is silent or asleep, its last readings are better than what it declares.
const KEPT: Duration = HOUR;

/// By address, then node.
#[derive(Debug, Default)]
pub struct Distances(BTreeMap<String, BTreeMap<String, Reading>>);

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    at: Time,
    reached: bool,
    /// Of the last time that it did.
    took: Option<Duration>,
}

impl Distances {
    /// From now on only answers about these count.
    pub fn follow(&mut self, addresses: Vec<String>, cluster: &Cluster) {
        self.0.retain(|address, _| addresses.contains(address));
        for address in addresses {
            self.0.entry(address).or_default().retain(|node, _| cluster.node(node).is_some());
        }
    }

    pub fn take(&mut self, node: &str, distances: Vec<Distance>, now: Time) {
        for Distance { address, micros } in distances {
            let Some(readings) = self.0.get_mut(&address) else { continue };
            let reading = readings.entry(node.into()).or_default();
            let took = micros.map(|micros| Duration::from_micros(micros.into()));
            *reading = Reading { at: now, reached: took.is_some(), took: took.or(reading.took) };
        }
    }
}

impl View {
    pub fn has_answered_a_survey(&self, node: &str) -> bool {
        self.distances.0.values().any(|by_node| by_node.contains_key(node))
    }

    /// Why a pod's hints are not followed.
    pub fn fault_in_hints(&self, pod: &Pod) -> Option<String> {
        if pod.hints.fault.is_some() {
            return pod.hints.fault.clone();
        }
        let user = pod.hints.user.as_ref()?;
        if self.settings.users.address_of(user).is_some()
            || self.cluster.nodes().any(|node| node.offer.latencies.contains_key(user))
        {
            return None;
        }
        Some(format!(
            "trimtab.dev/user: {user:?} is no user that an administrator has named, nor an IP:PORT in an allowed network"
        ))
    }

    pub fn intent_of(&self, pod: &Pod) -> Intent {
        let intent = pod.hints.intent;
        if intent.is_given() && self.fault_in_hints(pod).is_none() { intent } else { Intent::default() }
    }

    /// By site. One that is left out is unknown.
    pub fn latencies(&self, user: Option<&str>) -> BTreeMap<&str, Duration> {
        let (now, mut by_site) = (self.now, BTreeMap::new());
        for node in self.cluster.nodes() {
            let declared = [user.unwrap_or_default(), ""].into_iter().find_map(|user| node.offer.latencies.get(user));
            if let Some(declared) = declared {
                by_site.entry(self.site_of(node)).and_modify(|most| *most = *declared.max(most)).or_insert(*declared);
            }
        }

        let address = user.and_then(|user| self.settings.users.address_of(user));
        let readings = address.and_then(|address| self.distances.0.get(&address));
        let fresh = || readings.into_iter().flatten().filter(|(_, reading)| now.since(reading.at) < FRESH);
        // A user whom nobody reaches is down, which says nothing about the sites.
        let is_up = fresh().any(|(_, reading)| reading.reached);

        // Fresh readings come last, and so win.
        let mut measured = BTreeMap::<(bool, &str), Vec<Duration>>::new();
        let kept = readings.into_iter().flatten().filter(|(_, reading)| now.since(reading.at) < KEPT);
        for (node, reading) in kept.filter_map(|(name, reading)| Some((self.cluster.node(name)?, reading))) {
            let took = if is_up && !reading.reached { Some(SURVEY_PATIENCE) } else { reading.took };
            let key = (now.since(reading.at) < FRESH, self.site_of(node));
            took.into_iter().for_each(|took| measured.entry(key).or_default().push(took));
        }
        for ((_, site), mut times) in measured {
            times.sort();
            by_site.insert(site, times[times.len() / 2]);
        }
        by_site
    }
}
