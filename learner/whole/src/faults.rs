//! Both machines under seeded faults, with the safety rules checked at every step.
//!
//! A run is a storm, then a calm in which every policy is deleted. By its end everything must be undone.

mod cluster;
mod rules;
mod weather;

use crate::parts;
use cluster::Setting;
use rules::Rules;
use std::{collections::VecDeque, fmt, time::Duration};
use trimtab_common::{
    scaling::STEP,
    topic::Channel,
    units::{MINUTE, Time},
};
use trimtab_engine::{
    effect::{Effect, Failure, Operation},
    event::{Event, Object},
    policy::{Pause, Reference, Revert},
    view::Entry,
};
use trimtab_sim::{Power, Rig, Tally, from_node};
use weather::{Fault, Weather};

const STORM_STEPS: usize = 200;
/// The calm ends as soon as all is undone. This is long enough for every wait after a failure.
const MOST_CALM_STEPS: usize = 1500;

#[derive(Debug)]
pub struct Broken {
    pub seed: u64,
    pub after: Duration,
    pub rule: String,
    pub journal: Vec<Entry>,
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {0}, after {1:?}: {2}. `bench/faults {0} 1` replays it", self.seed, self.after, self.rule)
    }
}

/// What is on its way, by where to.
enum Parcel {
    Learner(Event),
    Agent(String, Channel, Vec<u8>),
    Cluster(Operation),
}

struct Run {
    rig: Rig,
    setting: Setting,
    weather: Weather,
    rules: Rules,
    /// Each with when it arrives.
    parcels: Vec<(Time, Parcel)>,
    /// A watch may lag, but keeps its order.
    watched: Vec<Event>,
}

/// Returns what happened to the pods, so that a caller can tell that there was something to check.
pub fn run(seed: u64) -> Result<Tally, Broken> {
    let mut weather = Weather::new(seed);
    let (rig, setting) = cluster::draw(&mut weather).map_err(|error| Broken {
        seed,
        after: Duration::ZERO,
        rule: error.to_string(),
        journal: Vec::new(),
    })?;
    let mut run = Run { rig, setting, weather, rules: Rules::default(), parcels: Vec::new(), watched: Vec::new() };
    match run.storm().and_then(|()| run.calm()) {
        Ok(()) => Ok(run.rig.world.tally),
        Err(rule) => {
            Err(Broken { seed, after: run.rig.world.now.since(parts::START), rule, journal: run.rig.entries() })
        }
    }
}

impl Run {
    fn storm(&mut self) -> Result<(), String> {
        (0..STORM_STEPS).try_for_each(|_| self.disturb().and_then(|()| self.step()))
    }

    fn calm(&mut self) -> Result<(), String> {
        self.weather.clear();
        self.rig.set_broker(true);
        for name in self.rig.world.nodes.keys().cloned().collect::<Vec<_>>() {
            self.rig.set_link(&name, true);
            self.restart_agent(&name);
        }
        self.watched.extend(std::mem::take(&mut self.rig.objects).into_iter().map(Event::Removed));
        for step in 0..MOST_CALM_STEPS {
            self.step()?;
            if step >= 12 && self.parcels.is_empty() && rules::undone(&self.rig.world).is_ok() {
                break;
            }
        }
        rules::undone(&self.rig.world)
    }

    fn restart_agent(&mut self, name: &str) {
        let node = self.rig.world.nodes.get_mut(name).filter(|node| node.power == Power::On);
        node.into_iter().for_each(|node| node.start_agent(2 * STEP));
        self.rig.hand_out_retained(name);
    }

    /// Whatever was on its way to the old learner is lost with it.
    fn restart_learner(&mut self) -> VecDeque<Event> {
        self.parcels.retain(|(_, parcel)| !matches!(parcel, Parcel::Learner(_)));
        self.watched.clear();
        self.rig.new_learner()
    }

    fn disturb(&mut self) -> Result<(), String> {
        let (node, mut events) =
            (self.weather.pick(self.rig.world.nodes.keys()).cloned().unwrap_or_default(), VecDeque::new());
        if self.weather.brings(Fault::AgentCrash) {
            self.restart_agent(&node);
        }
        if self.weather.brings(Fault::Partition) {
            events.extend(self.rig.set_link(&node, self.weather.one_in(2)));
        }
        if self.weather.brings(Fault::BrokerDown) {
            self.rig.set_broker(!self.weather.one_in(3));
        }
        if self.weather.brings(Fault::Pause) {
            let revert = self.weather.one_in(2).then_some(Revert::All);
            match self.rig.objects.iter().position(|it| matches!(it, Object::Pause(_))) {
                Some(at) => self.watched.push(Event::Removed(self.rig.objects.remove(at))),
                None => {
                    let hold = Object::Pause(Pause::new(Reference::default(), None, revert));
                    self.rig.objects.push(hold.clone());
                    self.watched.push(Event::Put(hold));
                }
            }
        }
        if self.weather.brings(Fault::ClockJump) {
            let before = std::mem::replace(&mut self.rig.skew, self.weather.skew());
            // As the daemon does. It also starts again after half a day forward, so the core sees no such jump.
            if before - self.rig.skew > MINUTE.as_secs().cast_signed() {
                events = self.restart_learner();
            }
        }
        events.extend(parts::offer_actor(&mut self.rig, &self.setting.actor));
        self.settle(events)
    }

