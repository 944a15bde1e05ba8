//! An episode on chains of services that pass single jobs along, each with a deadline.

use crate::episode::{Episode, ReplicaStatus, Reward, Step, Visibility};
use rand::{RngExt, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use std::collections::VecDeque;
use trimtab_common::scaling::View;

const STEPS: usize = 10_000;
const MOST_REPLICAS: u32 = 10;
/// The jobs that a service holds beyond one per replica.
const QUEUE: usize = 5;
const VALUE: f32 = 16.0;
const CHANGE_CHANCE: f64 = 0.1;
/// An action of 1 asks for so many more replicas than the service has jobs.
pub(crate) const REACH: f32 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Path {
    services: [usize; 3],
    most_arrivals: u32,
}

pub const CHAIN: &[Path] = &[Path { services: [0, 1, 2], most_arrivals: 3 }];
pub const TWO_CHAINS: &[Path] =
    &[Path { services: [0, 1, 3], most_arrivals: 4 }, Path { services: [0, 2, 3], most_arrivals: 2 }];

#[derive(Clone, Copy)]
struct Job {
    path: usize,
    stage: usize,
    /// The deadline leaves no room for one step of waiting.
    late: bool,
}

#[derive(Clone, Default)]
struct Station {
    replicas: u32,
    jobs: VecDeque<Job>,
    /// Its replicas and jobs a step earlier.
    before: (u32, usize),
}

pub struct Chains {
    paths: &'static [Path],
    /// Shares of each path's most arrivals, in place of the random levels.
    trace: Option<Vec<f32>>,
    random: ChaCha8Rng,
    levels: Vec<u32>,
    stations: Vec<Station>,
    at: usize,
    /// In the last step: the jobs that left in time, and those that lost their chance to.
    on_time: u32,
    doomed: u32,
}

impl Chains {
    pub(crate) fn new(paths: &'static [Path], trace: Option<Vec<f32>>, mut random: ChaCha8Rng) -> Self {
        let services = paths.iter().flat_map(|path| path.services).max().map_or(0, |last| last + 1);
        let levels = paths.iter().map(|path| random.random_range(0..=path.most_arrivals)).collect();
        let stations = vec![Station { replicas: 1, before: (1, 0), ..Station::default() }; services];
        Self { paths, trace, random, levels, stations, at: 0, on_time: 0, doomed: 0 }
    }

    fn pass(&mut self, job: Job) {
        let Some(&next) = self.paths[job.path].services.get(job.stage) else {
            return self.on_time += u32::from(!job.late);
        };
        let station = &mut self.stations[next];
        if station.jobs.len() < station.replicas as usize + QUEUE {
            station.jobs.push_back(job);
        } else {
            self.doomed += u32::from(!job.late);
        }
    }

    fn arrivals(&mut self) -> Vec<Job> {
        let mut jobs = Vec::new();
        for (path, (level, Path { most_arrivals, .. })) in self.levels.iter_mut().zip(self.paths).enumerate() {
            if let Some(trace) = &self.trace {
                *level = (trace[self.at] * *most_arrivals as f32).round() as u32;
            } else if self.random.random_bool(CHANGE_CHANCE) {
                *level = self.random.random_range(level.saturating_sub(1)..=(*level + 1).min(*most_arrivals));
            }
            jobs.extend(std::iter::repeat_n(Job { path, stage: 0, late: false }, *level as usize));
        }
        jobs.shuffle(&mut self.random);
        jobs
    }

    fn billed(&self) -> u32 {
        self.stations.iter().map(|station| station.replicas).sum()
    }

    fn callers_jobs(&self, service: usize) -> usize {
        let calls =
            |caller: usize| self.paths.iter().any(|it| it.services.windows(2).any(|call| call == [caller, service]));
        self.stations.iter().enumerate().filter(|(caller, _)| calls(*caller)).map(|(_, it)| it.jobs.len()).sum()
    }
}

impl Episode for Chains {
    /// A replica cannot be more than busy.
    fn statuses(&self) -> Vec<ReplicaStatus> {
        let status = |&Station { replicas, ref jobs, .. }| ReplicaStatus {
            running: replicas,
            ordered: replicas,
            utilisation: (jobs.len() as f32 / replicas as f32).min(1.0),
        };
        self.stations.iter().map(status).collect()
    }

    fn views(&self) -> &[View] {
        &[]
    }

    fn observe(&self, visibility: Visibility) -> Vec<f32> {
        let mut features = Vec::new();
        for (service, station) in self.stations.iter().enumerate() {
            let (replicas, jobs) = (station.replicas as f32, station.jobs.len() as f32);
            let (replicas_before, jobs_before) = (station.before.0 as f32, station.before.1 as f32);
            features.extend([
                jobs / 2.0 - 1.0,
                (jobs - replicas) / 2.0,
                jobs - jobs_before,
                (replicas - replicas_before) / 2.0,
            ]);
            if visibility == Visibility::WithCallers {
                features.extend([(self.callers_jobs(service) as f32 - jobs) / 2.0, service as f32 - 1.0]);
            }
        }
        features
    }

    fn replicas(&self, actions: &[f32]) -> Vec<u32> {
        let replicas =
            |(station, action): (&Station, &f32)| (station.jobs.len() as f32 + REACH * action).round() as u32;
        self.stations.iter().zip(actions).map(replicas).collect()
    }

    fn oracle(&self) -> Vec<u32> {
        let mut replicas = vec![0; self.stations.len()];
        for (path, Path { services, .. }) in self.paths.iter().enumerate() {
            let jobs = services.map(|it| self.stations[it].jobs.iter().filter(|job| job.path == path).count() as u32);
            replicas[services[0]] += jobs[0] + 1;
            (1..services.len()).for_each(|stage| replicas[services[stage]] += jobs[stage].max(jobs[stage - 1]));
        }
        replicas
    }

    fn step(&mut self, replicas: &[u32]) -> Option<Step> {
        let steps = self.trace.as_ref().map_or(STEPS, Vec::len);
        if self.at == steps {
            return None;
        }
        (self.on_time, self.doomed) = (0, 0);
        let mut finished = Vec::new();
        for (station, order) in self.stations.iter_mut().zip(replicas) {
            station.before = (station.replicas, station.jobs.len());
            let order = (*order).clamp(1, MOST_REPLICAS);
            let served = station.jobs.len().min(order.min(station.replicas) as usize);
            finished.extend(station.jobs.drain(..served).map(|job| Job { stage: job.stage + 1, ..job }));
            station.jobs.iter_mut().for_each(|job| self.doomed += u32::from(!std::mem::replace(&mut job.late, true)));
            station.replicas = order;
        }
        finished.into_iter().chain(self.arrivals()).for_each(|job| self.pass(job));
        self.at += 1;
        let score = f64::from(VALUE * self.on_time as f32 - self.billed() as f32) / steps as f64;
        Some(Step { score, billed: self.billed(), violated: self.doomed > 0, fatal: false })
    }

    /// Shaped, a job costs its value the moment that it is doomed, and the part that arrivals alone decide is left out.
    fn rewards(&self, reward: Reward) -> Vec<f32> {
        let of_all = match reward {
            Reward::Plain => VALUE * self.on_time as f32 - self.billed() as f32,
            Reward::Shaped => {
                let needed = 3 * self.levels.iter().sum::<u32>();
                0.25 * (needed as f32 + 2.0 - self.billed() as f32 - VALUE * self.doomed as f32)
            }
        };
        vec![of_all / self.stations.len() as f32; self.stations.len()]
    }
}
