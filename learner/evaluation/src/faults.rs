//! The learner and the agents under seeded faults, with the safety rules checked at every step.
//!
//! After the faults, every policy is deleted. Everything must then be undone.

mod checker;
mod cluster;
mod injector;

use crate::builders::{self, START};
use checker::Checker;
use injector::{Fault, Injector, LONGEST_DELAY};
use std::{collections::VecDeque, fmt, time::Duration};
use trimtab_common::{
    model::Network,
    scaling::STEP,
    topic::Channel,
    units::{MINUTE, Time},
};
use trimtab_engine::{
    effect::{Effect, Failure, Operation, Record},
    event::{Event, Object},
    policy::{Pause, Reference, Revert},
    view::Entry,
};
use trimtab_sim::{Power, Simulation, Tally, from_node};

const STEPS_WITH_FAULTS: usize = 200;
/// Recovery ends as soon as all is undone. This is long enough for every wait after a failure.
const MOST_RECOVERY_STEPS: usize = 1500;

#[derive(Debug)]
pub struct Violation {
    pub seed: u64,
    pub after: Duration,
    pub rule: String,
    pub journal: Vec<Entry>,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {0}, after {1:?}: {2}. `bench/faults {0} 1` replays it", self.seed, self.after, self.rule)
    }
}

/// With what is on its way there.
enum Destination {
    /// With when its agent sent it.
    Learner(Event, Time),
    Agent(String, Channel, Vec<u8>),
    /// With the number of the learner that sent it. No later one gets the answer.
    Cluster(Operation, u32),
}

struct Run {
    sim: Simulation,
    actor: Network,
    injector: Injector,
    checker: Checker,
    /// Each with when it arrives.
    in_flight: Vec<(Time, Destination)>,
    /// A watch may lag, but keeps its order.
    watched: Vec<Event>,
    restarts: u32,
    is_disk_full: bool,
    /// What a full disk has refused, and the learner still has in memory. `None` while writes succeed.
    unstored: Option<Vec<Record>>,
}

/// Returns what happened to the pods, so that a caller can tell that there was something to check.
pub fn run(seed: u64) -> Result<Tally, Violation> {
    let mut injector = Injector::new(seed);
    let (sim, consent, actor) = cluster::draw(&mut injector).map_err(|error| Violation {
        seed,
        after: Duration::ZERO,
        rule: error.to_string(),
        journal: Vec::new(),
    })?;
    let checker = Checker::new(consent, &sim.world);
    let (in_flight, watched, restarts, is_disk_full, unstored) = Default::default();
    let mut run = Run { sim, actor, injector, checker, in_flight, watched, restarts, is_disk_full, unstored };

    match run.endure().and_then(|()| run.recover()) {
        Ok(()) => Ok(run.sim.world.tally),
        Err(rule) => Err(Violation { seed, after: run.sim.world.now.since(START), rule, journal: run.sim.entries() }),
    }
}

impl Run {
    fn endure(&mut self) -> Result<(), String> {
        // So that the checker sees all that the learner is told.
        let listed = self.restart_learner();
        self.settle(listed)?;

        for _ in 0..STEPS_WITH_FAULTS {
            self.disturb_nodes()?;
            self.disturb_workloads();
            self.disturb_learner()?;
            self.step()?;
        }
        Ok(())
    }

    /// A disk that is full stays so, since undoing must not wait for it.
    fn recover(&mut self) -> Result<(), String> {
        self.injector.clear();
        self.disturb_workloads();
        self.set_broker(true)?;
        for name in self.sim.world.nodes.keys().cloned().collect::<Vec<_>>() {
            self.sim.set_link(&name, true);
            self.restart_agent(&name);
        }
        // A learner that has never seen the power plan cannot know the nodes' switches.
        self.step()?;

        self.watched.extend(std::mem::take(&mut self.sim.objects).into_iter().map(Event::Removed));
        for step in 0..MOST_RECOVERY_STEPS {
            self.step()?;
            if step >= 12 && self.in_flight.is_empty() && checker::undone(&self.sim.world).is_ok() {
                break;
            }
        }
        checker::undone(&self.sim.world)
    }

    fn set_broker(&mut self, up: bool) -> Result<(), String> {
        let event = self.sim.switch_broker(up);
        self.settle([event].into())
    }

    fn restart_agent(&mut self, name: &str) {
        if let Some(node) = self.sim.world.nodes.get_mut(name)
            && node.power == Power::On
        {
            node.start_agent(2 * STEP);
        }
        self.sim.hand_out_retained(name);
    }

