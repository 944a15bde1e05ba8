//! Runs the actor of each scaled service that this node hosts.

use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    model::ModelError,
    scaling::{Actor, EXPIRY, STEP},
    wire::{HostedService, Relay, Vote},
};

/// The most that a desired count multiplies a service's share of CPU by.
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

    /// What a pod's weight is multiplied by. Offline no replica can be added, so it gets local CPU instead.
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
        for HostedService { workload, pods, actor, in_charge, view, upstream, unseen, counts_cpu } in
            &mut self.relay.services
        {
            let each: Vec<_> = pods.iter().filter_map(|pod| cores(pod)).collect();
            let [load, served] = [0, 1].map(|part| each.iter().map(|pod| pod[part]).sum::<f64>() as f32);
            if each.is_empty() {
                continue;
            }
            let total = *unseen + if *counts_cpu { load } else { 0.0 };
            // What the callers imply is a step old, and must not hide a rise.
            view.trend.observe(total, upstream.map(|upstream| upstream.max(total)), &view.profile);
            let desired = actor.and_then(|id| Some((id, self.actors.get(&id)?.desired(view)?)));
            if let Some((_, desired)) = desired.filter(|_| is_offline && *in_charge) {
                let boost = (f64::from(desired) / f64::from(view.ordered.max(1))).clamp(1.0, MOST_BOOST);
                self.boosts.extend(pods.iter().map(|pod| (pod.clone(), boost)));
            }
            let (workload, sequence) = (workload.clone(), self.relay.sequence);
            votes.push(Vote { workload, sequence, load, served, replicas: each.len() as u32, desired });
        }
        votes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_common::{
        model::{Kind, Layer, Network},
        scaling::{FEATURES, Profile, Trend, View},
    };

    #[test]
    fn offline_the_wish_of_an_actor_in_charge_raises_its_pods_share_until_the_next_relay() {
        let network =
            Network::new(Kind::Actor, vec![Layer { weights: vec![0.0; FEATURES], biases: vec![0.0] }]).unwrap();
        let profile = Profile { per_replica: 0.5, exponent: 1.0, least: 1, most: 9, noise: 0.0 };
        for (in_charge, boost) in [(true, 3.0), (false, 1.0)] {
            let (mut voter, view) = (Voter::default(), View { profile, trend: Trend::default(), ready: 1, ordered: 1 });
            let (workload, pods, actor) = ("w".into(), vec!["p".into()], Some(network.checksum()));
            let hosted =
                HostedService { workload, pods, actor, in_charge, view, upstream: None, unseen: 0.4, counts_cpu: true };
            let relay = Relay { sequence: 7, services: vec![hosted] };
            voter.take_relay(relay.clone());
            voter.take_actor(&network.to_bytes()).unwrap();
            let mut at =
                |second| (voter.vote(Duration::from_secs(second), |_| Some([1.0, 0.5])).pop(), voter.boost("p"));
            let vote = Vote {
                workload: "w".into(),
                sequence: 7,
                load: 1.0,
                served: 0.5,
                replicas: 1,
                desired: actor.zip(Some(3)),
            };
            assert_eq!([at(0), at(15), at(16)], [(Some(vote.clone()), 1.0), (None, 1.0), (Some(vote), boost)]);
            voter.take_relay(relay);
            assert_eq!(voter.boost("p"), 1.0);
        }
    }
}
