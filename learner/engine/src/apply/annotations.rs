//! Keeps Trimtab's notes on pods current: their original sizes, and their safeguards.

use super::{Apply, PATIENCE};
use crate::{
    cluster::Safeguards,
    effect::{Effect, Operation},
    resources::Sizes,
    view::PodView,
};
use trimtab_common::units::Time;

#[derive(Debug)]
pub struct Attempt {
    pod_version: String,
    at: Time,
}

/// What a pod is to carry.
pub fn safeguards(pod: &PodView<'_>) -> Safeguards {
    if !pod.governance.is_governed() || pod.governance.revert.is_some() {
        return Safeguards::default();
    }

    let mut safeguards = pod.safeguards.clone();
    for entry in pod.journal.iter().filter(|entry| entry.has_failed()) {
        for budget in [&mut safeguards.resizes.cpu, &mut safeguards.resizes.memory, &mut safeguards.reapplied] {
            budget.refund(entry.at);
        }
    }
    let bans = pod.containers.iter().filter_map(|it| Some((it.name.clone(), it.series?.memo.ban(pod.view.now)?)));
    safeguards.bans = bans.collect();
    // By its time, since its figures need not come back from JSON to the last digit.
    if safeguards.harm.as_ref().map(|harm| harm.at) != pod.harm().map(|harm| harm.at) {
        safeguards.harm = pod.harm().cloned();
    }
    safeguards
}

/// Without the fields that are back at their original values.
fn originals(pod: &PodView<'_>) -> Sizes {
    let differing =
        pod.containers.iter().filter_map(|it| Some((it.name.clone(), pod.originals.get(&it.name)?.unlike(&it.spec))));
    differing.filter(|(_, fields)| !fields.is_empty()).collect()
}

impl Apply<'_> {
    pub fn annotate_pods(&mut self, name: &str) {
        let (now, Some(node)) = (self.view.now, self.view.cluster.node(name)) else { return };
        for pod in self.view.pods_on(node) {
            let is_frozen = pod.governance.paused && pod.governance.revert.is_none();
            let is_tried = |last: &Attempt| last.pod_version == pod.version && now.since(last.at) < PATIENCE;
            if is_frozen
                || pod.terminating
                || pod.is_resizing()
                || self.attempts.annotated.get(&pod.uid).is_some_and(is_tried)
            {
                continue;
            }

            let (originals, safeguards) = (originals(&pod), safeguards(&pod));
            if originals != pod.originals || safeguards != pod.safeguards {
                self.attempts.annotated.insert(pod.uid.clone(), Attempt { pod_version: pod.version.clone(), at: now });
                let operation =
                    Operation::Annotate { pod: pod.object.into(), originals, safeguards: safeguards.into() };
                self.effects.push(Effect::Cluster(operation));
            }
        }
    }
}
