//! Joins the two machines by a broker that retains, and stores what the learner persists.

use std::collections::{BTreeMap, VecDeque};
pub use std::{rc::Rc, time::Duration};
pub use trimtab_agent_core::Limit;
pub use trimtab_common::units::{Bytes, DAY, HOUR, MINUTE, Millicores, Resource, Time};
use trimtab_common::{topic::Channel, wire::Message};
use trimtab_engine::{
    Engine, Restored, Shipped,
    effect::{Effect, Operation, Record},
    journal::Entry,
};
pub use trimtab_engine::{
    Settings,
    cluster::{self, Container, Object, WorkloadId},
    effect::Event,
    journal::{Cause, Outcome},
    policy::*,
    resources::{Amounts, PerResource, Resources},
    status::Status,
};
use trimtab_scaling::shadow::Simulation;
pub use trimtab_sim::{Cgroup, Demand, Latency as Answers, Load, Moment, Node, Pod, World};

pub const START: Time = Time(1_700_000_000);
pub const SECOND: Duration = Duration::from_secs(1);

pub fn mib(count: u64) -> Option<Bytes> {
    Some(Bytes::mib(count))
}

/// Requests, and a memory limit unless it is zero.
pub fn size(cpu: u64, memory: u64, limit: u64) -> Resources {
    let memory_limit = mib(limit).filter(|_| limit > 0);
    Resources { cpu_request: Some(Millicores(cpu)), cpu_limit: None, memory_request: mib(memory), memory_limit }
}

pub fn using(cores: f64, held: u64) -> Demand {
    Demand { cores, held: Bytes::mib(held), ..Demand::default() }
}

pub fn steady(cores: f64, held: u64) -> Load {
    Rc::new(move |_| using(cores, held))
}

/// Holds `before` MiB, and `after` from `when` on.
pub fn growing(before: u64, after: u64, when: Duration) -> Load {
    Rc::new(move |moment: Moment| using(0.05, if moment.now < START + when { before } else { after }))
}

/// The one pod of a Deployment in the namespace `shop`.
pub fn pod(name: &str, spec: Resources, load: Load) -> Pod {
    let object = cluster::Pod {
        uid: name.into(),
        name: name.into(),
        workload: WorkloadId { namespace: "shop".into(), kind: "Deployment".into(), name: name.into() },
        ip: Some([10, 42, 0, 1].into()),
        containers: vec![Container { name: "app".into(), image: "app:1".into(), spec, ..Container::default() }],
        ..cluster::Pod::default()
    };
    Pod::new(object, vec![load])
}

/// Some replicas of a Deployment.
pub fn replicas(name: &str, count: usize, spec: Resources, load: Load) -> Vec<Pod> {
    let replica = |index| {
        with(pod(name, spec, load.clone()), |pod| {
            (pod.uid, pod.name) = [(); 2].map(|()| format!("{name}-{index}x")).into()
        })
    };
    (0..count).map(replica).collect()
}

pub fn probe() -> Latency {
    Latency { source: Some(Source::Probe { port: 80, path: "/".into() }), ..Latency::DEFAULT }
}

pub const ALL: Allow = Allow { restart: false, ..Allow::ALL };

pub fn with(mut pod: Pod, change: impl FnOnce(&mut cluster::Pod)) -> Pod {
    change(&mut pod.object);
    pod
}

pub fn node(name: &str, cores: u64, memory: u64, pods: Vec<Pod>) -> Node {
    let capacity = Amounts { cpu: Millicores(cores * 1000), memory: Bytes::mib(memory) };
    let mut node =
        Node::new(cluster::Node { name: name.into(), capacity, allocatable: capacity, ..Default::default() });
    node.pods = pods.into_iter().map(|pod| with(pod, |pod| pod.node = name.into())).collect();
    node
}

pub fn head(name: &str) -> Head {
    Head { uid: name.into(), name: name.into(), enforce: true, ..Head::default() }
}

/// Enforces in the whole of `shop`.
pub fn policy(change: impl FnOnce(&mut WorkloadPolicy)) -> Object {
    let mut policy =
        WorkloadPolicy { head: Head { namespace: Some("shop".into()), ..head("shop") }, ..Default::default() };
    change(&mut policy);
    Object::WorkloadPolicy(Box::new(policy))
}

pub fn enforce() -> Object {
    policy(|_| {})
}

pub fn enforce_limits_too() -> Object {
    policy(|policy| policy.rules.manage = PerResource::from_fn(|_| Manage::RequestsAndLimits))
}

pub fn quota(cpu: Option<Quota>, memory: Option<Quota>) -> Object {
    node_policy(|policy| policy.head.quota = PerResource { cpu, memory })
}

pub fn node_policy(change: impl FnOnce(&mut NodePolicy)) -> Object {
    let mut policy = NodePolicy { head: head("quota"), ..Default::default() };
    change(&mut policy);
    Object::NodePolicy(policy.into())
}

