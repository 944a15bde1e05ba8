//! Trains the two DQNs of placement, side by side: one picks the site, the other the node.

mod dqn;
mod episodes;
mod network;
pub mod peers;

use crate::TrainError;
use dqn::{Dqn, Tuning};
use network::QNet;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_placement::{
    catalogue::Catalogue,
    features::{OF_NODE, OF_SITE},
    model::Model,
    sets::Sets,
    world::Purpose,
};

pub const STEPS: usize = 200_000;
const CHECKPOINTS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Default,
    /// The rewards, rates and discounts of RL-ICE, on its node types alone.
    Paper,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    /// Of the inner network. The outer one takes half as many.
    pub steps: usize,
    pub preset: Preset,
    /// A cluster's own nodes and pods, for half of the episodes.
    pub own: Option<Catalogue>,
}

impl Settings {
    fn tunings(&self) -> [Tuning; 2] {
        let [outer, inner] = match self.preset {
            Preset::Default => [(1e-3, 0.5); 2],
            Preset::Paper => [(4e-4, 0.96), (6.5e-4, 0.967)],
        };
        [(outer, self.steps.div_ceil(2)), (inner, self.steps)].map(|((rate, discount), steps)| Tuning {
            steps,
            rate,
            discount,
        })
    }

    fn catalogue(&self, random: &mut ChaCha8Rng) -> Catalogue {
        match &self.own {
            Some(own) if random.random_bool(0.5) => own.clone(),
            _ if self.preset == Preset::Paper || random.random_bool(0.35) => Catalogue::paper(),
            _ => Catalogue::generated(random),
        }
    }
}

type Episode = fn(&mut Dqn, Catalogue, Preset, &mut ChaCha8Rng) -> candle_core::Result<()>;

struct Trainer {
    agent: Dqn,
    episode: Episode,
    features: usize,
    steps: usize,
    random: ChaCha8Rng,
}

impl Trainer {
    fn new(
        episode: Episode,
        features: usize,
        start: Option<&Sets>,
        tuning: Tuning,
        random: &mut ChaCha8Rng,
    ) -> Result<Self, TrainError> {
        let net = start.map_or_else(|| QNet::sets(features, random), |start| QNet::from_layers(start.layers()))?;
        let agent = Dqn::new(net, tuning, ChaCha8Rng::from_rng(random))?;
        Ok(Self { agent, episode, features, steps: tuning.steps, random: ChaCha8Rng::from_rng(random) })
    }

    fn advance(&mut self, checkpoint: usize, settings: &Settings) -> Result<Sets, TrainError> {
        // It ends, since some episodes are on generated sites, where pods fit.
        while self.agent.step < self.steps * checkpoint / CHECKPOINTS {
            (self.episode)(&mut self.agent, settings.catalogue(&mut self.random), settings.preset, &mut self.random)?;
        }
        Ok(Sets::new(self.features, self.agent.net.layers()?)?)
    }
}

/// `watch` gets the step and the model of each checkpoint.
pub fn train(
    settings: &Settings,
    start: Option<&Model>,
    watch: &mut dyn FnMut(usize, &Model),
) -> Result<Model, TrainError> {
    let (random, [of_sites, of_nodes]) = (&mut Purpose::Training.random(settings.seed), settings.tunings());
    let mut outer = Trainer::new(episodes::of_sites, OF_SITE, start.map(|it| &it.outer), of_sites, random)?;
    let mut inner = Trainer::new(episodes::of_nodes, OF_NODE, start.map(|it| &it.inner), of_nodes, random)?;
    let mut advance = |checkpoint| -> Result<Model, TrainError> {
        let model = std::thread::scope(|scope| {
            let outer = scope.spawn(|| outer.advance(checkpoint, settings));
            let inner = inner.advance(checkpoint, settings)?;
            Ok::<_, TrainError>(Model { outer: outer.join().map_err(|_| TrainError::Stopped)??, inner })
        })?;
        watch(settings.steps * checkpoint / CHECKPOINTS, &model);
        Ok(model)
    };
    (1..CHECKPOINTS).try_for_each(|checkpoint| advance(checkpoint).map(drop))?;
    advance(CHECKPOINTS)
}
