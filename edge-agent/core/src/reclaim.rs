//! Holds managed containers to the node's memory quota, as far as dropping cache can. It never kills.

use crate::Reading;
use trimtab_common::units::Bytes;

/// Less than this is not worth a write.
const LEAST: Bytes = Bytes::mib(1);

/// How much cache to take from which container: the excess, in proportion to the cache that each has.
pub fn takings<'a>(quota: Bytes, members: &[&'a Reading]) -> Vec<(&'a str, Bytes)> {
    let memories = || members.iter().filter_map(|reading| Some((reading.id.as_str(), reading.memory?)));
    let excess = memories().map(|(_, memory)| memory.current).sum::<Bytes>() - quota;
    let cache: Bytes = memories().map(|(_, memory)| memory.cache()).sum();
    let part = excess.min(cache).0 as f64 / cache.0.max(1) as f64;
    memories().map(|(id, memory)| (id, memory.cache().times(part))).filter(|(_, amount)| *amount >= LEAST).collect()
}
