//! What threatens a pod or a workload, and what keeps Trimtab from helping it.

use super::Reporter;
use crate::{
    change::{Fight, Refusal},
    gate,
    loops::{
        remedy::workload::{self, NoPlan},
        sizing,
    },
    resources::{Field, PerResource, RESOURCES},
    view::{ContainerView, LEEWAY, Outcome, PodView, Replicas},
};
use trimtab_common::{units::Resource, wire::Shortage};

/// Why a workload's own quota is not met.
pub enum QuotaTrouble {
    NotYet(String),
    Unmet(String),
}

impl Reporter<'_> {
    pub(super) fn risks_of_pod(self, pod: &PodView<'_>) -> Vec<String> {
        let mut risks = Vec::new();
        for container in &pod.containers {
            risks.extend(dangers(pod, container).iter().map(|danger| format!("{}: {danger}", container.name)));
        }
        if pod.governance.right_sized != PerResource::default() && pod.is_resized_in_place() {
            risks.extend(pod.containers.iter().flat_map(|container| limitations(pod, container)));
        }
        if !pod.is_resizing() {
            for verdict in sizing::verdicts(pod) {
                match verdict {
                    Ok(shaped) => risks.extend(shaped.notes.iter().map(ToString::to_string)),
                    Err(refusal) => risks.push(format!("not resized: {refusal}")),
                }
            }
        }

        if let Some(Outcome::Failed(error)) = pod.journal.last().map(|entry| &entry.outcome) {
            risks.push(format!("the last resize failed: {error}"));
        }
        if let Some(Err(why)) = self.view.zram_of(pod.node)
            && pod.containers.iter().any(|container| pod.may_offload(container))
        {
            risks.push(format!("nothing is offloaded on {}, since {why}; see `trimtab-agent doctor`", pod.node.name));
        }
        risks.extend(self.view.fault_in_hints(pod));
        if let Some(refusal) = self.loops.rescheduling.refusal(pod) {
            risks.push(format!("it is past its hard latency limit, but {refusal}"));
        }
        risks
    }
}

pub fn of_workload(replicas: &Replicas<'_>) -> Vec<String> {
    let (view, id, pod) = (replicas.view(), replicas.id(), replicas.first());
    let mut risks = Vec::new();
    if let Some(QuotaTrouble::Unmet(why)) = quota_trouble(replicas) {
        risks.push(format!("its quota is not met: {why}"));
    }
    if let Some(harm) = pod.harm().filter(|harm| harm.high_priority) {
        risks.push(format!("marked high priority, because {} under a quota", harm.what));
    }
    risks.extend(fight(replicas).map(|fight| fight.to_string()));

    let has_source = pod.governance.latency().source.is_some();
    if let Some(why) = view.workloads.latency(id).and_then(|latency| latency.failure.as_ref()) {
        risks.push(format!("its latency is unknown: {why}"));
    } else if has_source && view.workloads.usual_latency(id).is_none() && !pod.is_measuring_latency() {
        risks.push("its latency is unknown: its probe gets no good answer".into());
    }
    if let Some(why) = view.journal.pending_moves().filter(|it| it.workload == *id).find_map(|it| it.refusal.as_ref()) {
        risks.push(format!("its move waits: {why}"));
    }
    risks
}

/// Who keeps undoing a change to this workload.
pub fn fight(replicas: &Replicas<'_>) -> Option<Fight> {
    let view = replicas.view();
    if replicas.first().plan().is_some_and(|plan| plan.replicas.is_some())
        && let Some(workload) = view.cluster.workload(replicas.id())
        && workload.scaled.is_none_or(|note| workload.replicas != Some(note.to))
        && let Some(fight) = gate::scale::fight_over(view, workload)
    {
        return Some(fight);
    }
    replicas.pods.iter().find_map(|pod| {
        let fight = gate::resize::fight_over(pod)?;
        pod.containers.iter().any(|it| Field::ALL.into_iter().any(|field| pod.is_undone(it, field))).then_some(fight)
    })
}

pub fn quota_trouble(replicas: &Replicas<'_>) -> Option<QuotaTrouble> {
    let (id, pod) = (replicas.id(), replicas.first());
    let has_plan = replicas.view().workloads.plan(id).is_some();
    if !has_plan && replicas.quotas() != PerResource::default() && !pod.governance.paused {
        match gate::quota::may_begin(replicas) {
            Err(Refusal::MeasuringLatency) => {
                return Some(QuotaTrouble::NotYet(format!("measuring the latency of {id}")));
            }
            Err(Refusal::NewImage) => return Some(QuotaTrouble::NotYet(format!("measuring the new image of {id}"))),
            _ => {}
        }
        match workload::plan(replicas, &pod.state.map(|state| state.baselines.clone()).unwrap_or_default()) {
            Err(NoPlan::Measuring(resource)) => {
                return Some(QuotaTrouble::NotYet(format!("measuring the {resource} that {id} uses")));
            }
            Err(NoPlan::NoAction) => return Some(QuotaTrouble::Unmet(why_no_action(replicas))),
            Ok(_) => {}
        }
    }
    shortfall(replicas).map(QuotaTrouble::Unmet)
}

