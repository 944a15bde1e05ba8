//! What a pod's spec, its policy and its namespace leave possible.

use super::{FieldChange, Granted};
use crate::{change::Limitation, view::Cause};

pub fn without_restart(change: &FieldChange<'_>) -> Option<Granted> {
    let would_restart =
        change.container.restarts_on_resize[change.field.resource()] && change.container.running.is_some();
    would_restart.then_some((change.current, Some(Limitation::WouldRestart)))
}

pub fn within_bounds(change: &FieldChange<'_>) -> Option<Granted> {
    let resource = change.field.resource();
    let bounds = change.pod.bounds(resource);
    let (min, max) = (bounds.min.unwrap_or(0), bounds.max.unwrap_or(u64::MAX));
    let granted = match change.cause {
        Cause::Revert | Cause::Rescue | Cause::Withdrawal => return None,
        Cause::Rollback | Cause::Kill | Cause::Start => change.wanted.min(max.max(change.current)),
        _ => change.wanted.max(min).min(max),
    };

    if granted < change.wanted {
        return Some((granted, Some(Limitation::UpperBound)));
    }
    let is_limit_range = change.pod.limits.bounds[resource].min == Some(granted);
    (granted > change.wanted).then_some((granted, is_limit_range.then_some(Limitation::LimitRangeMinimum)))
}

pub fn within_resource_quota(change: &FieldChange<'_>) -> Option<Granted> {
    let left = change.left_in_namespace?;
    // A new pod is not counted yet, nor are those created with it, and one that does not fit is refused.
    let most = change.current.saturating_add(if change.cause == Cause::Admission { 0 } else { left });
    (change.wanted > most).then_some((most, Some(Limitation::ResourceQuota)))
}
