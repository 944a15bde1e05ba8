//! Takes a retrained forecaster to the fleet: a few nodes score it beside the current one, and it goes to all or none.

use crate::view::View;
use trimtab_common::{
    forecast::Forecaster,
    units::{MINUTE, Time},
    wire::TrialScore,
};

const CANARIES: usize = 3;
/// From each canary, before the verdict.
const ENOUGH_FORECASTS: u32 = 60;
/// The candidate has already won on history, so only a clear loss on live use stops it.
const TOLERANCE: f64 = 1.05;
/// Keeps two negligible losses, as on idle nodes, from deciding.
const GRACE: f64 = 0.005;

#[derive(Debug)]
pub struct Rollout {
    pub model: Forecaster,
    pub canaries: Vec<String>,
    since: Time,
}

pub enum Verdict {
    Open,
    Accepted,
    Rejected,
}

impl Rollout {
    /// The canaries are the reporting nodes with the most containers.
    pub fn start(model: Forecaster, view: &View) -> Self {
        let open = view.cluster.nodes().filter(|node| !view.policies.pauses().singles_out(&node.name));
        let mut nodes: Vec<_> =
            open.filter_map(|node| Some((view.report_of(&node.name)?.containers.len(), &node.name))).collect();
        nodes.sort_by(|a, b| b.cmp(a));
        nodes.truncate(nodes.len().div_ceil(4).min(CANARIES));
        Self { model, canaries: nodes.into_iter().map(|(_, name)| name.clone()).collect(), since: view.now }
    }

    pub fn verdict(&self, view: &View) -> Verdict {
        let trials = self.canaries.iter().filter_map(|node| view.report_of(node)?.trial);
        let trials: Vec<_> =
            trials.filter(|it| it.model == self.model.id() && it.forecasts >= ENOUGH_FORECASTS).collect();
        let patience = view.settings.warm_up.max(MINUTE) * if trials.len() == self.canaries.len() { 1 } else { 4 };
        if view.now.since(self.since) < patience {
            return Verdict::Open;
        }
        if !trials.is_empty() && is_no_worse(&trials) { Verdict::Accepted } else { Verdict::Rejected }
    }
}

fn is_no_worse(trials: &[TrialScore]) -> bool {
    let mean = |loss: fn(&TrialScore) -> f64| trials.iter().map(|it| loss(it) / f64::from(it.forecasts)).sum::<f64>();
    mean(|it| it.loss) <= mean(|it| it.current_loss * TOLERANCE) + GRACE * trials.len() as f64
}
