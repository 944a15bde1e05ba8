//! Nodes that are cordoned, shut down and woken.

use crate::{Node, World};
use std::time::Duration;
use trimtab_common::units::Time;
use trimtab_engine::{
    effect::{Failure, Mark},
    event::Event,
};

const BOOTS_IN: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Power {
    #[default]
    On,
    Off,
    Booting(Time),
}

impl Node {
    pub fn shut_down(&mut self) {
        self.stop_agent();
        (self.power, self.object.ready, self.object.closed) = (Power::Off, false, true);
    }

    pub(crate) fn boot(&mut self, now: Time, span: Duration) {
        self.alarm = self.alarm.map(|left| left.saturating_sub(span));
        if self.alarm.take_if(|left| left.is_zero()).is_some() && self.power == Power::Off {
            self.power = Power::Booting(now + BOOTS_IN);
        }
        if matches!(self.power, Power::Booting(done) if done <= now) {
            (self.power, self.object.ready, self.object.ready_since) = (Power::On, true, Some(now));
            self.object.closed = self.object.cordoned;
            if !self.report_every.is_zero() {
                self.start_agent(self.report_every);
            }
        }
    }
}

impl World {
    pub(crate) fn mark(&mut self, mark: Mark) -> Result<(), Failure> {
        let node = self.nodes.get_mut(&mark.node).map(|node| &mut node.object).filter(|it| it.version == mark.version);
        let node = node.ok_or(Failure::Outdated)?;
        (node.power, node.cordoned, node.closed) = (mark.note, mark.cordon, mark.cordon || !node.ready);
        node.drains = mark.drains;
        Ok(())
    }

    /// A node's power switch. Returns the answer.
    pub fn switch(&mut self, name: String, on: bool) -> Event {
        if let Some(node) = self.nodes.get_mut(&name) {
            self.tally.unclean_cuts += u64::from(!on && node.power != Power::Off);
            if on && node.power == Power::Off && !node.is_broken {
                node.power = Power::Booting(self.now + BOOTS_IN);
                self.tally.boots += 1;
            }
        }
        Event::Switched { node: name, on, result: Ok(()) }
    }
}
