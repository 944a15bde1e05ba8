//! The plain rule that bounds a model where replicas take time to boot: it may not go below the present load, nor over
//! time cost much more than HPA. In debt, its counts are drawn towards HPA's, which is safer than cutting them.

use crate::{
    booting::Booting,
    episode::ReplicaStatus,
    hpa::{Hpa, Tuning, Window},
};
use trimtab_common::scaling::View;

/// The share of HPA's replicas that a model may use.
const ALLOWED: f32 = 1.025;
/// The debt at which HPA has all the say: so many steps of HPA's replicas, and a share of those in memory.
const GRACE: (f32, f32) = (20.0, 0.015);
/// A model gets room for at most so many times the highest load of so many last steps.
const CEILING: (f32, usize) = (4.0, 12);
/// In steps.
const MEMORY: f32 = 20_000.0;
/// The most that can be saved up, in those graces.
const MOST_CREDIT: f32 = 10.0;

#[derive(Clone, Debug)]
pub struct Bound {
    tuning: Tuning,
    boot: usize,
    /// For each service: HPA as if it had been in charge all along, its replicas, the model's last counts, and the
    /// last ceilings.
    services: Vec<(Hpa, Booting, [Window; 2])>,
    debt: f32,
    /// The steps in memory, and HPA's mean replicas over them.
    steps: f32,
    usual: f32,
}

impl Bound {
    pub fn new(tuning: Tuning, boot: usize) -> Self {
        Self { tuning, boot, services: Vec::new(), debt: 0.0, steps: 0.0, usual: 0.0 }
    }

    /// Once for each step.
    pub fn apply(&mut self, views: &[View], desired_counts: &mut [u32]) {
        if self.services.is_empty() {
            let start = |view: &View| {
                (Hpa::default(), Booting::new(self.boot, view.ordered), [0; 2].map(|_| view.ordered.into()))
            };
            self.services = views.iter().map(start).collect();
        }
        for ((hpa, replicas, _), View { profile, trend, .. }) in self.services.iter_mut().zip(views) {
            let (running, ordered) = (replicas.running(), replicas.ordered());
            let status =
                ReplicaStatus { running, ordered, utilisation: trend.load() / profile.capacity(running.max(1)) };
            replicas.order(profile.bound(hpa.desired(&self.tuning, status)));
        }
        let of_hpa = self.services.iter().map(|(_, replicas, _)| replicas.ordered()).sum::<u32>().max(1) as f32;
        self.steps = MEMORY.min(self.steps + 1.0);
        self.usual += (of_hpa - self.usual) / self.steps;
        let grace = (GRACE.0 + GRACE.1 * self.steps) * self.usual;
        let owed = (self.debt / grace).clamp(0.0, 1.0);
        // Real pods should not come and go with every step.
        let patience = 2 * self.tuning.period - 1;
        for ((_, replicas, [last, ceilings]), (desired, view)) in
            self.services.iter_mut().zip(desired_counts.iter_mut().zip(views))
        {
            let needed = view.profile.replicas_for(view.trend.load()).min(view.ordered);
            let ceiling = ceilings.highest(view.profile.replicas_for(CEILING.0 * view.trend.load()), CEILING.1);
            let own = last.highest(needed.max(*desired), patience).min(ceiling) as f32;
            *desired = (own + owed * (replicas.ordered() as f32 - own)).round() as u32;
        }
        self.debt =
            (self.debt + desired_counts.iter().sum::<u32>() as f32 - ALLOWED * of_hpa).max(-MOST_CREDIT * grace);
    }
}
