//! Meeting a node's quota. The agent's throttling is the default; a workload leaves or shrinks where that hurts less.

use crate::{
    change::{Change, Proposal, Ranking, Reason, Refusal},
    cluster::WorkloadId,
    gate,
    loops::destinations::Destinations,
    resources::{PerResource, RESOURCES},
    view::{Cause, FIRST_LOOK, Goal, NotScalable, Outcome, Overuse, Plan, PodView, Replicas, View},
};
use trimtab_common::{
    remedy::{Action, Squeeze, WORST},
    units::Time,
};

/// An action that frees less than this share of the excess is not worth its upset.
const LEAST_RELIEF: f64 = 0.1;
/// The harm that is added for leaving the whole excess to further actions.
const UNFINISHED: f32 = 0.5;
/// Replicas that were given up return only if that leaves this share of the quota unused, so that they stay.
const SPARE: f64 = 0.1;

/// Why an action that would help is not possible.
#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("{0} cannot {action}: {1}", action = Action::Migrate)]
    ToMoving(WorkloadId, Refusal),
    #[error("{0} cannot {action}: {1}", action = Action::ScaleDown)]
    ToScaling(WorkloadId, NotScalable),
}

pub fn goal(pod: &PodView<'_>) -> Goal {
    let quota = PerResource::from_fn(|resource| pod.governance.node_quota[resource]?.quota[resource]);
    Goal::Node { name: pod.node.name.clone(), quota }
}

/// A mean is lasting by itself; demand under a throttle may be a burst.
pub fn is_lasting(view: &View, overuse: &Overuse<'_>, since: Time) -> bool {
    let has_lasted = |since: Time| view.now.since(since) >= view.settings.settle();
    let is_harmed_at_work = |pod: &PodView<'_>| {
        pod.harm().is_some()
            && pod.containers.iter().filter_map(|it| it.running.as_ref()).all(|run| has_lasted(run.since))
    };
    if has_lasted(since) || overuse.pods().any(is_harmed_at_work) {
        return true;
    }

    let quotas = view.quotas_of(overuse.node);
    RESOURCES.into_iter().any(|resource| {
        let means = overuse.pods().flat_map(|pod| &pod.containers).filter_map(|container| container.means[resource]);
        let lasting: f64 = means.filter(|mean| mean.over >= view.settings.warm_up).map(|mean| mean.used).sum();
        overuse.excess[resource].is_some() && Some(lasting as u64) > quotas[resource]
    })
}

/// Whether an action has yet to show its effect, or a latency to be measured.
pub fn is_changing(view: &View, overuse: &Overuse<'_>) -> bool {
    let (node, is_recent) = (&overuse.node.name, |at: Time| view.now.since(at) < FIRST_LOOK);
    let mut last_steps = overuse.workloads.iter().filter_map(|replicas| view.journal.steps_of(replicas.id()).last());
    let is_scaling =
        |replicas: &Replicas<'_>| view.workloads.plan(replicas.id()).is_some_and(|plan| is_recent(plan.at));
    last_steps.any(|entry| entry.outcome == Outcome::Pending || is_recent(entry.at))
        || overuse.workloads.iter().any(is_scaling)
        || view.journal.pending_moves().any(|it| it.from == *node)
        || view.journal.recent_moves().any(|it| it.from == *node && is_recent(it.at))
        || overuse.pods().any(PodView::is_measuring_latency)
        || view.cluster.pods_on(node).any(|pod| pod.terminating)
}

