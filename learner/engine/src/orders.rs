//! What a node's agent is told about each pod.

use crate::{case::Case, resources::Field};
use trimtab_common::{
    units::{Bytes, Millicores, Resource},
    wire::ContainerOrder,
};

/// What the state machine remembers about a pod that bears on its orders.
#[derive(Clone, Copy)]
pub struct Moment {
    pub resizing: bool,
    /// It is not ready, or lately lost readiness, and a throttle may be why.
    pub released: bool,
}

pub fn of_pod<'a>(case: &'a Case<'_>, moment: Moment) -> impl Iterator<Item = ContainerOrder> + 'a {
    let under_quota = case.governance.under_quota;
    case.parts.iter().filter(move |part| under_quota || case.may_rescue(part)).map(move |part| {
        let container = part.container;
        // The declared request at most: one that right-sizing raised would let the pod out of the quota.
        let request = container.spec.cpu_request.min(part.declared.cpu_request).unwrap_or(Millicores(0));
        let ceiling = case.ceiling(part, Resource::Memory, false).filter(|_| case.may_rescue(part));
        let limit = Field::Limit(Resource::Memory);
        ContainerOrder {
            pod_uid: case.pod.uid.clone(),
            name: container.name.clone(),
            id: container.running.as_ref().map(|run| run.id.clone()),
            under_quota,
            cpu_floor: (under_quota && !moment.released).then_some(request),
            weight: match case.pod.priority {
                ..0 => 1,
                0 => 2,
                1.. => 4,
            },
            memory_limit: container.spec.get(limit).min(container.in_force().get(limit)).map(Bytes),
            rescue_ceiling: ceiling.map(Bytes),
            resizing: moment.resizing,
        }
    })
}
