//! The pods that a workload is likely to have over the next day, and their sizes.

use crate::{
    cluster::{Node, Pod, WorkloadId},
    resources::PerResource,
    view::{NEAR_PERIODS, PodView, View},
};
use std::time::Duration;
use trimtab_common::units::{MINUTE, Size, Time};
use trimtab_power::{self as power, Demand, Problem};

/// Per workload: a typing error in a count of replicas must not swamp the planner.
const MOST_EXPECTED: u32 = 1000;
/// How long nodes stay on for replicas that usually come and have not. Their time is known only to the half hour.
const AWAITED: Duration = Duration::from_secs(30 * MINUTE.as_secs());

/// A start and a length.
pub type Span = (Time, Duration);

/// A pod for the planner.
struct Expected {
    name: String,
    /// Its node's index.
    current: Option<usize>,
    /// For each span.
    sizes: Vec<PerResource<u64>>,
}

/// What the usual day has had at each of these `times`, beyond what there is `now`.
///
/// If the usual 09:00 peak has not come by 09:30, the near periods stop counting on it: some workloads are always
/// below their usual day while others are above, and nodes would be on for both.
fn overdue(usual: impl Fn(Span) -> Option<u64>, times: &[Time], now: u64) -> u64 {
    times.iter().map(|at| usual((*at, MINUTE)).unwrap_or(0)).min().unwrap_or(0).saturating_sub(now)
}

/// A pod's need in a span: its requests, or more if its usual day says so. Right-sized requests also fall with that day.
pub fn forecast(pod: &PodView<'_>, span: Span, is_near: bool) -> PerResource<u64> {
    let (now, footprint) = (pod.view.now, pod.footprint());
    PerResource::from_fn(|resource| {
        let usual = |(from, length)| {
            let each =
                pod.containers.iter().map(|container| container.series?.sizers[resource].usual_peak(from, length));
            each.sum::<Option<f64>>().map(|sum| (sum * PerResource { cpu: 1000.0, memory: 1.0 }[resource]) as u64)
        };
        let Some(peak) = usual(span) else { return footprint[resource] };
        let overdue = if is_near { overdue(usual, &[now], footprint[resource]) } else { 0 };
        let can_fall = pod.governance.right_sized[resource] && span.0 > now;
        peak.saturating_sub(overdue).max(if can_fall { 0 } else { footprint[resource] })
    })
}

/// For each span. `None` is unknown.
fn replicas_by_span(view: &View, id: &WorkloadId, spans: &[Span]) -> Vec<Option<u32>> {
    let declared = view.cluster.replicas_of(id);
    let usual = |(from, length): Span| view.history.replicas_of(id)?.most(from, length);
    let times = [view.now - AWAITED, view.now];
    let overdue = declared.map_or(0, |count| overdue(|span| usual(span).map(u64::from), &times, count.into()) as u32);
    let each = spans.iter().enumerate().map(|(period, span)| match usual(*span) {
        usual if period < NEAR_PERIODS => usual.map(|count| count.saturating_sub(overdue)).max(declared),
        usual => usual.or(declared),
    });
    each.collect()
}

fn is_counted(view: &View, pod: &Pod) -> bool {
    let is_alive =
        pod.node.is_empty() || view.cluster.node(&pod.node).is_some_and(|node| node.ready || node.power.is_some());
    is_alive && !pod.terminating && pod.replaces.is_none()
}

/// Its pods that can move, those that wait, and those that it lacks now or had at this time yesterday.
pub fn add_workload(
    problem: &mut Problem,
    view: &View,
    id: &WorkloadId,
    movable: &[PodView<'_>],
    nodes: &[Node],
    spans: &[Span],
) {
    let mut expected = Vec::new();
    for pod in movable {
        let sizes =
            spans.iter().enumerate().map(|(period, span)| forecast(pod, *span, period < NEAR_PERIODS)).collect();
        expected.push(Expected {
            name: pod.name.clone(),
            current: nodes.iter().position(|it| it.name == pod.node.name),
            sizes,
        });
    }
    let usual_requests = view.history.replicas_of(id).map(|history| vec![history.requests; spans.len()]);
    let usual_sizes = expected.first().map(|pod| pod.sizes.clone()).or(usual_requests);

    let counted: Vec<_> = view.cluster.pods_of(id).filter(|pod| is_counted(view, pod)).collect();
    for pod in counted.iter().filter(|pod| pod.node.is_empty() && !pod.belongs_to_node()) {
        expected.push(Expected { name: pod.name.clone(), current: None, sizes: vec![pod.requests(); spans.len()] });
    }
    let (count, staying) = (counted.len() as u32, counted.len().saturating_sub(expected.len()) as u32);

    let wanted = replicas_by_span(view, id, spans);
    if let Some(sizes) = usual_sizes {
        let most = wanted.iter().flatten().max().copied().unwrap_or(0).min(MOST_EXPECTED);
        for index in count..most {
            expected.push(Expected { name: format!("{}#{}", id.name, index + 1), current: None, sizes: sizes.clone() });
        }
    }

    let example = view.cluster.pods_of(id).min_by_key(|pod| pod.node.is_empty());
    let suits = example.map(|pod| view.suits(pod));
    let is_open_to_any =
        |node: &Node| node.taints.is_empty() && node.dedicated_to().is_none_or(|it| it == id.namespace);
    let is_open: Vec<_> =
        nodes.iter().map(|node| suits.as_ref().map_or(is_open_to_any(node), |suits| suits(node))).collect();
    let first = problem.pods.len();
    for (index, pod) in (staying..).zip(expected) {
        let runs = |period: &usize| {
            (*period < NEAR_PERIODS && index < count) || wanted[*period].is_none_or(|wanted| index < wanted)
        };
        let periods = (0..spans.len()).filter(runs).collect();
        problem.pods.extend(planned(problem, id, pod, periods, &is_open));
    }

    if example.is_some_and(|pod| pod.placement.apart) {
        // More than it has nodes for stay Pending, whatever is on.
        let room = problem.pods.get(first).and_then(|pod| pod.allowed.as_ref()).map_or(0, Vec::len);
        problem.pods.truncate(first + room);
        problem.apart.push((first..problem.pods.len()).collect());
    }
}

/// `None` for a pod that fits no node, since none that could be switched on would help it.
fn planned(
    problem: &Problem,
    id: &WorkloadId,
    pod: Expected,
    periods: Vec<usize>,
    is_open: &[bool],
) -> Option<power::Pod> {
    let capacity = |node: usize| problem.nodes[node].capacity;
    let is_allowed =
        |node: &usize| Some(*node) == pod.current || (is_open[*node] && pod.sizes[0].fits_in(capacity(*node).into()));
    let allowed: Vec<_> = (0..is_open.len()).filter(is_allowed).collect();
    let largest = allowed.iter().map(|node| capacity(*node)).max_by_key(|size| (size.memory, size.cpu))?;

    let sizes = pod.sizes.into_iter().map(Size::from);
    let sizes = sizes.map(|size| Size { cpu: size.cpu.min(largest.cpu), memory: size.memory.min(largest.memory) });
    Some(power::Pod {
        periods: Some(periods),
        movable: true,
        allowed: Some(allowed),
        current: pod.current,
        ..power::Pod::new(format!("{}/{}", id.namespace, pod.name), Demand::ByPeriod(sizes.collect()))
    })
}
