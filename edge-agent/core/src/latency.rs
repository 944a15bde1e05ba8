//! The times of HTTP probes, from one report to the next.

use std::{collections::BTreeMap, time::Duration};
use trimtab_common::wire::Latency;

/// One a second, for the longest time between reports.
const MOST: usize = 64;

/// By pod UID.
#[derive(Debug, Default)]
pub struct Probes(BTreeMap<String, Vec<Duration>>);

impl Probes {
    pub fn add(&mut self, pod_uid: &str, took: Duration) {
        let times = self.0.entry(pod_uid.to_owned()).or_default();
        times.truncate(MOST - 1);
        times.push(took);
    }

    /// The mean, since a throttle stalls only some requests.
    pub fn take(&mut self) -> Vec<Latency> {
        let means = std::mem::take(&mut self.0).into_iter().map(|(pod_uid, times)| {
            let mean = times.iter().sum::<Duration>() / times.len() as u32;
            Latency { pod_uid, micros: mean.as_micros().try_into().unwrap_or(u32::MAX) }
        });
        means.collect()
    }
}
