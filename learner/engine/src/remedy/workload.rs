//! Meeting a workload's own quota: by resizing its pods, or with fewer or more of them.

use super::{FIRST_LOOK, Group, LEAST_CPU, LEEWAY, held, need, ranking};
use crate::{
    case::Case,
    means, moving,
    policy::{Manage, Quota},
    resources::{Field, PerResource, RESOURCES, Resources, Sizes, show},
    standing::{Goal, Plan, Trial},
};
use trimtab_common::{
    remedy::{Action, WORST},
    units::{Bytes, Resource},
};

/// Scaling up leaves this much over what is used, and multiplies the replicas by at most so many.
const HEADROOM: f64 = 1.25;
const MOST_GROWTH: u32 = 4;

/// Why there is no plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Measuring(String),
    Unmet(String),
}

/// The quotas that are Trimtab's to meet: an autoscaler's resource is not.
pub fn goal(case: &Case<'_>) -> PerResource<Option<Quota>> {
    PerResource::from_fn(|resource| {
        case.governance.quota[resource]?.quota[resource]
            .filter(|_| case.cluster.autoscaler_of(&case.pod.workload, resource).is_none())
    })
}

/// What all replicas use, once that is measured well enough for `quota`. One with no reading counts like the others.
pub fn measured(group: &Group<'_>, resource: Resource, quota: Quota) -> Option<u64> {
    let Case { settings, cluster, pod, .. } = group.first();
    let read = || group.cases.iter().filter(|case| case.parts.iter().all(|part| part.reading.is_some()));
    let sum = means::settled(
        read().flat_map(|case| &case.parts).map(|part| part.means[resource]),
        if matches!(quota, Quota::OfUsage(_)) { settings.warm_up } else { settings.warm_up.min(FIRST_LOOK) },
    )?;
    let replicas = cluster.workloads.get(&pod.workload).and_then(|workload| workload.replicas);
    Some(sum.saturating_mul(replicas.map_or(group.cases.len() as u64, u64::from)) / read().count() as u64)
}

/// `baselines` are of the use before the policy acted.
pub fn plan(group: &Group<'_>, baselines: PerResource<Option<u64>>) -> Result<(Plan, Trial), Wait> {
    let (case, quotas) = (group.first(), goal(group.first()));
    let mut used = PerResource::from_fn(|resource| group.need(resource).max(1.0));
    for (resource, quota) in RESOURCES.into_iter().filter_map(|resource| Some((resource, quotas[resource]?))) {
        let found = baselines[resource].or_else(|| measured(group, resource, quota));
        used[resource] = found
            .ok_or_else(|| Wait::Measuring(format!("measuring the {resource} that {} uses", case.pod.workload)))?
            .max(1) as f64;
    }
    let declared = group.declared_replicas();
    let replicas = declared.clone().unwrap_or(group.cases.len() as u32).max(1);
    let each = |replicas: u32| {
        PerResource::from_fn(|resource| match quotas[resource]? {
            Quota::Limit(amount) => Some(amount as f64),
            Quota::OfCapacity(share) => {
                Some(group.cases.iter().map(|case| case.node.capacity.get(resource)).min()? as f64 * share)
            }
            Quota::OfUsage(share) => Some(used[resource] * share / f64::from(replicas)),
        })
    };
    let squeeze_for = |after: u32| {
        let shares = PerResource::from_fn(|resource| {
            each(after)[resource].map_or(1.0, |each| each * f64::from(after) / used[resource])
        });
        group.squeeze(replicas, used, shares)
    };

    let (squeeze, allow) = (squeeze_for(replicas), case.governance.allowed_for_quota());
    let is_total = |resource: Resource| matches!(quotas[resource], None | Some(Quota::OfUsage(_)));
    let more = match () {
        // A second pod might be a second writer of its data.
        () if replicas == 1 && moving::obstacle(case.cluster, case.pod).is_some() => None,
        () if !is_total(Resource::Cpu) && squeeze.cpu_ratio() < 1.0 => Some(
            ((f64::from(replicas) * HEADROOM / squeeze.cpu_ratio()).ceil() as u32)
                .min(replicas.saturating_mul(MOST_GROWTH)),
        ),
        () if RESOURCES.into_iter().all(is_total) && squeeze.share() > LEEWAY => {
            squeeze.replicas_after(Action::ScaleUp)
        }
        () => None,
    };
    let fewer = squeeze
        .replicas_after(Action::ScaleDown)
        .filter(|_| RESOURCES.into_iter().all(is_total) && squeeze.share() < 1.0);
    let scaling = [(Action::ScaleUp, more), (Action::ScaleDown, fewer)].into_iter().filter(|_| declared.is_ok());
    let possible =
        scaling.chain([(Action::Resize, Some(replicas))]).filter_map(|(action, after)| Some((action, after?)));

    let starves = each(replicas).memory.is_some_and(|each| group.cases.iter().any(|case| held(case) > each * LEEWAY));
    let mut options: Vec<_> = possible
        .filter(|(action, after)| allow.has(*action) && !group.is_barred(*action, squeeze_for(*after).share()))
        .map(|(action, after)| {
            let (harms, by) = group.harms(&squeeze_for(after));
            (action, if starves && action == Action::Resize { WORST } else { harms.of(action) }, after, by)
        })
        .collect();
    options.sort_by(|a, b| a.1.total_cmp(&b.1));
    let &(action, _, after, by) = options.first().ok_or_else(|| Wait::Unmet(why_not(group, &declared)))?;

    let amounts = RESOURCES
        .into_iter()
        .filter_map(|resource| Some(format!("{} of {resource}", show(resource, each(after)[resource]? as u64))));
    let amounts = amounts.collect::<Vec<_>>().join(" and ");
    let ranked: Vec<_> = options.iter().map(|(action, harm, ..)| (*action, *harm)).collect();
    let plan = Plan {
        goal: Goal::Workload(quotas),
        at: case.now,
        squeeze: squeeze_for(after),
        action,
        reason: format!("a quota of {amounts} for each pod; {}", ranking(by, &ranked)),
        replicas: (action != Action::Resize).then_some(after),
        sizes: split(group, each(after), quotas),
        in_force: action != Action::ScaleUp,
    };
    Ok((plan, Trial { at: case.now, squeeze: squeeze_for(after), action }))
}

