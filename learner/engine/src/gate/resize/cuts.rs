//! When nothing, or no limit, may be cut. It holds for every loop alike.

use super::{FieldChange, Granted};
use crate::{
    change::Limitation,
    resources::{Field, MEMORY_LIMIT},
    view::{Cause, ContainerView, PodView},
};
use trimtab_common::units::Resource;

pub fn only_allowed_cuts(change: &FieldChange<'_>) -> Option<Granted> {
    let FieldChange { pod, container, cause, field, current, wanted, .. } = *change;
    let adds_a_limit = matches!(field, Field::Limit(_)) && current == 0;
    if (wanted >= current && !adds_a_limit) || may_cut(pod, container, cause, field) {
        return None;
    }
    let defeats_quota = cause == Cause::Quota && field == MEMORY_LIMIT && container.sizes_itself_by_limit();
    Some((current, defeats_quota.then_some(Limitation::SizedItself)))
}

pub fn may_cut(pod: &PodView<'_>, container: &ContainerView<'_>, cause: Cause, field: Field) -> bool {
    // What undoes a change is no cut.
    if matches!(cause, Cause::Revert | Cause::Withdrawal) {
        return true;
    }
    if pod.governance.busy || container.is_rolled_back(pod.view.now) {
        return false;
    }
    if field.resource() == Resource::Memory && pod.has_gpu_buffers() {
        return false;
    }

    let Some(series) = container.series else { return false };
    // A pod that does not exist yet has no image ID, so its tag must tell.
    let has_new_tag = cause == Cause::Admission && series.memo.tag != container.tag;
    if has_new_tag || !series.knows_its_image(&pod.view.settings) {
        return false;
    }
    if matches!(field, Field::Request(_)) {
        return true;
    }

    let is_quota = pod.is_set_by_quota(container, field);
    if field == MEMORY_LIMIT && container.sizes_itself_by_limit() {
        // It reads its limit at its start, so only a new pod can follow a quota.
        return is_quota && cause == Cause::Admission;
    }
    is_quota || series.learned >= pod.governance.rules.lower_limits_after
}
