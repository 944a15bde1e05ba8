//! What the state machine asks of the world. Effects are carried out in order.

use crate::{CpuWeight, Floors, Limit, Stored, Watchlist};
use std::time::Duration;
use trimtab_common::{units::Bytes, wire::Message};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Comes before the writes that it makes undoable.
    Persist(Stored),
    /// A message with models, for [`crate::Models::take`] at the next start.
    PersistModels(Message),
    /// A write to the cgroup of the container with this ID.
    Write(String, Write),
    Floors(Floors),
    /// For the last resort, which rests while there is none.
    Watch(Option<Watchlist>),
    Publish(Message),
    /// Name every container in the next report.
    ResendNames,
    /// Measure the way to these addresses, and publish it.
    Survey(Vec<String>),
    /// Ask the host for a shutdown, and publish a refusal. Its clock alarm is to wake it after that time.
    ShutDown(Option<Duration>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    CpuQuota {
        quota_usec: Limit<u64>,
        period_usec: u64,
    },
    CpuBurst(u64),
    /// Takes away the CPU quota of the pod that the container is in. Its containers keep theirs.
    LiftPodCpuQuota,
    /// The weight of the pod that the container is in.
    PodCpuWeight(CpuWeight),
    MemoryMax(Bytes),
    /// The limit of the pod that the container is in.
    PodMemoryMax(Bytes),
    /// `reclaims` is set when usage is above the new brake, so that the write can block.
    MemoryHigh {
        to: Limit<Bytes>,
        reclaims: bool,
    },
    Reclaim(Bytes),
    /// Moves anonymous memory to swap. The container's limit on swap is set to the first of `swap_max` for that, and to
    /// the second after it. `None` leaves a limit that someone else has set.
    Offload {
        amount: Bytes,
        swap_max: Option<[Bytes; 2]>,
    },
    SwapMax(Bytes),
}

impl Write {
    pub const LIFT_BRAKE: Self = Self::MemoryHigh { to: Limit::Max, reclaims: false };
}
