//! Fills the gaps in a node's history from its agent's backlog.
//!
//! The learner finds a gap by its own clock and asks, so it does not matter whether the network, the broker or the
//! learner itself was away. Until the answer is there, live reports are not recorded: the sizer takes samples in order.

use super::Engine;
use crate::{
    effect::{Effect, Record},
    fleet,
    history::{OpenStep, SeriesKey},
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    units::{Bytes, DAY, Millicores, Time},
    wire::{Message, Report, Usage, UsageSummary},
};

const PATIENCE: Duration = Duration::from_secs(30);
/// Reports can be this late without any being lost.
const LEAST_GAP: Duration = Duration::from_secs(3);
/// A digest covers three reports, of a minute at most.
const MOST_STEPS_IN_A_SUMMARY: usize = 16;

impl Engine {
    pub(super) fn record_or_recall(&mut self, node: &str, report: &Report, now: Time) {
        let Some(agent) = self.agents.get_mut(node).filter(|_| self.synced) else { return };
        let covered = Duration::from_millis(report.span_ms.into()) + LEAST_GAP.max(self.settings.step / 2);
        let gap = agent.recorded.or(agent.facts.silent_since).or(self.recorded).map(|until| now.since(until));
        match (agent.recalled, gap.filter(|gap| *gap > covered)) {
            (Some(asked), _) if now.since(asked) < PATIENCE => {}
            (None, Some(gap)) => {
                (agent.recalled, agent.recorded) = (Some(now), Some(now - gap));
                let message = Message::Recall { seconds: gap.min(DAY).as_secs() as u32 };
                self.effects.push(Effect::Publish { node: node.to_owned(), message });
            }
            _ => {
                (agent.recalled, agent.recorded) = (None, Some(now));
                self.record(node, report, now);
            }
        }
    }

    /// Only an answer that is awaited counts, and only for pods that are on this node.
    pub(super) fn take_backfill(&mut self, node: &str, summaries: &[UsageSummary], now: Time) {
        let agent = self.agents.get_mut(node).filter(|agent| agent.recalled.is_some());
        let Some((agent, node)) = agent.zip(self.cluster.nodes.get(node)) else { return };
        let from = agent.recorded.unwrap_or(now).max(now - DAY);
        (agent.recalled, agent.recorded) = (None, Some(now));
        let most_memory = fleet::most_memory(node, agent.current(now));
        let mut containers = BTreeMap::new();
        for (pod, container) in
            self.cluster.pods_on(&node.name).flat_map(|pod| pod.containers.iter().map(move |c| (pod, c)))
        {
            for name in container.running.iter().map(|run| &run.id).chain([&container.name]) {
                containers.insert(Usage::key(&pod.uid, name), (pod, container, SeriesKey::of(pod, container, node)));
            }
        }

        let (step, mut steps) = (self.settings.step, BTreeMap::<(Time, &SeriesKey), OpenStep>::new());
        for summary in summaries {
            let [age, span] = [summary.age_ms, summary.span_ms].map(|ms| Duration::from_millis(ms.into()));
            let (start, end) = (from.max(now - (age + span)), now - age);
            let starts = std::iter::successors(Some(self.settings.step_of(start)), |at| Some(*at + step));
            for at in starts.take_while(|at| *at < end).take(MOST_STEPS_IN_A_SUMMARY) {
                let overlap = end.min(at + step).since(start.max(at));
                for (usage, (pod, container, key)) in
                    summary.usage.iter().filter_map(|it| Some((it, containers.get(&it.key)?)))
                {
                    let Some(series) = self.series.get_mut(key) else { continue };
                    let demand = usage.millicores.map(|amount| Millicores(amount.into()));
                    let demand = demand.filter(|demand| fleet::is_possible_demand(*demand, node));
                    let demand = demand.and_then(|demand| series.running_demand(pod, container, demand, end));
                    let is_open = at >= self.settings.step_of(self.step);
                    let open = if is_open { &mut series.open } else { steps.entry((at, key)).or_default() };
                    let need = usage.kibibytes.map(|kibibytes| Bytes(u64::from(kibibytes) << 10));
                    open.add(&pod.uid, demand, need.filter(|need| *need <= most_memory), overlap);
                }
            }
        }
        let samples: Vec<_> =
            steps.into_iter().filter_map(|((at, key), mut open)| Some((key.clone(), open.close(at, step)?))).collect();
        for (key, sample) in &samples {
            self.series.entry(key.clone()).and_modify(|series| series.learn(*sample, step, self.model.usable(now)));
        }
        self.effects.extend((!samples.is_empty()).then_some(Effect::Persist(Record::Samples(samples))));
    }
}
