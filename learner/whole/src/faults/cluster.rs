//! A small cluster for one seed: what runs, which policies there are, and whether the models are sound.

use super::weather::Weather;
use crate::parts::{self, START, STARTS_IN, head};
use rand::RngExt;
use std::{rc::Rc, time::Duration};
use trimtab_common::{
    forecast::Forecaster,
    model::{ModelError, Network},
    remedy::Meta,
    units::{Bytes, MINUTE, Millicores},
};
use trimtab_engine::{
    Settings, Shipped,
    event::Object,
    policy::{Allow, Head, Manage, NodePolicy, Rules, Terms, WorkloadPolicy},
    resources::{PerResource, Quota, Resources},
};
use trimtab_scaling::{
    model::{self, Algorithm},
    spec::{Member, Spec},
};
use trimtab_sim::{Demand, Load, Moment, Pod, Rig, World, hooks::Score};

pub const WARM_UP: Duration = MINUTE;
pub const MOST_REPLICAS: u32 = 4;
/// No container ever wants more.
pub const MOST_CORES: f64 = 0.9;
pub const MOST_HELD: Bytes = Bytes::mib(400);

/// What the user has consented to.
pub struct Setting {
    /// Of the policy for the namespace `shop`, and of the one for all nodes. `None` unless it is enforced.
    pub shop: Option<Allow>,
    pub nodes: Option<Allow>,
    pub may_set_limits: bool,
    pub has_graph: bool,
    pub has_power_plan: bool,
    pub actor: Network,
}

/// CPU comes and goes. Memory may step up once, by as much as a rescue can follow.
fn load(weather: &mut Weather, held: u64, grown: u64) -> Load {
    let (period, grows_at) = (weather.within(60..600), Duration::from_secs(weather.within(100..900)));
    let cores = [(); 2].map(|()| weather.random.random_range(0.02..MOST_CORES));
    Rc::new(move |moment: Moment| {
        let at = moment.now.since(START);
        let held = Bytes::mib(if at < grows_at { held } else { grown });
        Demand {
            cores: cores[(at.as_secs() / period % 2) as usize],
            held,
            starting: moment.age < STARTS_IN,
            ..Demand::default()
        }
    })
}

fn size(cpu: u64, memory: u64, cpu_limit: Option<u64>, limit: u64) -> Resources {
    let (cpu_request, memory_request) = (Some(Millicores(cpu)), Some(Bytes::mib(memory)));
    Resources {
        cpu_request,
        memory_request,
        cpu_limit: cpu_limit.map(Millicores),
        memory_limit: Some(Bytes::mib(limit)),
    }
}

fn workloads(weather: &mut Weather) -> Vec<(Pod, u32)> {
    let plain = size(500, 256, None, 512);
    let kinds = [
        ("shop", "roomy", size(900, 400, None, 900), 2, [100, 100]),
        ("shop", "growing", size(200, 100, None, 200), 1, [120, 260]),
        ("shop", "shrinking", size(300, 400, None, 800), 1, [400, 90]),
        ("shop", "guaranteed", size(400, 300, Some(400), 300), 1, [80, 80]),
        ("shop", "bare", Resources::default(), 1, [60, 90]),
        ("shop", "pinned", plain, 1, [90, 90]),
        ("shop", "ignored", plain, 1, [90, 90]),
        ("kube-system", "dns", plain, 1, [50, 50]),
        ("other", "neighbour", plain, 1, [90, 90]),
        ("mesh", "front", size(300, 64, Some(300), 128), 2, [30, 30]),
    ];
    let deployment = |(namespace, name, spec, replicas, [held, grown]): (&str, &str, _, _, [u64; 2])| {
        let mut pod = parts::pod(namespace, name, spec, load(weather, held, grown));
        pod.object.ignored = name == "ignored";
        pod.object.placement.pinned = (name == "pinned").then(|| "its volume is local".into());
        (!weather.one_in(3)).then_some((pod, replicas))
    };
    kinds.into_iter().filter_map(deployment).collect()
}

