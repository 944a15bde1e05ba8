//! Lifts the cuts of a pod that they harm, while no learner is there to do it.
//!
//! The learner knows more, such as a latency from Prometheus. So the agent first asks whether one is there, and leaves
//! the decision to one that answers.

use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    units::MINUTE,
    wire::{ContainerReport, GuardedPod, LATENCY_NOISE, Report},
};

/// How long harm must last with no answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// Once a learner has heard of it, for its rollback to arrive.
const STAYS_LIFTED_FOR: Duration = MINUTE;
/// The share by which a container must have been slowed, for its restart to be laid to that.
const SLOWED_BEFORE_RESTART: f64 = 0.2;

#[derive(Clone, Copy, Debug)]
struct Harm {
    since: Duration,
    /// The share by which it has slowed. `None` for a restart.
    slowdown: Option<f32>,
}

/// All by pod UID.
#[derive(Debug, Default)]
pub struct Guard {
    harmed: BTreeMap<String, Harm>,
    /// The IDs of the containers that a cap has slowed much, by the last report.
    throttled: BTreeMap<String, Vec<String>>,
    /// With the time at which a learner first answered after that.
    lifted: BTreeMap<String, Option<Duration>>,
}

impl Guard {
    pub fn has_lifted(&self, pod_uid: &str) -> bool {
        self.lifted.contains_key(pod_uid)
    }

    /// By the last report.
    pub fn is_harmed(&self, pod_uid: &str) -> bool {
        self.harmed.contains_key(pod_uid) || self.has_lifted(pod_uid)
    }

    pub fn has_question(&self) -> bool {
        !self.harmed.is_empty()
    }

    pub fn take_answer(&mut self, now: Duration) {
        self.harmed.clear();
        for answered in self.lifted.values_mut() {
            answered.get_or_insert(now);
        }
    }

    /// Returns the pods whose cuts are lifted from now on, each with the share by which it had slowed.
    pub fn review(&mut self, now: Duration, pods: &[GuardedPod], report: &Report) -> Vec<(String, Option<f32>)> {
        let is_guarded = |uid: &String| pods.iter().any(|pod| pod.pod_uid == *uid);
        self.lifted.retain(|uid, answered| is_guarded(uid) && answered.is_none_or(|at| now - at < STAYS_LIFTED_FOR));
        let (mut harmed_before, throttled_before) =
            (std::mem::take(&mut self.harmed), std::mem::take(&mut self.throttled));

        let mut newly_lifted = Vec::new();
        for pod in pods {
            let uid = &pod.pod_uid;
            if self.has_lifted(uid) {
                continue;
            }
            let containers: Vec<_> = report.containers.iter().filter(|it| it.pod_uid == *uid).collect();
            let throttled = containers.iter().filter(|it| is_throttled_much(it)).map(|it| it.id.clone());
            self.throttled.insert(uid.clone(), throttled.collect());

            let is_gone = |id: &String| !containers.iter().any(|it| it.id == *id);
            let has_restarted = throttled_before.get(uid).is_some_and(|ids| ids.iter().any(is_gone));
            let harm = match (harmed_before.remove(uid), slowdown(pod, &containers, report)) {
                (Some(restart @ Harm { slowdown: None, .. }), _) => restart,
                (earlier, None) if has_restarted => Harm { since: earlier.map_or(now, |it| it.since), slowdown: None },
                (earlier, Some(share)) => {
                    Harm { since: earlier.map_or(now, |it| it.since), slowdown: Some(share as f32) }
                }
                (_, None) => continue,
            };

            if now - harm.since >= PATIENCE {
                self.lifted.insert(uid.clone(), None);
                newly_lifted.push((uid.clone(), harm.slowdown));
            } else {
                self.harmed.insert(uid.clone(), harm);
            }
        }
        newly_lifted
    }
}

fn is_throttled_much(container: &ContainerReport) -> bool {
    container.cpu.is_some_and(|cpu| cpu.cap.is_some()) && container.slowdown() > 1.0 + SLOWED_BEFORE_RESTART
}

/// The share by which a pod has slowed, if that is more than it tolerates.
fn slowdown(pod: &GuardedPod, containers: &[&ContainerReport], report: &Report) -> Option<f64> {
    let probed = report.latencies.iter().find(|latency| latency.pod_uid == pod.pod_uid);
    let factor = match probed.zip(pod.usual_latency) {
        Some((latency, usual)) => {
            let latency = Duration::from_micros(latency.micros.into());
            if latency <= usual + LATENCY_NOISE {
                1.0
            } else {
                latency.div_duration_f64(usual.max(Duration::from_micros(1)))
            }
        }
        None if pod.minds_throttling => containers.iter().map(|it| it.slowdown()).fold(1.0, f64::max),
        None => 1.0,
    };
    Some(factor - 1.0).filter(|share| *share > pod.tolerated)
}
