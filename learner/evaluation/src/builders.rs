//! What both simulations build their clusters from.

use std::time::Duration;
use trimtab_common::{
    model::Network,
    units::{Bytes, Millicores, Size, Time},
};
use trimtab_engine::{
    cluster::{self, Container, WorkloadId},
    effect::Effect,
    event::{Event, Object},
    policy::{Head, PowerPlan, ServiceGraph, Switch, Terms},
    resources::Resources,
};
use trimtab_scaling::spec::Spec;
use trimtab_sim::{Load, Node, Pod, Simulation, World};

/// A midnight.
pub const START: Time = Time(1_800_057_600);
/// From a container's start until it is ready.
pub const STARTS_IN: Duration = Duration::from_secs(10);
/// What a k3s agent and its kernel take. None of it is reserved.
const SYSTEM: Size = Size { cpu: Millicores(150), memory: Bytes::mib(400) };

pub fn node(name: String, cores: u64, memory: Bytes) -> Node {
    let capacity = Size { cpu: Millicores(cores * 1000), memory };
    let mut node = Node::new(cluster::Node { name, capacity, allocatable: capacity, ..cluster::Node::default() });
    node.system = SYSTEM;
    node
}

/// The template of a Deployment.
pub fn pod(namespace: &str, name: &str, spec: Resources, load: Load) -> Pod {
    let container = Container { name: "app".into(), image: "1".into(), tag: "1".into(), spec, ..Container::default() };
    let workload = WorkloadId { namespace: namespace.into(), kind: "Deployment".into(), name: name.into() };
    Pod::new(cluster::Pod { workload, containers: vec![container], ..cluster::Pod::default() }, vec![load])
}

pub fn head(namespace: Option<&str>, name: &str) -> Head {
    Head { uid: name.into(), namespace: namespace.map(Into::into), name: name.into(), enforce: true, ..Head::default() }
}

pub fn graph(namespace: &str, name: &str, spec: Spec) -> Object {
    Object::Graph(ServiceGraph { head: head(Some(namespace), name), spec, ..Default::default() }.into())
}

/// Every node but the first has a plug.
pub fn power_plan(world: &World, terms: Terms) -> Object {
    let plug =
        |name: &String| Switch::Mqtt { broker: "hub".into(), topic: name.clone(), on: "1".into(), off: "0".into() };
    let switches = world.nodes.keys().skip(1).map(|name| (name.clone(), plug(name))).collect();
    Object::PowerPlan(PowerPlan { head: head(None, "power"), terms, switches }.into())
}

/// Answers each request to train a graph's model with this actor, untrained. Other training is left unanswered.
pub fn offer_actor(sim: &mut Simulation, actor: &Network) -> Vec<Event> {
    let answer = |asked| match asked {
        Effect::TrainGraph { key, simulation, .. } => Some(Event::GraphTrained(key, Ok(simulation.model(actor)))),
        _ => None,
    };
    sim.trainings.drain(..).filter_map(answer).collect()
}