fn policy_head(weather: &mut Weather, namespace: Option<&str>, name: &str, shares: [f64; 2]) -> Head {
    let [moves, scale, restart, cpu, memory, advises] = [2, 2, 2, 3, 3, 5].map(|count| weather.one_in(count));
    let kind = if namespace.is_some() { Quota::OfUsage } else { Quota::OfCapacity };
    let quota = PerResource { cpu: cpu.then_some(kind(shares[0])), memory: memory.then_some(kind(shares[1])) };
    Head { allow: Allow { resize: true, moves, scale, restart }, quota, enforce: !advises, ..head(namespace, name) }
}

/// The same shape with random weights, small or huge.
fn garbled(network: &Network, weather: &mut Weather) -> Result<Network, ModelError> {
    let (mut layers, scale) = (network.layers().to_vec(), weather.pick([0.0, 1.0, 30.0, 1e30].into_iter()));
    for weight in layers.iter_mut().flat_map(|layer| layer.weights.iter_mut().chain(&mut layer.biases)) {
        *weight = weather.random.random_range(-1.0..1.0) * scale.unwrap_or(1.0f32);
    }
    Network::new(network.kind(), layers)
}

pub fn draw(weather: &mut Weather) -> Result<(Rig, Setting), ModelError> {
    let mut world = World::new(START, ["a", "b", "c"].map(|name| parts::node(name.into(), 4, Bytes::mib(4096))));
    workloads(weather).iter().for_each(|(pod, replicas)| world.deploy(pod, *replicas));
    (0..2).for_each(|_| world.control(&mut Score::LeastAllocated));

    let manage = if weather.one_in(2) { Manage::RequestsAndLimits } else { Manage::Requests };
    let rules = Rules { manage: PerResource::from_fn(|_| manage), lower_limits_after: WARM_UP, ..Rules::DEFAULT };
    let shop =
        WorkloadPolicy { head: policy_head(weather, Some("shop"), "shop", [0.7, 0.7]), rules, ..Default::default() };
    let nodes = NodePolicy { head: policy_head(weather, None, "nodes", [0.3, 0.1]), ..NodePolicy::default() };
    let front = Member { name: "front".into(), least: 1, most: MOST_REPLICAS, ..Member::default() };
    let short = MINUTE / 2;
    let terms =
        Terms { quiet_for: 2 * MINUTE, min_on: short, min_off: short, shutdown_grace: short, ..Terms::default() };
    let [has_nodes, has_graph, has_power_plan, is_garbled] = [2, 2, 2, 3].map(|count| weather.one_in(count));

    let (mut shipped, mut actor) =
        (Shipped::load()?, model::shipped(Algorithm::Maddpg, "varied").ok_or(ModelError::NotAModel)?);
    if is_garbled {
        shipped.forecaster = Forecaster::new(garbled(shipped.forecaster.network(), weather)?)?;
        (shipped.meta, actor) = (Meta::new(garbled(shipped.meta.network(), weather)?)?, garbled(&actor, weather)?);
    }
    let setting = Setting {
        shop: shop.head.enforce.then_some(shop.head.allow),
        nodes: (has_nodes && nodes.head.enforce).then_some(nodes.head.allow),
        may_set_limits: manage == Manage::RequestsAndLimits || shop.head.quota != PerResource::default(),
        has_graph,
        has_power_plan,
        actor,
    };
    let objects = [
        Some(Object::WorkloadPolicy(shop.into())),
        has_nodes.then(|| Object::NodePolicy(nodes.into())),
        has_graph.then(|| parts::graph("mesh", "mesh", Spec { members: vec![front], ..Spec::default() })),
        has_power_plan.then(|| parts::power_plan(&world, terms)),
    ];
    let settings = Settings { step: MINUTE / 6, warm_up: WARM_UP, ..Settings::default() };
    let mut rig = Rig::start(world, objects.into_iter().flatten().collect(), settings, shipped);
    (rig.has_extender, rig.planner_looks) = (true, 200);
    Ok((rig, setting))
}
