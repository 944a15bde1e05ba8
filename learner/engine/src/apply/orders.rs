//! Numbers a node's orders, and sends them until its agent has them.

use super::Apply;
use crate::{delivery::Delivery, effect::Effect, view::ResizeStage};
use std::time::Duration;
use trimtab_common::wire::{Briefing, Message, Orders};

const RESEND_AFTER: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Sent {
    orders: Delivery,
    briefing: Delivery,
}

impl Apply<'_> {
    pub(super) fn issue(&mut self, node: &str, mut orders: Orders, briefing: Briefing) {
        let (now, view) = (self.view.now, &mut *self.view);
        let unasked: Vec<_> = view
            .cluster
            .pods_on(node)
            .filter(|pod| matches!(view.resizes.get(&pod.uid), Some((ResizeStage::NeedsReading, _))))
            .collect();

        let agent = view.agents.entry(node.to_owned()).or_default();
        let issued = agent.orders.as_ref().map_or(0, |orders| orders.sequence);
        let taken = agent.current(now).map_or(issued, |report| report.orders);
        (orders.sequence, agent.briefing) = (issued, briefing.id());
        if agent.orders.as_ref() != Some(&orders) || taken > issued || !unasked.is_empty() {
            // Counting from the clock lets a learner with a new database outbid its own old orders.
            orders.sequence = issued.max(taken).max(now.0.unsigned_abs().saturating_mul(1000)).saturating_add(1);
            agent.orders = Some(orders.clone());
        }
        for pod in unasked {
            view.resizes[&pod.uid].0 = ResizeStage::AwaitsReading(orders.sequence);
        }
        if !view.is_connected {
            return;
        }

        let sent = self.attempts.sent.entry(node.to_owned()).or_default();
        let resend_after = if taken < issued { RESEND_AFTER } else { Duration::MAX };
        if sent.orders.is_due(orders.sequence, now, resend_after) {
            self.effects.push(Effect::Publish { node: node.into(), message: Message::Orders(orders) });
        }
        let lacks_it = agent.current(now).is_some() && !agent.is_briefed();
        if lacks_it && sent.briefing.is_due(agent.briefing.into(), now, RESEND_AFTER) {
            self.effects.push(Effect::Publish { node: node.into(), message: Message::Briefing(briefing) });
        }
    }
}
