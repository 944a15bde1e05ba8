//! Chooses how to meet a quota. The model ranks the actions; rules say which are possible at all.

pub mod node;
pub mod workload;

use crate::{
    case::{Case, Part},
    cluster::Scaled,
    resources::PerResource,
};
use std::time::Duration;
use trimtab_common::{
    remedy::{Action, Harms, Meta, Specialist, Squeeze},
    units::{Bytes, Resource},
};

/// Use this little over a quota is within it.
pub const LEEWAY: f64 = 1.05;
/// Below this many millicores a busy container fails its probes.
pub const LEAST_CPU: u64 = 50;
/// The least measuring before any quota is acted on.
pub const FIRST_LOOK: Duration = Duration::from_secs(15);

/// The pods of one workload, with what predicts harm to it.
pub struct Group<'a> {
    /// Never empty.
    pub cases: Vec<Case<'a>>,
    pub meta: &'a Meta,
    pub specialist: Option<&'a Specialist>,
    /// In seconds, before any cut and lately. Zero is unknown.
    pub latency: [f64; 2],
}

/// What a container would use if it were let, in the resource's own unit.
pub fn need(part: &Part<'_>, resource: Resource) -> Option<f64> {
    let now = match resource {
        Resource::Cpu => part.reading?.cpu.filter(|_| part.held_back.cpu).map(|cpu| cpu.demand.0 as f64),
        Resource::Memory => part.memory().map(|memory| memory.working_set.0 as f64),
    };
    part.means[resource].map(|mean| mean.used).into_iter().chain(now).reduce(f64::max)
}

pub fn held(case: &Case<'_>) -> f64 {
    case.parts.iter().filter_map(Part::memory).map(|memory| memory.held.0 as f64).sum()
}

pub fn need_of(case: &Case<'_>, resource: Resource) -> f64 {
    case.parts.iter().filter_map(|part| need(part, resource)).sum()
}

impl Group<'_> {
    pub fn first(&self) -> &Case<'_> {
        &self.cases[0]
    }

    pub fn need(&self, resource: Resource) -> f64 {
        self.cases.iter().map(|case| need_of(case, resource)).sum()
    }

    /// `shares` are of what it `used`. In a cut, a quota far above use is as good as none.
    pub fn squeeze(&self, replicas: u32, used: PerResource<f64>, shares: PerResource<f64>) -> Squeeze {
        let is_cut = shares.cpu.min(shares.memory) < 1.0;
        let pair = |resource: Resource, unit: f64| {
            let share = if is_cut && shares[resource] > 1.5 { 1.0 } else { shares[resource].min(3.0) };
            [used[resource] / unit, used[resource] / unit * share]
        };
        let held: f64 = self.cases.iter().map(held).sum();
        Squeeze {
            replicas,
            cpu: pair(Resource::Cpu, 1000.0),
            memory: pair(Resource::Memory, Bytes::mib(1).0 as f64),
            latency: self.latency,
            held: (held > 0.0).then(|| (held / self.need(Resource::Memory)).min(1.0)),
        }
    }

    /// With the name of what predicted them.
    pub fn harms(&self, squeeze: &Squeeze) -> (Harms, &'static str) {
        match self.meta.harms(squeeze, self.specialist) {
            Some(harms) => (harms, if self.specialist.is_some() { "its specialist" } else { "the meta model" }),
            None => (squeeze.harms_by_rule(), "the rule, as the model's answer is not finite,"),
        }
    }

    pub fn is_barred(&self, action: Action, share: f64) -> bool {
        self.first().harm().is_some_and(|harm| harm.bars(action, share, workload::goal(self.first())))
    }

    /// The replicas that its owner declared, or why they are not Trimtab's to change.
    pub fn declared_replicas(&self) -> Result<u32, String> {
        let Case { cluster, pod, .. } = self.first();
        let workload = cluster.workloads.get(&pod.workload).filter(|_| pod.workload.kind == "Deployment");
        let (workload, replicas) =
            workload.and_then(|workload| Some((workload, workload.replicas?))).ok_or("only a Deployment is scaled")?;
        let graph = cluster.graph_of(&workload.id).map(|graph| format!("the ServiceGraph {}", graph.head.name));
        match cluster.scaler_of(workload).or(graph) {
            Some(scaler) => Err(format!("its replicas are left to {scaler}")),
            None => Ok(workload.scaled.map_or(replicas, |Scaled { from, .. }| from)),
        }
    }
}

/// As in `the meta model predicts harm of 0.21 to scale down and 0.38 to resize`.
fn ranking(by: &str, options: &[(Action, f32)]) -> String {
    let options = options.iter().map(|(action, harm)| format!("{harm:.2} to {action}"));
    format!("{by} predicts harm of {}", options.collect::<Vec<_>>().join(", "))
}
