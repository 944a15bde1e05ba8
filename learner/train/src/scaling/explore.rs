//! Runs many episodes side by side, and files what happens in the replay.

use super::{
    Learner, Schedule, Settings,
    replay::{Replay, Transition},
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use std::collections::VecDeque;
use trimtab_scaling::{
    environment::{Environment, Purpose},
    episode::{Episode, Reward, Visibility},
    model,
};

/// The chance in each step of leaving an episode for a new one, so that they do not all end together.
const RESTART_CHANCE: f64 = 0.001;

struct Explorer {
    episode: Box<dyn Episode>,
    features: Vec<f32>,
    /// Transitions that are still summing their rewards, oldest first.
    open: VecDeque<Transition>,
}

pub struct Explorers<'a> {
    environment: &'a Environment,
    settings: &'a Settings,
    all: Vec<Explorer>,
}

impl Explorer {
    fn new(environment: &Environment, visibility: Visibility, random: &mut ChaCha8Rng) -> Self {
        let episode = environment.episode(Purpose::Training, random.random(), 0);
        Self { features: episode.observe(visibility), episode, open: VecDeque::new() }
    }

    /// Returns whether its episode goes on.
    fn step(&mut self, actions: &[f32], settings: &Settings, replay: &mut Replay) -> bool {
        // Running out of load is not an end that the critics should learn.
        let Some(step) = self.episode.step(&self.episode.replicas(actions)) else { return false };
        let next = self.episode.observe(model::visibility(settings.algorithm.kind()));
        let (features, rewards) = (std::mem::replace(&mut self.features, next), vec![0.0; actions.len()]);
        self.open.push_back(Transition { features, actions: actions.into(), rewards, next: Vec::new(), goes_on: 1.0 });
        let (earned, scale) = (self.episode.rewards(settings.reward), settings.reward_scale / settings.span as f32);
        for transition in &mut self.open {
            transition.rewards.iter_mut().zip(&earned).for_each(|(sum, reward)| *sum += scale * reward);
        }
        // A shaped reward has the price of an overload in it.
        let ends = step.fatal && settings.reward == Reward::Plain;
        let done = if ends { self.open.len() } else { (self.open.len() + 1).saturating_sub(settings.span) };
        for transition in self.open.drain(..done) {
            let next = if settings.discount > 0.0 { self.features.clone() } else { Vec::new() };
            replay.add(Transition { next, goes_on: f32::from(!ends), ..transition });
        }
        !ends
    }
}

impl<'a> Explorers<'a> {
    pub fn new(environment: &'a Environment, settings: &'a Settings, random: &mut ChaCha8Rng) -> Self {
        let visibility = model::visibility(settings.algorithm.kind());
        Self {
            environment,
            settings,
            all: (0..settings.explorers).map(|_| Explorer::new(environment, visibility, random)).collect(),
        }
    }

    pub fn step(
        &mut self,
        learner: &dyn Learner,
        schedule: Schedule,
        replay: &mut Replay,
        random: &mut ChaCha8Rng,
    ) -> candle_core::Result<()> {
        // Noise that lasted from step to step would hide what a jittery actor loses to booting.
        let services = self.all[0].episode.statuses().len();
        let noise: Vec<f32> = (0..services * self.all.len()).map(|_| random.sample(StandardNormal)).collect();
        let features: Vec<_> = self.all.iter().map(|explorer| explorer.features.as_slice()).collect();
        let actions = learner.act(features.concat(), &noise, schedule)?;
        for (explorer, actions) in self.all.iter_mut().zip(actions.chunks(services)) {
            if !explorer.step(actions, self.settings, replay) || random.random_bool(RESTART_CHANCE) {
                *explorer = Explorer::new(self.environment, model::visibility(self.settings.algorithm.kind()), random);
            }
        }
        Ok(())
    }
}
