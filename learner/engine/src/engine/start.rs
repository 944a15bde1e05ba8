//! What a learner starts with.

use crate::{
    cluster::WorkloadId,
    effect::{Baseline, Facts, StoredModel},
    view::{Entry, Learned, Memo, ReplicaHistory, SeriesKey, WorkloadState},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::Time;
use trimtab_common::{forecast::Forecaster, model::ModelError, offload::OffloadModel, remedy::Meta};
use trimtab_placement::model::Model;
use trimtab_scaling::autoscaler::GraphHistory;
use trimtab_scaling::shadow::GraphModel;

/// What an earlier learner stored. Its samples follow through [`super::Engine::replay`].
#[derive(Debug, Default)]
pub struct Restored {
    pub memos: Vec<(SeriesKey, Memo)>,
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub baselines: Vec<Baseline>,
    pub model: Option<StoredModel>,
    pub meta: Option<Meta>,
    pub placement: Option<Model>,
    pub offload: Option<OffloadModel>,
    pub replica_histories: Vec<(WorkloadId, ReplicaHistory)>,
    pub workloads: Vec<(WorkloadId, WorkloadState)>,
    pub nodes: Vec<(String, Facts)>,
    pub graph_models: Vec<(String, GraphModel)>,
}

/// What has been learned from the samples so far, and what the graphs have done. It saves a start from replaying them all.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub last_sample: Time,
    pub(super) step: Duration,
    pub(super) series: Vec<(SeriesKey, Learned)>,
    pub(super) graphs: BTreeMap<String, GraphHistory>,
}

/// The models that a learner starts with.
#[derive(Clone)]
pub struct Shipped {
    pub forecaster: Forecaster,
    pub meta: Meta,
    pub placement: Model,
}

impl Shipped {
    pub fn load() -> Result<Self, ModelError> {
        let meta = Meta::from_bytes(include_bytes!("../../../../models/meta.ttm"))?;
        Ok(Self { forecaster: trimtab_sizing::shipped_forecaster()?, meta, placement: Model::shipped()? })
    }
}
