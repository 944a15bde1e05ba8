//! Brings a pod's own fields to its workload's quota. What has no such field, the agent caps.

use super::Wanted;
use crate::{
    change::Reason,
    resources::{Field, MEMORY_LIMIT, Resources},
    view::{ContainerView, PodView},
};
use trimtab_common::units::Resource;

pub fn meet_quota(pod: &PodView<'_>) -> Option<Wanted> {
    let plan = pod.plan()?;
    if !pod.ready {
        return None;
    }
    let sizes = pod.changes(|container| {
        let share = pod.share(container)?;
        (!container.is_rolled_back(pod.view.now))
            .then(|| Resources::from_fn(|field| wanted(pod, container, share, field)))
    })?;
    Some((sizes, Reason::Plan(plan.reason.clone())))
}

fn wanted(pod: &PodView<'_>, container: &ContainerView<'_>, share: Resources, field: Field) -> Option<u64> {
    let (current, cap) = (container.spec.get(field)?, share.get(Field::Limit(field.resource()))?);
    let wanted = share.get(field).unwrap_or(current.min(cap));
    if wanted >= current {
        return Some(wanted);
    }
    let lowest = match field {
        MEMORY_LIMIT => container.safe_memory_limit(pod.view.now)?,
        Field::Request(Resource::Memory) => pod.least_memory_request(container)?,
        _ => 0,
    };
    Some(wanted.max(lowest).min(current))
}
