//! When the leaks on a node will have used up its memory, or their own limits.

use super::{ContainerView, PodView, View};
use crate::{cluster::Node, words};
use std::fmt;
use trimtab_common::units::{Bytes, Resource, Time};
use trimtab_sizing::leak::Leak;

/// History is of a workload's largest replica. One with less than this share of that is another.
const SAME_REPLICA: f64 = 0.8;
/// With this share of its memory left, a node stalls or its agent steps in.
const UNUSABLE: f64 = 0.04;

#[derive(Clone, Debug, PartialEq)]
pub struct LeakForecast {
    pub container: String,
    pub per_hour: Bytes,
    pub node: String,
    /// The container's own limit, if it gets there first.
    pub limit: Option<Bytes>,
    pub runs_out: Time,
    /// The same, or when its node will have no room for a replacement to start beside it, if that is sooner.
    pub last_chance: Time,
}

impl View {
    pub fn leaks_on<'a>(&'a self, node: &'a Node) -> Vec<(PodView<'a>, LeakForecast)> {
        let (Some(report), Some(agent)) = (self.report_of(&node.name), self.agents.get(&node.name)) else {
            return Vec::new();
        };
        let leaking: Vec<_> =
            self.pods_on(node).filter(|pod| pod.containers.iter().any(|it| leak_of(it).is_some())).collect();
        let together: Bytes =
            leaking.iter().flat_map(|pod| &pod.containers).filter_map(leak_of).map(|it| it.per_hour).sum();
        let spare = report.node.memory_available - agent.services().code - report.node.memory_total.times(UNUSABLE);

        let forecasts = leaking.into_iter().filter_map(|pod| {
            let each = pod.containers.iter().filter_map(|container| forecast(&pod, container, spare, together));
            let first = each.min_by_key(|forecast| forecast.runs_out)?;
            Some((pod, first))
        });
        forecasts.collect()
    }
}

fn leak_of(container: &ContainerView<'_>) -> Option<Leak> {
    let watch = &container.series?.leaks;
    let leak = watch.leak()?;
    (container.memory()?.need() >= watch.level().times(SAME_REPLICA)).then_some(leak)
}

/// The leaks of a node share what is `spare` by their pace, which is `together` in all.
fn forecast(pod: &PodView<'_>, container: &ContainerView<'_>, spare: Bytes, together: Bytes) -> Option<LeakForecast> {
    let (leak, memory) = (leak_of(container)?, container.memory()?);
    let of_node = spare.times(leak.per_hour.0 as f64 / together.0.max(1) as f64);
    let by_rescues = if pod.may_rescue(container) { pod.ceiling(container, Resource::Memory, false) } else { None };
    let limit = memory
        .limit
        .map(|limit| limit.max(Bytes(by_rescues.unwrap_or(0))))
        .filter(|limit| *limit - memory.held < of_node);

    let runs_out = pod.view.now + leak.takes(limit.map_or(of_node, |limit| limit - memory.held))?;
    let has_no_room = leak.takes(of_node - leak.usual()).map(|time| pod.view.now + time);
    let last_chance = has_no_room.map_or(runs_out, |time| time.min(runs_out));
    Some(LeakForecast {
        container: container.name.clone(),
        per_hour: leak.per_hour,
        node: pod.node.name.clone(),
        limit,
        runs_out,
        last_chance,
    })
}

impl fmt::Display for LeakForecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { container, per_hour, node, .. }, when) = (self, words::rough_time_of_day(self.runs_out));
        match self.limit {
            Some(limit) => {
                write!(f, "{container} grows by {per_hour} an hour; it reaches its limit of {limit} at about {when}")
            }
            None => write!(f, "{container} grows by {per_hour} an hour; {node} runs out at about {when}"),
        }
    }
}
