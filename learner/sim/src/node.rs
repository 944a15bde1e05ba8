//! One node: its pods, and the agent that looks after them.

use crate::{Pod, Power, Tally, kernel};
use std::{collections::BTreeMap, time::Duration};
use trimtab_agent_core::{Agent, Effect, Models, NodeReading, Reading, Stored, Write};
use trimtab_common::{
    topic::Channel,
    units::{Bytes, Millicores, Resource, Size, Time},
    wire::{Distance, Message, NoOffload, Sensors, Zram},
};
use trimtab_engine::{cluster, resources::RESOURCES};

/// How often the agent is woken within one step, each time doubling a limit at most.
const WAKES: usize = 4;
/// What all pages compress to.
const COMPRESSION: f64 = 0.25;

pub struct Node {
    pub object: cluster::Node,
    pub pods: Vec<Pod>,
    /// What k3s and the kernel take. As under k3s, the scheduler is not told, and no pod is evicted to keep it free.
    pub system: Size,
    /// The agent's disk.
    pub stored: Stored,
    /// Cores used in the last step.
    pub cpu_usage: f64,
    pub board: Board,
    /// How many cgroup writes the agent has made.
    pub writes: u64,
    /// To the users that it can reach, by address.
    pub distances: BTreeMap<String, Duration>,
    pub power: Power,
    /// Once off, it does not start again.
    pub is_broken: bool,
    /// Its host does not watch for the agent's request.
    pub ignores_shutdown: bool,
    /// It has swap on zram. Its kernel never tells which memory is idle.
    pub has_zram: bool,
    pub has_clock_alarm: bool,
    /// The time until that rings.
    pub(crate) alarm: Option<Duration>,
    pub(crate) report_every: Duration,
    models: Models,
    agent: Option<Agent>,
    uptime: Duration,
    pub(crate) outbox: Vec<Message>,
}

/// Its power follows its load at once, and its temperature within a minute or two.
#[derive(Clone, Copy, Debug, Default)]
pub struct Board {
    pub watts: f64,
    /// Over the room's temperature.
    warmth: f64,
}

impl Board {
    /// A Pi draws 3 W idle and 7 W at full load.
    fn run(&mut self, cores: f64, busy: f64, span: Duration) {
        self.watts = 0.75 * cores + busy;
        self.warmth += (32.0 * self.watts / cores - self.warmth) * (1.0 - (-span.as_secs_f64() / 45.0).exp());
    }

    pub fn celsius(&self) -> f64 {
        25.0 + self.warmth
    }
}

type Handler = fn(&mut Agent, Duration, &NodeReading, &[Reading]) -> Vec<Effect>;

impl Node {
    pub fn new(object: cluster::Node) -> Self {
        Self {
            object: cluster::Node { ready: true, ..object },
            power: Power::On,
            is_broken: false,
            ignores_shutdown: false,
            has_zram: false,
            has_clock_alarm: false,
            alarm: None,
            report_every: Duration::ZERO,
            pods: Vec::new(),
            system: Size::default(),
            stored: Stored::default(),
            cpu_usage: 0.0,
            distances: BTreeMap::new(),
            board: Board::default(),
            writes: 0,
            models: Models::default(),
            agent: None,
            uptime: Duration::ZERO,
            outbox: Vec::new(),
        }
    }

    /// Starts an agent from what is on disk. One that was running is gone as if it had crashed.
    pub fn start_agent(&mut self, report_every: Duration) {
        self.report_every = report_every;
        self.agent = Some(Agent::new(self.stored.clone(), self.models.clone(), report_every));
    }

    pub fn stop_agent(&mut self) {
        self.ask(Agent::handle_stop);
        self.agent = None;
        self.outbox.push(Message::Offline);
    }

    /// `None` if the pod does not fit.
    pub fn left_after(&self, pod: &cluster::Pod, resource: Resource) -> Option<u64> {
        let pods = self.pods.iter().map(|pod| &pod.object).chain([pod]);
        let taken = pods.map(|pod| pod.reserves(resource, |container| container.spec.request(resource)));
        self.object.allocatable.get(resource).checked_sub(taken.sum())
    }

    pub(crate) fn has_room(&self, pod: &cluster::Pod) -> bool {
        RESOURCES.iter().all(|it| self.left_after(pod, *it).is_some())
    }

    pub fn release(&mut self) {
        self.ask(Agent::handle_release);
    }

    pub fn deliver(&mut self, channel: Channel, payload: &[u8]) {
        let effect = self.agent.as_mut().and_then(|agent| agent.handle_message(channel, payload).ok()?);
        effect.into_iter().for_each(|effect| self.carry_out(effect));
    }

