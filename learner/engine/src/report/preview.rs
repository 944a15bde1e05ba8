//! What a policy would do, before it is stored.

use super::{Reserved, Totals, WorkloadRow, advice::Adviser, dashboard::rows, declared_statuses};
use crate::{
    cluster::WorkloadId,
    event::Object,
    policy::{Head, PolicyStatus},
    resources::Field,
    view::{PodView, Span, View},
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const WORKLOADS_SHOWN: usize = 50;

/// What would follow from a policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub status: PolicyStatus,
    /// The other policies whose phase or conflicts would change.
    pub others: Vec<PolicyStatus>,
    /// How many managed workloads it would leave unmanaged, in its own mode. They get their declared sizes back.
    pub released: usize,
    /// How many workloads it would manage in `Enforce` mode, and the largest of them.
    pub count: usize,
    pub workloads: Vec<WorkloadRow>,
    /// Of them all.
    pub reserved: Reserved,
    pub used: Totals,
}

/// Puts the policy in place of the one with its name, looks, and puts things back.
pub fn preview(view: &mut View, policy: Object) -> Option<Preview> {
    let mut policy = view.policies.as_stored(policy, view.now)?;
    let Head { uid, namespace, name, .. } = policy.head_mut()?.clone();
    let old = view.policies.named(namespace.as_deref(), &name);
    let before = declared_statuses(&view.policies, &view.cluster);
    let before: BTreeMap<_, _> = before.into_iter().map(|it| (it.uid, (it.phase, it.conflict))).collect();
    let managed_before = managed_workloads(view);

    put(view, Some(policy.clone()));
    let released = managed_before.difference(&managed_workloads(view)).count();
    let statuses = declared_statuses(&view.policies, &view.cluster);
    let (own, mut others): (Vec<_>, Vec<_>) = statuses.into_iter().partition(|status| status.uid == uid);
    others.retain(|it| before.get(&it.uid) != Some(&(it.phase, it.conflict.clone())));

    policy.head_mut()?.enforce = true;
    put(view, Some(policy.clone()));
    let governed = view.pods().filter(|pod| pod.governance.policies().any(|head| head.uid == uid));
    let mut workloads = rows(governed, Adviser::new(view), as_governed);

    view.policies.remove(&policy);
    put(view, old);

    let (count, reserved) =
        (workloads.len(), workloads.iter().fold(Reserved::default(), |sum, row| sum + row.reserved));
    let used = workloads.iter().filter_map(|row| row.used).fold(Totals::default(), |sum, more| sum + more);
    workloads.sort_by_key(|row| std::cmp::Reverse(row.reserved.now.memory));
    workloads.truncate(WORKLOADS_SHOWN);
    Some(Preview { status: own.into_iter().next()?, others, released, count, workloads, reserved, used })
}

fn put(view: &mut View, policy: Option<Object>) {
    if let Some(policy) = policy {
        view.policies.put(policy);
    }
    view.policies.reindex();
}

fn managed_workloads(view: &View) -> BTreeSet<WorkloadId> {
    view.pods().filter(|pod| pod.governance.managed).map(|pod| pod.workload.clone()).collect()
}

/// With only the changes that the pod's policy allows.
fn as_governed(pod: &PodView<'_>, adviser: Adviser<'_>) -> Reserved {
    Reserved::new(pod, adviser, |container, resource| {
        let (field, bounds) = (Field::Request(resource), pod.bounds(resource));
        let needed = pod.needed(container, Span::Now)?.get(field)?;
        pod.is_right_sized(container, field)
            .then(|| needed.max(bounds.min.unwrap_or(0)).min(bounds.max.unwrap_or(u64::MAX)))
    })
}
