//! What the charts show: every quarter of an hour, each container's peak use and its sizes.

use super::SeriesKey;
use crate::{
    resources::{Field, PerResource},
    view::PodView,
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::MINUTE;

pub const TREND_EVERY: Duration = Duration::from_secs(15 * MINUTE.as_secs());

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

/// Of several replicas, the first one's sizes.
pub fn trends<'a>(pods: impl Iterator<Item = PodView<'a>>) -> BTreeMap<SeriesKey, Trend> {
    let mut trends = BTreeMap::new();
    for pod in pods {
        for container in &pod.containers {
            let Some(series) = container.series else { continue };
            let unit = PerResource { cpu: 1000.0, memory: 1.0 };
            let size = |field: Field| Some(container.spec.get(field)? as f32 / unit[field.resource()]);
            trends.entry(SeriesKey::of(&pod, container, pod.node)).or_insert_with(|| Trend {
                usage: series.peak,
                forecast: PerResource::from_fn(|resource| series.sizers[resource].request().map(|it| it as f32)),
                request: PerResource::from_fn(|resource| size(Field::Request(resource))),
                limit: PerResource::from_fn(|resource| size(Field::Limit(resource))),
                latency: pod.view.workloads.latest_latency(&pod.workload).map(|latency| latency as f32),
            });
        }
    }
    trends
}
