//! What an agent must know of its pods to look after them with no learner.

use crate::{
    cluster::Node,
    policy::Source,
    view::{ContainerView, PodView, Step, View},
};
use std::time::Duration;
use trimtab_common::{
    units::{Bytes, DAY, HOUR, Millicores, Resource},
    wire::{Briefing, ContainerMemory, DeclaredRequest, GuardedPod, Measure, OffloadOrder, PodMemory, Protection},
};

/// Usual sizes go up in such steps, since an agent stores each new briefing.
const STEP: f64 = 1.25;

pub fn protection(view: &View, node: &Node) -> Option<Protection> {
    let policy = view.policies.protector_of(node)?;
    if view.is_uninstalling || view.policies.pauses().covers_node(&node.name) {
        return None;
    }
    Some(Protection { enforce: policy.head.is_enforced(), reserve: policy.protect?.reserve })
}

pub fn add(briefing: &mut Briefing, pod: &PodView<'_>) {
    briefing.declared_cpu.0.extend(declared_requests(pod));
    briefing.guarded.extend(guarded(pod));
    briefing.offload.extend(pod.containers.iter().filter_map(|container| offload(pod, container)));

    let governance = &pod.governance;
    let has_memory_quota = governance.node_quota.memory.or(governance.quota.memory).is_some() && !governance.paused;
    if briefing.protection.is_some() || has_memory_quota {
        briefing.memory.push(PodMemory {
            pod_uid: pod.uid.clone(),
            priority: pod.priority,
            is_system: governance.protected,
            is_spared: pod.is_spared(),
            is_leaving: pod.view.is_being_replaced(pod),
            containers: pod.containers.iter().map(|it| (it.name.clone(), memory(pod, it))).collect(),
        });
    }
}

fn offload(pod: &PodView<'_>, container: &ContainerView<'_>) -> Option<OffloadOrder> {
    if !pod.is_offloaded(container) {
        return None;
    }
    let (view, series) = (pod.view, container.series?);
    let has_history = series.sizers.cpu.observed() >= view.settings.warm_up;
    let is_busy = pod.governance.busy || pod.is_in_busy_hours_of_protect();
    let may_cut = !is_busy && !container.is_rolled_back(view.now) && view.can_journal;
    let busy_cpu = Millicores::from_cores(series.sizers.cpu.busy_use());
    Some(OffloadOrder {
        pod_uid: pod.uid.clone(),
        name: container.name.clone(),
        known: series.memo.spare.filter(|spare| spare.is_proven).map_or(0.0, |spare| spare.share),
        // Rounded down to a power of two, for the same reason as usual sizes.
        busy_cpu: Millicores(busy_cpu.0.checked_ilog2().map_or(0, |power| 1 << power)),
        rests: !(has_history && may_cut && pod.ready) || pod.is_measuring_latency(),
    })
}

fn memory(pod: &PodView<'_>, container: &ContainerView<'_>) -> ContainerMemory {
    let in_force = Bytes(container.in_force().request(Resource::Memory));
    let was_added = pod.added(container).memory_request.is_some();
    let declared = if was_added { Bytes(0) } else { Bytes(container.declared.request(Resource::Memory)) };

    let mean = trusted_mean(pod, container).unwrap_or(0.0);
    let usual = if mean >= 1.0 { Bytes(STEP.powf(mean.log(STEP).ceil()) as u64) } else { Bytes(0) };
    ContainerMemory {
        floor: if in_force == Bytes(0) { usual } else { in_force },
        request: in_force.min(declared),
        usual,
    }
}

/// A short history may be of nothing but a leak, and so may that of a workload which has outgrown its node before.
fn trusted_mean(pod: &PodView<'_>, container: &ContainerView<'_>) -> Option<f64> {
    let (view, sizer) = (pod.view, &container.series?.sizers.memory);
    let mut recent =
        view.journal.steps_of(&pod.workload).iter().rev().take_while(|entry| view.now.since(entry.at) < 2 * DAY);
    let was_ended = recent.any(|entry| matches!(entry.step, Some(Step::Agent { measure: Measure::Ended(_), .. })));
    (sizer.observed() >= HOUR && !was_ended).then(|| sizer.usual())
}

/// For a pod whose CPU request was cut, so that its agent can give it that while it starts.
fn declared_requests(pod: &PodView<'_>) -> Vec<DeclaredRequest> {
    if !has_cut_request(pod) || !pod.governance.managed {
        return Vec::new();
    }
    let requests =
        pod.containers.iter().filter_map(|container| Some((container.name.clone(), container.declared.cpu_request?)));
    requests.map(|(name, request)| DeclaredRequest { pod_uid: pod.uid.clone(), name, request }).collect()
}

fn has_cut_request(pod: &PodView<'_>) -> bool {
    pod.containers.iter().any(|container| container.spec.cpu_request < container.declared.cpu_request)
}

fn guarded(pod: &PodView<'_>) -> Option<GuardedPod> {
    if pod.governance.paused || !pod.governance.is_governed() {
        return None;
    }
    let lowered = pod.containers.iter().filter(|it| it.spec.cpu_limit < it.declared.cpu_limit);
    let cpu_limits: Vec<_> = lowered.map(|it| (it.name.clone(), it.declared.cpu_limit)).collect();
    let minds_throttling = !cpu_limits.is_empty() || pod.containers.iter().any(|it| pod.share(it).is_some());

    let latency = pod.governance.latency();
    let is_probed = matches!(latency.source, Some(Source::Probe { .. }));
    let stored = pod.state.and_then(|state| state.latency).filter(|_| is_probed);
    let usual_latency = stored.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());

    let may_slow = has_cut_request(pod) || pod.containers.iter().any(|it| pod.is_offloaded(it));
    let is_cut = minds_throttling || pod.governance.under_quota || (usual_latency.is_some() && may_slow);
    let tolerated = latency.max_increase;
    is_cut.then(|| GuardedPod { pod_uid: pod.uid.clone(), usual_latency, tolerated, minds_throttling, cpu_limits })
}
