//! What the dashboard shows beyond `status`.

use crate::{
    advice::Advice,
    cluster::WorkloadId,
    history::SeriesKey,
    policy::{Hold, PolicyStatus},
    resources::PerResource,
    status::{Reserved, Totals},
};
use serde::{Deserialize, Serialize};
use trimtab_common::units::Time;

/// Sums over its pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadRow {
    pub id: WorkloadId,
    pub pods: usize,
    pub reserved: Reserved,
    /// `None` unless every pod is measured.
    pub used: Option<Totals>,
    /// The enforced policy that answers for it.
    pub policy: Option<String>,
    pub held: bool,
}

#[derive(Clone, Debug)]
pub struct WorkloadView {
    pub row: WorkloadRow,
    pub advice: Vec<Advice>,
    pub risks: Vec<String>,
    /// Those that name it, and that `resume` would lift.
    pub holds: Vec<Hold>,
    /// For each container, its figures at this moment.
    pub series: Vec<(SeriesKey, Trend)>,
}

/// A container over a quarter of an hour, in cores, bytes and seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Trend {
    /// The peak.
    pub usage: PerResource<Option<f32>>,
    /// The request that the forecast calls for.
    pub forecast: PerResource<Option<f32>>,
    pub request: PerResource<Option<f32>>,
    pub limit: PerResource<Option<f32>>,
    /// Of its workload.
    pub latency: Option<f32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity {
    pub allocatable: Totals,
    /// Of the containers that are measured.
    pub used: Totals,
    /// Of the whole of the nodes that are on, if some of them state one.
    pub price_per_hour: Option<f64>,
    pub watts: Option<f64>,
    /// `None` if everything fits with any one node lost.
    pub loss: Option<Loss>,
}

/// The node whose loss would leave the most pods without a place.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub node: String,
    /// For want of room, and because they are tied to it.
    pub without_room: usize,
    pub tied: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicyView {
    pub status: PolicyStatus,
    pub enforce: bool,
    /// As JSON.
    pub spec: String,
}

/// What would follow from a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub status: PolicyStatus,
    /// The other policies whose phase or conflicts would change.
    pub others: Vec<PolicyStatus>,
    /// How many managed workloads it would leave unmanaged, in its own mode. They get their declared sizes back.
    pub released: usize,
    /// How many workloads it would manage in `Enforce` mode, and the largest of them.
    pub count: usize,
    pub workloads: Vec<WorkloadRow>,
    /// Of them all.
    pub reserved: Reserved,
    pub used: Totals,
}

/// A retrained model's loss, and that of the one in use, on data that neither was trained on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retraining {
    pub at: Time,
    pub loss: f64,
    pub current_loss: f64,
}