pub fn hold(revert: Option<Revert>) -> Object {
    Object::Hold(Hold { name: "hold".into(), revert, ..Hold::default() })
}

pub struct Bench {
    pub world: World,
    pub engine: Engine,
    pub records: Vec<Record>,
    pub retained: BTreeMap<(String, Channel), Vec<u8>>,
    /// Every operation on a pod, events included.
    pub operations: usize,
    pub trainings: usize,
    /// Those that a graph's model is to be trained on.
    pub simulations: Vec<Simulation>,
    objects: Vec<Object>,
    broker_up: bool,
}

impl Bench {
    /// One Pi with 4 cores and 4 GiB.
    pub fn new(pods: Vec<Pod>, objects: Vec<Object>) -> Self {
        Self::of(vec![node("pi", 4, 4096, pods)], objects)
    }

    pub fn of(nodes: Vec<Node>, objects: Vec<Object>) -> Self {
        let mut world = World::new(START, nodes);
        world.nodes.values_mut().for_each(|node| node.start_agent(10 * SECOND));
        let (engine, retained) = (restore(&[], START), BTreeMap::new());
        let records = Vec::new();
        let mut bench = Self {
            world,
            engine,
            records,
            retained,
            operations: 0,
            trainings: 0,
            simulations: Vec::new(),
            objects,
            broker_up: true,
        };
        bench.restart_learner();
        bench
    }

    pub fn restart_learner(&mut self) {
        self.engine = restore(&self.records, self.world.now);
        let listed = self.world.list().into_iter().chain(self.objects.clone().into_iter().map(Event::Put));
        self.settle(listed.chain([Event::Synced]).chain(self.broker_up.then_some(Event::Connected)).collect());
    }

    pub fn put(&mut self, object: Object) {
        self.objects.push(object.clone());
        self.settle([Event::Put(object)].into());
    }

    pub fn remove(&mut self, object: Object) {
        self.objects.retain(|known| *known != object);
        self.settle([Event::Removed(object)].into());
    }

    /// On coming back, the broker hands out what it retained.
    pub fn set_broker(&mut self, up: bool) {
        self.broker_up = up;
        for ((node, channel), payload) in self.retained.iter().filter(|_| up) {
            self.world.nodes.get_mut(node).unwrap().deliver(*channel, payload);
        }
        self.settle([if up { Event::Connected } else { Event::Disconnected }].into());
    }

    /// In steps of a second.
    pub fn run(&mut self, span: Duration) {
        (0..span.as_secs()).for_each(|_| self.step(SECOND));
    }

    /// In steps of a minute, for hours and days.
    pub fn skim(&mut self, span: Duration) {
        (0..span.as_secs() / 60).for_each(|_| self.step(MINUTE));
    }

    fn step(&mut self, span: Duration) {
        let now = self.world.now;
        self.world.control(&|pod| self.engine.admit(pod, now));
        let published = self.world.step(span).into_iter().filter(|_| self.broker_up);
        let messages = published.map(|(node, message): (_, Message)| Event::Message {
            node,
            channel: message.channel(),
            payload: message.encode(),
        });
        let events = self.world.watch().into_iter().chain([Event::Tick]).chain(messages).collect();
        self.settle(events);
    }

    pub fn settle(&mut self, mut events: VecDeque<Event>) {
        while let Some(event) = events.pop_front() {
            let effects = self.engine.handle(event, self.world.now);
            events.extend(self.carry_out(effects));
        }
    }

    /// Returns the answers.
    pub fn carry_out(&mut self, effects: Vec<Effect>) -> Vec<Event> {
        let mut events = Vec::new();
        for effect in effects {
            match effect {
                Effect::Persist(record) => self.records.push(record),
                Effect::PlanPower(problem) => {
                    // The clock counts looks at it, so that a run can be repeated.
                    let looks = std::cell::Cell::new(0);
                    let clock = || Duration::from_millis(looks.replace(looks.get() + 1));
                    let settings = trimtab_power::Settings { time_limit: SECOND, ..Default::default() };
                    events.push(Event::PowerPlanned(trimtab_power::solve(&problem, &settings, &clock)));
                }
                Effect::Switch { node, on, .. } => events.push(self.world.switch(node, on)),
                Effect::Retrain { .. } => self.trainings += 1,
                Effect::TrainGraph { simulation, .. } => self.simulations.push(*simulation),
                Effect::RetrainMeta { .. }
                | Effect::TrainGraphInJob { .. }
                | Effect::Cluster(
                    Operation::PolicyStatus(_)
                    | Operation::GraphStatus(_)
                    | Operation::PowerStatus(_)
                    | Operation::Webhook(_),
                ) => {}
                Effect::Cluster(operation) => {
                    if let Some(id) = operation.entry() {
                        let stored =
                            self.records.iter().rev().any(|record| matches!(record, Record::Entry(e) if e.id == id));
                        assert!(stored, "a change came before its journal entry");
                    }
                    self.operations += 1;
                    let now = self.world.now;
                    events.extend(self.world.operate(operation, &|pod| self.engine.admit(pod, now)));
                }
                Effect::Publish { node, message } if self.broker_up => {
                    self.world.nodes.get_mut(&node).unwrap().deliver(message.channel(), &message.encode());
                    if message.channel().is_retained() {
                        self.retained.insert((node, message.channel()), message.encode());
                    }
                }
                Effect::Publish { .. } => {}
            }
        }
        events
    }

