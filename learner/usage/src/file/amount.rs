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
    match (measure, unit.to_lowercase().as_str()) {
        (Measure::Cpu, _) => Resource::Cpu.per_unit(unit).ok_or(Cause::CpuUnit),
        (Measure::Requests, "req" | "requests" | "req/s" | "requests/s" | "rps" | "ops/s" | "/s") => Ok(1.0),
        (Measure::Requests, "k" | "k req/s") => Ok(1e3),
        (Measure::Requests, _) => Err(Cause::RequestUnit),
        (Measure::Memory, _) if unit == "m" => Err(Cause::Millibytes),
        // Grafana's default unit, "short".
        (Measure::Memory, "mil") => Ok(1e6),
        (Measure::Memory, "bil") => Ok(1e9),
        (Measure::Memory, _) => Resource::Memory.per_unit(unit).ok_or(Cause::MemoryUnit),
    }
}
