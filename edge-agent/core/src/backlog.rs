//! Recent use, kept for a learner that has missed reports.

use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, time::Duration};
use trimtab_common::wire::{Report, Usage, UsageSummary};

const REPORTS_IN_A_SUMMARY: u32 = 3;
/// Readings of one container each: nearly four hours of 30 containers, and never more than fits in one message.
const MOST_READINGS: usize = 15_000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// Oldest first, each with its end. Only the last may have room for more reports.
    summaries: VecDeque<(Duration, UsageSummary)>,
    #[serde(skip)]
    reports_in_the_last: u32,
}

fn saturated(amount: impl TryInto<u32>) -> u32 {
    amount.try_into().unwrap_or(u32::MAX)
}

/// An empty summary takes room too.
fn size(summary: &UsageSummary) -> usize {
    summary.usage.len() + 3
}

fn summary(report: &Report) -> UsageSummary {
    let usage = report.containers.iter().map(|container| Usage {
        key: Usage::key(&container.pod_uid, container.name.as_ref().unwrap_or(&container.id)),
        millicores: container.cpu.map(|cpu| saturated(cpu.demand.0)),
        kibibytes: container.memory.map(|memory| saturated(memory.need().0.div_ceil(1024))),
    });
    UsageSummary { age_ms: 0, span_ms: report.span_ms, usage: usage.collect() }
}

fn merge(older: &UsageSummary, mut newer: UsageSummary) -> UsageSummary {
    let share = f64::from(newer.span_ms) / (f64::from(older.span_ms) + f64::from(newer.span_ms));
    let mean = |old: u32, new: u32| (f64::from(old) * (1.0 - share) + f64::from(new) * share).round() as u32;
    for old in &older.usage {
        match newer.usage.iter_mut().find(|new| new.key == old.key) {
            Some(new) => {
                new.millicores = old.millicores.into_iter().chain(new.millicores).reduce(mean);
                new.kibibytes = new.kibibytes.max(old.kibibytes);
            }
            None => newer.usage.push(*old),
        }
    }
    newer.usage.shrink_to_fit();
    UsageSummary { span_ms: older.span_ms.saturating_add(newer.span_ms), ..newer }
}

impl Backlog {
    pub fn add(&mut self, now: Duration, report: &Report) {
        let mut new = summary(report);
        if let Some((_, open)) = self.summaries.pop_back_if(|_| self.reports_in_the_last > 0) {
            new = merge(&open, new);
        }
        self.reports_in_the_last = (self.reports_in_the_last + 1) % REPORTS_IN_A_SUMMARY;
        self.summaries.push_back((now, new));

        let mut readings: usize = self.summaries.iter().map(|(_, summary)| size(summary)).sum();
        while let Some((_, oldest)) = self.summaries.pop_front_if(|_| readings > MOST_READINGS) {
            readings -= size(&oldest);
        }
    }

    /// What ended within the last `span`.
    pub fn recall(&self, now: Duration, span: Duration) -> Vec<UsageSummary> {
        let ages = self.summaries.iter().map(|(end, summary)| (now.saturating_sub(*end), summary));
        let wanted = ages.filter(|(age, _)| *age < span);
        wanted.map(|(age, summary)| UsageSummary { age_ms: saturated(age.as_millis()), ..summary.clone() }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_common::{
        units::{Bytes, DAY, HOUR, Millicores},
        wire::{ContainerReport, CpuReport, MAX_BYTES, MemoryReport, Message},
    };

    fn report(containers: usize, millicores: u64, mib: u64) -> Report {
        let containers = (0..containers).map(|n| ContainerReport {
            id: n.to_string(),
            cpu: Some(CpuReport { demand: Millicores(millicores), ..CpuReport::default() }),
            memory: Some(MemoryReport { held_peak: Bytes::mib(mib), ..MemoryReport::default() }),
            ..ContainerReport::default()
        });
        Report { span_ms: 10_000, containers: containers.collect(), ..Report::default() }
    }

    #[test]
    fn a_summary_has_the_mean_of_cpu_and_the_peak_of_memory() {
        let mut backlog = Backlog::default();
        for (second, millicores, mib) in [(10, 100, 5), (20, 200, 9), (30, 600, 4)] {
            backlog.add(Duration::from_secs(second), &report(1, millicores, mib));
        }
        let usage = vec![Usage { key: Usage::key("", "0"), millicores: Some(300), kibibytes: Some(9 << 10) }];
        assert_eq!(
            backlog.recall(Duration::from_secs(32), HOUR),
            [UsageSummary { age_ms: 2000, span_ms: 30_000, usage }]
        );
    }

    #[test]
    fn a_long_absence_keeps_the_newest_hours_in_one_message() {
        let mut backlog = Backlog::default();
        (1..=8640).for_each(|n| backlog.add(Duration::from_secs(10 * n), &report(30, u64::MAX, 1 << 30)));
        let summaries = backlog.recall(DAY, DAY);
        assert_eq!((summaries[0].age_ms / 3_600_000, summaries.last().unwrap().age_ms), (3, 0));
        assert!(Message::Backfill(summaries).encode().len() <= MAX_BYTES);
    }
}
