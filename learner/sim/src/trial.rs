//! Tries each way to meet a quota on a made-up workload, and measures the harm. The meta model learns from this.
//!
//! Clients think, ask and wait. Replicas serve them in the kernel's 100 ms periods, up to their CPU quota.

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Binomial, Distribution};
use trimtab_common::remedy::{Action, Harms, Squeeze, WORST};

const PERIOD: f64 = 0.1;
const PERIODS: u32 = 300;
/// The harm of losing all throughput, beside that of latency.
const THROUGHPUT_WEIGHT: f64 = 0.5;
/// The harm of the change itself, in the order of [`Action::ALL`]: cold caches and broken connections.
/// That of a migration grows with the replicas that move.
const UPSET: [f64; 4] = [0.0, 0.25, 0.06, 0.05];

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub squeeze: Squeeze,
    pub harms: Harms,
}

/// What the model never sees.
#[derive(Clone, Copy)]
struct Workload {
    /// Seconds of a core of speed 1 for each request, and seconds of waiting for others.
    work: f64,
    waiting: f64,
    think: f64,
    threads: f64,
    /// Each replica is its own client, as a batch worker is.
    own_client: bool,
    /// MiB that each replica holds, that all hold together for the load, and of cache in each.
    base: f64,
    for_load: f64,
    cache: f64,
    /// How much more work a request is with no cache.
    miss: f64,
}

/// Where and how a workload runs.
#[derive(Clone, Copy)]
struct Setup {
    replicas: u32,
    clients: f64,
    speed: f64,
    /// For each replica, in cores and MiB.
    cpu: f64,
    memory: f64,
}

#[derive(Clone, Copy)]
struct Service {
    latency: f64,
    throughput: f64,
    cores: f64,
}

/// Every order of magnitude between the two is as likely.
fn scale(random: &mut impl Rng, least: f64, most: f64) -> f64 {
    least * (most / least).powf(random.random())
}

impl Workload {
    fn draw(random: &mut impl Rng, replicas: u32) -> Self {
        let (own_client, work, base) =
            (random.random_bool(0.45), scale(random, 0.002, 0.2), scale(random, 15.0, 1500.0));
        let mut share = |chance, most| if random.random_bool(chance) { most * random.random::<f64>() } else { 0.0 };
        let (for_load, cache) = (base * f64::from(replicas) * share(0.5, 1.0), base * share(0.7, 1.2));
        let (waiting, miss) = (work * share(0.6, 6.0), share(0.7, 1.0));
        Self {
            work: if own_client { 300.0 * work } else { work },
            waiting: if own_client { 0.0 } else { waiting },
            think: scale(random, 0.05, 2.0),
            threads: if own_client { scale(random, 0.2, 4.0) } else { f64::from(random.random_range(1..=4u8)) },
            own_client,
            base,
            for_load,
            cache,
            miss,
        }
    }

    fn held(&self, replicas: u32) -> f64 {
        self.base + self.for_load / f64::from(replicas)
    }

    /// `None` if it runs out of memory. Runs with one seed meet the same luck.
    fn serve(&self, setup: Setup, seed: u64) -> Option<Service> {
        let room = setup.memory - self.held(setup.replicas);
        let missed = if self.cache > 0.0 { (1.0 - room / self.cache).max(0.0) } else { 0.0 };
        let work = self.work * (1.0 + self.miss * missed) / setup.speed;
        let (replicas, cores) = (f64::from(setup.replicas), setup.cpu.min(self.threads));
        if room < 0.0 {
            return None;
        } else if self.own_client {
            return Some(Service {
                latency: work / cores,
                throughput: replicas * cores / work,
                cores: replicas * cores,
            });
        }

        let (mut random, clients) = (ChaCha8Rng::seed_from_u64(seed), setup.clients / replicas);
        let (mut queue, mut queued, mut served) = (0.0f64, 0.0, 1e-9);
        for _ in 0..PERIODS {
            // In quarters, so that a share of a client counts.
            let thinking =
                Binomial::new((4.0 * (clients - queue)).max(0.0) as u64, 0.25 * (PERIOD / self.think).min(1.0));
            queue += thinking.map_or(0.0, |thinking| thinking.sample(&mut random) as f64);
            let done = queue.min(cores * PERIOD / work);
            (queue, served) = (queue - done, served + done);
            queued += queue;
        }
        let throughput = replicas * served / (f64::from(PERIODS) * PERIOD);
        // Little's law gives the wait behind the quota.
        Some(Service { latency: self.waiting + work + queued * PERIOD / served, throughput, cores: throughput * work })
    }
}

