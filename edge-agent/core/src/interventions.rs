//! What the agent has done on its own, until the learner has it in its journal.

use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, time::Duration};
use trimtab_common::wire::{Intervention, MOST_INTERVENTIONS, Measure, MemoryFigures};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interventions {
    last_number: u32,
    /// Oldest first, each with its time.
    waiting: VecDeque<(Duration, Intervention)>,
}

/// An intervention before it has a number.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub pod_uid: &'a str,
    pub container: &'a str,
    pub measure: Measure,
    pub is_advice: bool,
    pub figures: MemoryFigures,
}

impl Interventions {
    pub(crate) fn add(
        &mut self,
        now: Duration,
        Record { pod_uid, container, measure, is_advice, figures }: Record<'_>,
    ) {
        self.last_number += 1;
        let (number, pod_uid, container) = (self.last_number, pod_uid.to_owned(), container.to_owned());
        let new = Intervention { number, age_seconds: 0, pod_uid, container, measure, is_advice, figures };
        self.waiting.push_back((now, new));

        // The oldest are dropped, and those that ended a container last.
        if self.waiting.len() > MOST_INTERVENTIONS {
            let lesser = self.waiting.iter().position(|(_, it)| !matches!(it.measure, Measure::Ended(_)));
            self.waiting.remove(lesser.unwrap_or(0));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// After a reboot their ages are too low: a board's clock cannot tell how long it was off.
    pub(crate) fn waiting(&self, now: Duration) -> Vec<Intervention> {
        let age_of = |at: &Duration| now.saturating_sub(*at).as_secs().try_into().unwrap_or(u32::MAX);
        self.waiting.iter().map(|(at, it)| Intervention { age_seconds: age_of(at), ..it.clone() }).collect()
    }

    /// Returns whether there were any.
    pub(crate) fn drop_through(&mut self, number: u32) -> bool {
        let before = self.waiting.len();
        self.waiting.retain(|(_, it)| it.number > number);
        self.waiting.len() < before
    }
}
