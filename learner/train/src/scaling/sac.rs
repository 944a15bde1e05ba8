//! Soft actor-critic: one network scales all services, and is not told which calls which.
//!
//! It has twin critics, of which the lower counts, and a temperature that is learned to meet a target entropy.

use super::{Learner, Schedule, Settings, Shape, maddpg::with_target, replay::Replay};
use crate::fast::Net;
use candle_core::{Device, Result, Tensor};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use std::f64::consts::TAU;
use trimtab_common::model::{Layer, Network};

/// The logarithm of an action's deviation stays within the second of these around the first.
const LOG_DEVIATION: [f64; 2] = [-2.0, 2.5];
const FIRST_TEMPERATURE: f32 = 0.1;

pub struct Sac {
    settings: Settings,
    shape: Shape,
    actor: Net,
    /// Each with its target network.
    critics: [[Net; 2]; 2],
    /// Its one output, for an input of zero, is the logarithm.
    temperature: Net,
}

impl Sac {
    pub fn new(settings: &Settings, shape: Shape, from: Option<&Network>, random: &mut ChaCha8Rng) -> Result<Self> {
        let (state, services) = (shape.services * shape.features, shape.services);
        let fresh = Net::random(state, &settings.actor_hidden, 2 * services, random);
        let mut critic = || with_target(Net::random(services + state, &settings.critic_hidden, 1, random)?);
        Ok(Self {
            settings: settings.clone(),
            shape,
            actor: from.map_or(fresh, |network| Net::new(network.layers()))?,
            critics: [critic()?, critic()?],
            temperature: Net::new(&[Layer { weights: vec![0.0], biases: vec![FIRST_TEMPERATURE.ln()] }])?,
        })
    }

    /// From the actor's outputs and standard normal noise: actions, and a column of the logarithms of their densities.
    fn sample(&self, outputs: &Tensor, noise: &Tensor) -> Result<(Tensor, Tensor)> {
        let services = self.shape.services;
        let log_deviation =
            outputs.narrow(1, services, services)?.tanh()?.affine(LOG_DEVIATION[1], LOG_DEVIATION[0])?;
        let actions = (outputs.narrow(1, 0, services)? + (log_deviation.exp()? * noise)?)?.tanh()?;
        let squashing = actions.sqr()?.affine(-1.0, 1.0 + 1e-6)?.log()?;
        let density = ((noise.sqr()?.affine(-0.5, -0.5 * TAU.ln())? - log_deviation)? - squashing)?;
        Ok((actions, density.sum_keepdim(1)?))
    }

    /// `which` is 0 for the critics and 1 for their targets.
    fn value(&self, which: usize, actions: &Tensor, state: &Tensor) -> Result<Tensor> {
        let actions = (actions * f64::from(self.shape.reach))?;
        self.critics[0][which].frozen(&actions, &[state])?.minimum(&self.critics[1][which].frozen(&actions, &[state])?)
    }
}

impl Learner for Sac {
    fn act(&self, features: Vec<f32>, noise: &[f32], _: Schedule) -> Result<Vec<f32>> {
        let noise = Tensor::from_slice(noise, ((), self.shape.services), &Device::Cpu)?;
        let state = Tensor::from_vec(features, (noise.dim(0)?, ()), &Device::Cpu)?;
        self.sample(&self.actor.frozen(&state, &[])?, &noise)?.0.flatten_all()?.to_vec1()
    }

    fn update(&mut self, replay: &mut Replay, schedule: Schedule, random: &mut ChaCha8Rng) -> Result<()> {
        let (Shape { services, features, reach }, rows) = (self.shape, self.settings.batch);
        let batch = replay.draw(rows, random)?;
        let mut noise = || {
            let cells: Vec<f32> = (0..rows * services).map(|_| random.sample(StandardNormal)).collect();
            Tensor::from_vec(cells, (rows, services), &Device::Cpu)
        };
        let log_temperature = self.temperature.forward(&Tensor::new(&[[0f32]], &Device::Cpu)?, &[])?.sum_all()?;
        let temperature = f64::from(log_temperature.to_scalar::<f32>()?.exp());

        let state = batch.table(|row| &row.features, 0..services * features)?;
        let mut worth = batch.table(|row| &row.rewards, 0..services)?.sum_keepdim(1)?;
        if self.settings.discount > 0.0 {
            let next = batch.table(|row| &row.next, 0..services * features)?;
            let (actions, density) = self.sample(&self.actor.frozen(&next, &[])?, &noise()?)?;
            let then = (self.value(1, &actions, &next)? - (density * temperature)?)?;
            worth = (worth + ((then * batch.goes_on()?)? * f64::from(self.settings.discount))?)?;
        }
        let taken = (batch.table(|row| &row.actions, 0..services)? * f64::from(reach))?;
        for [critic, target] in &mut self.critics {
            let loss = (critic.forward(&taken, &[&state])? - &worth)?.sqr()?.mean_all()?;
            critic.descend(&loss.backward()?, schedule.critic_rate)?;
            target.follow(critic, self.settings.smoothing)?;
        }
        if schedule.actor_rate == 0.0 {
            return Ok(());
        }

        let (actions, density) = self.sample(&self.actor.forward(&state, &[])?, &noise()?)?;
        let loss = ((&density * temperature)? - self.value(0, &actions, &state)?)?.mean_all()?;
        self.actor.descend(&loss.backward()?, schedule.actor_rate)?;

        let entropy = -density.mean_all()?.to_scalar::<f32>()? / services as f32;
        let excess = f64::from(entropy - self.settings.exploration_at(schedule.done));
        self.temperature.descend(&(log_temperature * excess)?.backward()?, self.settings.temperature_rate)
    }

    fn nets(&mut self) -> Vec<&mut Net> {
        [&mut self.actor, &mut self.temperature].into_iter().chain(self.critics.iter_mut().flatten()).collect()
    }
}
