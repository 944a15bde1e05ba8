//! Reads the times of stored samples without trusting the clock, since a board may boot with any date.
//!
//! A row keeps the time that it was written with, right or wrong. So history is a number of *periods* with long gaps
//! between them, and some may lie in the future. Neither learning nor expiry counts a gap as time that has passed.

use crate::Error;
use rusqlite::Connection;
use std::time::Duration;
use trimtab_common::units::{DAY, HOUR, Time};

pub const EARLIEST: Time = Time(i64::MIN);
pub const LATEST: Time = Time(i64::MAX);

/// The times of the first and the last sample of a period. No two samples in it are more than a day apart.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub first: Time,
    pub last: Time,
}

impl Period {
    pub fn length(self) -> Duration {
        self.last.since(self.first)
    }
}

pub fn first_between(db: &Connection, from: Time, to: Time) -> Result<Option<Time>, Error> {
    sample_time(db, "SELECT min(at) FROM samples WHERE at BETWEEN ? AND ?", from, to)
}

fn last_between(db: &Connection, from: Time, to: Time) -> Result<Option<Time>, Error> {
    sample_time(db, "SELECT max(at) FROM samples WHERE at BETWEEN ? AND ?", from, to)
}

fn sample_time(db: &Connection, query: &str, from: Time, to: Time) -> Result<Option<Time>, Error> {
    let found: Option<i64> = db.prepare_cached(query)?.query_row([from.0, to.0], |row| row.get(0))?;
    // A row that is damaged on the disk can turn up outside the range.
    Ok(found.map(Time).filter(|at| (from..=to).contains(at)))
}

fn periods_between(db: &Connection, mut from: Time, to: Time) -> Result<Vec<Period>, Error> {
    let mut periods = Vec::new();
    while let Some(first) = first_between(db, from, to)? {
        let mut last = first;
        while let Some(later) = last_between(db, last, to.min(last + DAY))?
            && later > last
        {
            last = later;
        }
        periods.push(Period { first, last });

        if last == to {
            break;
        }
        from = Time(last.0 + 1);
    }
    Ok(periods)
}

/// The periods up to `now`, oldest first.
pub fn past(db: &Connection, now: Time) -> Result<Vec<Period>, Error> {
    periods_between(db, EARLIEST, now)
}

/// The periods after `now`. Either the clock is behind, or it was ahead when they were written.
pub fn future(db: &Connection, now: Time) -> Result<Vec<Period>, Error> {
    periods_between(db, Time(now.0 + 1), LATEST)
}

/// Lines the periods up in their order, so that the last ends within a day of `now`. Returns where each then ends.
/// They move by whole days, which keeps the time of day, and not at all if history has no long gap.
pub fn line_up(periods: &[Period], now: Time) -> Vec<Time> {
    let time_of_day = |time: Time| Duration::from_secs(time.0.rem_euclid(DAY.as_secs().cast_signed()).unsigned_abs());
    let mut ends = Vec::new();
    let mut latest = now;
    for period in periods.iter().rev() {
        let mut end = latest.floor_to(DAY) + time_of_day(period.last);
        if end > latest {
            end = end - DAY;
        }
        ends.push(end);
        latest = end - period.length() - Duration::from_secs(1);
    }
    ends.reverse();
    ends
}

/// The time before which samples may go, because `retention` of newer ones are stored. Gaps do not count.
pub fn expiry(db: &Connection, now: Time, retention: Duration) -> Result<Option<Time>, Error> {
    let mut kept_from = now;
    let mut still_to_keep = retention;
    while !still_to_keep.is_zero() {
        let Some(newest) = last_between(db, EARLIEST, kept_from)? else { return Ok(None) };
        let stride = still_to_keep.min(HOUR);
        kept_from = newest - stride;
        still_to_keep -= stride;
    }
    Ok(Some(kept_from))
}