    /// Whatever was on its way to the old learner is lost with it. Returns the events that the new one starts with.
    fn restart_learner(&mut self) -> VecDeque<Event> {
        self.in_flight.retain(|(_, message)| !matches!(message, Destination::Learner(..)));
        self.watched.clear();
        self.unstored = None;
        self.restarts += 1;
        self.checker.learner_restarted();
        self.sim.new_learner()
    }

    fn pick_node(&mut self) -> String {
        self.injector.pick(self.sim.world.nodes.keys()).cloned().unwrap_or_default()
    }

    fn disturb_nodes(&mut self) -> Result<(), String> {
        let node = self.pick_node();
        if self.injector.injects(Fault::AgentCrash) {
            self.restart_agent(&node);
        }
        if self.injector.injects(Fault::Partition) {
            let last_will = self.sim.set_link(&node, self.injector.one_in(2));
            self.settle(last_will.into_iter().collect())?;
        }
        if self.injector.injects(Fault::BrokerDown) {
            let up = !self.injector.one_in(3);
            self.set_broker(up)?;
        }
        Ok(())
    }

    fn disturb_workloads(&mut self) {
        let Some(id) = self.injector.pick(self.sim.world.workloads.keys()).cloned() else { return };
        if self.injector.injects(Fault::Rollout) {
            self.sim.world.roll_out(&id, &self.sim.world.now.0.to_string());
        }

        let is_unready = self.injector.injects(Fault::Unready);
        for pod in self.sim.world.nodes.values_mut().flat_map(|node| &mut node.pods) {
            pod.failing = is_unready && pod.object.workload == id;
        }

        if self.injector.injects(Fault::Pause) {
            let workload = Reference { name: Some(id.name), ..Reference::default() };
            self.pause_or_resume(workload);
        }
    }

    /// Of everything, a node, the workload, or the workload on a node.
    fn pause_or_resume(&mut self, workload: Reference) {
        if let Some(index) = self.sim.objects.iter().position(|object| matches!(object, Object::Pause(_))) {
            self.watched.push(Event::Removed(self.sim.objects.remove(index)));
            return;
        }

        let scope = if self.injector.one_in(3) { workload } else { Reference::default() };
        let node = self.injector.one_in(3).then(|| self.pick_node());
        let reverts = [None, None, Some(Revert::All), Some(Revert::Since(self.sim.now() - 3 * MINUTE))];
        let pause = Object::Pause(Pause::new(scope, node, self.injector.pick(reverts.into_iter()).flatten()));
        self.sim.objects.push(pause.clone());
        self.watched.push(Event::Put(pause));
    }

    fn disturb_learner(&mut self) -> Result<(), String> {
        let mut events = VecDeque::new();
        if self.injector.injects(Fault::DiskFull) {
            self.is_disk_full = !self.is_disk_full;
        }
        if self.injector.injects(Fault::Takeover) {
            self.sim.clear_database();
            self.checker.database_lost();
            events = self.restart_learner();
        }
        if self.injector.injects(Fault::ClockJump) {
            let before = std::mem::replace(&mut self.sim.skew, self.injector.skew());
            self.checker.has_clock_jumped |= before != self.sim.skew;
            // As the daemon does. It also starts again after half a day forward, so the core sees no such jump.
            if before - self.sim.skew > MINUTE.as_secs().cast_signed() {
                events = self.restart_learner();
            }
        }
        events.extend(builders::offer_actor(&mut self.sim, &self.actor));
        self.settle(events)
    }

    fn step(&mut self) -> Result<(), String> {
        self.sim.control();
        let published = self.sim.advance(STEP);
        let now = self.sim.world.now;
        for (node, message) in published {
            for at in self.injector.arrivals(now) {
                self.in_flight.push((at, Destination::Learner(from_node(node.clone(), &message), now)));
            }
        }
        self.checker.after_step(&mut self.sim.world)?;

        self.watched.extend(self.sim.world.watch());
        let lags = self.injector.injects(Fault::WatchLag) && now.floor_to(LONGEST_DELAY) != now;
        let watched = if lags { Vec::new() } else { std::mem::take(&mut self.watched) };
        self.settle(watched.into_iter().chain([Event::Tick]).collect())
    }

