//! Offers the work to the pods, and sees how much of it they get done.

use super::work::{REPLICA_CORES, Series, Work};
use crate::builders::{self, START, STARTS_IN};
use std::{cell::Cell, collections::BTreeMap, rc::Rc, time::Duration};
use trimtab_common::units::{Bytes, DAY, Millicores};
use trimtab_engine::resources::{PerResource, Resources};
use trimtab_sim::{Demand, Moment, Pod, World};

pub const NAMESPACE: &str = "fleet";
const REPLICA_HOLDS: Bytes = Bytes::mib(80);

/// In cores, over one step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Served {
    /// At the entries of the graphs. A request is late if any service has no time for it.
    pub requests: f64,
    pub late: f64,
    /// Of the other workloads.
    pub work: f64,
    pub undone: f64,
}

pub struct Traffic<'a> {
    work: &'a Work,
    /// By service: the cores of work in all, and for each ready replica.
    services: BTreeMap<&'a str, (f64, Rc<Cell<f64>>)>,
    names: Vec<String>,
}

fn starting(moment: Moment, cores: f64, held: Bytes) -> Demand {
    let starting = moment.age < STARTS_IN;
    Demand { cores, held, starting, ..Demand::default() }
}

/// A third declare nothing. The others' owners go by the first day, with a margin.
fn workload(index: usize, name: &str, usage: &PerResource<Series>) -> Pod {
    let memory = |factor: f64| Some(Bytes((usage.memory.peak(DAY) * factor) as u64).ceil_to(Bytes::mib(16)));
    let declared = Resources {
        cpu_request: Some(Millicores::from_cores((usage.cpu.mean(DAY) * 1.5).min(3.0)).max(Millicores(50))),
        cpu_limit: None,
        memory_request: memory(1.2),
        memory_limit: memory(2.0),
    };
    let usage = usage.clone();
    let load = Rc::new(move |moment: Moment| {
        let at = moment.now.since(START);
        starting(moment, usage.cpu.at(at), Bytes(usage.memory.at(at) as u64))
    });
    builders::pod(NAMESPACE, name, if index % 3 == 2 { Resources::default() } else { declared }, load)
}

fn service(name: &str, each: Rc<Cell<f64>>) -> Pod {
    let (cores, memory) = (Some(Millicores::from_cores(REPLICA_CORES)), |mib| Some(Bytes::mib(mib)));
    let spec =
        Resources { cpu_request: cores, cpu_limit: cores, memory_request: memory(128), memory_limit: memory(256) };
    let load =
        move |moment: Moment| starting(moment, if moment.age <= STARTS_IN { 0.1 } else { each.get() }, REPLICA_HOLDS);
    builders::pod(NAMESPACE, name, spec, Rc::new(load))
}

/// By workload: how many pods are ready, the cores that they got in all, and the most that one got.
fn ready(world: &World) -> BTreeMap<&str, [f64; 3]> {
    let mut all = BTreeMap::<_, [f64; 3]>::new();
    for pod in world.pods().filter(|pod| pod.object.ready) {
        let [count, sum, most] = all.entry(pod.object.workload.name.as_str()).or_default();
        (*count, *sum, *most) = (*count + 1.0, *sum + pod.cores, most.max(pod.cores));
    }
    all
}

impl<'a> Traffic<'a> {
    pub fn new(work: &'a Work) -> Self {
        let members = work.graphs.iter().flat_map(|graph| &graph.spec.members);
        let services = members.map(|member| (member.name.as_str(), Default::default())).collect();
        Self { work, services, names: (0..work.workloads.len()).map(|index| format!("app-{index:03}")).collect() }
    }

    pub fn deploy(&self, world: &mut World) {
        for (index, (name, usage)) in self.names.iter().zip(&self.work.workloads).enumerate() {
            world.deploy(&workload(index, name, usage), 1);
        }
        self.services.iter().for_each(|(name, (_, each))| world.deploy(&service(name, each.clone()), 2));
    }

    /// A service passes on only the work that its replicas can do.
    pub fn offer(&mut self, world: &World, at: Duration) {
        let ready = ready(world);
        self.services.values_mut().for_each(|(work, _)| *work = 0.0);
        for graph in &self.work.graphs {
            for (index, member) in graph.spec.members.iter().enumerate() {
                let Some((work, each)) = self.services.get_mut(member.name.as_str()) else { continue };
                *work += if index == 0 { graph.offered.at(at) } else { 0.0 };
                let replicas = ready.get(member.name.as_str()).map_or(0.0, |[count, ..]| *count);
                each.set(*work / replicas.max(1.0));
                let done = work.min(replicas * REPLICA_CORES);
                for (callee, ratio) in &member.calls {
                    self.services.get_mut(callee.as_str()).into_iter().for_each(|it| it.0 += done * f64::from(*ratio));
                }
            }
        }
    }

    pub fn served(&self, world: &World, at: Duration) -> Served {
        let (ready, mut served) = (ready(world), Served::default());
        let got = |name: &str| ready.get(name).copied().unwrap_or_default();
        for graph in &self.work.graphs {
            let in_time = graph.spec.members.iter().map(|member| {
                let work = self.services[member.name.as_str()].0;
                if work > 0.0 { (got(&member.name)[1] / work).min(1.0) } else { 1.0 }
            });
            served.requests += graph.offered.at(at);
            served.late += graph.offered.at(at) * (1.0 - in_time.product::<f64>());
        }
        for (name, usage) in self.names.iter().zip(&self.work.workloads) {
            let wanted = usage.cpu.at(world.now.since(START));
            (served.work, served.undone) = (served.work + wanted, served.undone + (wanted - got(name)[2]).max(0.0));
        }
        served
    }
}
