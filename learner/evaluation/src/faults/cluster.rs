//! A small cluster for one seed: what runs, which policies there are, and whether the models are sound.

use super::injector::Injector;
use crate::builders::{self, START, STARTS_IN, head};
use rand::RngExt;
use std::{rc::Rc, time::Duration};
use trimtab_common::{
    forecast::Forecaster,
    model::{ModelError, Network},
    remedy::Meta,
    units::{Bytes, MINUTE, Millicores, Resource},
};
use trimtab_engine::{
    Settings, Shipped,
    cluster::WorkloadId,
    event::Object,
    policy::{Allow, Head, Manage, NodePolicy, Rules, Terms, WorkloadPolicy},
    resources::{PerResource, Quota, Resources},
};
use trimtab_scaling::{
    model::{self, Algorithm},
    spec::{Member, Spec},
};
use trimtab_sim::{Demand, Load, Moment, Pod, Simulation, World, hooks::Score};

/// A run is short, so these stand in for 15 minutes, an hour, a day and 7 days of history.
pub const WARM_UP: Duration = MINUTE;
pub const NEW_IMAGE_FOR: Duration = Duration::from_secs(4 * WARM_UP.as_secs());
pub const FULL_CUTS_AFTER: Duration = Duration::from_secs(5 * WARM_UP.as_secs());
pub const LOWER_LIMITS_AFTER: Duration = Duration::from_secs(7 * WARM_UP.as_secs());
pub const SAMPLE_EVERY: Duration = Duration::from_secs(10);
pub const MOST_REPLICAS: u32 = 4;
/// No container ever wants more.
pub const MOST_CORES: f64 = 0.9;
pub const MOST_HELD: Bytes = Bytes::mib(400);

/// What the user has consented to.
pub struct Consent {
    /// Of the policy for the namespace `shop`, and of the one for all nodes. `None` unless it is enforced.
    shop: Option<Allow>,
    nodes: Option<Allow>,
    manages_limits: bool,
    shop_quota: PerResource<bool>,
    has_node_cpu_quota: bool,
    pub has_graph: bool,
    pub has_power_plan: bool,
}

impl Consent {
    /// What the policies that reach a workload allow between them.
    pub fn allowed(&self, id: &WorkloadId) -> Option<Allow> {
        if is_exempt(id) {
            return None;
        }
        let own = if id.namespace == "shop" { self.shop } else { None };
        own.into_iter().chain(self.nodes).reduce(|a, b| Allow {
            resize: true,
            moves: a.moves || b.moves,
            scale: a.scale || b.scale,
            restart: a.restart || b.restart,
            offload: false,
        })
    }

    pub fn may_drain(&self, id: &WorkloadId) -> bool {
        self.has_power_plan && !is_exempt(id)
    }

    pub fn may_set_limits(&self) -> bool {
        self.manages_limits || self.shop_quota.cpu || self.shop_quota.memory
    }

    pub fn has_quota(&self, resource: Resource) -> bool {
        self.shop_quota[resource] || (resource == Resource::Cpu && self.has_node_cpu_quota)
    }
}

fn is_exempt(id: &WorkloadId) -> bool {
    id.namespace == "kube-system" || id.name == "ignored"
}

