//! What the agent tells the learner.

use super::Agent;
use crate::{Effect, Limit, NodeReading, Reading, interventions::Record, quota::CpuQuota};
use std::time::Duration;
use trimtab_common::wire::{
    CacheUse, ContainerDetails, ContainerReport, CpuReport, Details, Measure, MemoryFigures, MemoryReport, Message,
    NodeReport, Report,
};

const DETAILS_EVERY: Duration = Duration::from_secs(60);

fn is_much_the_same(last: &ContainerDetails, new: &ContainerDetails) -> bool {
    let gist = |it: &ContainerDetails| (it.jvm, it.cache, it.slowed, it.offload.map(|offload| offload.is_moving));
    // The learner must soon know of pages that have come back.
    let has_fallen = last.offload.zip(new.offload).is_some_and(|(last, new)| new.out < last.out.times(0.9));
    last.id == new.id && gist(last) == gist(new) && !has_fallen
}

impl Agent {
    /// `span` is the time since the last report.
    pub(super) fn publish(
        &mut self,
        now: Duration,
        span: Duration,
        node: &NodeReading,
        readings: &[Reading],
    ) -> Vec<Effect> {
        let report = self.report(span, node, readings);
        self.backlog.add(now, &report);
        self.guard_pods(now, &report);
        self.review_offload(now, readings, &report);

        let mut messages = Vec::from_iter(self.new_details(now, node, readings).map(Message::Details));
        if !self.stored.interventions.is_empty() || self.guard.has_question() {
            messages.push(Message::Interventions(self.stored.interventions.waiting(now)));
        }
        messages.push(Message::Report(report));
        messages.into_iter().map(Effect::Publish).collect()
    }

    fn guard_pods(&mut self, now: Duration, report: &Report) {
        let guarded = if self.stored.released { &[][..] } else { &self.stored.briefing.guarded };
        for (pod_uid, slowdown) in self.guard.review(now, guarded, report) {
            let (measure, figures) = (Measure::CutsLifted(slowdown), MemoryFigures::default());
            self.record(now, Record { pod_uid: &pod_uid, container: "", measure, is_advice: false, figures });
        }
    }

    /// `None` while the learner has them. The memory of services and what is out always drift, and can wait for the minute.
    fn new_details(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Option<Details> {
        let mut containers = Vec::new();
        for reading in readings {
            let tracked = &self.containers[&reading.id];
            let (cache, slowed, offload) = (tracked.cache.verdict(), tracked.slowed, self.offload_details(&reading.id));
            if reading.jvm || cache != CacheUse::Unknown || slowed.is_some() || offload.is_some() {
                containers.push(ContainerDetails { id: reading.id.clone(), jvm: reading.jvm, cache, slowed, offload });
            }
        }
        let briefing = self.stored.briefing.id();

        if let Some((sent, last)) = &self.last_details
            && now - *sent < DETAILS_EVERY
            && last.containers.len() == containers.len()
            && last.containers.iter().zip(&containers).all(|(last, new)| is_much_the_same(last, new))
            && (last.briefing, last.measures_idle) == (briefing, node.measures_idle)
        {
            return None;
        }
        let NodeReading { services, zram, measures_idle, has_clock_alarm, .. } = *node;
        let outcomes = std::mem::take(&mut self.outcomes);
        let details = Details { services, containers, briefing, zram, measures_idle, outcomes, has_clock_alarm };
        self.last_details = Some((now, details.clone()));
        Some(details)
    }

    fn report(&mut self, span: Duration, node: &NodeReading, readings: &[Reading]) -> Report {
        let containers = readings.iter().filter_map(|reading| {
            let tracked = self.containers.get_mut(&reading.id)?;
            let (cpu, held_peak) = tracked.meter.take();
            let cap = CpuQuota::cap_of(reading).filter(|_| self.stored.ledger.bandwidths.contains_key(&reading.id));
            Some(ContainerReport {
                id: reading.id.clone(),
                pod_uid: reading.pod_uid.clone(),
                name: reading.name.clone(),
                cpu: cpu.map(|cpu| CpuReport { cap, pressure: reading.cpu_pressure, ..cpu }),
                memory: reading.memory.map(|memory| MemoryReport {
                    usage: memory.current,
                    working_set: memory.working_set,
                    held: memory.held,
                    held_peak,
                    limit: memory.max.finite(),
                    oom_kills: memory.oom_kills,
                    braked: self.stored.ledger.brakes.contains(&reading.id) && memory.high != Some(Limit::Max),
                    rescued: self.stored.ledger.rescues.get(&reading.id).map(|rescue| rescue.to),
                    obstacle: tracked.rescue.obstacle,
                    reclaimed: tracked.reclaimed,
                    pressure: reading.memory_pressure,
                }),
            })
        });
        Report {
            containers: containers.collect(),
            orders: self.stored.orders.sequence,
            released: self.stored.released,
            model: self.models.ids().0,
            specialists: self.models.ids().1,
            latencies: self.probes.take(),
            trial: self.trial.as_ref().map(|trial| trial.score),
            span_ms: u32::try_from(span.as_millis()).unwrap_or(u32::MAX),
            node: NodeReport {
                cpu_usage: node.cpu_usage,
                memory_total: node.memory_total,
                memory_available: node.memory_available,
                lacks: node.lacks.clone(),
                reapplied: self.reapplied,
                dropped: self.dropped,
                sensors: node.sensors,
                ceiling_quota: self.ceiling.quota(),
                disk_refuses: node.disk_refuses,
                cannot_renew: node.cannot_renew,
            },
        }
    }
}
