//! A small cluster for the tests of one loop or one rule. They import all of this module.
//!
//! It has the nodes `a` and `b`, each with 4 cores and 4 GiB, and the Deployment `shop/web` with the pod [`WEB`] on `a`.
//! A pod has one container, `app`. That requests 500m and 256Mi, has limits of twice as much, and uses 100m and 50Mi.

pub use crate::{
    change::*,
    cluster::*,
    effect::{Effect, Operation, Record},
    event::{Event, Object},
    policy::*,
    resources::*,
    view::{Cause, Outcome, Plan, Step},
};
pub use std::time::Duration;
pub use trimtab_common::{units::*, wire::Message};

use crate::{
    Restored, Settings, Shipped,
    apply::{Apply, Attempts},
    gate,
    loops::{Loop, Outbox, Output},
    view::{Entry, Goal, Observation, PodView, Replicas, Sample, SeriesKey, View},
};
use trimtab_common::{
    remedy::Action,
    topic::Channel,
    wire::{Connections, ContainerReport, CpuReport, MemoryReport, NodeReport, PodNetwork, Report},
};

/// A pod's UID is its name.
pub const WEB: &str = "web-0";
pub const START: Time = Time(1_800_000_000);
pub const CPU_REQUEST: Field = Field::Request(Resource::Cpu);
pub const CPU_LIMIT: Field = Field::Limit(Resource::Cpu);
pub const MIB: u64 = Bytes::mib(1).0;
const NODE: Size = Size { cpu: Millicores(4000), memory: Bytes::mib(4096) };

pub fn deployment(name: &str) -> WorkloadId {
    WorkloadId { namespace: "shop".into(), kind: "Deployment".into(), name: name.into() }
}

/// One field of the container `app`.
pub fn sizes(field: Field, amount: u64) -> Sizes {
    [("app".into(), Resources::from_fn(|it| (it == field).then_some(amount)))].into()
}

pub fn resize(field: Field, amount: u64) -> Change {
    Change::Resize { pod_uid: WEB.into(), sizes: sizes(field, amount) }
}

pub fn move_to(node: &str) -> Change {
    Change::Replace { pod_uid: WEB.into(), to: Some(node.into()) }
}

/// The pod `web-1` is of the Deployment `web`.
pub fn pod(name: &str, node: &str) -> Pod {
    let spec = Resources {
        cpu_request: Some(Millicores(500)),
        cpu_limit: Some(Millicores(1000)),
        memory_request: Some(Bytes::mib(256)),
        memory_limit: Some(Bytes::mib(512)),
    };
    let running = (!node.is_empty()).then(|| Run { id: format!("{name}-run"), since: START - DAY });
    Pod {
        uid: name.into(),
        name: name.into(),
        workload: deployment(name.rsplit_once('-').unwrap().0),
        node: node.into(),
        ready: running.is_some(),
        containers: vec![Container { name: "app".into(), image: "v1".into(), spec, running, ..Container::default() }],
        ..Pod::default()
    }
}

pub fn enforced(namespace: Option<&str>) -> Head {
    Head { uid: "policy".into(), namespace: namespace.map(Into::into), enforce: true, ..Head::default() }
}

pub struct Fixture {
    pub view: View,
    /// Since the last [`Self::run`] began.
    pub effects: Vec<Effect>,
    observations: Vec<Observation>,
    attempts: Attempts,
}

impl Fixture {
    /// Both agents have reported. There is no policy and no history.
    pub fn new() -> Self {
        let view = View::new(Settings::default(), Restored::default(), Shipped::load().unwrap(), START);
        let mut fixture = Self { view, effects: Vec::new(), observations: Vec::new(), attempts: Attempts::default() };
        fixture.event(Event::Synced);
        fixture.event(Event::Connected);
        fixture.add_node("a");
        fixture.add_node("b");
        fixture.add_pod(WEB, "a");
        fixture.observations.clear();
        fixture
    }

    /// With a policy in `Enforce` mode for the namespace.
    pub fn managed() -> Self {
        Self::with_policy(|_| {})
    }

