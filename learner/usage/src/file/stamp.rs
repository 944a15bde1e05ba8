//! One cell of the time column.

use super::{
    error::Cause,
    number,
    spelling::{DateOrder, Decimal, Reading},
};
use jiff::{civil, tz::Offset};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// In a unit that only the whole column shows.
    Number(Reading<Decimal>),
    /// In epoch seconds. A date without a zone is UTC, so that a file reads the same everywhere.
    Date(Reading<DateOrder>),
}

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

pub fn parse(text: &str) -> Result<Stamp, Cause> {
    match number::parse(text) {
        Ok((number, "" | "s")) => Ok(Stamp::Number(number)),
        Err(Cause::Negative) => Err(Cause::Negative),
        _ => date_and_time(&text.to_lowercase()).map(Stamp::Date).ok_or(Cause::NotATime),
    }
}

fn date_and_time(text: &str) -> Option<Reading<DateOrder>> {
    let Some((before, _)) = text.split_once(':') else { return date(text) };
    let day = before.trim_end_matches(|c: char| c.is_ascii_digit());
    let seconds = clock(&text[day.len()..])?;
    Some(date(day.strip_suffix('t').unwrap_or(day))?.map(|midnight| midnight + seconds))
}

/// The midnight that starts `2024-03-12`, `12/3/24`, `Tue, 12 Mar 2024` or `March 12th, 2024`.
fn date(text: &str) -> Option<Reading<DateOrder>> {
    let words = text.split(|c: char| c.is_whitespace() || "-/.,@".contains(c));
    let words: Vec<_> =
        words.filter(|word| !word.is_empty() && *word != "at" && position(WEEKDAYS, word).is_none()).collect();
    let [a, b, c] = words[..] else { return None };
    if a.len() == 4 && a.bytes().all(|byte| byte.is_ascii_digit()) {
        return midnight(a, b, c).map(Reading::Plain);
    }
    let named = position(MONTHS, a).or(position(MONTHS, b)).is_some();
    // 24-03-12 may just as well start with its year.
    if c.len() == 2 && !named && text.contains('-') {
        return None;
    }
    Some(match (midnight(c, b, a), midnight(c, a, b)) {
        (Some(dmy), Some(mdy)) if dmy == mdy => Reading::Plain(dmy),
        // No locale writes month.day.year.
        (Some(dmy), Some(mdy)) => Reading::Either(dmy, mdy, text.contains('.').then_some(DateOrder::Dmy)),
        (Some(day), None) | (None, Some(day)) if named => Reading::Plain(day),
        (Some(dmy), None) => Reading::Only(DateOrder::Dmy, dmy),
        (None, Some(mdy)) => Reading::Only(DateOrder::Mdy, mdy),
        (None, None) => return None,
    })
}

/// Which of `names` starts with `word`, counting from one.
fn position(names: &str, word: &str) -> Option<i8> {
    names.split(' ').zip(1..).find(|(name, _)| word.len() >= 3 && name.starts_with(word)).map(|(_, place)| place)
}

fn midnight(year: &str, month: &str, day: &str) -> Option<f64> {
    let year = match year.len() {
        2 => 2000 + year.parse::<i16>().ok()?,
        4 => year.parse().ok()?,
        _ => return None,
    };
    let month = month.parse().ok().or_else(|| position(MONTHS, month))?;
    let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| day.strip_suffix(ending)).unwrap_or(day);
    let date = civil::Date::new(year, month, day.parse().ok()?).ok()?;
    Some(Offset::UTC.to_timestamp(date.at(0, 0, 0, 0)).ok()?.as_second() as f64)
}

/// Seconds from midnight UTC to `23:50`, `11:50:00.250 pm` or `23:50:00+01:00`.
fn clock(text: &str) -> Option<f64> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || ":.,".contains(c));
    let mut parts = text[..text.len() - rest.len()].splitn(3, ':');
    let hour: u8 = parts.next()?.parse().ok()?;
    let minute: u8 = parts.next()?.parse().ok()?;
    let second: f64 = parts.next().unwrap_or("0").replace(',', ".").parse().ok()?;

    let rest = rest.trim_start();
    let half = [("am", 0), ("a.m.", 0), ("pm", 12), ("p.m.", 12)]
        .into_iter()
        .find_map(|(word, start)| Some((start, rest.strip_prefix(word)?)));
    let (hour, zone) = match half {
        Some((start, zone)) if (1..=12).contains(&hour) => (start + hour % 12, zone),
        Some(_) => return None,
        None => (hour, rest),
    };
    let local = f64::from(hour) * 3600.0 + f64::from(minute) * 60.0 + second;
    (hour < 24 && minute < 60 && second < 61.0).then_some(local - offset(zone.trim_start())?)
}

/// Seconds east of UTC. Abbreviations such as CST or IST name several zones, so they count only after an offset.
fn offset(zone: &str) -> Option<f64> {
    let zone = ["z", "utc", "gmt"].iter().find_map(|utc| zone.strip_prefix(utc)).unwrap_or(zone).trim_start();
    if zone.is_empty() {
        return Some(0.0);
    }
    let digits = zone.strip_prefix(['+', '-'])?.split([' ', '[']).next()?.replace(':', "");
    let number: u16 = digits.parse().ok()?;
    let (hours, minutes) = if digits.len() > 2 { (number / 100, number % 100) } else { (number, 0) };
    let sign = if zone.starts_with('-') { -1.0 } else { 1.0 };
    (hours <= 14 && minutes < 60).then(|| sign * f64::from(hours * 60 + minutes) * 60.0)
}
