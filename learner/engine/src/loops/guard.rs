//! Watches what follows a cut. On harm it rolls the cut back, marks the workload and teaches its specialist.

mod harm;
mod latency;

use super::{Loop, Outbox};
use crate::{
    IndexMap,
    cluster::{Node, WorkloadId},
    event::Event,
    policy::{Query, Source},
    view::{MeasuredLatency, Observation, PodView, Trial, Update, View},
};
use harm::{Sign, WATCHED_FOR, is_exposed, is_restricted, respond, was_killed_under_plan};
use latency::{Sample, Tracker};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    remedy::{Lesson, Teaching, WORST},
    units::{MINUTE, Time},
    wire::ContainerReport,
};

/// Latency from a query lags by its window.
const LAG: Duration = MINUTE;

#[derive(Debug, Default)]
pub struct Guard {
    watches: IndexMap<WorkloadId, Watch>,
}

#[derive(Debug, Default)]
struct Watch {
    measured: Tracker,
    /// Throttling and pressure, which stand in while there is no measure.
    stand_in: Tracker,
    /// Since when its source has been asked, and why the last answer was none.
    asked_since: Option<Time>,
    failure: Option<String>,
    measured_at: Option<Time>,
    restricted_at: Option<Time>,
}

impl Loop for Guard {
    fn observe(&mut self, observation: &Observation, view: &View, out: &mut Outbox) {
        match observation {
            Observation::Report { node } => {
                view.cluster.node(node).inspect(|node| self.take_report(node, view, out));
            }
            Observation::Other(Event::Latency(id, answer)) => self.take_answer(id, answer, view, out),
            Observation::CutsLifted(workloads) => {
                for (id, slowdown) in workloads {
                    let sign = slowdown.map_or(Sign::Restarted, |share| Sign::LatencyRose(share.into()));
                    respond(view, id, sign, out);
                    out.update(Update::BanCuts(id.clone(), format!("{sign} after a cut")));
                }
            }
            Observation::Pod { before: Some(before), pod }
                if view.has_lost_readiness(before, pod) && view.pod(before).is_some_and(|it| is_exposed(&it)) =>
            {
                respond(view, &pod.workload, Sign::LostReadiness, out);
            }
            _ => {}
        }
    }

    fn each_round(&mut self, view: &View, out: &mut Outbox) {
        // For each governed workload, whether it has a source of latency, and whether its plan has killed a container.
        let mut governed = BTreeMap::<_, (bool, bool)>::new();
        for pod in view.pods().filter(|pod| pod.governance.is_governed()) {
            let (has_source, was_killed) = governed.entry(&pod.object.workload).or_default();
            *has_source |= pod.governance.latency().source.is_some();
            *was_killed |= was_killed_under_plan(&pod);
        }

        for (id, _) in self.watches.extract_if(.., |id, _| !governed.contains_key(id)) {
            out.update(Update::Latency(id, None));
        }
        for (&id, &(has_source, was_killed)) in &governed {
            let watch = self.watches.entry(id.clone()).or_default();
            watch.asked_since = has_source.then(|| watch.asked_since.unwrap_or(view.now));
            watch.measured.retain(|uid| view.cluster.pod(uid).is_some());
            watch.stand_in.retain(|uid| view.cluster.pod(uid).is_some());
            watch.publish(id, view, out);
            if was_killed {
                respond(view, id, Sign::Killed, out);
            }
        }

        for (id, state) in view.workloads.states() {
            let was_killed = governed.get(id).is_some_and(|(_, was_killed)| *was_killed);
            if let Some(trial) = state.trial
                && view.now.since(trial.at) >= WATCHED_FOR
                && !was_killed
            {
                out.update(Update::TrialOver(id.clone()));
                self.lesson_of(id, trial, view).inspect(|lesson| out.update(Update::Lesson(id.clone(), *lesson)));
            }
        }
    }
}

impl Guard {
    fn take_answer(&mut self, id: &WorkloadId, answer: &Result<f64, String>, view: &View, out: &mut Outbox) {
        let pods: Vec<_> = view.pods_of(id).collect();
        let Some(first) = pods.iter().find(|pod| pod.governance.is_governed()) else { return };
        let watch = self.watches.entry(id.clone()).or_default();
        watch.failure = answer.clone().err();
        if pods.iter().any(is_restricted) {
            watch.restricted_at = Some(view.now);
        }

        let exposed = pods.iter().any(is_exposed) || watch.restricted_at.is_some_and(|at| view.now.since(at) < LAG);
        if let Ok(seconds) = answer
            && let Some(sign) = watch.measure(first, "", *seconds, exposed, out)
        {
            respond(view, id, sign, out);
        }
        watch.publish(id, view, out);
    }

