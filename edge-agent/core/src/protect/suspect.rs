//! Which container is to blame when memory runs short.

use super::Growth;
use std::cmp::Reverse;
use trimtab_common::{
    units::Bytes,
    wire::{ContainerMemory, MemoryFigures, PodMemory},
};

/// Less than this beyond its request and its history is noise.
const LEAST_UNUSUAL: Bytes = Bytes::mib(8);
/// In a minute.
const LEAST_GROWTH: Bytes = Bytes::mib(2);
/// In some seconds.
const LEAST_STEP: Bytes = Bytes(64 * 1024);
/// Acting on a container with less than this share of the greatest blame would not do.
const WOULD_DO: f64 = 0.25;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Suspect {
    pub held: Bytes,
    pub request: Bytes,
    /// The most that offload has had out. Pages that come back are no excess over a request that was cut for them.
    pub offloaded: Bytes,
    /// What it holds as a rule, or held half an hour ago if that is more.
    pub usual: Bytes,
    pub a_minute_ago: Bytes,
    pub seconds_ago: Bytes,
    pub priority: i32,
    pub is_system: bool,
    pub is_spared: bool,
    pub is_slowed: bool,
    /// It has been past its brake for some time, and no move will help it.
    pub is_stuck: bool,
    /// It is at a limit of its own, so its refaults say nothing of the node.
    pub is_confined: bool,
}

impl Suspect {
    /// A pod that the learner has not named may be a static one, and so counts as the system's.
    pub(crate) fn new(held: Bytes, growth: &Growth, pod: Option<&PodMemory>, amounts: ContainerMemory) -> Self {
        let [seconds_ago, a_minute_ago, half_an_hour_ago] = growth.earlier();
        Self {
            held,
            request: amounts.request,
            usual: amounts.usual.max(half_an_hour_ago),
            a_minute_ago,
            seconds_ago,
            priority: pod.map_or(0, |pod| pod.priority),
            is_system: pod.is_none_or(|pod| pod.is_system),
            is_spared: pod.is_some_and(|pod| pod.is_spared),
            ..Self::default()
        }
    }

    pub fn figures(&self, spare: Bytes) -> MemoryFigures {
        MemoryFigures { held: self.held, request: self.request, usual: self.usual, spare }
    }

    pub(super) fn over_request(&self) -> Bytes {
        at_least(LEAST_UNUSUAL, self.held - self.request - self.offloaded)
    }

    /// What neither its request nor its history explains.
    pub(super) fn unusual(&self) -> Bytes {
        at_least(LEAST_UNUSUAL, self.held - (self.request + self.offloaded).max(self.usual))
    }

    /// The part of that which came in the last minute or two.
    pub(super) fn growth(&self) -> Bytes {
        at_least(LEAST_GROWTH, self.unusual().min(self.held - self.a_minute_ago))
    }

    /// The same, unless it has stopped since.
    pub(super) fn ongoing_growth(&self) -> Bytes {
        if self.held > self.seconds_ago + LEAST_STEP { self.growth() } else { Bytes(0) }
    }

    pub(crate) fn is_growing(&self) -> bool {
        self.growth() > Bytes(0)
    }
}

fn at_least(least: Bytes, amount: Bytes) -> Bytes {
    if amount >= least { amount } else { Bytes(0) }
}

/// The places of those that bear a good part of the blame. Nobody stands in for one that is spared.
pub(super) fn culprits(suspects: &[Suspect], blame: fn(&Suspect) -> Bytes) -> impl Iterator<Item = usize> + Clone {
    let least = suspects.iter().map(blame).max().unwrap_or_default().times(WOULD_DO).max(Bytes(1));
    let to_blame =
        (0..suspects.len()).filter(move |place| !suspects[*place].is_spared && blame(&suspects[*place]) >= least);
    let another_will_do = to_blame.clone().any(|place| !suspects[place].is_system);
    to_blame.filter(move |place| !(another_will_do && suspects[*place].is_system))
}

/// Of those, the one of lowest priority, and then of most blame.
pub(super) fn first_to_end(suspects: &[Suspect], blame: fn(&Suspect) -> Bytes) -> Option<usize> {
    culprits(suspects, blame).min_by_key(|place| (suspects[*place].priority, Reverse(blame(&suspects[*place]))))
}