    pub fn with_policy(edit: impl FnOnce(&mut WorkloadPolicy)) -> Self {
        let mut fixture = Self::new();
        fixture.policy(edit);
        fixture
    }

    /// `web` on `a`, and `api` and `db` on `b`, with the numbers 1 to 3.
    pub fn three_tiers() -> Self {
        let mut fixture = Self::new();
        for (name, node, number) in [(WEB, "a", 1), ("api-0", "b", 2), ("db-0", "b", 3)] {
            fixture.add_connected_pod(name, node, number);
        }
        fixture
    }

    /// A workload's only pod. It listens at 10.42.0.NUMBER:8080, and its Service is 10.43.0.NUMBER.
    pub fn add_connected_pod(&mut self, name: &str, node: &str, number: u8) {
        let mut pod = Pod { ip: Some([10, 42, 0, number].into()), ..pod(name, node) };
        pod.labels = [("app".into(), pod.workload.name.clone())].into();
        let (addresses, selector) = (vec![[10, 43, 0, number].into()], pod.labels.clone());
        self.put(Object::Service(Service { namespace: "shop".into(), addresses, selector }));
        self.put(Object::Workload(Box::new(Workload {
            id: pod.workload.clone(),
            replicas: Some(1),
            ..Workload::default()
        })));
        self.put(Object::Pod(pod.into()));
        self.report(node, |_| {});
    }

    /// After 50 s a node reports these calls, each from the pod of a number. Each of its pods has had so many bytes.
    pub fn connect(&mut self, node: &str, calls: &[(u8, &str)], bytes: u64) {
        self.connect_with(node, calls, |_| bytes);
    }

    pub fn connect_with(&mut self, node: &str, calls: &[(u8, &str)], bytes: impl Fn(&Pod) -> u64) {
        self.wait(Duration::from_secs(50));
        let calls = calls.iter().map(|(from, to)| ([10, 42, 0, *from].into(), to.parse().unwrap())).collect();
        let network = |pod: &Pod| PodNetwork { pod_uid: pod.uid.clone(), listening: vec![8080], bytes: bytes(pod) };
        let message =
            Message::Connections(Connections { calls, pods: self.view.cluster.pods_on(node).map(network).collect() });
        self.event(Event::Message { node: node.into(), channel: Channel::Reports, payload: message.encode() });
        self.view.sweep(&mut self.effects);
    }

    pub fn event(&mut self, event: Event) {
        self.observations.extend(self.view.take_event(event, &mut self.effects));
        self.view.review_memos("a", &mut self.effects);
    }

    pub fn put(&mut self, object: Object) {
        self.event(Event::Put(object));
    }

    /// The agents' last reports stay current.
    pub fn wait(&mut self, span: Duration) {
        self.view.now = self.view.now + span;
        for (at, _) in self.view.agents.values_mut().filter_map(|agent| agent.report.as_mut()) {
            *at = self.view.now;
        }
    }

