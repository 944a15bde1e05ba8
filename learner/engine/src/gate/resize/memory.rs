//! The first safety rule: a memory limit stays well above what a container holds, and no resize loses a rescue.

use super::{FieldChange, Granted};
use crate::{
    ResizeSupport,
    change::{Limitation, Refusal},
    resources::{MEMORY_LIMIT, Resources},
    view::{Cause, ContainerView, PodView},
};
use trimtab_sizing::sizer::LIMIT_HEADROOM;

/// A lowered limit leaves this much over the use with cache. Otherwise the kubelet would put the cut off, and every later
/// resize with it.
const CACHE_HEADROOM: f64 = 1.1;

/// Not even to undo something.
pub fn above_use(change: &FieldChange<'_>) -> Option<Granted> {
    if change.field != MEMORY_LIMIT || change.wanted >= change.current || change.cause == Cause::Admission {
        return None;
    }
    let stays = |limitation| Some((change.current, Some(limitation)));
    if change.pod.view.settings.resize != ResizeSupport::Full {
        return stays(Limitation::OldKubernetes);
    }

    let Some(memory) = change.container.memory() else { return stays(Limitation::UnknownUse) };
    let held = memory.held.max(memory.held_peak);
    if held.times(LIMIT_HEADROOM).0 > change.wanted {
        return stays(Limitation::Holds(held));
    }
    if memory.usage.times(CACHE_HEADROOM).0 > change.wanted {
        return stays(Limitation::UsesWithCache(memory.usage));
    }
    None
}

/// Any resize makes the kubelet write the spec's memory limits, so each must be as high as its cgroup's.
pub fn with_rescue(pod: &PodView<'_>, container: &ContainerView<'_>, size: Resources) -> Result<Resources, Refusal> {
    let Some(memory) = container.memory() else { return Ok(size) };
    let in_cgroup = memory.limit.max(memory.rescued);
    // After the runtime has kept a rescue through a resize, the kubelet shows it as the limit in force.
    let is_rescued = in_cgroup > container.in_force().memory_limit || memory.rescued > container.spec.memory_limit;
    if !is_rescued || size.memory_limit.is_none() || size.memory_limit >= in_cgroup {
        return Ok(size);
    }

    if container.restarts_on_resize.memory {
        return Err(Refusal::RescueWouldRestart { container: container.name.clone() });
    }
    let memory_request = if pod.is_guaranteed() { in_cgroup } else { size.memory_request };
    Ok(Resources { memory_limit: in_cgroup, memory_request, ..size })
}
