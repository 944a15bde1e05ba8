//! Builds small simulated clusters, and reads them.

pub use std::{rc::Rc, time::Duration};
pub use trimtab_agent_core::Limit;
pub use trimtab_common::units::{Bytes, DAY, HOUR, MINUTE, Millicores, Resource, Size, Time};
pub use trimtab_engine::{
    Settings,
    cluster::{self, Container, Selector, Term, WorkloadId},
    event::{Event, Object},
    policy::*,
    report::Status,
    resources::{PerResource, Quota, Resources},
    view::{Cause, Outcome},
};
use trimtab_engine::{Shipped, view::Entry};
pub use trimtab_sim::{Cgroup, Demand, Latency as Response, Load, Moment, Node, Pod, Simulation, World};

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

pub const ALL: Allow = Allow { restart: false, offload: false, ..Allow::ALL };

pub fn with(mut pod: Pod, change: impl FnOnce(&mut cluster::Pod)) -> Pod {
    change(&mut pod.object);
    pod
}

pub fn node(name: &str, cores: u64, memory: u64, pods: Vec<Pod>) -> Node {
    let capacity = Size { cpu: Millicores(cores * 1000), memory: Bytes::mib(memory) };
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

pub fn pause(revert: Option<Revert>) -> Object {
    Object::Pause(Pause { name: "pause".into(), revert, ..Pause::default() })
}

pub trait Helpers {
    /// One Pi with 4 cores and 4 GiB.
    fn new(pods: Vec<Pod>, objects: Vec<Object>) -> Self;
    fn of(nodes: Vec<Node>, objects: Vec<Object>) -> Self;
    /// In steps of a second.
    fn run(&mut self, span: Duration);
    /// In steps of a minute, for hours and days.
    fn fast_forward(&mut self, span: Duration);
    fn node(&mut self) -> &mut Node;
    fn pod(&mut self, name: &str) -> &mut Pod;
    fn spec(&mut self, name: &str) -> Resources;
    fn restarts(&mut self, name: &str) -> u32;
    fn cgroup(&mut self, name: &str) -> &mut Cgroup;
    fn status(&self) -> Status;
    fn assert_at_risk(&self, text: &str);
    fn pods_of(&self, workload: &str) -> Vec<&cluster::Pod>;
    fn deployment(&mut self, name: &str) -> &mut trimtab_sim::Deployment;
    fn policy(&self, name: &str) -> PolicyStatus;
    /// The scalings, moves and caps that were made for a workload, in words.
    fn steps(&self, workload: &str) -> Vec<String>;
    fn has_event(&self, reason: &str) -> bool;
    /// The changes that were made, oldest first.
    fn applied(&self) -> Vec<Entry>;
    /// The cores that some pods get over the next `span`.
    fn cores_over(&mut self, span: Duration, names: &[&str]) -> f64;
}

impl Helpers for Simulation {
    fn new(pods: Vec<Pod>, objects: Vec<Object>) -> Self {
        Self::of(vec![node("pi", 4, 4096, pods)], objects)
    }

    fn of(nodes: Vec<Node>, objects: Vec<Object>) -> Self {
        // The tests of how cuts deepen have the default.
        let mut settings = Settings { full_cuts_after: Duration::ZERO, ..Settings::default() };
        settings.users.networks.push("192.0.2.0/24".parse().unwrap());
        Self::start(World::new(START, nodes), objects, settings, Shipped::load().unwrap())
    }

    fn run(&mut self, span: Duration) {
        (0..span.as_secs()).for_each(|_| self.step(SECOND));
    }

    fn fast_forward(&mut self, span: Duration) {
        (0..span.as_secs() / 60).for_each(|_| self.step(MINUTE));
    }

    fn node(&mut self) -> &mut Node {
        self.world.nodes.values_mut().next().unwrap()
    }

    fn pod(&mut self, name: &str) -> &mut Pod {
        self.world.pod(name).unwrap()
    }

    fn spec(&mut self, name: &str) -> Resources {
        self.pod(name).object.containers[0].spec
    }

    fn restarts(&mut self, name: &str) -> u32 {
        self.pod(name).object.containers[0].restarts
    }

    fn cgroup(&mut self, name: &str) -> &mut Cgroup {
        self.pod(name).cgroup(0).unwrap()
    }

    fn status(&self) -> Status {
        self.engine.report().status()
    }

    #[track_caller]
    fn assert_at_risk(&self, text: &str) {
        let risks = self.status().risks;
        assert!(risks.iter().any(|risk| risk.text.contains(text)), "{text:?} is not in {risks:#?}");
    }

    fn pods_of(&self, workload: &str) -> Vec<&cluster::Pod> {
        self.world.pods().map(|pod| &pod.object).filter(|pod| pod.workload.name == workload).collect()
    }

    fn deployment(&mut self, name: &str) -> &mut trimtab_sim::Deployment {
        self.world.workloads.values_mut().find(|it| it.object.id.name == name).unwrap()
    }

    fn policy(&self, name: &str) -> PolicyStatus {
        self.status().policies.into_iter().find(|policy| policy.name == name).unwrap()
    }

    fn steps(&self, workload: &str) -> Vec<String> {
        let steps = self.applied().into_iter().filter(|entry| entry.workload.name == workload && entry.step.is_some());
        steps.map(|entry| entry.to_string()).collect()
    }

    fn has_event(&self, reason: &str) -> bool {
        self.world.events.iter().any(|event| event.reason == reason)
    }

    fn applied(&self) -> Vec<Entry> {
        self.entries().into_iter().filter(|entry| entry.outcome == Outcome::Applied).collect()
    }

    fn cores_over(&mut self, span: Duration, names: &[&str]) -> f64 {
        let spent = |sim: &mut Self| names.iter().map(|name| sim.cgroup(name).cpu.usage_usec).sum::<u64>();
        let before = spent(self);
        self.run(span);
        (spent(self) - before) as f64 / span.as_micros() as f64
    }
}
