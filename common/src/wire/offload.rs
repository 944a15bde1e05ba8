//! Idle memory that is moved into zram: what an agent may do, and what it has found.

use crate::units::{Bytes, Millicores};
use serde::{Deserialize, Serialize};
use std::fmt;

/// No more of a container's anonymous memory than this share is ever taken out.
pub const MOST_OUT: f32 = 0.85;
/// What pages are taken to compress to, until that is measured.
pub const USUAL_COMPRESSION: f32 = 0.4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OffloadOrder {
    pub pod_uid: String,
    pub name: String,
    /// The share of its anonymous memory that stays out through its workload's day.
    pub known: f32,
    /// What it uses in its busy time. More than the known share goes out only at half of this or more.
    pub busy_cpu: Millicores,
    /// Nothing more is to go out for now.
    pub rests: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OffloadDetails {
    /// With shared memory, and with what is out.
    pub anonymous: Bytes,
    pub out: Bytes,
    /// What its pages take in zram, as a share of their size.
    pub compression: f32,
    /// The share of `anonymous` that has stayed idle or out. `None` until that is known.
    pub can_stay_out: Option<f32>,
    /// How long the agent has watched it. Until that is a day, its busy time may be yet to come.
    pub watched_seconds: u32,
    /// Pages have lately gone out or come back.
    pub is_moving: bool,
}

impl OffloadDetails {
    /// Net of what it takes in zram.
    pub fn freed(&self) -> Bytes {
        self.out.times(1.0 - f64::from(self.compression))
    }
}

/// All of a node's zram that is swap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Zram {
    /// Both before compression.
    pub size: Bytes,
    pub stored: Bytes,
    pub compressed: Bytes,
    /// The same, with its own overhead.
    pub used: Bytes,
}

impl Zram {
    /// `None` while it is nearly empty.
    pub fn compression(&self) -> Option<f32> {
        (self.stored >= Bytes::mib(4)).then(|| (self.used.0 as f32 / self.stored.0 as f32).min(1.0))
    }
}

/// Why a node cannot offload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoOffload {
    OldKernel,
    NoZram,
    SwapOnDisk,
    ZramWritesBack,
}

impl fmt::Display for NoOffload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OldKernel => "its kernel cannot take idle memory without taking programs too",
            Self::NoZram => "it has no swap on zram",
            Self::SwapOnDisk => "it has swap on a disk, where pages must never go",
            Self::ZramWritesBack => "its zram writes pages on to a disk",
        })
    }
}

/// Why no more of a container's memory goes out for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    PagesReturned,
    Pressure,
    Latency,
    Incompressible,
    /// A step moved nothing, as when its memory is locked.
    Immovable,
}
