//! A number as any locale writes it, and the text that follows it.

use super::{
    error::Cause,
    spelling::{Decimal, Reading},
};

/// What groups thousands whatever the decimal mark: spaces of four widths, and Swiss apostrophes.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Splits `1 234,5 MiB` into its number and `MiB`.
pub fn parse(text: &str) -> Result<(Reading<Decimal>, &str), Cause> {
    if let Some(reading) = simple(text) {
        return Ok((reading, ""));
    }
    let unsigned = text.strip_prefix(['+', '-', '−']).unwrap_or(text);
    let negative = text.starts_with(['-', '−']);
    let end = unsigned.find(|c: char| !(c.is_ascii_digit() || c == '.' || c == ',' || GROUPERS.contains(&c)));
    let digits = unsigned[..end.unwrap_or(unsigned.len())].trim_end();
    if digits.is_empty() && ["inf", "infinity", "∞"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) {
        return Err(Cause::Infinite);
    }
    let (exponent, rest) = split_exponent(&unsigned[digits.len()..]);
    let written = &unsigned[..digits.len() + exponent.len()];

    let reading = if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        Reading::Plain(written.parse().map_err(|_| Cause::NotANumber)?)
    } else {
        match (value(written, exponent, '.', ','), value(written, exponent, ',', '.')) {
            (Some(point), Some(comma)) if point == comma => Reading::Plain(point),
            (Some(point), Some(comma)) => Reading::Either(point, comma, None),
            (Some(point), None) => Reading::Only(Decimal::Point, point),
            (None, Some(comma)) => Reading::Only(Decimal::Comma, comma),
            (None, None) => return Err(Cause::NotANumber),
        }
    };
    match reading.under(Decimal::Point) {
        size if size.is_infinite() => Err(Cause::Infinite),
        size if negative && size > 0.0 => Err(Cause::Negative),
        _ => Ok((reading, rest.trim_start())),
    }
}

/// The quick way for nearly every cell: a few digits, with at most one point.
fn simple(text: &str) -> Option<Reading<Decimal>> {
    // Fifteen digits are exact in a float, and so the division is rounded correctly.
    if text.len() > 15 || !text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (mut digits, mut scale) = (0_u64, None);
    for byte in text.bytes() {
        match byte {
            b'0'..=b'9' => (digits, scale) = (digits * 10 + u64::from(byte - b'0'), scale.map(|scale: u64| scale * 10)),
            b'.' if scale.is_none() => scale = Some(1),
            _ => return None,
        }
    }
    match scale {
        None => Some(Reading::Plain(digits as f64)),
        Some(1000) if text.len() <= 7 && !text.starts_with('0') => {
            Some(Reading::Either(digits as f64 / 1000.0, digits as f64, None))
        }
        Some(scale) => Some(Reading::Only(Decimal::Point, digits as f64 / scale as f64)),
    }
}

fn split_exponent(text: &str) -> (&str, &str) {
    let Some(signed) = text.strip_prefix(['e', 'E']) else { return ("", text) };
    let digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    if rest.len() == digits.len() { ("", text) } else { text.split_at(text.len() - rest.len()) }
}

/// The value of `written`, which ends in `exponent`, if it is well formed with these marks.
fn value(written: &str, exponent: &str, decimal: char, thousands: char) -> Option<f64> {
    let digits = &written[..written.len() - exponent.len()];
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if is_digits(whole) && decimal == '.' {
        return written.parse().ok();
    }
    if !is_digits(fraction) || !(is_digits(whole) || exponent.is_empty() && is_grouped(whole, thousands)) {
        return None;
    }
    let whole = whole.chars().filter(char::is_ascii_digit);
    whole.chain(['.']).chain(fraction.chars()).chain(exponent.chars()).collect::<String>().parse().ok()
}

/// Groups of three with one kind of mark between them, or the Indian 12,34,567.
fn is_grouped(whole: &str, thousands: char) -> bool {
    let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) else { return false };
    if whole.starts_with('0') || !(mark == thousands || GROUPERS.contains(&mark)) {
        return false;
    }
    let last = whole.matches(mark).count();
    whole.split(mark).enumerate().all(|(index, group)| {
        let shortest = [(0, 1), (last, 3)].iter().find(|(at, _)| *at == index).map_or(2, |(_, length)| *length);
        (shortest..=3).contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_agrees_with_the_general_one() {
        for text in ["0", "007", "5.", "0.255", "1.297", "999.999", "1000.125", "1.2970", "0.1234567890123"] {
            assert_eq!(simple(text), Some(parse(&format!("+{text}")).unwrap().0), "{text}");
        }
    }
}