/// CPU comes and goes. Memory may step up once, by as much as a rescue can follow.
fn load(injector: &mut Injector, held: u64, grown: u64) -> Load {
    let (period, grows_at) = (injector.within(60..600), Duration::from_secs(injector.within(100..900)));
    let cores = [(); 2].map(|()| injector.random.random_range(0.02..MOST_CORES));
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

fn workloads(injector: &mut Injector) -> Vec<(Pod, u32)> {
    let plain = size(500, 256, None, 512);
    // Both call for a rescue. The first would still fit the declared limit, but not with the headroom of rule 1.
    let grown = if injector.one_in(2) { 175 } else { 260 };
    let kinds = [
        ("shop", "roomy", size(900, 400, None, 900), 2, [100, 100]),
        ("shop", "growing", size(200, 100, None, 200), 1, [120, grown]),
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
        let mut pod = builders::pod(namespace, name, spec, load(injector, held, grown));
        pod.object.ignored = name == "ignored";
        pod.object.placement.pinned = (name == "pinned").then(|| "its volume is local".into());
        (!injector.one_in(3)).then_some((pod, replicas))
    };
    kinds.into_iter().filter_map(deployment).collect()
}

/// Some pods have had most of the day's resizes under an earlier learner.
fn spend_budgets(world: &mut World, injector: &mut Injector) {
    for pod in world.nodes.values_mut().flat_map(|node| &mut node.pods) {
        let earlier = if injector.one_in(4) { injector.within(18..25) as u32 } else { 0 };
        for minutes in (1..=earlier).rev() {
            pod.object.safeguards.resizes.cpu.spend(START - minutes * MINUTE);
        }
    }
}

fn policy_head(injector: &mut Injector, namespace: Option<&str>, name: &str, shares: [f64; 2]) -> Head {
    let [moves, scale, restart, cpu, memory, advises] = [2, 2, 2, 3, 3, 5].map(|count| injector.one_in(count));
    let kind = if namespace.is_some() { Quota::OfUsage } else { Quota::OfCapacity };
    let quota = PerResource { cpu: cpu.then_some(kind(shares[0])), memory: memory.then_some(kind(shares[1])) };
    Head {
        allow: Allow { resize: true, moves, scale, restart, offload: false },
        quota,
        enforce: !advises,
        ..head(namespace, name)
    }
}

/// The same shape with random weights, small or huge.
fn garbled(network: &Network, injector: &mut Injector) -> Result<Network, ModelError> {
    let (mut layers, scale) = (network.layers().to_vec(), injector.pick([0.0, 1.0, 30.0, 1e30].into_iter()));
    for weight in layers.iter_mut().flat_map(|layer| layer.weights.iter_mut().chain(&mut layer.biases)) {
        *weight = injector.random.random_range(-1.0..1.0) * scale.unwrap_or(1.0f32);
    }
    Network::new(network.kind(), layers)
}

/// With the actor that its graph is to get.
pub fn draw(injector: &mut Injector) -> Result<(Simulation, Consent, Network), ModelError> {
    let mut world = World::new(START, ["a", "b", "c"].map(|name| builders::node(name.into(), 4, Bytes::mib(4096))));
    workloads(injector).iter().for_each(|(pod, replicas)| world.deploy(pod, *replicas));
    (0..2).for_each(|_| world.control(&mut Score::LeastAllocated));
    spend_budgets(&mut world, injector);

    let manage = if injector.one_in(2) { Manage::RequestsAndLimits } else { Manage::Requests };
    let rules =
        Rules { manage: PerResource::from_fn(|_| manage), lower_limits_after: LOWER_LIMITS_AFTER, ..Rules::DEFAULT };
    let shop =
        WorkloadPolicy { head: policy_head(injector, Some("shop"), "shop", [0.7, 0.7]), rules, ..Default::default() };
    let nodes = NodePolicy { head: policy_head(injector, None, "nodes", [0.3, 0.1]), ..NodePolicy::default() };
    let front = Member { name: "front".into(), least: 1, most: MOST_REPLICAS, ..Member::default() };
    let short = MINUTE / 2;
    let terms =
        Terms { quiet_for: 2 * MINUTE, min_on: short, min_off: short, shutdown_grace: short, ..Terms::default() };
    let [has_nodes, has_graph, has_power_plan, is_garbled] = [2, 2, 2, 3].map(|count| injector.one_in(count));

    let (mut shipped, mut actor) =
        (Shipped::load()?, model::shipped(Algorithm::Maddpg, "varied").ok_or(ModelError::NotAModel)?);
    if is_garbled {
        shipped.forecaster = Forecaster::new(garbled(shipped.forecaster.network(), injector)?)?;
        (shipped.meta, actor) = (Meta::new(garbled(shipped.meta.network(), injector)?)?, garbled(&actor, injector)?);
    }
    let consent = Consent {
        shop: shop.head.enforce.then_some(shop.head.allow),
        nodes: (has_nodes && nodes.head.enforce).then_some(nodes.head.allow),
        manages_limits: manage == Manage::RequestsAndLimits,
        shop_quota: PerResource::from_fn(|resource| shop.head.quota[resource].is_some()),
        has_node_cpu_quota: has_nodes && nodes.head.quota.cpu.is_some(),
        has_graph,
        has_power_plan,
    };
    let objects = [
        Some(Object::WorkloadPolicy(shop.into())),
        has_nodes.then(|| Object::NodePolicy(nodes.into())),
        has_graph.then(|| builders::graph("mesh", "mesh", Spec { members: vec![front], ..Spec::default() })),
        has_power_plan.then(|| builders::power_plan(&world, terms)),
    ];
    let settings =
        Settings { step: SAMPLE_EVERY, warm_up: WARM_UP, full_cuts_after: FULL_CUTS_AFTER, ..Settings::default() };
    let mut sim = Simulation::start(world, objects.into_iter().flatten().collect(), settings, shipped);
    (sim.has_extender, sim.planner_looks) = (true, 200);
    Ok((sim, consent, actor))
}
