//! When to send an agent something, or to send it again.

use std::time::Duration;
use trimtab_common::units::Time;

/// The ID of what was last sent, and when.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivery(Option<(u64, Time)>);

impl Delivery {
    /// If it is due, it counts as sent.
    pub fn is_due(&mut self, id: u64, now: Time, resend_after: Duration) -> bool {
        if self.0.is_some_and(|(sent, at)| sent == id && now.since(at) < resend_after) {
            return false;
        }
        self.0 = Some((id, now));
        true
    }
}
