//! What the learner would have made of a container's history, without the samples that cannot be true.

use super::entry::Entry;
use trimtab_common::{
    forecast::Forecaster,
    units::{Bytes, MINUTE, Millicores, Resource, Time},
};
use trimtab_engine::{
    resources::{Floor, PerResource},
    view::{Memo, Series},
};
use trimtab_usage::prometheus::Facts;

/// How far a sample can be off because a counter and its clock are not read at one moment.
const MEASURING_ERROR: f64 = 1.25;

/// `largest_node` is in millicores and bytes.
pub fn series(entry: &Entry<'_>, largest_node: Option<PerResource<u64>>, model: &Forecaster, now: Time) -> Series {
    let mut series = Series::new(memo(&entry.facts, now), now);
    if !entry.would_show_kills {
        let declared = entry.facts.declared.and_then(|declared| declared.memory_limit);
        series.memo.limit_floors.memory = declared.map(|limit| standing(limit, now));
    }
    let most = |resource: Resource| largest_node.map_or(f64::MAX, |node| MEASURING_ERROR * node[resource] as f64);

    let withheld = throttled_share(&entry.facts);
    for (at, cores) in cpu(entry).into_iter().filter(|(_, cores)| 1000.0 * cores <= most(Resource::Cpu)) {
        series.sizers.cpu.observe(at, cores * (1.0 + withheld), Some(model));
    }

    // As in an agent's report, cache counts up to a quarter of what is held. The rest only keeps sizes from being cut.
    let (counted, mut peak) = (entry.facts.held.map_or(f64::MAX, |held| held.times(1.25).0 as f64), 0.0_f64);
    for (at, bytes) in memory(entry).into_iter().filter(|(_, bytes)| *bytes <= most(Resource::Memory)) {
        series.sizers.memory.observe(at, bytes.min(counted), Some(model));
        peak = peak.max(bytes);
    }
    if peak > counted {
        series.memo.active_cache = Some(standing(Bytes((peak - counted) as u64).ceil_to(Bytes::mib(1)), now));
    }
    series.learned = series.sizers.memory.observed();
    series
}

/// With neither CPU nor memory, it was not running.
fn cpu(entry: &Entry<'_>) -> Vec<(Time, f64)> {
    if entry.reads_zero(Resource::Cpu) {
        return Vec::new();
    }
    let empty: Vec<_> = entry.samples(Resource::Memory).filter(|(_, bytes)| *bytes == 0.0).map(|(at, _)| at).collect();
    entry.samples(Resource::Cpu).filter(|(at, cores)| *cores > 0.0 || empty.binary_search(at).is_err()).collect()
}

/// No process runs in zero bytes, or in twice its limit. If that lasts, though, the limit was another then.
fn memory(entry: &Entry<'_>) -> Vec<(Time, f64)> {
    let samples: Vec<_> = entry.samples(Resource::Memory).filter(|(_, bytes)| *bytes > 0.0).collect();
    let Some(limit) = entry.facts.declared.and_then(|declared| declared.memory_limit) else { return samples };
    let is_above = |row: Option<usize>, times| {
        row.and_then(|row| samples.get(row)).is_some_and(|it| it.1 > limit.times(times).0 as f64)
    };
    let is_glitch =
        |row: usize| is_above(Some(row), 2.0) && !is_above(row.checked_sub(1), 1.0) && !is_above(Some(row + 1), 1.0);
    (0..samples.len()).filter(|row| !is_glitch(*row)).map(|row| samples[row]).collect()
}

fn standing(amount: Bytes, now: Time) -> Floor {
    Floor { amount: amount.0, until: now + MINUTE }
}

fn memo(facts: &Facts, now: Time) -> Memo {
    let mut memo = Memo::default();
    for (at, count, limit) in &facts.kills {
        memo.note_kills(*count, *limit, *at);
    }
    // However long ago they were, the limit that ended them is not cut again.
    let killed_at = facts.kills.iter().filter_map(|(.., limit)| *limit).max();
    memo.limit_floors.memory = killed_at.map(|limit| standing(limit.times(2.0), now));
    for (at, _, limit) in &facts.throttling {
        memo.note_throttling(*limit, *at);
    }
    memo
}

/// Under its present limit. Its demand is so much more than its use.
fn throttled_share(facts: &Facts) -> f64 {
    let limit = facts.declared.and_then(|declared| declared.cpu_limit).unwrap_or(Millicores(u64::MAX));
    facts.throttling.iter().filter(|(.., then)| *then >= limit).map(|(_, share, _)| *share).fold(0.0, f64::max)
}
