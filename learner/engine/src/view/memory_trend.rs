//! When a node will run out of memory at the present rate, and which pod would die first.

use super::PodView;
use std::{collections::VecDeque, time::Duration};
use trimtab_common::{
    units::{Bytes, DAY, MINUTE, Resource, Time},
    wire::NODE_CRITICAL,
};

/// With less than this left, the kernel does little but read again what it has just dropped.
const STALLS_AT: Bytes = Bytes::mib(16);
const MINUTES: usize = 30;
const LEAST_MINUTES: usize = 9;

/// Once a minute, the memory that is available without dropping the code of the system.
#[derive(Debug, Default)]
pub struct MemoryTrend(VecDeque<(Time, Bytes)>);

impl MemoryTrend {
    pub fn add(&mut self, now: Time, available: Bytes) {
        if self.0.back().is_none_or(|(last, _)| now.since(*last) >= MINUTE || now < *last) {
            self.0.push_back((now, available));
            self.0.drain(..self.0.len().saturating_sub(MINUTES));
        }
    }

    /// `None` unless that is within a day. Memory must have fallen in each third of the window: one new pod is no trend.
    pub fn runs_out_in(&self) -> Option<Duration> {
        let left = self.0.back()?.1 - STALLS_AT;
        if left == Bytes(0) {
            return Some(Duration::ZERO);
        }
        let last = Some(self.0.len() - 1).filter(|last| *last >= LEAST_MINUTES)?;
        let falls = (0..3).map(|third| {
            let ((from, before), (to, after)) = (self.0[last * third / 3], self.0[last * (third + 1) / 3]);
            (before - after).0 as f64 / to.since(from).as_secs_f64().max(1.0)
        });
        Duration::try_from_secs_f64(left.0 as f64 / falls.fold(f64::MAX, f64::min)).ok().filter(|time| *time < DAY)
    }
}

/// In the kernel's order, since k3s evicts nothing for memory. The kubelet weights that so that Guaranteed and
/// node-critical pods come last, and among the others, the container that is furthest above its request first.
pub fn first_to_die<'a>(pods: impl Iterator<Item = PodView<'a>>) -> Option<PodView<'a>> {
    pods.max_by_key(|pod| {
        let above = pod.containers.iter().map(|container| {
            let held = container.memory().map_or(0, |memory| memory.held.0);
            i128::from(held) - i128::from(container.spec.request(Resource::Memory))
        });
        let is_spared = pod.is_guaranteed() || pod.priority >= NODE_CRITICAL;
        (!is_spared, above.max())
    })
}
