//! MADDPG: each service acts on what it sees, and has a critic that sees the state and the actions of all.
//!
//! The actors share their weights, so each gains from the others' experience and a node needs one file.

use super::{
    Learner, Schedule, Settings, Shape,
    replay::{Batch, Replay},
};
use crate::fast::Net;
use candle_core::{Device, Result, Tensor};
use rand_chacha::ChaCha8Rng;
use trimtab_common::model::Network;

/// A critic sees the other services this faintly, so that it first learns what its own one's action does.
const FAINT: f64 = 0.05;
/// Keeps the actor's output from where tanh has no slope.
const SATURATION_PRICE: f64 = 1e-3;

pub struct Maddpg {
    settings: Settings,
    shape: Shape,
    /// Each with its target network.
    actor: [Net; 2],
    critics: Vec<[Net; 2]>,
}

pub(super) fn with_target(net: Net) -> Result<[Net; 2]> {
    Ok([Net::new(&net.layers()?)?, net])
}

impl Maddpg {
    /// `state` is the width of what the critics see of the whole graph.
    pub fn new(
        settings: &Settings,
        shape: Shape,
        state: usize,
        from: Option<&Network>,
        random: &mut ChaCha8Rng,
    ) -> Result<Self> {
        let fresh = Net::random(shape.features, &settings.actor_hidden, 1, random);
        let actor = with_target(from.map_or(fresh, |network| Net::new(network.layers()))?)?;
        let inputs = 1 + shape.features + shape.services + state;
        let critic = |_| {
            // Scaled as if its own service were all that it saw.
            let mut layers = Net::random(inputs, &settings.critic_hidden, 1, random)?.layers()?;
            let gain = (inputs as f32 / (1 + shape.features) as f32).sqrt();
            layers[0].weights.iter_mut().for_each(|weight| *weight *= gain);
            with_target(Net::new(&layers)?)
        };
        let critics = (0..shape.services).map(critic).collect::<Result<_>>()?;
        Ok(Self { settings: settings.clone(), shape, actor, critics })
    }

    /// All actions but those of `service`, as its critic sees them.
    fn others(&self, actions: &[f32], service: usize) -> Result<Tensor> {
        let (services, scale) = (self.shape.services, FAINT as f32 * self.shape.reach);
        let mut cells: Vec<_> = actions.iter().map(|action| scale * action).collect();
        cells.iter_mut().skip(service).step_by(services).for_each(|own| *own = 0.0);
        Tensor::from_vec(cells, (actions.len() / services, services), &Device::Cpu)
    }

    /// One step for every critic and the actor. `encode` makes the critics' state from all services' features.
    /// Returns how wrong the critics were about each transition.
    pub fn learn(
        &mut self,
        batch: &Batch<'_>,
        encode: &dyn Fn(&Tensor) -> Result<Tensor>,
        schedule: Schedule,
    ) -> Result<Vec<f32>> {
        let (Shape { services, features, reach }, rows) = (self.shape, batch.places.len());
        let (all, reach) = (0..services * features, f64::from(reach));
        let state = (encode(&batch.table(|row| &row.features, all.clone())?)? * FAINT)?;
        let actions = batch.table(|row| &row.actions, 0..services)?.flatten_all()?.to_vec1()?;
        let later = if self.settings.discount > 0.0 {
            let next = batch.table(|row| &row.next, all)?;
            let actions = self.actor[1].frozen(&next.reshape(((), features))?, &[])?.tanh()?.reshape((rows, ()))?;
            Some(((encode(&next)? * FAINT)?, actions, (batch.goes_on()? * f64::from(self.settings.discount))?))
        } else {
            None
        };

        let (mut errors, mut actor_losses) = (Tensor::zeros((rows, 1), state.dtype(), &Device::Cpu)?, Vec::new());
        for service in 0..services {
            let (columns, column) = (service * features..(service + 1) * features, service..service + 1);
            let (own, others) = (batch.table(|row| &row.features, columns.clone())?, self.others(&actions, service)?);
            let mut worth = batch.table(|row| &row.rewards, column.clone())?;
            if let Some((state, actions, discount)) = &later {
                let (own, others) =
                    (batch.table(|row| &row.next, columns)?, self.others(&actions.flatten_all()?.to_vec1()?, service)?);
                let then = self.critics[service][1]
                    .frozen(&(actions.narrow(1, service, 1)? * reach)?, &[&own, &others, state])?;
                worth = (worth + (then * discount)?)?;
            }
            let ([critic, target], context) = (&mut self.critics[service], [&own, &others, &state]);
            let error = (critic.forward(&(batch.table(|row| &row.actions, column)? * reach)?, &context)? - worth)?;
            critic.descend(&(error.sqr()? * &batch.weights)?.mean_all()?.backward()?, schedule.critic_rate)?;
            if later.is_some() {
                target.follow(critic, self.settings.smoothing)?;
            }
            errors = (errors + error.detach().abs()?)?;

            if schedule.actor_rate > 0.0 {
                let output = self.actor[0].forward(&own, &[])?;
                let value = critic.frozen(&(output.tanh()? * reach)?, &context)?;
                actor_losses.push((((output.sqr()? * SATURATION_PRICE)? - value)? * &batch.weights)?);
            }
        }
        if !actor_losses.is_empty() {
            self.actor[0].descend(&Tensor::cat(&actor_losses, 0)?.mean_all()?.backward()?, schedule.actor_rate)?;
            self.actor[1].follow(&self.actor[0], self.settings.smoothing)?;
        }
        (errors / services as f64)?.flatten_all()?.to_vec1()
    }
}

impl Learner for Maddpg {
    fn act(&self, features: Vec<f32>, noise: &[f32], schedule: Schedule) -> Result<Vec<f32>> {
        let features = Tensor::from_vec(features, (noise.len(), self.shape.features), &Device::Cpu)?;
        let actions = self.actor[0].frozen(&features, &[])?.tanh()?.flatten_all()?.to_vec1::<f32>()?;
        let deviation = self.settings.exploration_at(schedule.done);
        Ok(actions.iter().zip(noise).map(|(action, noise)| (action + deviation * noise).clamp(-1.0, 1.0)).collect())
    }

    fn update(&mut self, replay: &mut Replay, schedule: Schedule, random: &mut ChaCha8Rng) -> Result<()> {
        self.learn(&replay.draw(self.settings.batch, random)?, &|features| Ok(features.clone()), schedule).map(drop)
    }

    fn nets(&mut self) -> Vec<&mut Net> {
        self.actor.iter_mut().chain(self.critics.iter_mut().flatten()).collect()
    }
}
