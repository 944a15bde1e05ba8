//! The loops that decide what should change. Each sees the view and its own state, and knows no other loop.

pub mod admission;
mod destinations;
pub mod guard;
mod jobs;
pub mod models;
pub mod orders;
mod outbox;
pub mod placement;
pub mod power;
pub mod protection;
pub mod remedy;
pub mod rescheduling;
mod retargeting;
pub mod scaling;
pub mod sizing;
mod surveys;

pub use admission::Admitted;
pub use models::{FeedbackError, Prediction, Retraining};
pub use outbox::{Outbox, Output};

use crate::{
    cluster::Node,
    view::{Observation, View},
};
use trimtab_scaling::shadow::GraphModel;

/// A loop fills in the hooks that it needs. What it puts out is carried out before the next loop is called.
pub trait Loop {
    fn observe(&mut self, _observation: &Observation, _view: &View, _out: &mut Outbox) {}

    /// Every second, so it must not look at every pod.
    fn each_tick(&mut self, _view: &View, _out: &mut Outbox) {}

    /// Every second in a small cluster, and less often in a large one. It may look at everything.
    fn each_round(&mut self, _view: &View, _out: &mut Outbox) {}

    /// For each node once in a round, and after each of its reports.
    fn each_node(&mut self, _node: &Node, _view: &View, _out: &mut Outbox) {}
}

#[derive(Debug, Default)]
pub struct Loops {
    pub guard: guard::Guard,
    pub protection: protection::Protection,
    pub remedy: remedy::Remedy,
    pub scaling: scaling::Scaling,
    pub retargeting: retargeting::Retargeting,
    pub sizing: sizing::Sizing,
    pub admission: admission::Admission,
    pub surveys: surveys::Surveys,
    pub placement: placement::Placement,
    pub rescheduling: rescheduling::Rescheduling,
    pub power: power::Power,
    pub jobs: jobs::Jobs,
    pub models: models::Models,
    pub orders: orders::NodeOrders,
}

impl Loops {
    pub fn new(view: &View, graph_models: Vec<(String, GraphModel)>) -> Self {
        Self { scaling: scaling::Scaling::new(graph_models), models: models::Models::new(view), ..Self::default() }
    }

    /// In the order in which they are called. `orders` is not among them: it follows from all else, and is called last.
    pub fn all(&mut self) -> Vec<&mut dyn Loop> {
        vec![
            &mut self.guard,
            &mut self.protection,
            &mut self.remedy,
            &mut self.scaling,
            &mut self.retargeting,
            &mut self.sizing,
            &mut self.admission,
            &mut self.surveys,
            &mut self.placement,
            &mut self.rescheduling,
            &mut self.power,
            &mut self.jobs,
            &mut self.models,
        ]
    }
}

#[cfg(test)]
mod tests;
