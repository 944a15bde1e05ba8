//! Joins the two machines by a broker that retains, and stores what the learner persists.

use crate::{
    World,
    hooks::{Learner, Score},
};
use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};
use trimtab_common::{topic::Channel, units::Time, wire::Message};
use trimtab_engine::{
    Engine, Restored, Settings, Shipped,
    effect::{Effect, Operation, Record},
    event::{Event, Object},
    view::Entry,
};
use trimtab_power::Problem;

pub struct Simulation {
    pub world: World,
    pub engine: Engine,
    /// The database.
    pub records: Vec<Record>,
    /// The ids of the journal's entries in it.
    journalled: BTreeSet<u64>,
    pub retained: BTreeMap<(String, Channel), Vec<u8>>,
    /// Every operation on a pod, events included.
    pub operations: usize,
    /// The training that the learner has asked for. None of it is done.
    pub trainings: Vec<Effect>,
    pub score: Score,
    pub has_extender: bool,
    /// How often the planner may look at its clock. That stands in for its time limit, so that a run can be repeated.
    pub planner_looks: u64,
    /// What a learner starts with.
    pub shipped: Shipped,
    /// How many seconds the learner's clock is ahead.
    pub skew: i64,
    pub objects: Vec<Object>,
    broker_up: bool,
    cut_off: BTreeSet<String>,
}

pub fn from_node(node: String, message: &Message) -> Event {
    Event::Message { node, channel: message.channel(), payload: message.encode() }
}

impl Simulation {
    /// Starts the learner and every agent.
    pub fn start(mut world: World, objects: Vec<Object>, settings: Settings, shipped: Shipped) -> Self {
        world.nodes.values_mut().for_each(|node| node.start_agent(Duration::from_secs(10)));
        let mut sim = Self {
            engine: Engine::new(settings, Restored::default(), shipped.clone(), world.now),
            world,
            records: Vec::new(),
            journalled: BTreeSet::new(),
            retained: BTreeMap::new(),
            operations: 0,
            trainings: Vec::new(),
            score: Score::MostMemory,
            has_extender: false,
            planner_looks: 1000,
            shipped,
            skew: 0,
            objects,
            broker_up: true,
            cut_off: BTreeSet::new(),
        };
        sim.restart_learner();
        sim
    }

    /// By the learner's clock.
    pub fn now(&self) -> Time {
        Time(self.world.now.0 + self.skew)
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        let all =
            self.records.iter().filter_map(|it| if let Record::Entry(it) = it { Some((it.id, it)) } else { None });
        all.collect::<BTreeMap<_, _>>().into_values().cloned().collect()
    }

    pub fn is_journalled(&self, id: u64) -> bool {
        self.journalled.contains(&id)
    }

    /// Replaces the learner by one that has only the database. Returns the events that it starts with.
    pub fn new_learner(&mut self) -> VecDeque<Event> {
        let (mut restored, mut samples) = (Restored { entries: self.entries(), ..Restored::default() }, Vec::new());
        for record in self.records.iter().cloned() {
            match record {
                Record::Samples(step) => samples.extend(step),
                Record::Memo(key, memo) => restored.memos.push((key, memo)),
                Record::Baselines(baselines) => restored.baselines = baselines,
                Record::Model(model) => restored.model = Some(model),
                Record::Meta(meta) => restored.meta = Some(*meta),
                Record::OffloadModel(model) => restored.offload = Some(model),
                Record::WorkloadState(id, state) => restored.workloads.push((id, *state)),
                Record::Node(name, facts) => restored.nodes.extend(facts.map(|facts| (name, facts))),
                Record::GraphModel(key, model) => restored.graph_models.extend(model.map(|model| (key, model))),
                Record::PlacementModel(model) => restored.placement = Some(*model),
                Record::ReplicaHistory(id, history) => restored.replica_histories.extend(history.map(|it| (id, it))),
                Record::Entry(_) | Record::Trends(..) | Record::Placed(_) | Record::Expiry { .. } => {}
            }
        }
        self.engine = Engine::new(self.engine.settings().clone(), restored, self.shipped.clone(), self.now());
        samples.sort_by_key(|(_, sample)| sample.at);
        samples.iter().for_each(|(key, sample)| self.engine.replay(key, *sample));
        let listed = self.world.list().into_iter().chain(self.objects.clone().into_iter().map(Event::Put));
        listed.chain([Event::Synced]).chain(self.broker_up.then_some(Event::Connected)).collect()
    }

    /// What a standby has.
    pub fn clear_database(&mut self) {
        self.records.clear();
        self.journalled.clear();
    }

    pub fn restart_learner(&mut self) {
        let events = self.new_learner();
        self.settle(events);
    }

    pub fn put(&mut self, object: Object) {
        self.objects.push(object.clone());
        self.settle([Event::Put(object)].into());
    }

