//! Keeps a power plan current, and carries it out: drains one node at a time, shuts it down, and wakes it again.

mod cycle;
mod inertia;
mod needed;
mod outlook;
mod planning;
mod switching;

pub use needed::is_reverted;
pub use outlook::outlook;

use super::{Loop, Outbox};
use crate::{
    cluster::Node,
    event::Event,
    view::{Observation, View},
};
use planning::Planning;
use switching::Switching;

#[derive(Debug, Default)]
pub struct Power {
    planning: Planning,
    switching: Switching,
}

impl Loop for Power {
    fn observe(&mut self, observation: &Observation, _view: &View, out: &mut Outbox) {
        match observation {
            Observation::Other(Event::PowerPlanned(plan)) => self.planning.take(plan.clone(), out),
            Observation::Other(Event::Switched { node, on, result }) => self.switching.switched(node, *on, result),
            Observation::CannotShutDown { node } => self.switching.shutdown_refused(node),
            _ => {}
        }
    }

    fn each_tick(&mut self, view: &View, out: &mut Outbox) {
        self.switching.advance(view, out);
    }

    fn each_round(&mut self, view: &View, out: &mut Outbox) {
        self.planning.advance(view, out);
    }
}

impl Power {
    /// The last complaint of a node's switch.
    pub fn trouble(&self, node: &Node) -> Option<&str> {
        self.switching.trouble(node)
    }
}

#[cfg(test)]
mod tests;
