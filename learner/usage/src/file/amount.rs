//! One cell: cores, bytes or requests.

use super::{
    error::Cause,
    number,
    spelling::{Decimal, Reading},
};
use trimtab_common::units::Resource;

/// What the numbers of a file count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Cpu,
    Memory,
    Requests,
}

impl From<Resource> for Measure {
    fn from(resource: Resource) -> Self {
        if resource == Resource::Cpu { Self::Cpu } else { Self::Memory }
    }
}

/// What Grafana, spreadsheets and data frames write where there is no sample.
const MISSING: [&str; 11] = ["", "-", "–", "—", "null", "nan", "undefined", "none", "na", "n/a", "#n/a"];

/// The amount in a cell, if it has one. A number without a unit is multiplied by `bare`.
pub fn parse(text: &str, measure: Measure, bare: f64) -> Result<Option<Reading<Decimal>>, Cause> {
    if !text.starts_with(|c: char| c.is_ascii_digit()) && MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    let (number, unit) = number::parse(text)?;
    let factor = if unit.is_empty() { bare } else { factor(unit, measure)? };
    Ok(Some(number.map(|number| number * factor)))
}

/// Refuses what no workload uses: it is a wrong unit or the wrong file.
pub fn check(amount: f64, measure: Measure) -> Result<(), Cause> {
    match measure {
        Measure::Cpu if amount > 1e5 => Err(Cause::TooMuch("100,000 cores")),
        Measure::Memory if amount > 1e15 => Err(Cause::TooMuch("a petabyte")),
        Measure::Requests if amount > 1e15 => Err(Cause::TooMuch("10¹⁵ requests")),
        _ => Ok(()),
    }
}

/// Cores, bytes or requests per `unit`.
pub fn factor(unit: &str, measure: Measure) -> Result<f64, Cause> {
    let lower = unit.to_lowercase();
    match measure {
        Measure::Cpu => match lower.strip_suffix('s').filter(|word| word.len() > 2).unwrap_or(&lower) {
            "core" | "cpu" | "vcpu" => Ok(1.0),
            // A capital M is mega, and most likely memory.
            "m" | "mcpu" | "mcore" | "millicore" if unit != "M" => Ok(1e-3),
            "u" | "µ" => Ok(1e-6),
            "n" | "nanocore" => Ok(1e-9),
            _ => Err(Cause::CpuUnit),
        },
        Measure::Requests => match lower.as_str() {
            "req" | "requests" | "req/s" | "requests/s" | "rps" | "ops/s" | "/s" => Ok(1.0),
            "k" | "k req/s" => Ok(1e3),
            _ => Err(Cause::RequestUnit),
        },
        Measure::Memory => match lower.as_str() {
            "m" if unit == "m" => Err(Cause::Millibytes),
            "b" | "byte" | "bytes" => Ok(1.0),
            // Grafana's default unit, "short".
            "mil" => Ok(1e6),
            "bil" => Ok(1e9),
            _ => {
                let power = lower.chars().next().and_then(|prefix| "kmgt".find(prefix)).ok_or(Cause::MemoryUnit)?;
                match &lower[1..] {
                    "" | "b" => Ok(1000_f64.powi(power as i32 + 1)),
                    "i" | "ib" => Ok(1024_f64.powi(power as i32 + 1)),
                    _ => Err(Cause::MemoryUnit),
                }
            }
        },
    }
}
