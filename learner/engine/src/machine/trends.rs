//! What the charts show: every quarter of an hour, each container's peak use and its sizes.

use super::Engine;
use crate::{
    case::Case,
    effect::Record,
    history::SeriesKey,
    resources::{Field, PerResource},
    view::Trend,
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::{MINUTE, Time};

pub const TREND_EVERY: Duration = Duration::from_secs(15 * MINUTE.as_secs());

impl Engine {
    /// Of several replicas, the first one's sizes.
    pub(super) fn trends<'a>(&self, cases: impl Iterator<Item = Case<'a>>) -> BTreeMap<SeriesKey, Trend> {
        let mut trends = BTreeMap::new();
        for case in cases {
            for (part, series) in case.parts.iter().filter_map(|part| Some((part, part.series?))) {
                let size = |field: Field| {
                    Some(
                        part.container.spec.get(field)? as f32
                            / PerResource { cpu: 1000.0, memory: 1.0 }[field.resource()],
                    )
                };
                trends.entry(SeriesKey::of(case.pod, part.container, case.node)).or_insert_with(|| Trend {
                    usage: series.peak,
                    forecast: PerResource::from_fn(|resource| series.sizers[resource].request().map(|it| it as f32)),
                    request: PerResource::from_fn(|resource| size(Field::Request(resource))),
                    limit: PerResource::from_fn(|resource| size(Field::Limit(resource))),
                    latency: Some(self.latency_of(&case.pod.workload)[1] as f32).filter(|latency| *latency > 0.0),
                });
            }
        }
        trends
    }

    pub(super) fn close_trends(&mut self, now: Time) {
        let at = now.floor_to(TREND_EVERY);
        if self.trended.replace(at).is_some_and(|last| last != at) {
            let trends = self.trends(self.all_cases(now)).into_iter().collect();
            self.series.values_mut().for_each(|series| series.peak = PerResource::default());
            self.persist(Record::Trends(at, trends));
        }
    }
}
