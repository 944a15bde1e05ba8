//! Scores a candidate forecaster beside the one in use, on this node's own containers.

use std::collections::BTreeMap;
use trimtab_common::{
    forecast::{Contest, Forecaster},
    wire::TrialScore,
};

/// Bounds what a trial costs.
const MOST_CONTAINERS: usize = 16;

#[derive(Debug)]
pub struct Trial {
    candidate: Forecaster,
    contests: BTreeMap<String, Contest>,
    pub score: TrialScore,
}

impl Trial {
    pub fn of(candidate: Forecaster) -> Self {
        let score = TrialScore { model: candidate.id(), ..TrialScore::default() };
        Self { candidate, contests: BTreeMap::new(), score }
    }

    /// Takes the cores that each container, by ID, used over the last tick.
    pub fn observe<'a>(&mut self, current: &Forecaster, usage: impl Iterator<Item = (&'a String, f64)>) {
        let mut earlier = std::mem::take(&mut self.contests);
        for (id, cores) in usage.take(MOST_CONTAINERS) {
            let mut contest = earlier.remove(id).unwrap_or_default();
            if let Some([loss, current_loss]) = contest.observe(cores, [&self.candidate, current]) {
                self.score.forecasts = self.score.forecasts.saturating_add(1);
                self.score.loss += f64::from(loss);
                self.score.current_loss += f64::from(current_loss);
            }
            self.contests.insert(id.clone(), contest);
        }
    }
}
