//! A policy's busy hours.

use crate::crd;
use jiff::{civil::Weekday, tz::TimeZone};
use std::time::Duration;
use trimtab_common::units::{DAY, HOUR, MINUTE};
use trimtab_engine::policy::BusyHours;

/// The error names the field and the mistake.
pub fn busy_hours(given: &crd::BusyHours) -> Result<BusyHours, String> {
    let read = |field: &str, text: &str| {
        time_of_day(text).ok_or(format!("busyHours.{field}: {text:.40} is not a time of day, such as 08:00 or 21:30"))
    };
    let (from, to) = (read("from", &given.from)?, read("to", &given.to)?);
    if from == to {
        return Err("busyHours: from and to are the same; a whole day is from 00:00 to 24:00".into());
    }
    let zone = TimeZone::get(given.time_zone.trim()).map_err(|_| {
        format!("busyHours.timeZone: {:.40} is not a time zone, such as Europe/Berlin or UTC", given.time_zone)
    })?;
    let days = match given.days.as_deref() {
        None | Some([]) => week().collect(),
        Some(days) => days.iter().map(|day| weekday(day)).collect::<Result<_, _>>()?,
    };
    Ok(BusyHours { from, to, days, zone })
}

/// Since midnight, up to 24:00.
pub fn time_of_day(text: &str) -> Option<Duration> {
    let (hours, minutes) = text.trim().split_once(':')?;
    let (hours, minutes): (u8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    let time = HOUR * hours.into() + MINUTE * minutes.into();
    (minutes < 60 && time <= DAY).then_some(time)
}

fn week() -> impl Iterator<Item = Weekday> {
    Weekday::Monday.cycle_forward().take(7)
}

fn weekday(text: &str) -> Result<Weekday, String> {
    let name = text.trim().to_lowercase();
    let found = week().find(|day| name.len() >= 3 && format!("{day:?}").to_lowercase().starts_with(&name));
    found.ok_or_else(|| format!("busyHours.days: {text:.40} is not a day of the week, such as Mon or Monday"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};
    use trimtab_common::units::Time;

    fn read(hours: Value) -> Result<BusyHours, String> {
        busy_hours(&serde_json::from_value(hours).unwrap())
    }

    fn at(utc: &str) -> Time {
        Time(utc.parse::<jiff::Timestamp>().unwrap().as_second())
    }

    #[test]
    fn the_hours_follow_the_clocks_of_their_zone() {
        let shop = read(json!({"from": "8:00", "to": "20:00", "timeZone": "europe/berlin"})).unwrap();
        assert!(!shop.contain(at("2027-01-04T06:59:00Z")) && shop.contain(at("2027-01-04T07:00:00Z")));
        assert!(shop.contain(at("2027-07-05T06:00:00Z")) && !shop.contain(at("2027-07-05T18:00:00Z")));
    }

    #[test]
    fn hours_past_midnight_belong_to_the_day_on_which_they_begin() {
        let bar =
            read(json!({"from": "22:00", "to": "02:00", "days": ["FRI", "saturday"], "timeZone": "UTC"})).unwrap();
        let (friday, sunday) = ("2027-01-08", "2027-01-10");
        assert!(!bar.contain(at(&format!("{friday}T01:00:00Z"))) && bar.contain(at(&format!("{friday}T23:00:00Z"))));
        assert!(bar.contain(at(&format!("{sunday}T01:00:00Z"))) && !bar.contain(at(&format!("{sunday}T23:00:00Z"))));
    }

    #[test]
    fn each_mistake_is_named() {
        for (field, value, cause) in [
            ("from", json!("8am"), "busyHours.from: 8am is not a time of day"),
            ("to", json!("24:01"), "busyHours.to: 24:01 is not a time of day"),
            ("to", json!("08:00"), "from and to are the same"),
            ("timeZone", json!("Berlin"), "Berlin is not a time zone"),
            ("days", json!(["T"]), "T is not a day of the week"),
        ] {
            let mut hours = json!({"from": "08:00", "to": "24:00", "timeZone": "UTC"});
            hours[field] = value;
            assert!(read(hours).unwrap_err().contains(cause), "{cause}");
        }
    }
}
