//! An episode on a graph: the strategy orders replicas, and then the next load arrives.

use crate::{
    booting::Booting,
    episode::{Episode, ReplicaStatus, Reward, Step, Visibility},
    graph::{Graph, Service},
    load::Rows,
};
use std::sync::Arc;
use trimtab_common::scaling::{FEATURES, OWN_FEATURES, Trend, View};

/// The utilisation that earns the most, and the one at which every strategy starts.
const BEST: f32 = 0.9;
const FITTING: f32 = 0.8;
/// Where an overload is fatal, training fines a capacity within so many noises of the load. Overloads themselves
/// must be too rare to learn from.
const MARGIN: f32 = 2.8;
/// Where it is not, training weighs one against so many spreads of spare capacity, and more where load is steady.
/// At this price an actor runs about as many replicas as HPA.
const OVERLOAD_PRICE: f32 = 28.0;

pub struct Flow {
    graph: Arc<Graph>,
    rows: Rows,
    at: usize,
    overload_is_fatal: bool,
    replicas: Vec<Booting>,
    views: Vec<View>,
    /// As they were when the last order was given.
    before: Vec<View>,
}

fn earned(utilisation: f32) -> f32 {
    if utilisation < BEST { (utilisation + 1.1).log2() } else { (5.0 * utilisation - 4.0).recip() - 1.0 }
}

pub fn features(views: &[View], visibility: Visibility) -> Vec<f32> {
    let width = if visibility == Visibility::Own { OWN_FEATURES } else { FEATURES };
    views.iter().flat_map(|view| view.features().into_iter().take(width)).collect()
}

impl Flow {
    pub fn new(graph: Arc<Graph>, rows: Rows, overload_is_fatal: bool) -> Self {
        let views = graph.services.iter().zip(&rows[0]).map(|(service, load)| {
            let (profile, fitting) = (service.profile, service.profile.replicas_for(load / FITTING));
            View { profile, trend: Trend::default(), ready: fitting, ordered: fitting }
        });
        let views: Vec<_> = views.collect();
        let replicas = views.iter().map(|view| Booting::new(graph.boot, view.ordered)).collect();
        let mut flow = Self { graph, rows, at: 0, overload_is_fatal, replicas, before: views.clone(), views };
        flow.look();
        flow
    }

    fn look(&mut self) {
        let row = &self.rows[self.at];
        for (index, view) in self.views.iter_mut().enumerate() {
            view.trend.observe(row[index], self.graph.services[index].upstream(|caller| row[caller]), &view.profile);
            (view.ready, view.ordered) = (self.replicas[index].ready(), self.replicas[index].ordered());
        }
    }

    fn load_and_capacity(&self, service: usize) -> (f32, f32) {
        (self.rows[self.at][service], self.views[service].profile.capacity(self.replicas[service].running()))
    }

    fn shaped(&self, service: usize) -> f32 {
        let (view, (load, capacity)) = (&self.before[service], self.load_and_capacity(service));
        if self.overload_is_fatal {
            let too_near = (MARGIN - (capacity - load) / view.profile.noise).max(0.0);
            return 10.0 * (earned(load / capacity) - 0.95 - 0.5 * too_near.ln_1p());
        }
        let (spread, billed) = (view.spread(), view.profile.capacity(self.replicas[service].ordered()));
        let (spare, short) = ((billed - view.trend.level()) / spread, (load - capacity) / spread);
        // Softened, and growing with the shortfall, so that there is a slope to follow from either side.
        let overload = (1.0 + (-5.0 * short).exp()).recip() + 0.1 * short.clamp(0.0, 5.0);
        let price = (OVERLOAD_PRICE * (view.trend.usual() / spread).powf(0.7)).clamp(25.0, 200.0);
        0.1 * (4.0 - spare.clamp(-10.0, 20.0) - price * overload)
    }

    /// Knows how the walk and the calls stray: 1.5 standard deviations at the best utilisation, and never under 5.5.
    fn provide_for_noise(&self) -> Vec<u32> {
        let services = &self.graph.services;
        // What one unit from each independent source of noise brings to each service.
        let (mut expected, mut reach) = (Vec::<f32>::new(), Vec::<Vec<f32>>::new());
        for (index, service) in services.iter().enumerate() {
            expected.push(service.upstream(|caller| expected[caller]).unwrap_or(self.rows[self.at][index]));
            let from = |source: usize| service.callers.iter().map(|call| call.ratio * reach[call.caller][source]).sum();
            let mut own: Vec<f32> = (0..services.len()).map(from).collect();
            own[index] = match service.callers.len() {
                0 => service.profile.noise,
                calls => service.call_noise * (calls as f32).sqrt(),
            };
            reach.push(own);
        }
        let provide = |((service, expected), reach): ((&Service, f32), Vec<f32>)| {
            let deviation = reach.iter().map(|part| part * part).sum::<f32>().sqrt();
            let capacity = ((expected + 1.5 * deviation) / BEST).max(expected + 5.5 * deviation);
            let (profile, enough) = (service.profile, service.profile.replicas_for(capacity));
            profile.replicas_for(capacity - 0.5 * (profile.capacity(enough + 1) - profile.capacity(enough)))
        };
        services.iter().zip(expected).zip(reach).map(provide).collect()
    }
}

impl Episode for Flow {
    fn statuses(&self) -> Vec<ReplicaStatus> {
        let status = |(service, replicas): (usize, &Booting)| {
            let (load, capacity) = self.load_and_capacity(service);
            ReplicaStatus { running: replicas.running(), ordered: replicas.ordered(), utilisation: load / capacity }
        };
        self.replicas.iter().enumerate().map(status).collect()
    }

    fn views(&self) -> &[View] {
        &self.views
    }

    fn observe(&self, visibility: Visibility) -> Vec<f32> {
        features(&self.views, visibility)
    }

    fn replicas(&self, actions: &[f32]) -> Vec<u32> {
        self.views.iter().zip(actions).map(|(view, action)| view.replicas(*action)).collect()
    }

    /// Any load but the walk has no law to know, so there it reads the future.
    fn oracle(&self) -> Vec<u32> {
        if self.overload_is_fatal {
            return self.provide_for_noise();
        }
        let coming = &self.rows[self.at + 1..self.rows.len().min(self.at + self.graph.boot + 2)];
        let provide =
            |(index, view): (usize, &View)| view.profile.replicas_for(crate::load::peak(coming, index) / BEST);
        self.views.iter().enumerate().map(provide).collect()
    }

    fn step(&mut self, replicas: &[u32]) -> Option<Step> {
        self.rows.get(self.at + 1)?;
        self.at += 1;
        self.before.copy_from_slice(&self.views);
        for ((booting, view), order) in self.replicas.iter_mut().zip(&self.views).zip(replicas) {
            booting.order(view.profile.bound(*order));
        }
        self.look();
        let mut step = Step::default();
        for status in self.statuses() {
            step.score += f64::from(earned(status.utilisation)) / self.views.len() as f64;
            step.billed += status.ordered;
            step.violated |= status.utilisation > 1.0;
        }
        Some(Step { fatal: step.violated && self.overload_is_fatal, ..step })
    }

    fn rewards(&self, reward: Reward) -> Vec<f32> {
        match reward {
            Reward::Plain => self.statuses().iter().map(|status| earned(status.utilisation)).collect(),
            Reward::Shaped => (0..self.views.len()).map(|service| self.shaped(service)).collect(),
        }
    }
}