    /// Handles the events, and then whatever is due to arrive.
    fn settle(&mut self, mut events: VecDeque<Event>) -> Result<(), String> {
        let now = self.sim.world.now;
        loop {
            while let Some(event) = events.pop_front() {
                self.handle(event, now, &mut events)?;
            }
            let Some(due) = self.in_flight.iter().position(|(at, _)| *at <= now) else { return Ok(()) };
            match self.in_flight.remove(due).1 {
                Destination::Learner(event, sent) => self.handle(event, sent, &mut events)?,
                Destination::Agent(node, channel, payload) if self.sim.reaches(&node) => {
                    self.sim.world.nodes.entry(node).and_modify(|node| node.deliver(channel, &payload));
                }
                Destination::Agent(..) => {}
                Destination::Cluster(operation, sender) => {
                    let answer = self.operate(operation);
                    if sender == self.restarts {
                        events.extend(answer);
                    }
                }
            }
        }
    }

    /// The daemon stores an event's records at once and first. It may die before that, or before any other effect.
    fn handle(&mut self, event: Event, sent: Time, events: &mut VecDeque<Event>) -> Result<(), String> {
        self.checker.learner_told(&event, sent);
        let (mut records, mut others) = (Vec::new(), Vec::new());
        for effect in self.sim.engine.handle(event, self.sim.now()) {
            self.checker.check(&effect)?;
            match effect {
                Effect::Persist(record) => records.push(record),
                _ => others.push(effect),
            }
        }

        if !records.is_empty() {
            if self.injector.injects(Fault::Crash) {
                *events = self.restart_learner();
                return Ok(());
            }
            self.store(records, events);
        }
        for effect in others {
            let is_change = matches!(&effect, Effect::Cluster(operation) if operation.entry().is_some());
            if self.injector.injects(if is_change { Fault::CrashAtChange } else { Fault::Crash }) {
                *events = self.restart_learner();
                return Ok(());
            }
            self.send(effect, events);
        }
        Ok(())
    }

    /// A full disk loses samples. Other records are stored once it has room, unless the learner has died by then.
    fn store(&mut self, mut records: Vec<Record>, events: &mut VecDeque<Event>) {
        if self.is_disk_full {
            if self.unstored.is_none() {
                events.push_front(Event::Storage(Err("the disk is full".into())));
            }
            records.retain(|record| !matches!(record, Record::Samples(_)));
            self.unstored.get_or_insert_default().extend(records);
            return;
        }

        if let Some(earlier) = self.unstored.take() {
            events.push_front(Event::Storage(Ok(())));
            records.splice(..0, earlier);
        }
        for record in records {
            self.checker.stored(&record);
            self.sim.carry_out(vec![Effect::Persist(record)]);
        }
    }

    /// Whether the daemon refuses the operation of this entry, as it could not store that.
    fn is_refused(&self, id: u64) -> bool {
        let mut unstored = self.unstored.iter().flatten();
        !self.sim.is_journalled(id)
            && unstored.any(|record| matches!(record, Record::Entry(entry) if entry.id == id && !entry.gives_back()))
    }

    fn send(&mut self, effect: Effect, events: &mut VecDeque<Event>) {
        let now = self.sim.world.now;
        match effect {
            Effect::Publish { node, message } if self.sim.is_broker_up() => {
                let (channel, payload) = (message.channel(), message.encode());
                for at in self.injector.arrivals(now) {
                    self.in_flight.push((at, Destination::Agent(node.clone(), channel, payload.clone())));
                }
                if channel.is_retained() {
                    self.sim.retained.insert((node, channel), payload);
                }
            }
            Effect::Cluster(operation) => match operation.entry() {
                Some(entry) if self.is_refused(entry) => {
                    let result = Err(Failure::Refused("the journal cannot be written".into()));
                    events.push_back(Event::Answered { entry, result });
                }
                _ => {
                    let at = now + self.injector.api_delay();
                    self.in_flight.push((at, Destination::Cluster(operation, self.restarts)));
                }
            },
            effect => events.extend(self.sim.carry_out(vec![effect])),
        }
    }

    fn operate(&mut self, operation: Operation) -> Option<Event> {
        let entry = operation.entry();
        if self.injector.injects(Fault::ApiFailure) {
            let failures = [Failure::Outdated, Failure::Unknown, Failure::Refused("no".into())];
            return Some(Event::Answered { entry: entry?, result: Err(self.injector.pick(failures.into_iter())?) });
        }

        let resize = if let Operation::Resize(resize) = &operation { Some(resize.clone()) } else { None };
        let answer = self.sim.operate(operation);
        if let (Some(resize), Some(Event::Answered { result: Ok(()), .. })) = (resize, &answer) {
            self.checker.resized(&resize);
        }

        if self.injector.injects(Fault::AnswerLost) {
            return Some(Event::Answered { entry: entry?, result: Err(Failure::Unknown) });
        }
        answer
    }
}
