//! Runs the actor of each scaled service that this node hosts.

use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    model::ModelError,
    scaling::{Actor, EXPIRY, STEP},
    wire::{Hosted, Relay, Vote},
};

/// The most that a wish multiplies a service's share of CPU by.
const MOST_BOOST: f64 = 4.0;

#[derive(Debug, Default)]
pub struct Voter {
    relay: Relay,
    actors: BTreeMap<u32, Actor>,
    /// A relay awaits its votes.
    is_asked: bool,
    answered: Duration,
    voted: Duration,
    /// By pod UID.
    boosts: BTreeMap<String, f64>,
}

impl Voter {
    pub fn take_relay(&mut self, relay: Relay) {
        self.actors.retain(|id, _| relay.services.iter().any(|service| service.actor == Some(*id)));
        (self.relay, self.is_asked) = (relay, true);
        self.boosts.clear();
    }

    pub fn take_actor(&mut self, file: &[u8]) -> Result<(), ModelError> {
        let actor = Actor::from_bytes(file)?;
        if self.relay.services.iter().any(|service| service.actor == Some(actor.id())) {
            self.actors.insert(actor.id(), actor);
        }
        Ok(())
    }

    /// What a pod's weight is multiplied by. Offline no replica can be added, so the wish is met with local CPU.
    pub fn boost(&self, pod_uid: &str) -> f64 {
        self.boosts.get(pod_uid).copied().unwrap_or(1.0)
    }

    /// `cores` gives what a pod has wanted and used since it was last asked.
    pub fn vote(&mut self, now: Duration, mut cores: impl FnMut(&str) -> Option<[f64; 2]>) -> Vec<Vote> {
        let is_offline = !self.is_asked && now.saturating_sub(self.answered) > EXPIRY * STEP;
        if std::mem::take(&mut self.is_asked) {
            self.answered = now;
        } else if !is_offline || now.saturating_sub(self.voted) < STEP {
            return Vec::new();
        }
        self.voted = now;
        let mut votes = Vec::new();
        for Hosted { workload, pods, actor, view, upstream, unseen, counts_cpu } in &mut self.relay.services {
            let each: Vec<_> = pods.iter().filter_map(|pod| cores(pod)).collect();
            let [load, served] = [0, 1].map(|part| each.iter().map(|pod| pod[part]).sum::<f64>() as f32);
            if each.is_empty() {
                continue;
            }
            let total = *unseen + if *counts_cpu { load } else { 0.0 };
            // What the callers imply is a step old, and must not hide a rise.
            view.trend.observe(total, upstream.map(|upstream| upstream.max(total)), &view.profile);
            let wish = actor.and_then(|id| Some((id, self.actors.get(&id)?.wish(view)?)));
            if let Some((_, wish)) = wish.filter(|_| is_offline) {
                let boost = (f64::from(wish) / f64::from(view.ordered.max(1))).clamp(1.0, MOST_BOOST);
                self.boosts.extend(pods.iter().map(|pod| (pod.clone(), boost)));
            }
            let (workload, sequence) = (workload.clone(), self.relay.sequence);
            votes.push(Vote { workload, sequence, load, served, replicas: each.len() as u32, wish });
        }
        votes
    }
}
