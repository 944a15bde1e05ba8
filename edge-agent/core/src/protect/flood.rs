//! Keeps a container that writes faster than the disk from burying its neighbours' writes.
//!
//! The kernel lets a fifth of a container's possible cache wait for the disk. With all of a node's memory to fill, that
//! is many seconds of an SD card's time, and each commit of the file system's journal queues behind it. A brake that
//! stops the cache from growing shortens the queue. The container still writes as fast as the disk does.

use crate::Memory;
use std::time::Duration;
use trimtab_common::units::{Bytes, MINUTE};

/// Waiting for the disk, at the start of a flood and while it lasts.
const BEGINS_AT: Bytes = Bytes::mib(32);
const LASTS_AT: Bytes = Bytes::mib(4);
const ENDS_AFTER: Duration = MINUTE;
/// It is left at least this much cache, so that it can also allocate between two looks.
const LEAST_CACHE: Bytes = Bytes::mib(64);
/// The brake follows what it holds in such steps.
const STEP: Bytes = Bytes::mib(16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flood {
    pub brake: Bytes,
    /// What it had when the flood began. None of that is taken.
    cache: Bytes,
    seen: Duration,
}

impl Flood {
    pub fn review(earlier: Option<Self>, now: Duration, memory: Memory, floor: Bytes) -> Option<Self> {
        let (cache, seen) = match earlier {
            Some(flood) if memory.unwritten >= LASTS_AT => (flood.cache, now),
            Some(flood) if now - flood.seen < ENDS_AFTER => (flood.cache, flood.seen),
            None if memory.unwritten >= BEGINS_AT && memory.current > floor => (memory.current - memory.held, now),
            _ => return None,
        };
        let brake = (memory.held.ceil_to(STEP) + cache.max(LEAST_CACHE)).max(floor);
        Some(Self { brake, cache, seen })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In MiB, of a container that requests 128.
    fn review(earlier: Option<Flood>, second: u64, [held, cache, unwritten]: [u64; 3]) -> Option<Flood> {
        let [held, cache, unwritten] = [held, cache, unwritten].map(Bytes::mib);
        let memory = Memory { current: held + cache, held, unwritten, ..Memory::default() };
        Flood::review(earlier, Duration::from_secs(second), memory, Bytes::mib(128))
    }

    #[test]
    fn cache_within_the_request_or_that_is_only_read_is_no_flood() {
        assert_eq!(review(None, 0, [16, 100, 100]), None);
        assert_eq!(review(None, 0, [16, 900, 0]), None);
    }

    #[test]
    fn a_flood_keeps_the_cache_that_it_had_and_may_still_allocate_until_a_minute_after_its_last_write() {
        let begun = review(None, 0, [16, 300, 40]);
        assert_eq!(begun.unwrap().brake, Bytes::mib(316));
        let grown = review(begun, 100, [160, 150, 10]);
        assert_eq!(grown.unwrap().brake, Bytes::mib(460));
        assert_eq!(review(grown, 159, [160, 300, 0]), grown);
        assert_eq!(review(grown, 160, [160, 300, 0]), None);
    }
}