fn why_no_action(replicas: &Replicas<'_>) -> String {
    let scaling = match replicas.declared_count() {
        _ if !replicas.first().governance.allowed_for_quota().scale => "the policy does not allow Scale".into(),
        Err(why) => why.to_string(),
        Ok(_) => "no number of replicas would meet it".into(),
    };
    match replicas.first().harm() {
        Some(harm) => format!("it was rolled back because {}, and {scaling}", harm.what),
        None => format!("the policy does not allow Resize, and {scaling}"),
    }
}

/// Why a quota is not met, although all that can be planned is.
fn shortfall(replicas: &Replicas<'_>) -> Option<String> {
    let first = replicas.first();
    for resource in RESOURCES.into_iter().filter(|resource| first.governance.quota[*resource].is_some()) {
        if let Some(scaler) = first.autoscaler_on(resource) {
            return Some(format!("its {resource} and replicas are left to the autoscaler {scaler}"));
        }
    }

    let plan = replicas.view().workloads.plan(replicas.id())?;
    for pod in &replicas.pods {
        for container in &pod.containers {
            if let Some(share) = pod.share(container).and_then(|share| share.memory_limit)
                && let Some(held) = pod.firm_memory(container)
                && held > share.times(LEEWAY)
            {
                return Some(format!(
                    "{} holds {held} that cannot be reclaimed, over its quota of {share}; a quota only slows growth",
                    container.name
                ));
            }
        }
    }
    let count = plan.replicas?;
    (!plan.in_force).then(|| format!("waiting for {count} replicas to be ready"))
}

/// Why this container cannot be right-sized in place.
fn limitations(pod: &PodView<'_>, container: &ContainerView<'_>) -> Vec<String> {
    let name = &container.name;
    let of_resource = |resource: Resource| {
        if let Some(autoscaler) = pod.autoscaler_on(resource)
            && pod.is_left_to_autoscaler(container, Field::Request(resource))
        {
            let why = why_not_retargeted(pod, autoscaler).unwrap_or_default();
            Some(format!("{name}: its {resource} is left alone, because the autoscaler {autoscaler} scales on it{why}"))
        } else if resource == Resource::Memory && pod.has_gpu_buffers() {
            Some(format!("{name}: its memory is not cut, because the buffers of its GPU are in no cgroup's figures"))
        } else if container.spec.get(Field::Request(resource)).is_none() {
            Some(format!("{name}: a {resource} request cannot be added to a running pod; a new one can get it"))
        } else if pod.is_guaranteed() && !pod.is_right_sized(container, Field::Limit(resource)) {
            Some(format!(
                "{name}: a Guaranteed pod gets {resource} advice only, unless a policy manages RequestsAndLimits"
            ))
        } else {
            None
        }
    };
    RESOURCES.into_iter().filter_map(of_resource).collect()
}

fn why_not_retargeted(pod: &PodView<'_>, autoscaler: &str) -> Option<String> {
    match gate::retarget::may_set(pod.view, pod.view.cluster.autoscaler(&pod.workload, autoscaler)?).err()? {
        Refusal::NotAllowed => {
            Some("; a policy with no quota and `allow: [Resize, Scale]` lets Trimtab size it".into())
        }
        refusal => Some(format!(", and {refusal}")),
    }
}

/// What threatens this container.
pub fn dangers(pod: &PodView<'_>, container: &ContainerView<'_>) -> Vec<String> {
    let mut dangers = Vec::new();
    dangers.extend(container.memory().and_then(|memory| memory.obstacle).map(|obstacle| obstacle.to_string()));
    dangers.extend(pod.slowed(container).map(|shortage| match shortage {
        Shortage::Node => "it is slowed, since its node has no memory to spare; if it grows on, it is ended".into(),
        Shortage::NodeQuota => "it is slowed, since its node's memory quota is used up".into(),
        Shortage::OwnQuota => "it is slowed, since its memory quota is used up".into(),
    }));
    let kills = container.series.map_or(0, |series| series.memo.kills);
    match pod.wanted_by_kills(container) {
        Some((wanted, ceiling)) if wanted > ceiling => {
            dangers.push(format!("OOM-killed {kills} times; the bound of {ceiling} on its memory limit is too low"));
        }
        Some((wanted, _)) if Some(wanted) > container.spec.memory_limit => {
            dangers.push(format!("OOM-killed {kills} times; it needs a memory limit of {wanted}"));
        }
        _ => {}
    }
    if container.is_rolled_back(pod.view.now) {
        let why = container.series.and_then(|series| series.memo.rolled_back_for.as_deref());
        dangers.push(format!("{}, which was rolled back; no cuts for a day", why.unwrap_or("OOM-killed after a cut")));
    }
    dangers
}
