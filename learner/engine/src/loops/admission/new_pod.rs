//! The webhook's answer: the sizes of a pod that is being created. It may get fields that its manifest lacks.

use crate::{
    ResizeSupport,
    cluster::Pod,
    gate,
    policy::NodeRule,
    resources::{Field, Floor, MEMORY_LIMIT, RESOURCES, Resources, Sizes},
    view::{Cause, ContainerView, PodView, Span, View},
};
use trimtab_common::units::{Bytes, Millicores};

/// Until a start has been measured, it gets this many times the running size.
const BOOST: f64 = 2.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Admitted {
    /// Only the fields to set.
    pub sizes: Sizes,
    /// Of those, what the manifest had, and the ones that it lacked.
    pub originals: Sizes,
    pub added: Sizes,
}

/// `pod.node` is empty unless the pod is bound for one. `None` leaves the pod as it is.
pub fn admit(view: &View, pod: &Pod) -> Option<Admitted> {
    if !view.is_synced {
        return None;
    }
    let pod = on_roomiest_node(view, pod)?;
    let sizes = gate::resize::shape(&pod, Cause::Admission, &wanted(&pod)?).ok()?.sizes;

    let (mut originals, mut added) = (Sizes::new(), Sizes::new());
    for container in &pod.containers {
        let Some(size) = sizes.get(&container.name) else { continue };
        let had = container.spec.only(size);
        let lacked = Resources::from_fn(|field| size.get(field).filter(|_| had.get(field).is_none()));
        originals.extend((!had.is_empty()).then(|| (container.name.clone(), had)));
        added.extend((!lacked.is_empty()).then(|| (container.name.clone(), lacked)));
    }
    (!sizes.is_empty()).then_some(Admitted { sizes, originals, added })
}

/// A request may grow only as far as some node can still take the pod.
fn on_roomiest_node<'a>(view: &'a View, pod: &'a Pod) -> Option<PodView<'a>> {
    let homes = view.cluster.nodes().filter(|node| pod.may_get(node));
    let node = homes.clone().max_by_key(|node| (view.cluster.free_on(node) - pod.requests()).memory)?;

    // A node's policy counts only if the pod is sure to fall under one.
    let is_sure =
        !pod.node.is_empty() || view.cluster.nodes().all(|node| view.policies.node_rule(node).plain.is_some());
    let rule = if is_sure { view.policies.node_rule(node) } else { NodeRule::default() };
    let mut pod = PodView::new(view, pod, node, &rule);
    pod.governance.busy |= homes.into_iter().any(|node| view.policies.node_rule(node).is_busy(view.now));
    Some(pod)
}

/// A CPU limit is left alone, since a low one would slow the start. It is lowered in place afterwards.
pub fn wanted(pod: &PodView<'_>) -> Option<Sizes> {
    let can_follow = pod.view.settings.resize != ResizeSupport::None && pod.is_resized_in_place();
    pod.changes(|container| {
        let advice = pod.needed(container, if can_follow { Span::Now } else { Span::Lasting })?;
        let mut size = Resources::default();
        for field in RESOURCES.map(Field::Request).into_iter().filter(|field| pod.is_right_sized(container, *field)) {
            size.set(field, advice.get(field).map(|advised| advised.max(pod.least_so_far(container, field))));
        }
        size.memory_limit = memory_limit(pod, container, advice.memory_limit);

        if can_follow && let Some(request) = size.cpu_request {
            let to_start = container.start_cpu(pod.view.now).unwrap_or(request.times(BOOST));
            size.cpu_request =
                Some(request.max(to_start.min(container.declared.cpu_request.unwrap_or(Millicores(u64::MAX)))));
        }
        Some(size)
    })
}

/// What kills have called for, or a quota, or a week of history. Never less than the workload has lately needed.
fn memory_limit(pod: &PodView<'_>, container: &ContainerView<'_>, advised: Option<Bytes>) -> Option<Bytes> {
    let (series, declared) = (container.series?, container.declared.memory_limit);
    if !pod.may_rescue(container) {
        return None;
    }
    let by_kills = pod.wanted_by_kills(container).map(|(wanted, ceiling)| wanted.min(ceiling));
    let by_kills = by_kills.filter(|wanted| Some(*wanted) > declared);

    let knows_limits = series.learned >= pod.governance.rules.lower_limits_after && !container.sizes_itself_by_limit();
    let wanted = match pod.share(container).and_then(|share| share.memory_limit) {
        Some(share) if advised.is_some() => share,
        _ if knows_limits && declared.is_some() && pod.is_right_sized(container, MEMORY_LIMIT) => {
            advised.or(by_kills)?
        }
        _ => return by_kills,
    };
    let needed = Bytes((series.sizers.memory.daily_request().unwrap_or(0.0) * 1.5) as u64).ceil_to(Bytes::mib(1));
    let floor = Floor::at(series.memo.limit_floors.memory, pod.view.now).map(Bytes);
    Some(wanted.max(needed)).max(floor).max(by_kills)
}
