//! One number with its unit, as people write it in a scenario or an annotation.

use std::time::Duration;
use trimtab_common::units::{BitsPerSecond, Bytes, HOUR, Millicores, Resource};

/// Fewer bytes or bits than this, with no unit, are more likely mega- or gigabytes.
const LEAST_BARE: f64 = 1e6;
const LONGEST: Duration = Duration::from_secs(10 * 366 * 86_400);

/// Each reads on from the value: "`6` needs a unit…".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("is not a finite number; write it like {0}, with a point for decimals")]
    NotANumber(&'static str),
    #[error("is negative")]
    Negative,
    #[error("needs a unit; write it like {0}")]
    Bare(&'static str),
    #[error("has a unit that does not belong here; write it like {0}")]
    Unit(&'static str),
    #[error("is more than {0}; check the unit")]
    TooMuch(&'static str),
}

fn split<'a>(text: &'a str, example: &'static str) -> Result<(f64, &'a str), QuantityError> {
    let text = text.trim();
    let digits = text.trim_end_matches(|c: char| c.is_alphabetic() || matches!(c, '/' | '%'));
    let number = digits.trim_end().parse::<f64>().ok().filter(|number| number.is_finite());
    match number.ok_or(QuantityError::NotANumber(example))? {
        number if number < 0.0 => Err(QuantityError::Negative),
        number => Ok((number.abs(), &text[digits.len()..])),
    }
}

fn at_most(amount: f64, most: f64, named: &'static str) -> Result<f64, QuantityError> {
    if amount <= most { Ok(amount) } else { Err(QuantityError::TooMuch(named)) }
}

/// Cores, or `500m`.
pub fn cpu(text: &str) -> Result<Millicores, QuantityError> {
    const LIKE: &str = "2 or 500m";
    let (number, unit) = split(text, LIKE)?;
    let factor = if unit.is_empty() { 1.0 } else { Resource::Cpu.per_unit(unit).ok_or(QuantityError::Unit(LIKE))? };
    at_most(number * factor, 1e5, "100,000 cores").map(Millicores::from_cores)
}

/// `512Mi`, `512 MiB`, `1G`, or bytes.
pub fn memory(text: &str) -> Result<Bytes, QuantityError> {
    const LIKE: &str = "512Mi or 8 GiB";
    let bytes = match split(text, LIKE)? {
        (number, "") if number > 0.0 && number < LEAST_BARE => return Err(QuantityError::Bare(LIKE)),
        (number, "") => number,
        (number, unit) => number * Resource::Memory.per_unit(unit).ok_or(QuantityError::Unit(LIKE))?,
    };
    Ok(Bytes(at_most(bytes, 1e14, "100 terabytes")?.round() as u64))
}

/// `1G`, `100Mbps`, `100 Mbit/s`, `12 MB/s`, or bits a second.
pub fn bandwidth(text: &str) -> Result<BitsPerSecond, QuantityError> {
    const LIKE: &str = "100M or 1 Gbit/s";
    let (number, unit) = split(text, LIKE)?;
    if unit.is_empty() && number > 0.0 && number < LEAST_BARE {
        return Err(QuantityError::Bare(LIKE));
    }
    let size = unit.strip_suffix("/s").or(unit.strip_suffix("ps")).unwrap_or(unit);
    let endings = [("bits", 1.0), ("bit", 1.0), ("b", 1.0), ("B", 8.0)];
    let ending = endings.iter().find_map(|(ending, bits)| Some((size.strip_suffix(ending)?, *bits)));
    let (prefix, bits) = ending.unwrap_or((size, 1.0));
    let factor = Resource::Memory.per_unit(&format!("{prefix}B")).filter(|_| unit != "m");
    let amount = number * bits * factor.ok_or(QuantityError::Unit(LIKE))?;
    Ok(BitsPerSecond(at_most(amount, 1e15, "a petabit a second")?.round() as u64))
}

/// `6ms`, `6 ms`, `0.5s` or `1h 30m`. Only zero needs no unit.
pub fn duration(text: &str) -> Result<Duration, QuantityError> {
    const LIKE: &str = "6ms or 2h";
    let span = match split(text, LIKE) {
        Ok((0.0, "")) => Duration::ZERO,
        Ok((_, "")) => return Err(QuantityError::Bare(LIKE)),
        // The library would take it for months.
        Ok((_, "M")) => return Err(QuantityError::Unit(LIKE)),
        Ok((number, unit)) => {
            let unit = format!("1{}", unit.to_lowercase().replace(['µ', 'μ'], "u"));
            let unit = humantime::parse_duration(&unit).map_err(|_| QuantityError::Unit(LIKE))?;
            Duration::try_from_secs_f64(number * unit.as_secs_f64()).unwrap_or(Duration::MAX)
        }
        Err(QuantityError::NotANumber(_)) if text.len() < 40 && !text.contains('M') => {
            // It also reads `1 500ms` as 1500.
            let is_grouped = text.split_whitespace().rev().skip(2).any(|word| word.parse::<f64>().is_ok());
            humantime::parse_duration(text.trim())
                .ok()
                .filter(|_| !is_grouped)
                .ok_or(QuantityError::NotANumber(LIKE))?
        }
        Err(error) => return Err(error),
    };
    if span <= LONGEST { Ok(span) } else { Err(QuantityError::TooMuch("ten years")) }
}

/// A number of hours, or any duration.
pub(crate) fn hours(text: &str) -> Result<Duration, QuantityError> {
    match split(text, "8") {
        Ok((number, "")) => Ok(HOUR.mul_f64(at_most(number, LONGEST.div_duration_f64(HOUR), "ten years")?)),
        _ => duration(text),
    }
}

/// `6`, `6W` or `1.2 kW`.
pub fn watts(text: &str) -> Result<f64, QuantityError> {
    const LIKE: &str = "6 or 6W";
    match split(text, LIKE)? {
        (number, "" | "W" | "w" | "watts") => at_most(number, 1e6, "a megawatt"),
        (number, "kW" | "kw") => at_most(number * 1e3, 1e6, "a megawatt"),
        _ => Err(QuantityError::Unit(LIKE)),
    }
}

pub(crate) fn price(text: &str) -> Result<f64, QuantityError> {
    match split(text, "0.02")? {
        (number, "") => at_most(number, 1e9, "a billion"),
        _ => Err(QuantityError::Unit("0.02")),
    }
}

/// `0.2` or `20%`.
pub(crate) fn share(text: &str) -> Result<f64, QuantityError> {
    const LIKE: &str = "0.2 or 20%";
    match split(text, LIKE)? {
        (number, "") if number <= 1.0 => Ok(number),
        (_, "") => Err(QuantityError::Bare(LIKE)),
        (number, "%") => at_most(number / 100.0, 10.0, "1000%"),
        _ => Err(QuantityError::Unit(LIKE)),
    }
}
