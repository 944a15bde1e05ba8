//! The peak of a sliding window, in constant time per sample.

use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, time::Duration};
use trimtab_common::units::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Peaks {
    span: Duration,
    /// Samples that no later one has matched, so values fall from front to back.
    candidates: VecDeque<(Time, f64)>,
}

impl Peaks {
    /// Holds at most one entry per distinct time within `span`: round the times to bound its memory.
    pub fn new(span: Duration) -> Self {
        Self { span, candidates: VecDeque::new() }
    }

    /// Adds a sample and returns the peak of the window that ends with it.
    pub fn push(&mut self, at: Time, value: f64) -> f64 {
        while self.candidates.pop_back_if(|(_, earlier)| *earlier <= value).is_some() {}
        while self.candidates.pop_front_if(|(since, _)| at.since(*since) >= self.span).is_some() {}
        if self.candidates.back().is_none_or(|(since, _)| *since < at) {
            self.candidates.push_back((at, value));
        }
        self.candidates.front().map_or(value, |(_, peak)| *peak)
    }
}
