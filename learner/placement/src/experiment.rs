//! Pods arrive in a simulated world, and a strategy places them.

mod contest;
mod figures;

pub use figures::{Estimate, Figures, Moment};

use crate::{
    catalogue::Catalogue,
    fleet::{Choice, Pod},
    options::Strategy,
    world::{Purpose, User, World},
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::Exp1;
use std::time::Duration;

const ARRIVALS_PER_SECOND: f64 = 2.0;
pub const MEASURED_EVERY: Duration = Duration::from_secs(5);
/// A user's move begins at this time, and again after each period. It lasts for so long, and adds so much latency.
const MOVE_BEGINS: u64 = 10;
const MOVE_PERIOD: u64 = 60;
const MOVE_LASTS: u64 = 30;
const MOVE_ADDS: Duration = Duration::from_millis(45);

#[derive(Clone, Debug)]
pub struct Experiment {
    pub catalogue: Catalogue,
    pub sites: usize,
    pub nodes: usize,
    pub pods: usize,
    /// So many of the sites hide their nodes.
    pub hidden: usize,
    /// The mean. With none, no pod leaves.
    pub lifetime: Option<Duration>,
    /// So many users share the pods, and one after another moves away from its nearest site. With none, each pod has its own.
    pub moving_users: Option<usize>,
    /// So often a site leaves, and the one that left before joins again.
    pub churn: Option<Duration>,
}

struct Running {
    pod: Pod,
    user: usize,
    at: Choice,
    ends: f64,
}

struct Run<'a> {
    experiment: &'a Experiment,
    strategy: &'a dyn Strategy,
    world: World,
    users: Vec<User>,
    running: Vec<Running>,
    /// The user who is moving, and the site that is left behind.
    moving: (usize, usize),
    figures: Figures,
}

impl Experiment {
    /// Five sites with no departures.
    pub fn paper(nodes: usize, pods: usize) -> Self {
        let catalogue = Catalogue::paper();
        Self { catalogue, sites: 5, nodes, pods, hidden: 0, lifetime: None, moving_users: None, churn: None }
    }

    /// What arrives does not depend on the strategy. Returns the figures, and each measurement.
    pub fn run(&self, strategy: &dyn Strategy, purpose: Purpose, seed: u64) -> (Figures, Vec<Moment>) {
        let random = &mut purpose.random(seed);
        let mut world = World::new(self.catalogue.clone(), self.sites, self.nodes, random);
        world.places.iter_mut().take(self.hidden).for_each(|place| place.hidden = true);
        let users = (0..self.moving_users.unwrap_or(self.pods)).map(|_| world.user(random)).collect();
        let (running, moving, figures) = Default::default();
        let mut run = Run { experiment: self, strategy, world, users, running, moving, figures };
        let (mut now, mut moments) = (0.0, Vec::new());
        let is_dynamic = self.lifetime.or(self.churn).is_some() || self.moving_users.is_some();
        let due = |moments: &Vec<Moment>| MEASURED_EVERY.as_secs() * (moments.len() as u64 + 1);
        for number in 0..self.pods {
            now += random.sample::<f64, _>(Exp1) / ARRIVALS_PER_SECOND;
            while is_dynamic && due(&moments) as f64 <= now {
                moments.push(run.measure(due(&moments), random));
            }
            run.arrive(number, now, random);
        }
        let last = run.moment(now as u64);
        (run.figures.over(self.pods, if moments.is_empty() { std::slice::from_ref(&last) } else { &moments }), moments)
    }
}

impl Run<'_> {
    fn arrive(&mut self, number: usize, now: f64, random: &mut ChaCha8Rng) {
        self.depart(now);
        let (pod, user) = (self.world.pod(random), number % self.users.len());
        let lasts = self.experiment.lifetime.map(|mean| mean.as_secs_f64() * random.sample::<f64, _>(Exp1));
        match self.start(&pod, user) {
            Some(at) => self.running.push(Running { pod, user, at, ends: now + lasts.unwrap_or(f64::INFINITY) }),
            None => self.figures.rejected += 1.0,
        }
    }

    fn start(&mut self, pod: &Pod, user: usize) -> Option<Choice> {
        let user = &self.users[user];
        let (at, _) = self.strategy.place(pod, &self.world.sites(user)).ok()?;
        self.figures.hard_limits_broken +=
            f64::from(pod.intent.hard.is_some_and(|hard| user.latencies[at.site] > hard));
        self.world.node(at).add(pod.demand);
        Some(at)
    }

    fn depart(&mut self, now: f64) {
        if self.experiment.lifetime.is_some() {
            for gone in self.running.extract_if(.., |running| running.ends <= now) {
                self.world.node(gone.at).remove(gone.pod.demand);
            }
        }
    }

    fn measure(&mut self, second: u64, random: &mut ChaCha8Rng) -> Moment {
        self.depart(second as f64);
        let step = MEASURED_EVERY.as_secs();
        if self.experiment.moving_users.is_some() && second >= MOVE_BEGINS {
            self.move_user(second - MOVE_BEGINS, step);
        }
        if self.experiment.churn.is_some_and(|churn| second % churn.as_secs().max(step) < step) {
            let leaves = random.random_range(0..self.world.places.len());
            self.world.places.iter_mut().enumerate().for_each(|(index, place)| place.present = index != leaves);
        }
        let moment = self.moment(second);
        self.reschedule();
        moment
    }

    fn move_user(&mut self, elapsed: u64, step: u64) {
        let into = elapsed % MOVE_PERIOD;
        if into == 0 {
            let user = (elapsed / MOVE_PERIOD) as usize % self.users.len();
            let latencies = &self.users[user].latencies;
            self.moving = (user, (0..latencies.len()).min_by_key(|site| latencies[*site]).unwrap_or(0));
        } else if into <= MOVE_LASTS {
            self.users[self.moving.0].latencies[self.moving.1] += MOVE_ADDS * step as u32 / MOVE_LASTS as u32;
        }
    }

    /// A pod past its hard limit stays if there is no better place. One whose site has left is lost then.
    fn reschedule(&mut self) {
        for mut running in std::mem::take(&mut self.running) {
            let is_there = self.world.places[running.at.site].present;
            let is_valid = running.pod.intent.allows(Some(self.users[running.user].latencies[running.at.site]));
            let next = if is_there && is_valid { None } else { self.start(&running.pod, running.user) };
            if next.is_some() || !is_there {
                self.world.node(running.at).remove(running.pod.demand);
            }
            match next {
                Some(next) => (running.at, self.figures.moves) = (next, self.figures.moves + 1.0),
                None if is_there => {}
                None => {
                    self.figures.rejected += 1.0;
                    continue;
                }
            }
            self.running.push(running);
        }
    }

    fn moment(&self, second: u64) -> Moment {
        let mut moment = Moment { second, pods: self.running.len(), ..Moment::default() };
        for Running { pod, user, at, .. } in &self.running {
            let (latency, tenant) = (self.users[*user].latencies[at.site], self.users[*user].tenant);
            moment.latency += latency;
            moment.foreign += usize::from(at.site != tenant);
            moment.within_soft += usize::from(pod.intent.is_met(Some(latency)));
            moment.past_hard += usize::from(!pod.intent.allows(Some(latency)));
        }
        for node in self.world.nodes_on() {
            (moment.nodes, moment.price) = (moment.nodes + 1, moment.price + f64::from(node.price));
        }
        moment
    }
}
