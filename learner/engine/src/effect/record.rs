//! What is written to the database.

use crate::{
    cluster::WorkloadId,
    policy::Switch,
    resources::PerResource,
    view::{Entry, Memo, ReplicaHistory, Sample, SeriesKey, Trend, WorkloadState},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    forecast::Forecaster,
    offload::OffloadModel,
    remedy::Meta,
    units::{Size, Time},
};
use trimtab_placement::{fleet, model::Model};
use trimtab_scaling::shadow::GraphModel;

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// Where a step has a sample already, the higher amounts stay.
    Samples(Vec<(SeriesKey, Sample)>),
    /// Of the quarter of an hour that ends at this time.
    Trends(Time, Vec<(SeriesKey, Trend)>),
    /// `None` forgets the node.
    Node(String, Option<Facts>),
    Memo(SeriesKey, Memo),
    /// New, or replacing the entry with its ID.
    Entry(Entry),
    Baselines(Vec<Baseline>),
    Model(StoredModel),
    Meta(Box<Meta>),
    PlacementModel(Box<Model>),
    OffloadModel(OffloadModel),
    Placed(Box<Placed>),
    /// `None` deletes it.
    ReplicaHistory(WorkloadId, Option<ReplicaHistory>),
    /// With the graph's key. `None` deletes it.
    GraphModel(String, Option<GraphModel>),
    /// An empty one is deleted.
    WorkloadState(WorkloadId, Box<WorkloadState>),
    /// These series are no longer needed, nor are samples that have `retention` of newer ones between them and `now`.
    Expiry {
        now: Time,
        retention: Duration,
        series: Vec<SeriesKey>,
    },
}

/// What is kept of a node's agent across restarts. It changes rarely.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub version: Option<String>,
    pub board: Option<String>,
    /// Its last report, while no more come.
    pub silent_since: Option<Time>,
    /// Its power switch, which must outlast its `PowerPlan`.
    pub switch: Option<Switch>,
    /// What its system takes, which a power plan needs to know while it is off.
    #[serde(default)]
    pub system: Size,
    /// By kind of node: how many times as much CPU the work of such a node takes here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cpu_factors: BTreeMap<String, f64>,
}

/// What a node's managed pods used before a policy with an `ofUsage` quota acted, in the resource's own unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub policy_uid: String,
    pub node: String,
    pub usage: PerResource<Option<u64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredModel {
    pub model: Forecaster,
    /// When it was installed, or last tested against a retrained one.
    pub checked: Time,
}

/// The record of a pod that the scheduler placed with Trimtab's scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placed {
    pub at: Time,
    pub workload: WorkloadId,
    pub pod: String,
    pub node: String,
    pub site: String,
    pub latency: Option<Duration>,
    pub asked: fleet::Pod,
}
