//! Whether a cut of Trimtab's may be to blame for harm, and what follows if it is.

use crate::{
    change::{Change, Reason},
    cluster::{Attempt, Harm, WorkloadId},
    loops::Outbox,
    resources::{PerResource, Sizes},
    view::{ContainerView, Goal, Outcome, Overuse, Plan, PodView, Replicas, Trial, Update, View},
};
use std::{fmt, time::Duration};
use trimtab_common::{
    remedy::{Action, Lesson, Teaching, WORST},
    units::MINUTE,
};

/// How long after a lower request harm is laid at its door, and after how long a quiet trial is over.
pub const WATCHED_FOR: Duration = Duration::from_secs(5 * MINUTE.as_secs());

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    Killed,
    LostReadiness,
    Restarted,
    /// By this share.
    LatencyRose(f64),
    /// The same, inferred from throttling and pressure.
    Slowed(f64),
}

impl fmt::Display for Sign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Killed => write!(f, "a container was OOM-killed"),
            Self::LostReadiness => write!(f, "a pod lost readiness"),
            Self::Restarted => write!(f, "a container restarted while it was throttled"),
            Self::LatencyRose(share) => write!(f, "its latency rose by {:.0}%", 100.0 * share),
            Self::Slowed(share) => write!(f, "throttling and pressure slowed it by {:.0}%", 100.0 * share),
        }
    }
}

pub fn is_restricted(pod: &PodView<'_>) -> bool {
    pod.containers.iter().any(|container| container.restricted.cpu || container.restricted.memory)
}

/// Whether a cut may be why the pod fares as it does.
pub fn is_exposed(pod: &PodView<'_>) -> bool {
    !pod.governance.paused
        && (is_restricted(pod) || is_scaled_down(pod) || had_its_request_cut(pod) || is_being_offloaded(pod))
}

fn is_being_offloaded(pod: &PodView<'_>) -> bool {
    pod.containers
        .iter()
        .any(|container| container.offload.is_some_and(|it| it.is_moving) && pod.may_offload(container))
}

fn is_scaled_down(pod: &PodView<'_>) -> bool {
    pod.plan().is_some_and(|plan| plan.action == Action::ScaleDown)
}

fn had_its_request_cut(pod: &PodView<'_>) -> bool {
    let request = |sizes: &Sizes, name: &String| sizes.get(name)?.cpu_request;
    let recent = pod.journal.iter().rev().take_while(|entry| pod.view.now.since(entry.at) < WATCHED_FOR);
    recent.filter(|entry| entry.outcome == Outcome::Applied && !entry.cause.is_urgent()).any(|entry| {
        entry.to.keys().any(|name| request(&entry.to, name).is_some_and(|to| Some(to) < request(&entry.from, name)))
    })
}

fn has_its_memory_cut(pod: &PodView<'_>, container: &ContainerView<'_>) -> bool {
    if pod.share(container).is_none_or(|share| share.memory_limit.is_none()) {
        return false;
    }
    let had_no_limit = container.declared.memory_limit.is_none() || pod.added(container).memory_limit.is_some();
    had_no_limit || container.spec.memory_limit < container.declared.memory_limit
}

pub fn was_killed_under_plan(pod: &PodView<'_>) -> bool {
    let Some(plan) = pod.plan() else { return false };
    pod.containers.iter().any(|container| {
        let was_killed = container.series.is_some_and(|series| series.memo.last_kill > Some(plan.at));
        was_killed && (is_scaled_down(pod) || has_its_memory_cut(pod, container))
    })
}

pub fn respond(view: &View, id: &WorkloadId, sign: Sign, out: &mut Outbox) {
    let plan = view.workloads.plan(id);
    let by_plan = plan.filter(|plan| plan.in_force).map(Plan::trial);
    let is_inferred = matches!(sign, Sign::Slowed(_));
    // Throttling is what a node's quota is for, so that alone does not get a workload spared by it.
    let high_priority = by_plan.is_some() || !is_inferred;

    let blamed = by_plan.or_else(|| by_node_quota(view, id, is_inferred));
    if let Some(Trial { squeeze, action, .. }) = blamed {
        let earlier = view.pods_of(id).find_map(|pod| pod.harm());
        if by_plan.is_none() && earlier.is_some_and(|harm| harm.high_priority >= high_priority) {
            return;
        }

        let quotas = match plan {
            Some(Plan { goal: Goal::Workload(quotas), .. }) => *quotas,
            _ => PerResource::default(),
        };
        let mut tried = earlier.map(|harm| harm.tried.clone()).unwrap_or_default();
        tried.push(Attempt { action, share: squeeze.share(), quotas });
        let increase = if let Sign::LatencyRose(share) | Sign::Slowed(share) = sign { Some(share) } else { None };

        out.propose(Change::Quota { workload: id.clone(), plan: None }, Reason::Harm(sign.to_string()));
        out.update(Update::Harm(
            id.clone(),
            Harm { at: view.now, what: sign.to_string(), increase, tried, high_priority },
        ));
        out.update(Update::Lesson(id.clone(), Lesson { squeeze, action, teaching: Teaching::Outcome(WORST) }));
        if let Some(pod) = view.cluster.newest_pod_of(id) {
            out.warn(pod, "Harmed", format!("{sign} after Trimtab chose to {action}"));
        }
    }

    if high_priority && (blamed.is_some() || view.pods_of(id).any(|pod| is_exposed(&pod))) {
        out.update(Update::BanCuts(id.clone(), format!("{sign} after a cut")));
    }
}

/// What a node's quota is doing to a workload, unless only throttling shows it and the workload cannot leave.
fn by_node_quota(view: &View, id: &WorkloadId, is_inferred: bool) -> Option<Trial> {
    let node = view.pods_of(id).find_map(|pod| {
        let may_blame = pod.governance.under_quota && (!is_inferred || pod.governance.allowed_for_node().moves);
        (may_blame && is_restricted(&pod)).then_some(pod.node)
    })?;
    let replicas = Replicas::among(view.pods_under_quota(node).filter(|pod| pod.workload == *id)).pop()?;
    let just_under_its_mean = PerResource { cpu: 0.99, memory: 1.0 };
    Some(replicas.trial(Action::Resize, Overuse::of(view, node).map_or(just_under_its_mean, |overuse| overuse.shares)))
}