    pub fn node(&mut self) -> &mut Node {
        self.world.nodes.values_mut().next().unwrap()
    }

    pub fn pod(&mut self, name: &str) -> &mut Pod {
        self.world.pod(name).unwrap()
    }

    pub fn spec(&mut self, name: &str) -> Resources {
        self.pod(name).object.containers[0].spec
    }

    pub fn restarts(&mut self, name: &str) -> u32 {
        self.pod(name).object.containers[0].restarts
    }

    pub fn cgroup(&mut self, name: &str) -> &mut Cgroup {
        self.pod(name).cgroup(0).unwrap()
    }

    pub fn status(&self) -> Status {
        self.engine.status(self.world.now)
    }

    #[track_caller]
    pub fn assert_at_risk(&self, text: &str) {
        let risks = self.status().risks;
        assert!(risks.iter().any(|risk| risk.text.contains(text)), "{text:?} is not in {risks:#?}");
    }

    pub fn pods_of(&self, workload: &str) -> Vec<&cluster::Pod> {
        self.world.pods().map(|pod| &pod.object).filter(|pod| pod.workload.name == workload).collect()
    }

    pub fn deployment(&mut self, name: &str) -> &mut trimtab_sim::Deployment {
        self.world.workloads.values_mut().find(|it| it.object.id.name == name).unwrap()
    }

    pub fn policy(&self, name: &str) -> PolicyStatus {
        self.status().policies.into_iter().find(|policy| policy.name == name).unwrap()
    }

    /// The scalings, moves and caps that were made for a workload, in words.
    pub fn steps(&self, workload: &str) -> Vec<String> {
        let steps = self.applied().into_iter().filter(|entry| entry.workload.name == workload && entry.step.is_some());
        steps.map(|entry| entry.to_string()).collect()
    }

    pub fn has_event(&self, reason: &str) -> bool {
        self.world.events.iter().any(|event| event.reason == reason)
    }

    /// The changes that were made, oldest first.
    pub fn applied(&self) -> Vec<Entry> {
        entries(&self.records).into_iter().filter(|entry| entry.outcome == Outcome::Applied).collect()
    }

    /// The cores that some pods get over the next `span`.
    pub fn cores_over(&mut self, span: Duration, names: &[&str]) -> f64 {
        let spent = |bench: &mut Self| names.iter().map(|name| bench.cgroup(name).cpu.usage_usec).sum::<u64>();
        let before = spent(self);
        self.run(span);
        (spent(self) - before) as f64 / span.as_micros() as f64
    }
}

fn entries(records: &[Record]) -> Vec<Entry> {
    let all =
        records.iter().filter_map(|record| if let Record::Entry(e) = record { Some((e.id, e.clone())) } else { None });
    all.collect::<BTreeMap<_, _>>().into_values().collect()
}

fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.users.networks.push("192.0.2.0/24".parse().unwrap());
    settings
}

fn restore(records: &[Record], now: Time) -> Engine {
    let (mut restored, mut samples) = (Restored { entries: entries(records), ..Restored::default() }, Vec::new());
    for record in records.iter().cloned() {
        match record {
            Record::Samples(step) => samples.extend(step),
            Record::Memo(key, memo) => restored.memos.push((key, memo)),
            Record::Baselines(baselines) => restored.baselines = baselines,
            Record::Model(model) => restored.model = Some(model),
            Record::Meta(meta) => restored.meta = Some(*meta),
            Record::Standing(id, standing) => restored.standings.push((id, *standing)),
            Record::Node(name, facts) => restored.nodes.extend(facts.map(|facts| (name, facts))),
            Record::GraphModel(key, model) => restored.graph_models.extend(model.map(|model| (key, model))),
            Record::PlacementModel(model) => restored.placement = Some(*model),
            Record::Rhythm(id, rhythm) => restored.rhythms.extend(rhythm.map(|rhythm| (id, rhythm))),
            Record::Entry(_) | Record::Trends(..) | Record::Placed(_) | Record::Expiry { .. } => {}
        }
    }
    let mut engine = Engine::new(settings(), restored, Shipped::load().unwrap(), now);
    samples.sort_by_key(|(_, sample)| sample.at);
    samples.iter().for_each(|(key, sample)| engine.replay(key, *sample));
    engine
}
