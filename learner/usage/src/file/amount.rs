//! One cell of usage, in cores or bytes.

use super::{
    error::Cause,
    number,
    spelling::{Decimal, Reading},
};
use trimtab_common::units::Resource;

/// What Grafana, spreadsheets and data frames write where there is no sample.
const MISSING: [&str; 11] = ["", "-", "–", "—", "null", "nan", "undefined", "none", "na", "n/a", "#n/a"];

/// The amount in a cell, if it has one. A number without a unit is multiplied by `bare`.
pub fn parse(text: &str, resource: Resource, bare: f64) -> Result<Option<Reading<Decimal>>, Cause> {
    if !text.starts_with(|c: char| c.is_ascii_digit()) && MISSING.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    let (number, unit) = number::parse(text)?;
    let factor = if unit.is_empty() { bare } else { factor(unit, resource)? };
    Ok(Some(number.map(|number| number * factor)))
}

/// Refuses what no workload uses: it is a wrong unit or the wrong file.
pub fn check(amount: f64, resource: Resource) -> Result<(), Cause> {
    match resource {
        Resource::Cpu if amount > 1e5 => Err(Cause::TooMuch("100,000 cores")),
        Resource::Memory if amount > 1e15 => Err(Cause::TooMuch("a petabyte")),
        _ => Ok(()),
    }
}

/// Cores or bytes per `unit`.
pub fn factor(unit: &str, resource: Resource) -> Result<f64, Cause> {
    let lower = unit.to_lowercase();
    match resource {
        Resource::Cpu => match lower.strip_suffix('s').filter(|word| word.len() > 2).unwrap_or(&lower) {
            "core" | "cpu" | "vcpu" => Ok(1.0),
            // A capital M is mega, and most likely memory.
            "m" | "mcpu" | "mcore" | "millicore" if unit != "M" => Ok(1e-3),
            "u" | "µ" => Ok(1e-6),
            "n" | "nanocore" => Ok(1e-9),
            _ => Err(Cause::CpuUnit),
        },
        Resource::Memory => match lower.as_str() {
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
