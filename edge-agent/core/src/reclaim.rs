//! The first step towards a memory quota, which is to drop cache.

use crate::{Memory, Reading};
use trimtab_common::units::Bytes;

/// Less than this is not worth a write.
const LEAST: Bytes = Bytes::mib(1);

/// How much cache to take from which container: the excess, in proportion to the cache that each has.
pub fn amounts<'a>(quota: Bytes, members: &[&'a Reading]) -> Vec<(&'a str, Bytes)> {
    let memories = || members.iter().filter_map(|reading| Some((reading.id.as_str(), reading.memory?)));
    let total = |part: &dyn Fn(Memory) -> Bytes| memories().map(|(_, memory)| part(memory)).sum::<Bytes>();
    // Where no taking can meet the quota, files in use would only be read again and again.
    let within_reach = total(&|memory| memory.held) < quota;
    let spare = |memory: Memory| memory.current - if within_reach { memory.held } else { memory.working_set };
    let (excess, cache) = (total(&|memory| memory.current) - quota, total(&spare));
    let part = excess.min(cache).0 as f64 / cache.0.max(1) as f64;
    memories().map(|(id, memory)| (id, spare(memory).times(part))).filter(|(_, amount)| *amount >= LEAST).collect()
}
