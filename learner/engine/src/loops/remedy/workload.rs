//! Meeting a workload's own quota: by resizing its pods, or with fewer or more of them.

use crate::{
    change::{Ranking, Reason},
    gate,
    policy::Manage,
    resources::{Field, PerResource, Quota, RESOURCES, Resources, Sizes},
    view::{FIRST_LOOK, Goal, LEAST_CPU, LEEWAY, Plan, Replicas, WorkloadBaselines, settled_sum},
};
use trimtab_common::{
    remedy::{Action, Squeeze, WORST},
    units::{Bytes, Resource},
};

/// Scaling up leaves this much over what is used, and multiplies the replicas by at most so many.
const HEADROOM: f64 = 1.25;
const MOST_GROWTH: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoPlan {
    Measuring(Resource),
    /// Each action is impossible, not allowed, or has done harm.
    NoAction,
}

/// What all replicas use, once that is measured well enough for `quota`. One with no reading counts like the others.
pub fn measured(replicas: &Replicas<'_>, resource: Resource, quota: Quota) -> Option<u64> {
    let view = replicas.view();
    let enough =
        if matches!(quota, Quota::OfUsage(_)) { view.settings.warm_up } else { view.settings.warm_up.min(FIRST_LOOK) };
    let read: Vec<_> =
        replicas.pods.iter().filter(|pod| pod.containers.iter().all(|it| it.reading.is_some())).collect();
    let sum = settled_sum(read.iter().flat_map(|pod| &pod.containers).map(|it| it.means[resource]), enough)?;
    let count = view.cluster.replicas_of(replicas.id()).unwrap_or(replicas.count());
    Some(sum.saturating_mul(count.into()) / read.len() as u64)
}

pub fn plan(replicas: &Replicas<'_>, baselines: &WorkloadBaselines) -> Result<(Plan, Reason), NoPlan> {
    let task = Task::new(replicas, baselines)?;
    let allow = replicas.first().governance.allowed_for_quota();

    let mut options = Vec::new();
    for (action, count) in task.possible_actions() {
        let squeeze = task.squeeze(count);
        if allow.has(action) && !replicas.is_barred(action, squeeze.share()) {
            let (harms, by) = replicas.harms(&squeeze);
            let harm = if action == Action::Resize && task.starves_memory() { WORST } else { harms.of(action) };
            options.push((action, harm, count, by));
        }
    }
    options.sort_by(|a, b| a.1.total_cmp(&b.1));
    let &(action, _, count, by) = options.first().ok_or(NoPlan::NoAction)?;

    let ranking = Ranking { by, harms: options.iter().map(|(action, harm, ..)| (*action, *harm)).collect() };
    let reason = Reason::WorkloadQuota { each_pod: task.each_pod(count), ranking };
    let plan = Plan {
        goal: Goal::Workload(task.quotas),
        at: replicas.view().now,
        squeeze: task.squeeze(count),
        action,
        reason: reason.to_string(),
        replicas: (action != Action::Resize).then_some(count),
        sizes: task.sizes(count),
        in_force: action != Action::ScaleUp,
    };
    Ok((plan, reason))
}

/// A workload as it was declared, and the quotas that it is to meet. Amounts are in each resource's own unit.
struct Task<'a> {
    replicas: &'a Replicas<'a>,
    count: u32,
    used: PerResource<f64>,
    quotas: PerResource<Option<Quota>>,
}

impl<'a> Task<'a> {
    fn new(replicas: &'a Replicas<'a>, baselines: &WorkloadBaselines) -> Result<Self, NoPlan> {
        let (quotas, mut used) = (replicas.quotas(), PerResource::from_fn(|resource| replicas.need(resource).max(1.0)));
        for resource in RESOURCES {
            let amount = match quotas[resource] {
                Some(Quota::OfUsage(_)) => baselines[resource].as_ref().map(|(_, amount)| *amount),
                Some(quota) => measured(replicas, resource, quota),
                None => continue,
            };
            used[resource] = amount.ok_or(NoPlan::Measuring(resource))?.max(1) as f64;
        }
        Ok(Self { replicas, count: replicas.declared_count().unwrap_or(replicas.count()).max(1), used, quotas })
    }

