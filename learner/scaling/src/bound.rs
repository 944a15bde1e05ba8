//! The plain rule that bounds a model where replicas take time to boot: over time it may not cost much more than HPA.

use crate::{
    booting::Booting,
    episode::Gauge,
    hpa::{Hpa, Tuning, Window},
};
use trimtab_common::scaling::View;

/// The share of HPA's replicas that a model may use.
const ALLOWED: f32 = 1.025;
/// The debt that costs a model two spreads of headroom: so many steps of HPA's replicas, and a share of those in memory.
const GRACE: (f32, f32) = (20.0, 0.015);
/// In steps.
const MEMORY: f32 = 20_000.0;
/// The most that can be saved up, in those graces.
const MOST_CREDIT: f32 = 10.0;
/// A cut stops at this share of what HPA would run.
const FLOOR: f32 = 0.8;

#[derive(Clone, Debug)]
pub struct Bound {
    tuning: Tuning,
    boot: usize,
    /// For each service: HPA as if it had been in charge all along, its replicas, and the model's last wishes.
    services: Vec<(Hpa, Booting, Window)>,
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
    pub fn apply(&mut self, views: &[View], wishes: &mut [u32]) {
        if self.services.is_empty() {
            let start = |view: &View| (Hpa::default(), Booting::new(self.boot, view.ordered), Window::default());
            self.services = views.iter().map(start).collect();
        }
        for ((hpa, replicas, _), View { profile, trend, .. }) in self.services.iter_mut().zip(views) {
            let (running, ordered) = (replicas.running(), replicas.ordered());
            let gauge = Gauge { running, ordered, utilisation: trend.load() / profile.capacity(running.max(1)) };
            replicas.order(profile.bound(hpa.wish(&self.tuning, gauge)));
        }
        let of_hpa = self.services.iter().map(|(_, replicas, _)| replicas.ordered()).sum::<u32>().max(1) as f32;
        self.steps = MEMORY.min(self.steps + 1.0);
        self.usual += (of_hpa - self.usual) / self.steps;
        let grace = (GRACE.0 + GRACE.1 * self.steps) * self.usual;
        let owed = (self.debt / grace).max(0.0);
        let cut = owed + owed.powi(6);
        // Real pods should not come and go with every step.
        let patience = 3 * self.tuning.period - 2;
        for ((_, replicas, last), (wish, view)) in self.services.iter_mut().zip(wishes.iter_mut().zip(views)) {
            let needed = view.profile.replicas_for(view.trend.load());
            let floor = needed.max((FLOOR * replicas.ordered() as f32).round() as u32).min(*wish);
            let below = view.profile.capacity(wish.saturating_sub(1));
            let trimmed = view.profile.replicas_for((view.profile.capacity(*wish) + below) / 2.0 - cut * view.spread());
            *wish = last.highest(floor.max(trimmed), patience);
        }
        self.debt = (self.debt + wishes.iter().sum::<u32>() as f32 - ALLOWED * of_hpa).max(-MOST_CREDIT * grace);
    }
}