    pub fn pod(&self, uid: &str) -> PodView<'_> {
        self.view.pod(self.view.cluster.pod(uid).unwrap()).unwrap()
    }

    pub fn node(&self, name: &str) -> &Node {
        self.view.cluster.node(name).unwrap()
    }

    pub fn add_node(&mut self, name: &str) {
        let node = Node { name: name.into(), capacity: NODE, allocatable: NODE, ready: true, ..Node::default() };
        self.put(Object::Node(node));
        self.report(name, |_| {});
    }

    pub fn add_pod(&mut self, name: &str, node: &str) {
        let pod = pod(name, node);
        let replicas = Some(self.view.cluster.pods_of(&pod.workload).count() as u32 + 1);
        self.put(Object::Workload(Box::new(Workload { id: pod.workload.clone(), replicas, ..Workload::default() })));
        self.put(Object::Pod(pod.into()));
        self.report(node, |_| {});
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let mut node = self.node(name).clone();
        edit(&mut node);
        self.put(Object::Node(node));
    }

    /// Of [`WEB`], like the next two.
    pub fn edit_pod(&mut self, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.view.cluster.pod(WEB).unwrap().clone();
        edit(&mut pod);
        self.put(Object::Pod(pod.into()));
    }

    pub fn edit_container(&mut self, edit: impl FnOnce(&mut Container)) {
        self.edit_pod(|pod| edit(&mut pod.containers[0]));
    }

    pub fn edit_workload(&mut self, edit: impl FnOnce(&mut Workload)) {
        let mut workload = self.view.cluster.workload(&deployment("web")).unwrap().clone();
        edit(&mut workload);
        self.put(Object::Workload(workload.into()));
    }

    /// Makes each node a site of its own, so many milliseconds from any user.
    pub fn distances(&mut self, a: u64, b: u64) {
        for (name, millis) in [("a", a), ("b", b)] {
            self.edit_node(name, |node| {
                node.labels.insert(Settings::default().site_label, name.into());
                node.offer.latencies.insert(String::new(), Duration::from_millis(millis));
            });
        }
    }

    /// It has been so for a minute.
    pub fn cordon(&mut self, name: &str, state: PowerState) {
        let power = Some(PowerNote { state, since: self.view.now - MINUTE });
        let ready = state == PowerState::Draining;
        self.edit_node(name, |node| (node.power, node.cordoned, node.closed, node.ready) = (power, true, true, ready));
    }

    /// Replaces the namespace's policy.
    pub fn policy(&mut self, edit: impl FnOnce(&mut WorkloadPolicy)) {
        let mut policy = WorkloadPolicy { head: enforced(Some("shop")), ..WorkloadPolicy::default() };
        edit(&mut policy);
        self.put(Object::WorkloadPolicy(policy.into()));
    }

    /// Replaces the policy of the node `a`.
    pub fn node_policy(&mut self, edit: impl FnOnce(&mut Head)) {
        let mut policy = NodePolicy { head: enforced(None), node: Some("a".into()), ..NodePolicy::default() };
        edit(&mut policy.head);
        self.put(Object::NodePolicy(policy.into()));
    }

    /// It can switch both nodes, and has not needed this one for an hour.
    pub fn power_plan(&mut self, unneeded: &str) {
        let switch = Switch::WakeOnLan { mac: [0; 6], to: ([127, 0, 0, 1], 9).into() };
        let switches = [("a".into(), switch.clone()), ("b".into(), switch)].into();
        self.put(Object::PowerPlan(Box::new(PowerPlan { head: enforced(None), switches, terms: Terms::default() })));
        self.view.schedule.unneeded.insert(unneeded.into(), self.view.now - HOUR);
    }

    pub fn pause(&mut self, workload: Option<&str>, node: Option<&str>, revert: Option<Revert>) {
        let scope = Reference { name: workload.map(Into::into), ..Reference::default() };
        self.put(Object::Pause(Pause::new(scope, node.map(Into::into), revert)));
    }

    /// A report of the last minute.
    pub fn report(&mut self, node: &str, edit: impl FnOnce(&mut Report)) {
        let (used, held) = (Millicores(100), Bytes::mib(50));
        let containers = self.view.cluster.pods_on(node).map(|pod| {
            let (id, limit) = (format!("{}-run", pod.uid), pod.containers[0].spec.memory_limit);
            let cpu = CpuReport { usage: used, demand: used, ..CpuReport::default() };
            let memory = MemoryReport { usage: held, working_set: held, held, limit, ..MemoryReport::default() };
            ContainerReport { id, pod_uid: pod.uid.clone(), name: None, cpu: Some(cpu), memory: Some(memory) }
        });
        let idle = NodeReport { memory_total: NODE.memory, memory_available: NODE.memory, ..NodeReport::default() };
        let mut report = Report { span_ms: 60_000, node: idle, containers: containers.collect(), ..Report::default() };
        edit(&mut report);

        let payload = Message::Report(report).encode();
        self.event(Event::Message { node: node.into(), channel: Channel::Reports, payload });
    }

    /// Of [`WEB`].
    pub fn report_memory(&mut self, edit: impl FnOnce(&mut MemoryReport)) {
        self.report("a", |report| edit(report.containers[0].memory.as_mut().unwrap()));
    }

    pub fn silence(&mut self, node: &str) {
        self.event(Event::Message {
            node: node.into(),
            channel: Channel::Presence,
            payload: Message::Offline.encode(),
        });
    }

    /// Gives `web` a steady history that ends now.
    pub fn learn(&mut self, span: Duration) {
        let key = SeriesKey { workload: deployment("web"), container: "app".into(), node_class: None };
        let amounts = PerResource { cpu: Some(0.1), memory: Some((50 * MIB) as f32) };
        for at in ((self.view.now - span).0..self.view.now.0).step_by(60) {
            self.view.replay(&key, Sample { at: Time(at), amounts });
        }
    }

    /// A change of `web` that was made just now. Without a step it is a resize of [`WEB`].
    pub fn journal(&mut self, cause: Cause, edit: impl FnOnce(&mut Entry)) {
        let mut entry =
            Entry::new(self.view.journal.next_id(), self.view.now, &deployment("web"), cause, String::new());
        (entry.pod_uid, entry.outcome) = (WEB.into(), Outcome::Applied);
        edit(&mut entry);
        self.view.journal.add(entry);
    }

    /// Gives the namespace a quota on one limit, and returns the plan that meets it for `web` by resizing.
    pub fn quota(&mut self, limit: Field, amount: u64) -> Plan {
        let quotas = PerResource::from_fn(|resource| (resource == limit.resource()).then_some(Quota::Limit(amount)));
        self.policy(|policy| policy.head.quota = quotas);

        let (at, action, shares) = (self.view.now, Action::Resize, PerResource { cpu: 0.6, memory: 1.0 });
        let squeeze = Replicas::of(&self.view, &deployment("web")).unwrap().trial(action, shares).squeeze;
        let (goal, sizes) = (Goal::Workload(quotas), sizes(limit, amount));
        Plan { goal, at, squeeze, action, reason: "a quota".into(), replicas: None, sizes, in_force: true }
    }

    pub fn set_plan(&mut self, plan: Plan) {
        self.view.amend_workload(&deployment("web"), &mut self.effects, |state| state.plan = Some(plan));
    }

    /// Shows a loop the events since the last run, and calls each of its hooks. What it proposes is not carried out.
    pub fn run(&mut self, each: &mut impl Loop) -> Vec<Proposal> {
        self.effects.clear();
        let mut proposals = Vec::new();
        for observation in std::mem::take(&mut self.observations) {
            proposals.extend(self.ask(|view, out| each.observe(&observation, view, out)).1);
        }
        proposals.extend(self.ask(|view, out| each.each_tick(view, out)).1);
        proposals.extend(self.ask(|view, out| each.each_round(view, out)).1);
        proposals.extend(self.ask(|view, out| view.cluster.nodes().for_each(|it| each.each_node(it, view, out))).1);
        proposals
    }

    /// The same, without the reasons.
    pub fn changes(&mut self, each: &mut impl Loop) -> Vec<Change> {
        self.run(each).into_iter().map(|proposal| proposal.change).collect()
    }

    pub fn ask<T>(&mut self, call: impl FnOnce(&View, &mut Outbox) -> T) -> (T, Vec<Proposal>) {
        let (mut out, mut proposals) = (Outbox::default(), Vec::new());
        let answer = call(&self.view, &mut out);
        for output in out.into_outputs() {
            match output {
                Output::Proposal(proposal) => proposals.push(proposal),
                Output::Update(update) => self.view.update(update, &mut self.effects),
                Output::Effect(effect) => self.effects.push(effect),
            }
        }
        (answer, proposals)
    }

    /// Takes a change through the gate and `apply`.
    pub fn carry_out(&mut self, change: Change, reason: Reason) -> Result<(), Refusal> {
        let approved = gate::admit(Proposal { change, reason }, &self.view)?;
        let Self { view, attempts, effects, .. } = self;
        Apply { view, attempts, effects, answered_orders: None }.change(approved);
        Ok(())
    }

    /// The nodes that such a message went to.
    pub fn sent(&self, is_it: impl Fn(&Message) -> bool) -> Vec<&str> {
        let nodes = self.effects.iter().filter_map(|effect| match effect {
            Effect::Publish { node, message } if is_it(message) => Some(node.as_str()),
            _ => None,
        });
        nodes.collect()
    }
}
