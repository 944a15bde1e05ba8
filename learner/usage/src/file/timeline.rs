//! Turns the time column into seconds, and puts the rows in order.

use super::{
    error::{Cause, Cell, Problem},
    layout,
    spelling::{DateOrder, Decimal},
    stamp::Stamp,
};
use std::ops::Range;
use trimtab_common::units::Time;
use trimtab_sizing::trace::Trace;

/// 1998 to 2103. No number is in this range in two of seconds, milli-, micro- and nanoseconds.
const EPOCH_SECONDS: Range<f64> = 0.9e9..4.2e9;
/// 2000 to 2099 as spreadsheets count them, and 1970 in that count.
const DAY_NUMBERS: Range<f64> = 36_526.0..73_051.0;
const EPOCH_DAY: f64 = 25_569.0;

/// Each row's time, to the nearest second.
pub fn times(stamps: &[(u64, Stamp)], column: &str, decimal: Decimal, order: DateOrder) -> Result<Vec<Time>, Problem> {
    let unit = named_unit(column);
    let numbers = || {
        stamps.iter().filter_map(|(_, stamp)| match stamp {
            Stamp::Number(number) => Some(number.under(decimal)),
            Stamp::Date(_) => None,
        })
    };
    // Day numbers are told from seconds by their steps: a day or less, where samples are many seconds apart.
    let step = numbers().zip(numbers().skip(1)).map(|(a, b)| (a - b).abs()).filter(|step| *step > 0.0).reduce(f64::min);
    let day_step = step.filter(|step| *step <= 1.0 && unit.is_none() && numbers().all(|n| DAY_NUMBERS.contains(&n)));

    let seconds = |number: f64| match (unit, day_step) {
        (_, Some(1.0)) => Err(Cause::DayNumber),
        (_, Some(_)) => Ok((number - EPOCH_DAY) * 86_400.0),
        _ if number * unit.unwrap_or(1.0) < EPOCH_SECONDS.end => Ok(number * unit.unwrap_or(1.0)),
        _ => [1e3, 1e6, 1e9].iter().map(|per| number / per).find(|s| EPOCH_SECONDS.contains(s)).ok_or(Cause::NotATime),
    };
    let time = |&(line, stamp): &(u64, Stamp)| match stamp {
        Stamp::Date(date) => Ok(date.under(order)),
        Stamp::Number(number) => {
            let number = number.under(decimal);
            seconds(number).map_err(|cause| cause.at(Cell { line, column, text: &number.to_string() }))
        }
    };
    stamps.iter().map(|row| Ok(Time(time(row)?.round() as i64))).collect()
}

/// Seconds per unit of a column named like `time (ms)` or `time_ms`.
fn named_unit(column: &str) -> Option<f64> {
    let unit = Some(layout::split_unit(column).1).filter(|unit| !unit.is_empty()).or(column.rsplit(['_', ' ']).next());
    match unit?.to_lowercase().as_str() {
        "ms" | "millis" | "milliseconds" => Some(1e-3),
        "s" | "sec" | "secs" | "seconds" => Some(1.0),
        "min" | "minute" | "minutes" => Some(60.0),
        "h" | "hour" | "hours" => Some(3600.0),
        _ => None,
    }
}

/// Sorts the rows, and joins those of one time unless they disagree.
pub fn order(mut trace: Trace, lines: &[u64]) -> Result<Trace, Problem> {
    if trace.times.is_sorted_by(|a, b| a < b) {
        return Ok(trace);
    }
    let mut rows: Vec<usize> = (0..trace.times.len()).collect();
    rows.sort_by_key(|row| trace.times[*row]);
    let moments: Vec<&[usize]> = rows.chunk_by(|a, b| trace.times[*a] == trace.times[*b]).collect();
    for column in &mut trace.columns {
        let join = |rows: &&[usize]| {
            let mut samples = rows.iter().filter_map(|row| Some((column.values.get(*row)?, lines[*row])));
            let Some((first, first_line)) = samples.next() else { return Ok(None) };
            match samples.find(|(value, _)| *value != first) {
                None => Ok(Some(first)),
                Some((value, line)) => {
                    let cell = Cell { line, column: &column.name, text: &value.to_string() };
                    Err(Cause::SameTime(first, first_line).at(cell))
                }
            }
        };
        column.values = moments.iter().map(join).collect::<Result<_, _>>()?;
    }
    trace.times = moments.iter().map(|rows| trace.times[rows[0]]).collect();
    Ok(trace)
}