    pub fn remove(&mut self, object: Object) {
        self.objects.retain(|known| *known != object);
        self.settle([Event::Removed(object)].into());
    }

    pub fn is_broker_up(&self) -> bool {
        self.broker_up
    }

    pub fn reaches(&self, node: &str) -> bool {
        self.broker_up && !self.cut_off.contains(node)
    }

    /// What an agent gets when it connects.
    pub fn hand_out_retained(&mut self, name: &str) {
        let node = self.reaches(name).then(|| self.world.nodes.get_mut(name)).flatten();
        let Some(node) = node else { return };
        let its = self.retained.iter().filter(|((to, _), _)| to == name);
        its.for_each(|((_, channel), payload)| node.deliver(*channel, payload));
    }

    /// Returns what the learner is to be told.
    pub fn switch_broker(&mut self, up: bool) -> Event {
        self.broker_up = up;
        self.world.nodes.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| self.hand_out_retained(name));
        if up { Event::Connected } else { Event::Disconnected }
    }

    pub fn set_broker(&mut self, up: bool) {
        let event = self.switch_broker(up);
        self.settle([event].into());
    }

    /// Between one node and the broker. Returns the node's last will, if that is due.
    pub fn set_link(&mut self, node: &str, up: bool) -> Option<Event> {
        let is_new = if up { self.cut_off.remove(node) } else { self.cut_off.insert(node.into()) };
        is_new.then(|| self.hand_out_retained(node));
        (is_new && !up && self.broker_up).then(|| from_node(node.into(), &Message::Offline))
    }

    /// The Deployments and the scheduler act.
    pub fn control(&mut self) {
        self.world.control(&mut Learner {
            engine: &mut self.engine,
            score: self.score,
            has_extender: self.has_extender,
        });
    }

    /// Moves the nodes on. Returns the agents' messages that reach the broker.
    pub fn advance(&mut self, span: Duration) -> Vec<(String, Message)> {
        let mut published = self.world.step(span);
        published.retain(|(node, _)| self.reaches(node));
        published
    }

    pub fn step(&mut self, span: Duration) {
        self.control();
        let messages = self.advance(span).into_iter().map(|(node, message)| from_node(node, &message));
        let events = self.world.watch().into_iter().chain([Event::Tick]).chain(messages).collect();
        self.settle(events);
    }

    pub fn settle(&mut self, mut events: VecDeque<Event>) {
        while let Some(event) = events.pop_front() {
            let effects = self.engine.handle(event, self.now());
            events.extend(self.carry_out(effects));
        }
    }

    /// Returns the answers.
    pub fn carry_out(&mut self, effects: Vec<Effect>) -> Vec<Event> {
        effects.into_iter().filter_map(|effect| self.answer(effect)).collect()
    }

    /// Returns the API server's answer, for an operation that has one.
    pub fn operate(&mut self, operation: Operation) -> Option<Event> {
        let mut hooks = Learner { engine: &mut self.engine, score: self.score, has_extender: self.has_extender };
        self.world.operate(operation, &mut hooks)
    }

    fn answer(&mut self, effect: Effect) -> Option<Event> {
        match effect {
            Effect::Persist(record) => {
                self.journalled.extend(if let Record::Entry(entry) = &record { Some(entry.id) } else { None });
                self.records.push(record);
            }
            Effect::PlanPower(problem) => return Some(self.plan(&problem)),
            Effect::Switch { node, on, .. } => return Some(self.world.switch(node, on)),
            Effect::Retrain { .. }
            | Effect::TrainGraph { .. }
            | Effect::RetrainMeta { .. }
            | Effect::RetrainOffload { .. }
            | Effect::TrainGraphInJob { .. } => self.trainings.push(effect),
            Effect::Cluster(
                Operation::PolicyStatus(_)
                | Operation::GraphStatus(_)
                | Operation::PowerStatus(_)
                | Operation::Webhook(_),
            ) => {}
            Effect::Cluster(operation) => {
                assert!(
                    operation.entry().is_none_or(|id| self.is_journalled(id)),
                    "a change came before its journal entry"
                );
                self.operations += 1;
                return self.operate(operation);
            }
            Effect::Publish { node, message } if self.broker_up => {
                let (channel, payload) = (message.channel(), message.encode());
                if self.reaches(&node) {
                    self.world.nodes.get_mut(&node)?.deliver(channel, &payload);
                }
                self.retained.extend(channel.is_retained().then_some(((node, channel), payload)));
            }
            Effect::Publish { .. } => {}
        }
        None
    }

    fn plan(&self, problem: &Problem) -> Event {
        let looks = Cell::new(0);
        let clock = || Duration::from_millis(looks.replace(looks.get() + 1));
        let settings =
            trimtab_power::Settings { time_limit: Duration::from_millis(self.planner_looks), ..Default::default() };
        Event::PowerPlanned(trimtab_power::solve(problem, &settings, &clock))
    }
}
