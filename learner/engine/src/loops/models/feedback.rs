//! Predictions for callers of the API, and their corrections, which teach a workload's specialist.

use crate::{
    cluster::WorkloadId,
    loops::Outbox,
    policy::Reference,
    view::{Predictor, Update, View},
};
use serde::Serialize;
use std::collections::VecDeque;
use trimtab_common::remedy::{Action, Harms, Lesson, Squeeze, Teaching};

/// Of workloads with a state, and of predictions that await feedback.
const MOST: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Prediction {
    pub action: Action,
    pub harms: Harms,
    pub basis: Predictor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeedbackError {
    /// Nothing was predicted or planned for that workload.
    NoCase,
    /// Its one replica cannot be scaled down.
    Impossible,
    Full,
}

/// The latest for each workload, newest first.
#[derive(Debug, Default)]
pub struct Questions(VecDeque<(WorkloadId, Squeeze)>);

impl Questions {
    /// It remembers the question, for feedback.
    pub fn predict(&mut self, view: &View, name: &str, squeeze: Squeeze) -> Prediction {
        let id = named(view, name);
        let (harms, basis) = view.harms(&id, &squeeze);
        self.0.retain(|(asked, _)| *asked != id);
        self.0.truncate(MOST - 1);
        self.0.push_front((id, squeeze));

        let possible = Action::ALL.into_iter().filter(|action| squeeze.replicas_after(*action).is_some());
        Prediction { action: harms.least(possible).unwrap_or(Action::Resize), harms, basis }
    }

    /// Corrects the last prediction or plan for one workload, and returns what that was about.
    /// A larger reward, of either sign, makes the correction firmer.
    pub fn correct(
        &self,
        view: &View,
        name: &str,
        action: Action,
        reward: f64,
        out: &mut Outbox,
    ) -> Result<Squeeze, FeedbackError> {
        let id = named(view, name);
        let state = view.workloads.state(&id);
        let asked = self.0.iter().find(|(asked, _)| *asked == id).map(|(_, squeeze)| *squeeze);
        let planned = view.workloads.plan(&id).map(|plan| plan.squeeze);
        let taught = state.and_then(|state| state.lessons.last()).map(|(_, lesson)| lesson.squeeze);
        let squeeze = asked.or(planned).or(taught).ok_or(FeedbackError::NoCase)?;

        if squeeze.replicas_after(action).is_none() {
            return Err(FeedbackError::Impossible);
        }
        if taught.is_none() && view.workloads.specialist_count() >= MOST {
            return Err(FeedbackError::Full);
        }
        let teaching = Teaching::Best(0.2 + 0.8 * reward.abs().min(1.0) as f32);
        out.update(Update::Lesson(id, Lesson { squeeze, action, teaching }));
        Ok(squeeze)
    }
}

/// The one workload that a caller's name fits, as `NAME`, `NAMESPACE/NAME` or with the kind between.
/// Any other name stands for itself.
fn named(view: &View, name: &str) -> WorkloadId {
    let mut parts = name.rsplit('/').map(str::to_owned);
    let wanted = Reference { name: parts.next(), namespace: parts.next_back(), kind: parts.next() };
    let mut fitting = view.cluster.workloads().map(|workload| &workload.id).filter(|id| wanted.matches(id));
    match (fitting.next(), fitting.next()) {
        (Some(id), None) => id.clone(),
        _ => WorkloadId { name: name.to_owned(), ..WorkloadId::default() },
    }
}
