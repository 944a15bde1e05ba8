//! SEMADDPG: MADDPG whose critics see the graph's state through an autoencoder, with prioritised replay.
//!
//! The code is χ times as wide as the state, and every critic is that much narrower. Only the error of reconstruction
//! trains the encoder. Unlike in the paper, a critic also sees its own service's features in full.

use super::{Learner, Schedule, Settings, Shape, maddpg::Maddpg, replay::Replay};
use crate::fast::Net;
use candle_core::Result;
use rand_chacha::ChaCha8Rng;
use trimtab_common::model::Network;

/// A code that keeps changing would unsettle the critics, and it needs few samples.
const CODED_SHARE_OF_BATCH: usize = 8;

pub struct Semaddpg {
    agents: Maddpg,
    encoder: Net,
    decoder: Net,
    state: usize,
    batch: usize,
}

impl Semaddpg {
    pub fn new(settings: &Settings, shape: Shape, from: Option<&Network>, random: &mut ChaCha8Rng) -> Result<Self> {
        let state = shape.services * shape.features;
        let code = ((settings.compression * state as f32).ceil() as usize).max(1);
        Ok(Self {
            agents: Maddpg::new(settings, shape, code, from, random)?,
            encoder: Net::random(state, &[], code, random)?,
            decoder: Net::random(code, &[2 * code], state, random)?,
            state,
            batch: settings.batch,
        })
    }
}

impl Learner for Semaddpg {
    fn act(&self, features: Vec<f32>, noise: &[f32], schedule: Schedule) -> Result<Vec<f32>> {
        self.agents.act(features, noise, schedule)
    }

    fn update(&mut self, replay: &mut Replay, schedule: Schedule, random: &mut ChaCha8Rng) -> Result<()> {
        let states =
            replay.draw(self.batch / CODED_SHARE_OF_BATCH, random)?.table(|row| &row.features, 0..self.state)?;
        let rebuilt = self.decoder.forward(&self.encoder.forward(&states, &[])?.tanh()?, &[])?;
        let gradients = (rebuilt - states)?.sqr()?.mean_all()?.backward()?;
        self.encoder.descend(&gradients, schedule.critic_rate / 4.0)?;
        self.decoder.descend(&gradients, schedule.critic_rate / 4.0)?;

        let batch = replay.draw(self.batch, random)?;
        let errors = self.agents.learn(&batch, &|features| self.encoder.frozen(features, &[])?.tanh(), schedule)?;
        let places = batch.places;
        replay.reprioritise(&places, &errors);
        Ok(())
    }

    fn nets(&mut self) -> Vec<&mut Net> {
        self.agents.nets().into_iter().chain([&mut self.encoder, &mut self.decoder]).collect()
    }
}
