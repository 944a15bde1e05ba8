//! The least share of a container's memory that was idle or out, over the last day or two.

use std::time::Duration;
use trimtab_common::units::DAY;

#[derive(Clone, Copy, Debug, Default)]
pub struct LeastCold {
    day_began: Duration,
    today: Option<f32>,
    yesterday: Option<f32>,
}

impl LeastCold {
    pub fn add(&mut self, now: Duration, share: f32) {
        if self.today.is_none() || now - self.day_began >= DAY {
            *self = Self { day_began: now, today: None, yesterday: self.today };
        }
        self.today = Some(self.today.map_or(share, |least| least.min(share)));
    }

    pub fn least(&self) -> Option<f32> {
        self.today.into_iter().chain(self.yesterday).reduce(f32::min)
    }
}
