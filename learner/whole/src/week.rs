//! A fleet at work under one stack, and what that took.

mod figures;
mod peers;
mod stack;
mod traffic;
mod work;

pub use figures::Figures;
pub use stack::{Power, Scaler, Scheduler, Sizer, Stack};
pub use work::{Traces, Work};

use crate::parts::{self, START};
use peers::Peers;
use std::time::Duration;
use traffic::Traffic;
use trimtab_common::{
    model::{ModelError, Network},
    scaling::STEP,
    units::HOUR,
};
use trimtab_engine::{Settings, Shipped, event::Event};
use trimtab_scaling::model::{self, Algorithm};
use trimtab_sim::{Rig, World, from_node, hooks::Score};

enum Cluster {
    Alone(Box<World>, Score),
    /// With the actor that every graph gets.
    WithTrimtab(Box<Rig>, Network),
}

impl Cluster {
    fn new(world: World, work: &Work, stack: Stack) -> Result<Self, ModelError> {
        if !stack.has_trimtab() {
            return Ok(Self::Alone(world.into(), stack.score()));
        }
        let objects = stack.objects(work, &world);
        let mut rig = Rig::start(world, objects, Settings::default(), Shipped::load()?);
        (rig.score, rig.planner_looks) = (stack.score(), work.planner_looks());
        rig.has_extender = stack.scheduler == Scheduler::Trimtab;
        Ok(Self::WithTrimtab(rig.into(), model::shipped(Algorithm::Maddpg, "varied").ok_or(ModelError::NotAModel)?))
    }

    fn world(&mut self) -> &mut World {
        match self {
            Self::Alone(world, _) => world,
            Self::WithTrimtab(rig, _) => &mut rig.world,
        }
    }

    fn control(&mut self) {
        match self {
            Self::Alone(world, score) => world.control(score),
            Self::WithTrimtab(rig, _) => rig.control(),
        }
    }

    /// Returns what the learner hears from the nodes.
    fn advance(&mut self, cut_off: &[String]) -> Vec<Event> {
        let Self::WithTrimtab(rig, _) = self else {
            self.world().step(STEP);
            return Vec::new();
        };
        let names: Vec<_> = rig.world.nodes.keys().cloned().collect();
        let wills: Vec<_> = names.iter().filter_map(|it| rig.set_link(it, !cut_off.contains(it))).collect();
        wills.into_iter().chain(rig.advance(STEP).into_iter().map(|(node, it)| from_node(node, &it))).collect()
    }

    /// A real agent votes within a second of the relay, so its vote comes before the learner's next step.
    fn learn(&mut self, heard: Vec<Event>) {
        if let Self::WithTrimtab(rig, actor) = self {
            let events = [rig.world.watch(), parts::offer_actor(rig, actor), heard, vec![Event::Tick]];
            rig.settle(events.into_iter().flatten().collect());
            rig.records.clear();
        }
        self.world().events.clear();
    }
}

/// `on_hour` is told of each simulated hour.
pub fn run(work: &Work, stack: Stack, on_hour: &dyn Fn()) -> Result<Figures, ModelError> {
    let (mut world, mut traffic) = (work.fleet(), Traffic::new(work));
    traffic.deploy(&mut world);
    let (mut cluster, mut peers) = (Cluster::new(world, work, stack)?, Peers::new(work, stack));
    let mut figures = Figures::default();
    for at in (0..work.span.as_secs()).step_by(STEP.as_secs() as usize).map(Duration::from_secs) {
        work.roll_out(cluster.world(), at);
        cluster.control();
        // No pod comes or goes between the offer and its count.
        traffic.offer(cluster.world(), at);
        let cut_off = work.cut_off(cluster.world(), at);
        let heard = cluster.advance(&cut_off);
        let served = traffic.served(cluster.world(), at);
        cluster.learn(heard);
        let world = cluster.world();
        peers.act(world, &cut_off);
        figures.add(world, served, work.span - at);
        if world.now.since(START).as_secs().is_multiple_of(HOUR.as_secs()) {
            on_hour();
        }
    }
    Ok(figures)
}