    fn take_report(&mut self, node: &Node, view: &View, out: &mut Outbox) {
        let mut signs = BTreeMap::new();
        for pod in view.pods_on(node).filter(|pod| pod.governance.is_governed() && pod.ready) {
            let id = &pod.object.workload;
            let watch = self.watches.entry(id.clone()).or_default();
            let probed = pod.report.and_then(|report| report.latencies.iter().find(|it| it.pod_uid == pod.uid));
            if let Some(probed) = probed {
                let sign = watch.measure(&pod, &pod.uid, f64::from(probed.micros) / 1e6, is_exposed(&pod), out);
                signs.extend(sign.map(|sign| (id, sign)));
                watch.publish(id, view, out);
            }

            let source_answers = match pod.governance.latency().source {
                Some(Source::Probe { .. }) => probed.is_some(),
                Some(Source::Query(_)) => watch.failure.is_none(),
                None => false,
            };
            if source_answers && view.workloads.usual_latency(id).is_some() {
                watch.stand_in.retain(|uid| uid != pod.uid);
            } else if let Some(sign) = watch.infer(&pod) {
                signs.entry(id).or_insert(sign);
            }
        }
        for (id, sign) in signs {
            respond(view, id, sign, out);
        }
    }

    /// Only a measured outcome is one to learn from.
    fn lesson_of(&self, id: &WorkloadId, Trial { at, squeeze, action }: Trial, view: &View) -> Option<Lesson> {
        let is_fresh = self.watches.get(id)?.measured_at > Some(at + WATCHED_FOR / 2);
        if !is_fresh || !view.pods_of(id).any(|pod| pod.plan().is_some()) {
            return None;
        }
        let slowdown = view.workloads.latest_latency(id)? / view.workloads.usual_latency(id)?;
        Some(Lesson { squeeze, action, teaching: Teaching::Outcome((slowdown.ln() as f32).clamp(-1.0, WORST)) })
    }
}

impl Watch {
    fn measure(
        &mut self,
        pod: &PodView<'_>,
        source: &str,
        value: f64,
        exposed: bool,
        out: &mut Outbox,
    ) -> Option<Sign> {
        let usual = pod.view.workloads.usual_latency(&pod.workload);
        self.measured_at = Some(pod.view.now);

        // A learner that restarts under the cut can no longer measure it. Not every drift is worth a write.
        let stored = pod.state.and_then(|state| state.latency);
        if let Some(usual) = usual
            && exposed
            && stored.is_none_or(|stored| (usual / stored - 1.0).abs() > 0.05)
        {
            out.update(Update::UsualLatency(pod.workload.clone(), usual));
        }

        let tolerated = pod.governance.latency().max_increase;
        self.measured.observe(source, Sample { value, exposed, usual, tolerated }).map(Sign::LatencyRose)
    }

    fn infer(&mut self, pod: &PodView<'_>) -> Option<Sign> {
        let value =
            pod.containers.iter().filter_map(|it| it.reading).map(ContainerReport::slowdown).fold(1.0, f64::max);
        let tolerated = pod.governance.latency().max_increase;
        let sample = Sample { value, exposed: is_restricted(pod), usual: Some(1.0), tolerated };
        self.stand_in.observe(&pod.uid, sample).map(Sign::Slowed)
    }

    fn publish(&self, id: &WorkloadId, view: &View, out: &mut Outbox) {
        let (usual, latest) = (self.measured.baseline(), self.measured.latest());
        let latency = MeasuredLatency { usual, latest, asked_since: self.asked_since, failure: self.failure.clone() };
        let latency = Some(latency).filter(|latency| *latency != MeasuredLatency::default());
        if latency.as_ref() != view.workloads.latency(id) {
            out.update(Update::Latency(id.clone(), latency));
        }
    }
}

/// The PromQL to ask now.
pub fn queries(view: &View) -> BTreeMap<WorkloadId, Query> {
    if !view.policies.heads().any(|head| matches!(head.latency.source, Some(Source::Query(_)))) {
        return BTreeMap::new();
    }
    let queries = view.pods().filter_map(|pod| {
        let (id, policy) = (&pod.workload, pod.governance.latency_policy()?);
        let Some(Source::Query(template)) = &policy.latency.source else { return None };
        Some((id.clone(), Query::new(policy, template, &id.namespace, &id.name)))
    });
    queries.collect()
}

#[cfg(test)]
mod tests;