/// The least harmful action that beats throttling, or what stands in the way of each.
pub fn relief(view: &View, overuse: &Overuse<'_>) -> Result<Proposal, Vec<Obstacle>> {
    let destinations = Destinations::new(view, Cause::Quota);
    let (mut options, mut obstacles) = (Vec::new(), Vec::new());
    for replicas in &overuse.workloads {
        let relieved_by = |pod: &PodView<'_>| relieved_by(overuse, pod, 1);
        let Some(pod) = replicas.pods.iter().max_by(|a, b| relieved_by(a).total_cmp(&relieved_by(b))) else { continue };
        let squeeze = replicas.trial(Action::Resize, overuse.shares).squeeze;
        let ((harms, by), is_harmed) = (replicas.harms(&squeeze), pod.harm().is_some());
        let by_staying =
            if is_harmed || overuse.excess.memory.is_some() { WORST + 1.0 } else { harms.of(Action::Resize) };

        for (action, pods_leaving) in allowed_actions(replicas, pod, &squeeze) {
            let relieved = self::relieved_by(overuse, pod, pods_leaving);
            if harms.of(action) >= by_staying || relieved < LEAST_RELIEF {
                continue;
            }
            let ranking =
                Ranking { by, harms: vec![(action, harms.of(action)), (Action::Resize, by_staying.min(WORST))] };
            let reason = Reason::NodeQuota { node: overuse.node.name.clone(), excess: overuse.excess, ranking };
            let change = if action == Action::Migrate {
                let to = destinations.choose(pod).map_err(|refusal| Obstacle::ToMoving(pod.workload.clone(), refusal));
                to.map(|to| Change::Replace { pod_uid: pod.uid.clone(), to: Some(to.name.clone()) })
            } else {
                let fewer = scale_down(replicas, squeeze, squeeze.replicas - pods_leaving, &reason);
                fewer.map_err(|why| Obstacle::ToScaling(pod.workload.clone(), why))
            };

            let score = harms.of(action) + UNFINISHED * (1.0 - relieved as f32) - if is_harmed { WORST } else { 0.0 };
            match change {
                Ok(change) => options.push((score, Proposal { change, reason })),
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
    }
    options.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, proposal)| proposal).ok_or(obstacles)
}

/// Each with the number of pods that it takes off the node.
fn allowed_actions(replicas: &Replicas<'_>, pod: &PodView<'_>, squeeze: &Squeeze) -> Vec<(Action, u32)> {
    let mut actions = Vec::new();
    if gate::consent::to_replace(pod, Cause::Quota).is_ok() {
        actions.push((Action::Migrate, 1));
    }
    if let Some(fewer) = squeeze.replicas_after(Action::ScaleDown)
        && pod.governance.allowed_for_node().scale
        && gate::quota::may_begin(replicas).is_ok()
        && !replicas.is_barred(Action::ScaleDown, squeeze.share())
    {
        actions.push((Action::ScaleDown, squeeze.replicas - fewer));
    }
    actions
}

/// The share of the worse excess that goes with this many pods like `pod`.
fn relieved_by(overuse: &Overuse<'_>, pod: &PodView<'_>, pods: u32) -> f64 {
    let each = RESOURCES
        .into_iter()
        .filter_map(|resource| Some(pod.firm_need(resource) * f64::from(pods) / overuse.excess[resource]?));
    each.fold(0.0, f64::max).min(1.0)
}

fn scale_down(replicas: &Replicas<'_>, squeeze: Squeeze, fewer: u32, reason: &Reason) -> Result<Change, NotScalable> {
    let (view, pod) = (replicas.view(), replicas.first());
    replicas.declared_count()?;
    if pod.governance.has_quota() {
        return Err(NotScalable::OwnQuota);
    }
    // Its ReplicaSet chooses which pods go.
    if view.cluster.replicas_of(&pod.workload) != Some(replicas.count()) {
        return Err(NotScalable::ReplicasElsewhere);
    }

    let plan = Plan {
        goal: goal(pod),
        at: view.now,
        squeeze,
        action: Action::ScaleDown,
        reason: reason.to_string(),
        replicas: Some(fewer),
        sizes: Default::default(),
        in_force: true,
    };
    Ok(Change::Quota { workload: pod.workload.clone(), plan: Some(plan.into()) })
}

/// Whether the replicas that a workload gave up for its node's quota would fit it now.
pub fn has_room_again(plan: &Plan, replicas: &Replicas<'_>) -> bool {
    let (view, Goal::Node { name, .. }) = (replicas.view(), &plan.goal) else { return false };
    let Some(pod) = replicas.pods.iter().find(|pod| pod.node.name == *name) else { return false };
    if view.now.since(plan.at) < view.settings.warm_up || pod.report.is_none() {
        return false;
    }

    let given_up = replicas.declared_count().unwrap_or(0).saturating_sub(plan.replicas.unwrap_or(0));
    let quotas = view.quotas_of(pod.node);
    RESOURCES.into_iter().all(|resource| {
        let present: f64 = view.pods_under_quota(pod.node).map(|other| other.firm_need(resource)).sum();
        let wanted = present + f64::from(given_up) * pod.firm_need(resource);
        quotas[resource].is_none_or(|quota| wanted <= quota as f64 * (1.0 - SPARE))
    })
}
