//! What an agent knows beyond its reports. It changes slowly, so it is sent when it does, and once a minute.

use super::{NoOffload, OffloadDetails, Shortage, Zram};
use crate::{offload::Outcome, units::Bytes};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// The memory of `system.slice`, where the host has one.
    pub services: Option<Services>,
    /// Only those of which there is something to say.
    pub containers: Vec<ContainerDetails>,
    /// [`super::Briefing::id`] of the one in use.
    pub briefing: u32,
    /// `None` until it has looked.
    pub zram: Option<Result<Zram, NoOffload>>,
    /// Its kernel tells which memory is idle.
    pub measures_idle: bool,
    /// Of steps of offload, since the last details.
    pub outcomes: Vec<Outcome>,
    pub has_clock_alarm: bool,
}

/// The host's own services, such as k3s and containerd.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Services {
    pub held: Bytes,
    /// Their mapped files. The kernel counts these as available, but a node that loses them stalls.
    pub code: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ContainerDetails {
    pub id: String,
    /// One of its processes is a Java virtual machine.
    pub jvm: bool,
    pub cache: CacheUse,
    /// The agent holds back its growth.
    pub slowed: Option<Shortage>,
    pub offload: Option<OffloadDetails>,
}

/// What the kernel's reclaim has shown about a container's page cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheUse {
    /// Too little was taken from it to tell.
    #[default]
    Unknown,
    /// What was taken, it read again.
    Reread,
    /// Its active cache was taken, and it did not miss it.
    Disposable,
}

impl Details {
    pub fn of(&self, id: &str) -> Option<&ContainerDetails> {
        self.containers.iter().find(|container| container.id == id)
    }
}
