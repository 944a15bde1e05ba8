//! The pods of one workload together, and what the meta model predicts for them.

use super::{PodView, Predictor, View};
use crate::{
    cluster::WorkloadId,
    resources::{PerResource, Quota},
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    remedy::{Action, Harms, Squeeze},
    units::{Bytes, Resource},
};

/// Use this little over a quota is within it.
pub const LEEWAY: f64 = 1.05;
/// Below this many millicores a busy container fails its probes.
pub const LEAST_CPU: u64 = 50;
/// The least measuring before any quota is acted on.
pub const FIRST_LOOK: Duration = Duration::from_secs(15);

pub struct Replicas<'a> {
    /// Never empty.
    pub pods: Vec<PodView<'a>>,
}

/// Why a workload's replicas are not a quota's to change.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NotScalable {
    #[error("only a Deployment is scaled")]
    NoDeployment,
    #[error("its replicas are left to the autoscaler {0}")]
    Autoscaler(String),
    #[error("its replicas are left to the ServiceGraph {0}")]
    Graph(String),
    #[error("its own quota decides its replicas")]
    OwnQuota,
    #[error("it has replicas on other nodes, which might be the ones to go")]
    ReplicasElsewhere,
}

impl<'a> Replicas<'a> {
    /// By workload. Pods that are leaving, or only stand by to replace one, are left out.
    /// So are those that their workload's quota does not reach, such as an ignored one, if it reaches others.
    pub fn among(pods: impl Iterator<Item = PodView<'a>>) -> Vec<Self> {
        let mut by_workload = BTreeMap::<_, Vec<_>>::new();
        for pod in pods.filter(|pod| !pod.terminating && pod.replaces.is_none()) {
            by_workload.entry(&pod.object.workload).or_default().push(pod);
        }
        for pods in by_workload.values_mut() {
            if pods.iter().any(|pod| pod.governance.has_quota()) {
                pods.retain(|pod| pod.governance.has_quota());
            }
            pods.sort_by_key(|pod| pod.governance.ignored);
        }
        by_workload.into_values().map(|pods| Self { pods }).collect()
    }

    pub fn of(view: &'a View, id: &WorkloadId) -> Option<Self> {
        Self::among(view.pods_of(id)).pop()
    }

    /// The one whose policies stand for them all.
    pub fn first(&self) -> &PodView<'a> {
        &self.pods[0]
    }

    pub fn id(&self) -> &'a WorkloadId {
        &self.first().object.workload
    }

    pub fn view(&self) -> &'a View {
        self.first().view
    }

    pub fn count(&self) -> u32 {
        self.pods.len() as u32
    }

    pub fn need(&self, resource: Resource) -> f64 {
        self.pods.iter().map(|pod| pod.need(resource)).sum()
    }

    /// The workload's quotas that are Trimtab's to meet: an autoscaler's resource is not.
    pub fn quotas(&self) -> PerResource<Option<Quota>> {
        let pod = self.first();
        PerResource::from_fn(|resource| {
            let quota = pod.governance.quota[resource]?.quota[resource]?;
            pod.autoscaler_on(resource).is_none().then_some(quota)
        })
    }

    /// The meta model's question. `shares` are of what it `used`. In a cut, a quota far above use is as good as none.
    pub fn squeeze(&self, replicas: u32, used: PerResource<f64>, shares: PerResource<f64>) -> Squeeze {
        let is_cut = shares.cpu.min(shares.memory) < 1.0;
        let pair = |resource: Resource, unit: f64| {
            let share = if is_cut && shares[resource] > 1.5 { 1.0 } else { shares[resource].min(3.0) };
            [used[resource] / unit, used[resource] / unit * share]
        };
        let held: f64 = self.pods.iter().map(|pod| pod.firm_need(Resource::Memory)).sum();
        let workloads = &self.view().workloads;
        Squeeze {
            replicas,
            cpu: pair(Resource::Cpu, 1000.0),
            memory: pair(Resource::Memory, Bytes::mib(1).0 as f64),
            latency: [workloads.usual_latency(self.id()), workloads.latest_latency(self.id())]
                .map(|it| it.unwrap_or(0.0)),
            held: (held > 0.0).then(|| (held / self.need(Resource::Memory)).min(1.0)),
        }
    }

    pub fn harms(&self, squeeze: &Squeeze) -> (Harms, Predictor) {
        self.view().harms(self.id(), squeeze)
    }

    /// Whether this, or something no gentler, has harmed it before.
    pub fn is_barred(&self, action: Action, share: f64) -> bool {
        self.first().harm().is_some_and(|harm| harm.bars(action, share, self.quotas()))
    }

    /// The replicas that its owner declared.
    pub fn declared_count(&self) -> Result<u32, NotScalable> {
        let (view, id) = (self.view(), self.id());
        let workload = view.cluster.workload(id).ok_or(NotScalable::NoDeployment)?;
        let Some(replicas) = workload.replicas else { return Err(NotScalable::NoDeployment) };
        if id.kind != "Deployment" {
            return Err(NotScalable::NoDeployment);
        }
        if let Some(scaler) = view.cluster.autoscalers_of(id).next() {
            return Err(NotScalable::Autoscaler(scaler.name.clone()));
        }
        if let Some(graph) = view.policies.graph_of(id) {
            return Err(NotScalable::Graph(graph.head.name.clone()));
        }
        Ok(workload.scaled.map_or(replicas, |note| note.from))
    }
}
