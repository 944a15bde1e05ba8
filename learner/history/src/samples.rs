//! Reads samples: all of them for a start, or those of a few series, with no scan of the others'.

use crate::{
    Error, Reader,
    timeline::{self, EARLIEST, LATEST, Period},
};
use rusqlite::{OptionalExtension, Row};
use std::{io::Write, time::Duration};
use trimtab_common::units::{Resource, Time};
use trimtab_engine::{
    resources::{PerResource, RESOURCES},
    view::{Sample, SeriesKey},
};
use trimtab_sizing::trace::{Column, Values};

/// Bounds the memory of an export. Series that are read together share the look for each step's page.
const VALUES_AT_ONCE: usize = 500_000;

/// Some series, and the times at which any of them has a sample.
pub struct Selection {
    /// In the order of their keys.
    pub series: Vec<(i64, SeriesKey)>,
    pub times: Vec<Time>,
    /// How many more were wanted.
    pub left_out: usize,
}

/// One that is damaged is missing.
fn amount(row: &Row<'_>, column: usize) -> Option<f32> {
    row.get(column).ok().flatten()
}

fn numbers(series: &[(i64, SeriesKey)]) -> String {
    series.iter().map(|(id, _)| id.to_string()).collect::<Vec<_>>().join(",")
}

impl Reader {
    /// Visits every sample as it is stored, oldest first.
    pub fn samples(&self, visit: impl FnMut(&SeriesKey, Sample)) -> Result<(), Error> {
        self.samples_in(Period { first: EARLIEST, last: LATEST }, visit)
    }

    /// Visits the samples that a learner which starts at `now` lacks, in order, with no gap of over a day.
    /// `known` is the last sample of its checkpoint.
    ///
    /// With no checkpoint, those that are stored with a time after `now` come first, and get earlier times, since
    /// the learner's next samples will follow the others.
    pub fn replay(
        &self,
        known: Option<Time>,
        now: Time,
        mut visit: impl FnMut(&SeriesKey, Sample),
    ) -> Result<(), Error> {
        if let Some(known) = known {
            return self.samples_in(Period { first: Time(known.0 + 1), last: now }, visit);
        }

        let periods = [timeline::future(&self.db, now)?, timeline::past(&self.db, now)?].concat();
        for (period, end) in periods.iter().zip(timeline::line_up(&periods, now)) {
            self.samples_in(*period, |key, sample| {
                visit(key, Sample { at: end - period.last.since(sample.at), ..sample });
            })?;
        }
        Ok(())
    }

    fn samples_in(
        &self,
        Period { first, last }: Period,
        mut visit: impl FnMut(&SeriesKey, Sample),
    ) -> Result<(), Error> {
        let series = self.series()?;
        let query = "SELECT at, series, cpu, memory FROM samples WHERE at BETWEEN ? AND ? ORDER BY at, series";
        let mut query = self.db.prepare_cached(query)?;
        let mut rows = query.query([first.0, last.0])?;
        while let Some(row) = rows.next()? {
            let (Ok(at), Ok(id)) = (row.get(0).map(Time), row.get(1)) else { continue };
            // A row that is damaged on the disk can turn up outside the range.
            if let Some(key) = series.get(&id)
                && at >= first
            {
                visit(key, Sample { at, amounts: PerResource { cpu: amount(row, 2), memory: amount(row, 3) } });
            }
        }
        Ok(())
    }

    /// At most `most` of the series that are wanted, spread evenly over them.
    pub fn select(&self, is_wanted: impl Fn(&SeriesKey) -> bool, most: usize, now: Time) -> Result<Selection, Error> {
        let mut wanted: Vec<_> = self.series()?.into_iter().filter(|(_, key)| is_wanted(key)).collect();
        wanted.sort_by(|(_, one), (_, other)| one.cmp(other));
        let count = wanted.len();
        let series: Vec<_> = wanted.into_iter().step_by(count.div_ceil(most.max(1)).max(1)).collect();
        Ok(Selection { times: self.times_of(&series, now)?, left_out: count - series.len(), series })
    }

    fn times_of(&self, series: &[(i64, SeriesKey)], now: Time) -> Result<Vec<Time>, Error> {
        // A few samples in the future are from a clock that was wrong. If most are, it is wrong now.
        let length = |periods: Vec<Period>| periods.into_iter().map(Period::length).sum::<Duration>();
        let is_clock_behind = length(timeline::future(&self.db, now)?) > length(timeline::past(&self.db, now)?);
        let until = if is_clock_behind { LATEST } else { now };

        let mut any =
            self.db.prepare(&format!("SELECT 1 FROM samples WHERE at = ? AND series IN ({})", numbers(series)))?;
        let (mut times, mut from) = (Vec::new(), EARLIEST);
        while let Some(at) = timeline::first_between(&self.db, from, until)? {
            times.extend(any.query_row([at.0], |_| Ok(at)).optional()?);
            let Some(next) = at.0.checked_add(1) else { break };
            from = Time(next);
        }
        Ok(times)
    }

    pub fn columns(
        &self,
        series: &[(i64, SeriesKey)],
        times: &[Time],
        resource: Resource,
    ) -> Result<Vec<Column>, Error> {
        let empty =
            |(_, key): &(i64, SeriesKey)| Column { name: key.to_string(), values: Values::missing(times.len()) };
        let mut columns: Vec<_> = series.iter().map(empty).collect();

        let query = format!("SELECT series, {resource} FROM samples WHERE at = ? AND series IN ({})", numbers(series));
        let mut query = self.db.prepare(&query)?;
        for (index, at) in times.iter().enumerate() {
            let mut rows = query.query([at.0])?;
            while let Some(row) = rows.next()? {
                let id: i64 = row.get(0)?;
                if let Some(column) = series.iter().position(|(wanted, _)| *wanted == id) {
                    columns[column].values.set(index, amount(row, 1));
                }
            }
        }
        Ok(columns)
    }

    /// Writes the API's `history` as JSON, a few series at a time.
    pub fn export(&self, Selection { series, times, left_out }: &Selection, mut out: impl Write) -> Result<(), Error> {
        let at_once = (VALUES_AT_ONCE / times.len().max(1)).clamp(1, 64);
        write!(out, r#"{{"left_out":{left_out}"#)?;
        for resource in RESOURCES {
            write!(out, r#","{resource}":{{"times":{},"columns":["#, serde_json::to_string(times)?)?;
            let mut separator = "";
            for some in series.chunks(at_once) {
                for column in self.columns(some, times, resource)? {
                    write!(out, "{separator}{}", serde_json::to_string(&column)?)?;
                    separator = ",";
                }
            }
            write!(out, "]}}")?;
        }
        Ok(write!(out, "}}")?)
    }
}
