//! The time limit, shared out among the stages.

use std::{cell::Cell, time::Duration};

#[derive(Clone, Copy)]
pub struct Deadline<'a> {
    elapsed: &'a dyn Fn() -> Duration,
    at: Duration,
    /// Set once this deadline, or one taken from it, has stopped something.
    hit: &'a Cell<bool>,
}

impl<'a> Deadline<'a> {
    pub fn new(elapsed: &'a dyn Fn() -> Duration, at: Duration, hit: &'a Cell<bool>) -> Self {
        Self { elapsed, at, hit }
    }

    pub fn passed(&self) -> bool {
        let passed = self.left().is_zero();
        self.hit.set(self.hit.get() || passed);
        passed
    }

    pub fn left(&self) -> Duration {
        self.at.saturating_sub((self.elapsed)())
    }

    pub fn earlier_by(self, span: Duration) -> Self {
        Self { at: self.at.saturating_sub(span), ..self }
    }

    /// When `share` of what is left has gone.
    pub fn share(self, share: f64) -> Self {
        self.earlier_by(self.left().mul_f64(1.0 - share))
    }
}
