//! What the two networks are trained on, and what they are rewarded for.

use super::{Preset, dqn::Dqn, network::State};
use candle_core::Result;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use trimtab_placement::{
    catalogue::Catalogue,
    features::{self, NodeView, SiteView},
    fleet::{Amounts, Choice, Intent, Node, Pod, Site},
    options::{Strategy, options},
    rule::Rule,
    world::World,
};

pub const SITES: usize = 5;
pub const NODES: usize = 50;
const PODS: usize = 200;

impl Preset {
    fn of_site(self, site: &SiteView) -> f32 {
        let (latency, other) = (if site.meets_soft { 1.0 } else { 0.5 }, f32::from(u8::from(site.foreign)));
        match self {
            Self::Paper => latency - other,
            Self::Default => {
                let opening = if site.opens { 0.04 + 0.25 * site.dearness } else { 0.0 };
                latency - 0.3 * other - 0.4 * site.latency - opening
            }
        }
    }

    /// `nodes` are the site's, with the pod on the `chosen` one.
    fn of_node(self, view: &NodeView, chosen: usize, nodes: &[Node]) -> f32 {
        let opened = f32::from(u8::from(view.idle));
        match self {
            Self::Paper => {
                let pods = nodes.iter().map(|node| node.pods).sum::<u32>() as f32;
                let dearest = nodes.iter().map(|node| node.price).fold(f32::MIN_POSITIVE, f32::max);
                let on = nodes.iter().filter(|node| !node.is_idle()).count() as f32;
                pods / on - 0.02 * opened * nodes[chosen].price / dearest
            }
            Self::Default => {
                let opening = 1.0 + 2.0 * view.core_price + 1.5 * view.rent + 0.8 * view.smallness;
                0.5 * (view.fill - view.stranded()) - opened * opening
            }
        }
    }
}

/// Takes a pod away now and then, as the end of its lifetime would.
struct Departures {
    chance: f64,
    running: Vec<(Choice, Amounts)>,
}

impl Departures {
    fn new(random: &mut ChaCha8Rng) -> Self {
        Self { chance: if random.random_bool(0.5) { 0.0 } else { random.random_range(0.0..0.6) }, running: Vec::new() }
    }

    fn start(&mut self, world: &mut World, at: Choice, demand: Amounts) {
        world.node(at).add(demand);
        self.running.push((at, demand));
    }

    fn pass(&mut self, world: &mut World, random: &mut ChaCha8Rng) {
        if !self.running.is_empty() && random.random_bool(self.chance) {
            let (at, demand) = self.running.swap_remove(random.random_range(0..self.running.len()));
            world.node(at).remove(demand);
        }
    }
}

/// The outer network picks the sites, and a rule the nodes.
pub fn of_sites(agent: &mut Dqn, catalogue: Catalogue, preset: Preset, random: &mut ChaCha8Rng) -> Result<()> {
    let (mut world, mut departures) = (World::new(catalogue, SITES, NODES, random), Departures::new(random));
    for place in &mut world.places {
        (place.hidden, place.present) = (random.random_bool(0.1), random.random_bool(0.95));
    }
    let (inner, has_tenants) =
        (if preset == Preset::Paper { Rule::LeastAllocated } else { Rule::Greedy }, random.random_bool(0.8));
    for _ in 0..random.random_range(PODS / 10..PODS) {
        departures.pass(&mut world, random);
        let (pod, user) = (world.pod(random), world.user(random));
        let mut sites = world.sites(&user);
        sites.iter_mut().for_each(|site| site.foreign &= has_tenants);
        let Ok(options) = options(&pod, &sites) else { continue };
        let views = features::sites(&pod, &options);
        let site = agent.decide(State::of(views.iter().map(SiteView::row).collect()))?;
        agent.earn(preset.of_site(&views[site]));
        let Some(at) = inner.pick(&pod, &options[site..=site]) else { continue };
        departures.start(&mut world, at, pod.demand);
    }
    agent.cut_off();
    Ok(())
}

/// The inner network fills one site after another, until a pod fits nowhere.
pub fn of_nodes(agent: &mut Dqn, catalogue: Catalogue, preset: Preset, random: &mut ChaCha8Rng) -> Result<()> {
    let mut world = World::new(catalogue, SITES, NODES, random);
    for site in 0..SITES {
        let mut departures = Departures::new(random);
        for _ in 0..random.random_range(PODS / 20..PODS / 2) {
            departures.pass(&mut world, random);
            let pod = Pod { intent: Intent::default(), ..world.pod(random) };
            let sites = [Site { latency: None, foreign: false, hidden: false, nodes: &world.places[site].nodes }];
            let Ok(options) = options(&pod, &sites) else { break };
            let views = features::nodes(&pod, &options[0]);
            let position = agent.decide(State::of(views.iter().map(NodeView::row).collect()))?;
            let node = options[0].nodes[position].0;
            departures.start(&mut world, Choice { site, node }, pod.demand);
            agent.earn(preset.of_node(&views[position], node, &world.places[site].nodes));
        }
        agent.cut_off();
    }
    Ok(())
}
