//! Takes a retrained forecaster to the fleet: a few nodes score it beside the current one, and it goes to all or none.

use super::Engine;
use crate::{
    effect::{Effect, Record},
    status::Canary,
};
use std::time::Duration;
use trimtab_common::{
    forecast::Forecaster,
    units::{MINUTE, Time},
    wire::{Message, TrialScore},
};

const CANARIES: usize = 3;
/// From each canary, before the verdict.
const ENOUGH_FORECASTS: u32 = 60;
/// The candidate has already won on history, so only a clear loss on live use stops it.
const TOLERANCE: f64 = 1.05;
/// Keeps two negligible losses, as on idle nodes, from deciding.
const GRACE: f64 = 0.005;
const RESEND_AFTER: Duration = MINUTE;

#[derive(Debug)]
pub struct Rollout {
    model: Forecaster,
    nodes: Vec<String>,
    since: Time,
}

impl Rollout {
    pub fn canary(&self) -> Canary {
        Canary { id: self.model.id(), nodes: self.nodes.clone() }
    }
}

fn is_worse(trials: &[TrialScore]) -> bool {
    let mean = |loss: fn(&TrialScore) -> f64| trials.iter().map(|it| loss(it) / f64::from(it.forecasts)).sum::<f64>();
    let is_fine = mean(|it| it.loss) <= mean(|it| it.current_loss * TOLERANCE) + GRACE * trials.len() as f64;
    !is_fine
}

impl Engine {
    /// The canaries are the reporting nodes with the most containers.
    pub(super) fn start_rollout(&mut self, model: Forecaster, now: Time) {
        let reporting = self.agents.iter().filter(|(name, _)| !self.cluster.is_paused(name));
        let mut nodes: Vec<_> =
            reporting.filter_map(|(name, agent)| Some((agent.current(now)?.containers.len(), name.clone()))).collect();
        nodes.sort_by(|a, b| b.cmp(a));
        let count = nodes.len().div_ceil(4).min(CANARIES);
        let nodes = nodes.into_iter().take(count).map(|(_, name)| name).collect();
        self.rollout = Some(Rollout { model, nodes, since: now });
    }

    /// After a node's report: starts or ends its trial.
    pub(super) fn direct_trial(&mut self, node: &str, now: Time) {
        let wanted = self.rollout.as_ref().filter(|it| it.nodes.iter().any(|name| name == node)).map(|it| &it.model);
        let Some(agent) = self.agents.get_mut(node) else { return };
        let running = agent.current(now).and_then(|report| report.trial).map(|trial| trial.model);
        if running != wanted.map(Forecaster::id) && agent.candidate_sent.is_none_or(|at| now.since(at) >= RESEND_AFTER)
        {
            agent.candidate_sent = Some(now);
            let message = Message::Candidate(wanted.map(Forecaster::to_bytes).unwrap_or_default());
            self.effects.push(Effect::Publish { node: node.to_owned(), message });
        }
    }

    pub(super) fn judge_rollout(&mut self, now: Time) {
        let Some(Rollout { model, nodes, since }) = &self.rollout else { return };
        let trials = nodes.iter().filter_map(|node| self.agents.get(node)?.current(now)?.trial);
        let trials: Vec<_> = trials.filter(|it| it.model == model.id() && it.forecasts >= ENOUGH_FORECASTS).collect();
        let patience = self.settings.warm_up.max(MINUTE) * if trials.len() == nodes.len() { 1 } else { 4 };
        let is_due = now.since(*since) >= patience;
        let Some(Rollout { model, .. }) = self.rollout.take_if(|_| is_due) else { return };
        if trials.is_empty() || is_worse(&trials) {
            self.rolled_back = Some(model.id());
        } else {
            (self.model.model, self.rolled_back) = (model, None);
            self.agents.values_mut().for_each(|agent| agent.model_sent = None);
            self.persist(Record::Model(self.model.clone()));
        }
    }
}