    /// What the quotas leave each of this many pods.
    fn each_pod(&self, count: u32) -> PerResource<Option<f64>> {
        PerResource::from_fn(|resource| match self.quotas[resource]? {
            Quota::Limit(amount) => Some(amount as f64),
            Quota::OfCapacity(share) => {
                Some(self.replicas.pods.iter().map(|pod| pod.node.capacity.get(resource)).min()? as f64 * share)
            }
            Quota::OfUsage(share) => Some(self.used[resource] * share / f64::from(count)),
        })
    }

    fn squeeze(&self, count: u32) -> Squeeze {
        let each = self.each_pod(count);
        let shares = PerResource::from_fn(|it| each[it].map_or(1.0, |each| each * f64::from(count) / self.used[it]));
        self.replicas.squeeze(self.count, self.used, shares)
    }

    fn starves_memory(&self) -> bool {
        let Some(each) = self.each_pod(self.count).memory else { return false };
        self.replicas.pods.iter().any(|pod| pod.firm_need(Resource::Memory) > each * LEEWAY)
    }

    /// Each with the number of replicas that it leads to.
    fn possible_actions(&self) -> Vec<(Action, u32)> {
        let mut actions = Vec::new();
        if self.replicas.declared_count().is_ok() {
            actions.extend(self.more_replicas().map(|count| (Action::ScaleUp, count)));
            actions.extend(self.fewer_replicas().map(|count| (Action::ScaleDown, count)));
        }
        actions.push((Action::Resize, self.count));
        actions
    }

    /// Whether the quota is for all replicas together, and not for each.
    fn is_total(&self, resource: Resource) -> bool {
        matches!(self.quotas[resource], None | Some(Quota::OfUsage(_)))
    }

    fn more_replicas(&self) -> Option<u32> {
        // A second pod might be a second writer of its data.
        if self.count == 1 && gate::replace::can_run_twice(self.replicas.first()).is_err() {
            return None;
        }
        let squeeze = self.squeeze(self.count);
        if !self.is_total(Resource::Cpu) && squeeze.cpu_ratio() < 1.0 {
            let enough = (f64::from(self.count) * HEADROOM / squeeze.cpu_ratio()).ceil() as u32;
            return Some(enough.min(self.count.saturating_mul(MOST_GROWTH)));
        }
        let has_more_to_use = RESOURCES.into_iter().all(|it| self.is_total(it)) && squeeze.share() > LEEWAY;
        if has_more_to_use { squeeze.replicas_after(Action::ScaleUp) } else { None }
    }

    fn fewer_replicas(&self) -> Option<u32> {
        let squeeze = self.squeeze(self.count);
        let must_use_less = RESOURCES.into_iter().all(|it| self.is_total(it)) && squeeze.share() < 1.0;
        if must_use_less { squeeze.replicas_after(Action::ScaleDown) } else { None }
    }

    fn sizes(&self, count: u32) -> Sizes {
        let (pod, each) = (self.replicas.first(), self.each_pod(count));
        let sizes = pod.containers.iter().map(|container| {
            let size = Resources::from_fn(|field| {
                let resource = field.resource();
                let is_set =
                    matches!(field, Field::Limit(_)) || matches!(self.quotas[resource], Some(Quota::OfUsage(_)));
                if !is_set || pod.manage(container, resource) == Manage::Off {
                    return None;
                }
                Some(self.share_of(&container.name, resource, each[resource]?))
            });
            (container.name.clone(), size)
        });
        sizes.filter(|(_, size)| !size.is_empty()).collect()
    }

    /// Shares a pod's quota among its containers: a shortfall by their use, and what is spare evenly.
    fn share_of(&self, container: &str, resource: Resource, quota: f64) -> u64 {
        let used_by = |name: &str| {
            let namesakes = self.replicas.pods.iter().flat_map(|pod| &pod.containers).filter(|it| it.name == name);
            namesakes.filter_map(|it| it.need(resource)).fold(0.0, f64::max)
        };
        let pod = self.replicas.first();
        let (own, all) = (used_by(container), pod.containers.iter().map(|it| used_by(&it.name)).sum::<f64>());
        let share = if all > quota { quota * own / all } else { own + (quota - all) / pod.containers.len() as f64 };

        let rounded = match resource {
            Resource::Cpu => (share.round() as u64).max(LEAST_CPU),
            Resource::Memory => Bytes(share.round() as u64).floor_to(Bytes::mib(1)).max(Bytes::mib(1)).0,
        };
        let bounds = pod.bounds(resource);
        rounded.max(bounds.min.unwrap_or(0)).min(bounds.max.unwrap_or(u64::MAX))
    }
}
