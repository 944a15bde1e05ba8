//! The text formats of cgroup files.

use std::time::Duration;
use trimtab_agent_core::Limit;

pub fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

/// A number, or the word for no limit: `max` on v2, `-1` on v1.
pub fn limit(text: &str) -> Option<Limit<u64>> {
    match text.trim() {
        "max" | "-1" => Some(Limit::Max),
        text => number(text).map(Limit::At),
    }
}

/// The values of `keys` in a file of `key value` lines.
pub fn keyed<const N: usize>(text: &str, keys: [&str; N]) -> [Option<u64>; N] {
    let mut values = [None; N];
    let mut left = N;
    for (key, value) in text.split_terminator('\n').filter_map(|line| line.split_once(' ')) {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            values[index] = number(value);
            left -= 1;
            if left == 0 {
                break;
            }
        }
    }
    values
}

/// The sum of the figures that this kernel has.
pub fn sum(values: impl IntoIterator<Item = Option<u64>>) -> u64 {
    values.into_iter().flatten().fold(0, u64::saturating_add)
}

/// `some avg10` of a pressure file, in thousandths.
pub fn pressure(text: &str) -> Option<u16> {
    let percent: f32 = text.strip_prefix("some avg10=")?.split(' ').next()?.parse().ok()?;
    Some((percent * 10.0).round() as u16)
}

/// All the time that some task has waited, by a pressure file.
pub fn waited(text: &str) -> Option<Duration> {
    number(text.lines().next()?.rsplit_once("total=")?.1).map(Duration::from_micros)
}

/// `MemAvailable` of `/proc/meminfo`, in bytes.
pub fn available(text: &str) -> Option<u64> {
    number(text.split_once("MemAvailable:")?.1.split_once("kB")?.0)?.checked_mul(1024)
}