    fn step(&mut self) -> Result<(), String> {
        self.rig.control();
        for (node, message) in self.rig.advance(STEP) {
            for at in self.weather.arrivals(self.rig.world.now) {
                self.parcels.push((at, Parcel::Learner(from_node(node.clone(), &message))));
            }
        }
        self.rules.after_step(&mut self.rig.world, &self.setting)?;
        self.watched.extend(self.rig.world.watch());
        let lags = self.weather.brings(Fault::WatchLag) && self.rig.world.now.0 % 30 != 0;
        let watched = if lags { Vec::new() } else { std::mem::take(&mut self.watched) };
        self.settle(watched.into_iter().chain([Event::Tick]).collect())
    }

    /// Handles the events, and then each parcel that is due.
    fn settle(&mut self, mut events: VecDeque<Event>) -> Result<(), String> {
        loop {
            while let Some(event) = events.pop_front() {
                self.handle(event, &mut events)?;
            }
            let Some(due) = self.parcels.iter().position(|(at, _)| *at <= self.rig.world.now) else { return Ok(()) };
            match self.parcels.remove(due).1 {
                Parcel::Learner(event) => events.push_back(event),
                Parcel::Agent(node, channel, payload) if self.rig.reaches(&node) => {
                    self.rig.world.nodes.entry(node).and_modify(|node| node.deliver(channel, &payload));
                }
                Parcel::Agent(..) => {}
                Parcel::Cluster(operation) => events.extend(self.operate(operation)),
            }
        }
    }

    /// The daemon stores an event's records at once and first. It may die before that, or before any other effect.
    fn handle(&mut self, event: Event, events: &mut VecDeque<Event>) -> Result<(), String> {
        let effects = self.rig.engine.handle(event, self.rig.now());
        let (records, others): (Vec<_>, Vec<_>) = effects.into_iter().partition(|it| matches!(it, Effect::Persist(_)));
        for batch in [records].into_iter().chain(others.into_iter().map(|it| vec![it])).filter(|it| !it.is_empty()) {
            let is_change = matches!(&batch[0], Effect::Cluster(operation) if operation.entry().is_some());
            if self.weather.brings(if is_change { Fault::CrashAtChange } else { Fault::Crash }) {
                *events = self.restart_learner();
                return Ok(());
            }
            for effect in batch {
                self.rules.before(&effect, &self.rig, &self.setting)?;
                self.send(effect, events);
            }
        }
        Ok(())
    }

    fn send(&mut self, effect: Effect, events: &mut VecDeque<Event>) {
        let now = self.rig.world.now;
        match effect {
            Effect::Publish { node, message } if self.rig.is_broker_up() => {
                let (channel, payload) = (message.channel(), message.encode());
                for at in self.weather.arrivals(now) {
                    self.parcels.push((at, Parcel::Agent(node.clone(), channel, payload.clone())));
                }
                self.rig.retained.extend(channel.is_retained().then_some(((node, channel), payload)));
            }
            Effect::Cluster(operation) => {
                self.parcels.push((now + self.weather.api_delay(), Parcel::Cluster(operation)))
            }
            effect => events.extend(self.rig.carry_out(vec![effect])),
        }
    }

    fn operate(&mut self, operation: Operation) -> Option<Event> {
        let answer = |entry: Option<u64>, failure| entry.map(|entry| Event::Answered { entry, result: Err(failure) });
        let (entry, failures) =
            (operation.entry(), [Failure::Outdated, Failure::Unknown, Failure::Refused("no".into())]);
        if self.weather.brings(Fault::ApiFailure) {
            return answer(entry, self.weather.pick(failures.into_iter())?);
        }
        let answered = self.rig.carry_out(vec![Effect::Cluster(operation)]).pop();
        if self.weather.brings(Fault::AnswerLost) { answer(entry, Failure::Unknown) } else { answered }
    }
}
