//! One cell of the time column.

use super::{
    error::Cause,
    number,
    spelling::{DateOrder, Decimal, Reading},
};
use jiff::{civil, tz::Offset};
use regex::regex;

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

/// A date, and then perhaps `23:50`, `11:50:00.250 pm` or `23:50:00+01:00`.
fn date_and_time(text: &str) -> Option<Reading<DateOrder>> {
    let grammar = regex!(
        r"(?sx) ^ (?<date> [^:]*?) t?
        (?<clock> [0-9]+ : [0-9]+) (: (?<second> [0-9.,]+))? \s* (?<half> am | pm | a\.m\. | p\.m\.)? \s*
        (z | utc | gmt)? \s*
        # Abbreviations such as CST or IST name several zones, so they count only after an offset.
        ((?<sign> [+-]) (?<hours> 0?[0-9] | 1[0-4]) :? (?<minutes> [0-5][0-9])? ([\ \[] .*)?)? $"
    );
    let Some(parts) = grammar.captures(text) else { return date(text) };
    let part = |name| parts.name(name).map_or("", |part| part.as_str());
    let number = |name| format!("0{}", part(name).replace(',', ".")).parse::<f64>().ok();

    let format = if part("half").is_empty() { "%H:%M" } else { "%I:%M%p" };
    let clock = civil::Time::strptime(format, part("clock").to_owned() + &part("half").replace('.', "")).ok()?;
    let second = number("second").filter(|second| *second < 61.0)?;
    let local = clock.duration_since(civil::Time::MIN).as_secs_f64() + second;

    let sign = if part("sign") == "-" { -1.0 } else { 1.0 };
    let offset = sign * (number("hours")? * 3600.0 + number("minutes")? * 60.0);
    Some(date(part("date"))?.map(|midnight| midnight + (local - offset)))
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