    pub(crate) fn step(&mut self, now: Time, span: Duration, tally: &mut Tally) {
        self.boot(now, span);
        if self.power != Power::On {
            (self.cpu_usage, self.board) = Default::default();
            if self.power != Power::Off {
                self.board.run(self.object.capacity.cpu.cores(), 1.0, span);
            }
            return;
        }
        self.uptime += span;
        self.land_resizes(now);
        let wants: Vec<_> = self.pods.iter_mut().map(|pod| pod.want(now)).collect();
        let shares = kernel::shares(&self.pods, &wants, (self.object.capacity.cpu - self.system.cpu).cores());
        self.cpu_usage = self.pods.iter_mut().zip(shares).map(|(pod, share)| pod.run(share, span, tally)).sum();
        self.board.run(self.object.capacity.cpu.cores(), self.cpu_usage + self.system.cpu.cores(), span);
        for wake in 0..=WAKES {
            let waited = if wake == WAKES { span } else { Duration::ZERO };
            if self.pods.iter_mut().map(|pod| u32::from(pod.grow(now, waited, tally))).sum::<u32>() == 0 {
                break;
            }
            self.ask(Agent::handle_wake);
        }
        while let Some(victim) = kernel::victim(&self.pods, self.memory_for_pods()) {
            self.pods.remove(victim);
            tally.node_oom_kills += 1;
        }
        if let Some(agent) = &mut self.agent {
            for pod in self.pods.iter().filter(|pod| pod.object.ready) {
                let probed = agent.probes().iter().any(|probe| probe.pod_uid == pod.object.uid);
                pod.latency.filter(|_| probed).into_iter().for_each(|took| agent.handle_probe(&pod.object.uid, took));
            }
        }
        self.ask(Agent::handle_tick);
    }

    fn land_resizes(&mut self, now: Time) {
        if !self.pods.iter().any(|pod| pod.resize_at.is_some()) {
            return;
        }
        let fits = RESOURCES.into_iter().all(|resource| {
            let reserved = self.pods.iter().map(|pod| pod.object.reserves(resource, |c| c.spec.request(resource)));
            reserved.sum::<u64>() <= self.object.allocatable.get(resource)
        });
        for pod in self.pods.iter_mut().filter(|pod| pod.resize_at.is_some_and(|at| at <= now)) {
            let grows =
                |c: &cluster::Container| RESOURCES.iter().any(|r| c.spec.request(*r) > c.in_force().request(*r));
            pod.object.resize_pending = !fits && pod.object.containers.iter().any(grows);
            if !pod.object.resize_pending {
                pod.land_resize();
            }
        }
    }

    fn zram(&self) -> Zram {
        let stored: Bytes = self.pods.iter().map(Pod::out).sum();
        let used = stored.times(COMPRESSION);
        Zram { size: self.object.capacity.memory, stored, compressed: used, used }
    }

    /// The most that they can hold, with what is in zram now.
    fn memory_for_pods(&self) -> Bytes {
        let zram = self.zram();
        self.object.capacity.memory - self.system.memory + (zram.stored - zram.used)
    }

    fn ask(&mut self, handler: Handler) {
        let (zram, memory_for_pods) = (self.zram(), self.memory_for_pods());
        let Some(agent) = &mut self.agent else { return };
        let node = NodeReading {
            cores: Some(self.object.capacity.cpu.cores().ceil() as u32),
            cpu_usage: Some(Millicores::from_cores(self.cpu_usage) + self.system.cpu),
            memory_total: self.object.capacity.memory,
            services: None,
            zram: Some(if self.has_zram { Ok(zram) } else { Err(NoOffload::NoZram) }),
            measures_idle: false,
            has_clock_alarm: self.has_clock_alarm,
            memory_available: memory_for_pods - self.pods.iter().map(Pod::held).sum(),
            lacks: Vec::new(),
            may_brake: true,
            disk_refuses: false,
            cannot_renew: false,
            sensors: Sensors {
                celsius: Some(self.board.celsius() as f32),
                watts: Some(self.board.watts as f32),
                ..Sensors::default()
            },
        };
        let readings: Vec<_> = self.pods.iter().flat_map(Pod::readings).collect();
        handler(agent, self.uptime, &node, &readings).into_iter().for_each(|effect| self.carry_out(effect));
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Persist(stored) => self.stored = stored,
            Effect::PersistModels(message) => _ = self.models.take(&message),
            Effect::Write(id, write) => self.write(&id, write),
            Effect::Publish(message) => self.outbox.push(message),
            // A simulated node sends plain reports.
            Effect::ResendNames => {}
            // It loses no pages to neighbours, and its kernel ends a pod without a stall.
            Effect::Floors(_) | Effect::Watch(_) => {}
            Effect::ShutDown(_) if self.ignores_shutdown => self.outbox.push(Message::CannotShutDown),
            Effect::ShutDown(alarm) => {
                self.shut_down();
                self.alarm = alarm;
            }
            Effect::Survey(addresses) => {
                let micros = |address: &String| self.distances.get(address).map(|time| time.as_micros() as u32);
                let distances = addresses.into_iter().map(|address| Distance { micros: micros(&address), address });
                self.outbox.push(Message::Distances(distances.collect()));
            }
        }
    }

    fn write(&mut self, id: &str, write: Write) {
        self.writes += 1;
        self.pods.iter_mut().for_each(|pod| pod.write(id, write));
    }
}
