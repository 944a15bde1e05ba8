//! The learned baselines: one network over all nodes, from the same trainer. They mask what Trimtab's models mask.

use super::{
    dqn::{Dqn, Tuning},
    episodes::{NODES, SITES},
    network::{QNet, State},
};
use crate::TrainError;
use trimtab_placement::{
    experiment::Experiment,
    fleet::{Choice, Node, Pod},
    options::{FeasibleSite, Strategy, options},
    world::{Purpose, World},
};

const FEATURES: usize = 8;
pub const STEPS: usize = 10_000;
/// The share of its full power that an idle node draws.
const IDLE_POWER: f32 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// πO: a flat network, rewarded for each pod that is placed.
    Throughput,
    /// πU: a flat network, rewarded for the work done per unit of power.
    Utilisation,
    /// DRL-FORCH: DeepSets, punished for blocking and for missed latency.
    Forch,
}

pub struct Trained {
    peer: Peer,
    net: QNet,
    /// Of the experiment, which fix each node's place in a flat network.
    sites: usize,
    nodes: usize,
}

impl Trained {
    /// Also returns what each action stands for.
    fn state(peer: Peer, [sites, nodes]: [usize; 2], pod: &Pod, options: &[FeasibleSite<'_>]) -> (State, Vec<Choice>) {
        let members = options.iter().flat_map(|open| {
            open.nodes.iter().map(move |&(index, node)| {
                let ([a, b, c], [d, e, f]) = (node.used.shares_of(node.capacity), pod.demand.shares_of(node.capacity));
                let latency = open.site.latency.zip(pod.intent.soft).filter(|_| peer == Peer::Forch);
                let latency = latency.map_or(0.0, |(latency, soft)| latency.div_duration_f32(soft));
                ([1.0, a, b, c, d, e, f, latency], Choice { site: open.index, node: index })
            })
        });
        let (rows, choices): (Vec<[f32; FEATURES]>, Vec<Choice>) = members.unzip();
        if peer == Peer::Forch {
            return (State::of(rows), choices);
        }
        let allowed: Vec<_> = choices.iter().map(|choice| choice.node * sites + choice.site).collect();
        let mut all = vec![[0.0; FEATURES]; nodes];
        allowed.iter().zip(rows).for_each(|(place, row)| all[*place] = row);
        let choices = (0..nodes).map(|place| Choice { site: place % sites, node: place / sites }).collect();
        (State { rows: all.into_flattened(), allowed }, choices)
    }
}

impl Strategy for Trained {
    fn pick(&self, pod: &Pod, options: &[FeasibleSite<'_>]) -> Option<Choice> {
        let (state, choices) = Self::state(self.peer, [self.sites, self.nodes], pod, options);
        Some(choices[self.net.best(&[&state]).ok()?[0].0])
    }
}

fn work_per_power(world: &World) -> f32 {
    let fill = |node: &Node| node.fill(Default::default());
    let power: f32 = world.nodes_on().map(|node| IDLE_POWER + (1.0 - IDLE_POWER) * fill(node)).sum();
    world.nodes_on().map(fill).sum::<f32>() / power
}

/// A flat network is trained at the experiment's size, since it serves no other. `progress` gets the step.
pub fn train(
    peer: Peer,
    on: &Experiment,
    steps: usize,
    seed: u64,
    progress: &mut dyn FnMut(usize),
) -> Result<Trained, TrainError> {
    let random = &mut Purpose::Training.random(seed);
    let (size, pods, net) = match peer {
        Peer::Forch => ([SITES, NODES], 3 * NODES, QNet::sets(FEATURES, random)?),
        _ => ([on.sites, on.nodes], on.pods, QNet::flat(FEATURES, on.nodes, random)?),
    };
    let mut agent = Dqn::new(net, Tuning { steps, rate: 1e-3, discount: 0.9 }, rand::SeedableRng::from_rng(random))?;
    // An episode in which no pod fits takes no step.
    for _ in 0..steps {
        let mut world = World::new(on.catalogue.clone(), size[0], size[1], random);
        for _ in 0..pods.min(steps.saturating_sub(agent.step)) {
            let (pod, user) = (world.pod(random), world.user(random));
            let sites = world.sites(&user);
            let Ok(options) = options(&pod, &sites) else {
                agent.earn(-1.0);
                continue;
            };
            let (state, choices) = Trained::state(peer, size, &pod, &options);
            let at = choices[agent.decide(state)?];
            world.node(at).add(pod.demand);
            agent.earn(match peer {
                Peer::Throughput => 1.0,
                Peer::Utilisation => work_per_power(&world),
                Peer::Forch => -f32::from(u8::from(!pod.intent.is_met(Some(user.latencies[at.site])))),
            });
        }
        agent.cut_off();
        progress(agent.step);
        if agent.step >= steps {
            break;
        }
    }
    Ok(Trained { peer, net: agent.net, sites: size[0], nodes: size[1] })
}
