//! Keeps a node from running out of memory, and holds memory quotas by the same steps.
//!
//! ```text
//! always         floors: the host's services, and pods within their requests, keep their pages
//!                a container that writes faster than the disk gets no more cache
//! 6 margins      cache beyond requests is taken, while a container is growing
//! 2 margins      that container is slowed, and the learner may move it
//! 1 margin       it is ended, as it is sooner if it is stuck at its brake or the node stalls
//! ```
//!
//! The lines are of *spare* memory: what is available, less the pages that floors protect.

mod flood;
mod floors;
mod growth;
mod last_resort;
mod slowing;
mod suspect;

pub use flood::Flood;
pub use floors::{Floor, Floors, floor_to_write};
pub use growth::Growth;
pub use last_resort::{LastResort, Survey};
pub use slowing::{Member, Room, Slowing};
pub use suspect::Suspect;

use crate::{Memory, NodeReading};
use trimtab_common::{
    units::Bytes,
    wire::{CacheUse, ContainerMemory, PodMemory, Protection},
};

/// In margins of spare memory.
const WATCHED_BELOW: f64 = 6.0;
const SLOWED_AT: f64 = 2.0;
/// Over what the host's services were measured to use.
const RESERVE_HEADROOM: f64 = 1.1;
/// Less than this is not worth a write.
const LEAST_CACHE: Bytes = Bytes::mib(4);

/// All that the last resort needs, so that it can act while the rest of the agent is stuck.
#[derive(Clone, Debug, PartialEq)]
pub struct Watchlist {
    pub enforce: bool,
    /// The part of available memory that floors protect.
    pub protected: Bytes,
    pub margin: Bytes,
    /// By container ID.
    pub suspects: Vec<(String, Suspect)>,
}

/// It grows with the node, since more cores fill memory faster.
pub fn margin(node: &NodeReading) -> Bytes {
    node.memory_total.times(0.02).clamp(Bytes::mib(32), Bytes::mib(256))
}

pub fn is_short(spare: Bytes, margin: Bytes) -> bool {
    spare < margin.times(WATCHED_BELOW)
}

/// What the containers of a node may still grow into.
pub fn room(node: &NodeReading, protected: Bytes) -> Room {
    let margin = margin(node);
    Room::between(protected + margin.times(SLOWED_AT), node.memory_available, margin)
}

/// What the host's services keep. A service that leaks must not get all of the node.
pub fn reserve(protection: Protection, node: &NodeReading) -> Bytes {
    let measured = node.services.map(|services| (services.held + services.code).times(RESERVE_HEADROOM));
    protection.reserve.or(measured).unwrap_or_default().min(node.memory_total.times(0.75))
}

/// The part of that which the kernel counts as available.
pub fn reserved_cache(protection: Protection, node: &NodeReading) -> Bytes {
    node.services.map(|services| reserve(protection, node) - services.held).unwrap_or_default()
}

/// The cache that a container works with: its code, and what it has been seen to read again.
pub fn needed_cache(memory: Memory, verdict: CacheUse) -> Bytes {
    if verdict == CacheUse::Reread { memory.code.max(memory.working_set - memory.held) } else { memory.code }
}

/// What can be taken without touching its floor or what it works with.
pub fn cache_to_take(memory: Memory, verdict: CacheUse, floor: Bytes) -> Option<Bytes> {
    Some(memory.current - floor.max(memory.held + needed_cache(memory, verdict))).filter(|cache| *cache >= LEAST_CACHE)
}

/// A container that is not listed, such as an init container, has those of its whole pod.
pub fn amounts_of(pod: &PodMemory, name: Option<&str>) -> ContainerMemory {
    if let Some((_, amounts)) = pod.containers.iter().find(|(listed, _)| Some(listed.as_str()) == name) {
        return *amounts;
    }
    let sum = |part: fn(&ContainerMemory) -> Bytes| pod.containers.iter().map(|(_, amounts)| part(amounts)).sum();
    ContainerMemory { floor: sum(|it| it.floor), request: sum(|it| it.request), usual: sum(|it| it.usual) }
}