fn harm(before: Service, after: Option<Service>, upset: f64) -> f32 {
    after.map_or(WORST, |after| {
        let lost = (1.0 - after.throughput / before.throughput).max(-1.0);
        let harm = (after.latency / before.latency).ln() + THROUGHPUT_WEIGHT * lost + upset;
        (harm as f32).clamp(-1.0, WORST)
    })
}

/// The shares of CPU and memory use that a quota leaves.
fn quota(random: &mut impl Rng) -> [f64; 2] {
    let increase = random.random_bool(0.2);
    let which = random.random_range(0..3);
    let mut share = |set: bool| match (set, increase) {
        (false, _) => 1.0,
        (true, true) => scale(random, 1.03, 3.0),
        (true, false) => 0.99 - 0.85 * random.random::<f64>().powi(2),
    };
    [share(which != 0), share(which != 1)]
}

pub fn trials(count: usize, seed: u64) -> Vec<Trial> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    std::iter::repeat_with(|| trial(&mut random)).flatten().take(count).collect()
}

fn trial(random: &mut ChaCha8Rng) -> Option<Trial> {
    let replicas = if random.random_bool(0.4) { 1 } else { scale(random, 2.0, 12.0) as u32 };
    let (workload, seed, count) = (Workload::draw(random, replicas), random.random(), f64::from(replicas));
    // From a Pi 3 to a Jetson Orin.
    let [speed, other_speed] = [(); 2].map(|()| scale(random, 0.6, 1.6));
    // The node that takes it has tenants of its own, which share its caches and its cooling.
    let other_speed = other_speed / scale(random, 1.0, 1.45);
    let busy = scale(random, 0.05, 1.0) * workload.threads;
    let clients = count * (busy * (workload.think * speed / workload.work + 1.0)).max(1.0);
    let free = Setup { replicas, clients, speed, cpu: f64::INFINITY, memory: f64::INFINITY };
    let before = workload.serve(free, seed)?;

    // Since then a neighbour may have moved in, or more clients have come.
    let now = match random.random_range(0..10) {
        0 | 1 => Setup { speed: speed / scale(random, 1.1, 3.0), ..free },
        2 => Setup { clients: clients * scale(random, 1.1, 2.5), ..free },
        _ => free,
    };
    let ([cpu, memory], used) = (quota(random), count * (workload.held(replicas) + workload.cache));
    let latency = [before.latency, workload.serve(now, seed)?.latency];
    let squeeze = Squeeze {
        replicas,
        cpu: [before.cores, before.cores * cpu],
        memory: [used, used * memory],
        latency: if random.random_bool(0.7) { latency } else { [0.0; 2] },
        held: random.random_bool(0.6).then_some(count * workload.held(replicas) / used),
    };
    let harms = Action::ALL.map(|action| {
        let Some(replicas) = squeeze.replicas_after(action) else { return WORST };
        let each =
            |[before, after]: [f64; 2]| if before == after { f64::INFINITY } else { after / f64::from(replicas) };
        let setup = match action {
            Action::Migrate => Setup { speed: other_speed, ..now },
            _ => Setup { replicas, cpu: each(squeeze.cpu), memory: each(squeeze.memory), ..now },
        };
        let moved = if action == Action::Migrate { count.sqrt() } else { 1.0 };
        harm(before, workload.serve(setup, seed), UPSET[action as usize] * moved)
    });
    Some(Trial { squeeze, harms: Harms(harms) })
}
