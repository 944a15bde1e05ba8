//! Reinforcement learning of scaling, in simulation only. This is the loop; each algorithm has a file.

mod checkpoint;
mod explore;
pub mod live;
mod maddpg;
mod replay;
mod sac;
mod semaddpg;
mod settings;

pub use checkpoint::Checkpoint;
pub use settings::{Preset, Settings};

use crate::{TrainError, fast::Net};
use explore::Explorers;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use replay::Replay;
use serde::{Deserialize, Serialize};
use std::ops::ControlFlow;
use trimtab_common::model::Network;
use trimtab_scaling::{
    environment::{Environment, Purpose},
    model::{self, Algorithm},
    strategy::{Score, Strategy},
};

const POINTS: usize = 20;
pub const EPISODES_PER_POINT: u32 = 4;

/// A point of the learning curve, from episodes that training does not see.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub update: usize,
    pub score: Score,
}

pub enum Start<'a> {
    Scratch,
    /// The critics are new, so this actor waits for them.
    From(&'a Network),
    Resume(&'a Checkpoint),
}

pub struct Trained {
    pub model: Network,
    pub curve: Vec<Point>,
}

/// Is told of each update, and now and then given a checkpoint. It may stop the training.
pub type Watcher<'a> = dyn FnMut(usize, Option<&Checkpoint>) -> ControlFlow<()> + 'a;

#[derive(Clone, Copy)]
struct Shape {
    services: usize,
    /// Of one service.
    features: usize,
    /// Critics see actions in the environment's own units.
    reach: f32,
}

/// How far training has come, from 0 to 1, and what follows from that.
#[derive(Clone, Copy)]
struct Schedule {
    done: f32,
    critic_rate: f32,
    actor_rate: f32,
}

trait Learner {
    /// Exploring actions for some rows of features. `noise` has a standard normal number for each.
    fn act(&self, features: Vec<f32>, noise: &[f32], schedule: Schedule) -> candle_core::Result<Vec<f32>>;
    fn update(&mut self, replay: &mut Replay, schedule: Schedule, random: &mut ChaCha8Rng) -> candle_core::Result<()>;
    /// The actor comes first.
    fn nets(&mut self) -> Vec<&mut Net>;
}

fn schedule(settings: &Settings, update: usize, is_warm: bool) -> Schedule {
    let done = update as f32 / settings.updates as f32;
    let left = if settings.anneal { (1.0 - done).max(0.02) } else { 1.0 };
    let actor = match done {
        ..0.3 if is_warm => 0.0,
        _ if is_warm => 0.3,
        ..0.02 => 0.0,
        _ => 1.0,
    };
    Schedule { done, critic_rate: settings.critic_rate * left, actor_rate: settings.actor_rate * left * actor }
}

pub fn train(
    environment: &Environment,
    settings: &Settings,
    start: Start<'_>,
    watch: &mut Watcher<'_>,
) -> Result<Trained, TrainError> {
    let (kind, mut random) = (settings.algorithm.kind(), ChaCha8Rng::seed_from_u64(settings.seed));
    let sample = environment.episode(Purpose::Training, 0, 0);
    let (services, features) = (sample.statuses().len(), sample.observe(model::visibility(kind)));
    let shape = Shape { services, features: features.len() / services, reach: environment.reach() };
    let from = if let Start::From(network) = start { Some(network) } else { None };
    from.map(|network| model::act(network, &features, services)).transpose()?;
    let mut state = Checkpoint::new(environment, settings, from.is_some());
    let resumed = if let Start::Resume(checkpoint) = start { Some(checkpoint) } else { None };
    let mut learner: Box<dyn Learner> = match settings.algorithm {
        Algorithm::Maddpg => Box::new(maddpg::Maddpg::new(settings, shape, features.len(), from, &mut random)?),
        Algorithm::Semaddpg => Box::new(semaddpg::Semaddpg::new(settings, shape, from, &mut random)?),
        Algorithm::Sac => Box::new(sac::Sac::new(settings, shape, from, &mut random)?),
    };
    if let Some(checkpoint) = resumed {
        state.resume(checkpoint, learner.nets())?;
    }

    // A checkpoint has no replay, so a resumed run gathers a new one, from episodes of its own.
    random.set_stream(state.update as u64 + 1);
    let mut explorers = Explorers::new(environment, settings, &mut random);
    let mut replay = Replay::new(shape, settings.replay, settings.algorithm == Algorithm::Semaddpg);
    while replay.len() < settings.gather_first {
        explorers.step(&*learner, schedule(settings, state.update, state.is_warm), &mut replay, &mut random)?;
    }
    loop {
        let is_last = state.update == settings.updates;
        let is_new = state.curve.last().is_none_or(|point| point.update < state.update);
        let is_due = is_new && state.update.is_multiple_of(settings.updates.div_ceil(POINTS));
        if is_last || is_due {
            let model = Network::new(kind, learner.nets()[0].layers()?)?;
            let score =
                Strategy::Unbounded(model.clone()).score(environment, Purpose::Validation, 0, EPISODES_PER_POINT)?;
            state.curve.push(Point { update: state.update, score });
            if is_last {
                return Ok(Trained { model, curve: state.curve });
            }
            state.save(learner.nets())?;
        }
        if watch(state.update, is_due.then_some(&state)).is_break() {
            return Err(TrainError::Stopped);
        }
        let schedule = schedule(settings, state.update, state.is_warm);
        explorers.step(&*learner, schedule, &mut replay, &mut random)?;
        learner.update(&mut replay, schedule, &mut random)?;
        state.update += 1;
    }
}

#[cfg(test)]
mod tests;