fn why_not(group: &Group<'_>, declared: &Result<u32, String>) -> String {
    let allow = group.first().governance.allowed_for_quota();
    let rest = match declared {
        _ if !allow.scale => "the policy does not allow Scale",
        Err(why) => why,
        Ok(_) => "no number of replicas would meet it",
    };
    match group.first().harm() {
        Some(harm) => format!("it was rolled back because {}, and {rest}", harm.what),
        None => format!("the policy does not allow Resize, and {rest}"),
    }
}

/// Shares a pod's quota among its containers: a shortfall by their use, and what is spare evenly.
fn split(group: &Group<'_>, each: PerResource<Option<f64>>, quotas: PerResource<Option<Quota>>) -> Sizes {
    let case = group.first();
    let used = |name: &str, resource| {
        let parts = group.cases.iter().flat_map(|case| &case.parts).filter(|part| part.container.name == name);
        parts.filter_map(|part| need(part, resource)).fold(0.0, f64::max)
    };
    let sizes = case.parts.iter().map(|part| {
        let size = Resources::from_fn(|field| {
            let resource = field.resource();
            let pinned = matches!(field, Field::Limit(_)) || matches!(quotas[resource], Some(Quota::OfUsage(_)));
            let quota = each[resource].filter(|_| pinned && case.manage(part, resource) != Manage::Off)?;
            let (own, all) = (
                used(&part.container.name, resource),
                case.parts.iter().map(|part| used(&part.container.name, resource)).sum::<f64>(),
            );
            let share = if all > quota { quota * own / all } else { own + (quota - all) / case.parts.len() as f64 }
                .round() as u64;
            let (bounds, rounded) = (
                case.bounds(resource),
                match resource {
                    Resource::Cpu => share.max(LEAST_CPU),
                    Resource::Memory => Bytes(share).floor_to(Bytes::mib(1)).max(Bytes::mib(1)).0,
                },
            );
            Some(rounded.max(bounds.min.unwrap_or(0)).min(bounds.max.unwrap_or(u64::MAX)))
        });
        (part.container.name.clone(), size)
    });
    sizes.filter(|(_, size)| !size.is_empty()).collect()
}

/// Why a plan that stands does not meet the quota after all.
pub fn shortfall(group: &Group<'_>) -> Option<String> {
    let case = group.first();
    let autoscaled = RESOURCES.into_iter().find_map(|resource| {
        let scaler = case
            .cluster
            .autoscaler_of(&case.pod.workload, resource)
            .filter(|_| case.governance.quota[resource].is_some())?;
        Some(format!("its {resource} and replicas are left to the autoscaler {scaler}"))
    });
    let Some(plan) = case.standing.and_then(|standing| standing.plan.as_ref()) else { return autoscaled };
    let mut parts = group.cases.iter().flat_map(|case| case.parts.iter().map(move |part| (case, part)));
    let starved = parts.find_map(|(case, part)| {
        let (share, held) = (case.share(part)?.memory_limit?, part.memory()?.held);
        (held > share.times(LEEWAY)).then(|| {
            format!("{} holds {held} that cannot be reclaimed, over its quota of {share}", part.container.name)
        })
    });
    let waiting =
        plan.replicas.filter(|_| !plan.in_force).map(|replicas| format!("waiting for {replicas} replicas to be ready"));
    autoscaled.or(starved).or(waiting)
}
