//! A number as any locale writes it, and the text that follows it.

use super::{
    error::Cause,
    spelling::{Decimal, Reading},
};
use regex::{Regex, regex};
use std::sync::LazyLock;

/// What groups thousands whatever the decimal mark: spaces of four widths, and Swiss apostrophes.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

static WITH_POINT: LazyLock<Notation> = LazyLock::new(|| Notation::new('.', ','));
static WITH_COMMA: LazyLock<Notation> = LazyLock::new(|| Notation::new(',', '.'));

/// Splits `1 234,5 MiB` into its number and `MiB`.
pub fn parse(text: &str) -> Result<(Reading<Decimal>, &str), Cause> {
    if let Some(reading) = simple(text) {
        return Ok((reading, ""));
    }

    let unsigned = text.strip_prefix(['+', '-', '−']).unwrap_or(text);
    if ["inf", "infinity", "∞"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) {
        return Err(Cause::Infinite);
    }
    let number = regex!(r"^[0-9.,'’ \u{a0}\u{202f}\u{2009}]*[0-9.,'’]([eE][+-]?[0-9]+)?").find(unsigned);
    let (number, unit) = unsigned.split_at(number.ok_or(Cause::NotANumber)?.end());

    let reading = simple(number).or_else(|| general(number)).ok_or(Cause::NotANumber)?;
    match reading.under(Decimal::Point) {
        size if size.is_infinite() => Err(Cause::Infinite),
        size if size > 0.0 && text.starts_with(['-', '−']) => Err(Cause::Negative),
        _ => Ok((reading, unit.trim_start())),
    }
}

/// The quick way for nearly every cell: a few digits, with at most one point.
fn simple(text: &str) -> Option<Reading<Decimal>> {
    if text.len() > 20 || !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    let value: f64 = text.parse().ok()?;
    Some(match text.bytes().position(|byte| byte == b'.') {
        None => Reading::Plain(value),
        Some(point @ 1..=3) if text.len() == point + 4 && !text.starts_with('0') => {
            Reading::Either(value, (value * 1000.0).round(), None)
        }
        Some(_) => Reading::Only(Decimal::Point, value),
    })
}

fn general(text: &str) -> Option<Reading<Decimal>> {
    match (WITH_POINT.read(text), WITH_COMMA.read(text)) {
        (Some(point), Some(comma)) if point == comma => Some(Reading::Plain(point)),
        (Some(point), Some(comma)) => Some(Reading::Either(point, comma, None)),
        (Some(point), None) => Some(Reading::Only(Decimal::Point, point)),
        (None, Some(comma)) => Some(Reading::Only(Decimal::Comma, comma)),
        (None, None) => None,
    }
}

struct Notation {
    decimal: char,
    grammar: Regex,
}

impl Notation {
    fn new(decimal: char, thousands: char) -> Self {
        // Groups of three with one kind of mark between them, or the Indian 12,34,567.
        let grouped = |mark| format!(r"[1-9]\d{{0,2}}([{mark}]\d{{2,3}})*[{mark}]\d{{3}}");
        let grouped: Vec<_> = GROUPERS.into_iter().chain([thousands]).map(grouped).collect();
        let fraction = format!(r"([{decimal}]\d*)?");
        let grammar = format!(r"^(\d*{fraction}([eE].+)?|({}){fraction})$", grouped.join("|"));
        Self { decimal, grammar: Regex::new(&grammar).expect("the pattern is fixed") }
    }

    fn read(&self, text: &str) -> Option<f64> {
        if !self.grammar.is_match(text) {
            return None;
        }
        let ungrouped = text.replace(|c: char| c != self.decimal && !c.is_ascii_alphanumeric() && c != '-', "");
        ungrouped.replace(self.decimal, ".").parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_agrees_with_the_general_one() {
        for text in ["0", "007", "5.", ".125", "0.255", "1.297", "999.999", "1000.125", "1.2970", "0.1234567890123"] {
            assert_eq!(simple(text), general(text), "{text}");
        }
    }
}
