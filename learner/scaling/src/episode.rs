//! What every simulation offers to strategies and to training.

use trimtab_common::scaling::View;

/// What a rule sees of one service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaStatus {
    pub running: u32,
    pub ordered: u32,
    pub utilisation: f32,
}

/// What a network may see of a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Own,
    WithCallers,
}

/// How a step is rewarded in training. Scores never depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reward {
    /// As it is scored.
    Plain,
    /// With the same aims, in a form that is quicker to learn from.
    Shaped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Step {
    pub score: f64,
    pub billed: u32,
    pub violated: bool,
    /// The violation ends the episode.
    pub fatal: bool,
}

pub trait Episode {
    fn statuses(&self) -> Vec<ReplicaStatus>;
    /// Empty for a chain, whose load is single jobs.
    fn views(&self) -> &[View];
    /// The same number of features for each service, one service after another.
    fn observe(&self, visibility: Visibility) -> Vec<f32>;
    /// From one action per service, each from -1 to 1.
    fn replicas(&self, actions: &[f32]) -> Vec<u32>;
    /// What a strategy that knows the simulation would order.
    fn oracle(&self) -> Vec<u32>;
    /// `None` once the load has run out.
    fn step(&mut self, replicas: &[u32]) -> Option<Step>;
    /// Of the last step, for each service.
    fn rewards(&self, reward: Reward) -> Vec<f32>;
}
