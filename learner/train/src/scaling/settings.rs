//! What training of scaling can be told: our defaults, and the papers' own settings.

use trimtab_scaling::{
    environment::{Environment, System},
    episode::Reward,
    model::Algorithm,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preset {
    Default,
    Paper,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub algorithm: Algorithm,
    pub seed: u64,
    pub updates: usize,
    /// Episodes that run side by side. Each takes one step for every update.
    pub explorers: usize,
    /// In transitions.
    pub batch: usize,
    pub replay: usize,
    pub gather_first: usize,
    pub actor_hidden: Vec<usize>,
    pub critic_hidden: Vec<usize>,
    pub actor_rate: f32,
    pub critic_rate: f32,
    /// The rates fall to nearly nothing by the end.
    pub anneal: bool,
    pub reward: Reward,
    pub reward_scale: f32,
    /// The steps whose rewards one transition sums. The discount applies once to what follows them.
    pub span: usize,
    pub discount: f32,
    /// How far a target network moves in an update.
    pub smoothing: f32,
    /// At the start and at the end. MADDPG: the deviation of its noise. SAC: its target entropy for each service.
    pub exploration: [f32; 2],
    /// SEMADDPG's χ: the code's size as a share of the state's.
    pub compression: f32,
    /// SAC's.
    pub temperature_rate: f32,
}

impl Settings {
    pub fn new(algorithm: Algorithm, preset: Preset, environment: &Environment) -> Self {
        let (boot, is_chain) = (environment.boot(), matches!(environment.system, System::Chains(_)));
        let base = Self {
            algorithm,
            seed: 1,
            // SEMADDPG's narrower critics settle sooner.
            updates: if algorithm == Algorithm::Semaddpg { 4000 } else { 6000 },
            explorers: 32,
            batch: 256,
            replay: 30_000,
            gather_first: 4000,
            actor_hidden: vec![32, 32],
            critic_hidden: vec![64, 32],
            actor_rate: 0.001,
            critic_rate: 0.004,
            anneal: true,
            reward: Reward::Shaped,
            reward_scale: 1.0,
            // An order does nothing but cost until its replicas have booted.
            span: boot + 1,
            // On a graph, an order has no effect beyond that.
            discount: if is_chain { 0.8 } else { 0.0 },
            smoothing: 0.02,
            exploration: [0.2, 0.04],
            compression: 0.2,
            temperature_rate: 0.003,
        };
        let paper = Self { anneal: false, reward: Reward::Plain, span: 1, smoothing: 0.01, ..base.clone() };
        match (algorithm, preset) {
            (Algorithm::Sac, Preset::Default) => Self {
                updates: 15_000,
                explorers: 16,
                replay: 100_000,
                actor_hidden: vec![64, 64],
                critic_hidden: vec![128, 64],
                critic_rate: 0.002,
                exploration: [-0.5, -2.0],
                ..base
            },
            (_, Preset::Default) if boot > 0 => Self {
                updates: 12_000,
                explorers: 128,
                actor_rate: 0.0004,
                critic_rate: 0.002,
                exploration: [0.2, 0.1],
                ..base
            },
            (_, Preset::Default) => base,
            (Algorithm::Sac, Preset::Paper) => Self {
                updates: 200_000,
                explorers: 8,
                batch: 100,
                replay: 500_000,
                gather_first: 50_000,
                actor_hidden: vec![20; 2],
                critic_hidden: vec![120; 4],
                actor_rate: 0.003,
                critic_rate: 0.003,
                reward_scale: 0.5,
                discount: 0.93,
                // The paper gives 2.5, which no distribution over our range of actions reaches unless it is negative.
                exploration: [-2.5; 2],
                temperature_rate: 5e-5,
                ..paper
            },
            // It gives five layers, the rates, the batch and the replay. The widths and the discount are our guess.
            (_, Preset::Paper) => Self {
                batch: 1200,
                replay: 6000,
                gather_first: 1200,
                actor_hidden: vec![64, 64, 32, 16],
                critic_hidden: vec![128, 128, 64, 32],
                actor_rate: 0.0003,
                critic_rate: 0.0075,
                discount: 0.95,
                compression: 0.7,
                ..paper
            },
        }
    }

    pub(super) fn exploration_at(&self, done: f32) -> f32 {
        self.exploration[0] + done * (self.exploration[1] - self.exploration[0])
    }
}
